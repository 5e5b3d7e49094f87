"""Text and numbers, as annotation files hold them."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from torchaam.data.formats.marks import NUDGE, like_placeholders
from torchaam.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_OFF = re.compile(r"-\d+([.,]\d*)?|0+([.,]0*)?|false|no|f|n", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
# Annotations hold too few words for statistics on their language: these take "über.png" for Chinese.
# Sampling one byte turns them off, which leaves the first of these encodings that can decode the file.
_DECODING: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252", "latin_1"],
    "steps": 1,
    "chunk_size": 1,
    "threshold": math.inf,
    "preemptive_behaviour": False,
}


def read_text(path: Path) -> str:
    """The file's text, with its line ends as they are."""
    import charset_normalizer  # slow to import, and fitting does not need it

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    text = str(charset_normalizer.from_bytes(content, **_DECODING).best() or "")
    if "\0" in text:
        raise InputError(f"{path}: not text, or not in a usual encoding; save it as UTF-8")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor a # comment."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and line[0] != "#"]


@contextmanager
def read_json(path: Path, kind: str) -> Iterator[Any]:
    """Yield the document. A key or a type that the block does not find is blamed on the file."""
    try:
        yield json.loads(read_text(path))
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except KeyError as error:
        raise InputError(f"{path}: not {kind}: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not {kind} ({error})") from None


def parse_yaml(path: Path, text: str, unique_keys: bool = False) -> Any:
    """All values stay text, so a landmark may be called `no`, and no tag makes an object."""
    import yaml  # slow to import

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            mapping, seen = super().construct_mapping(node, deep), set()
            for key, _ in node.value if unique_keys else ():  # PyYAML itself keeps the last, and says nothing
                if key.value in seen:
                    raise InputError(f"{path}, line {key.start_mark.line + 1}: {key.value!r} is there twice")
                seen.add(key.value)
            return mapping

    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        raise InputError(
            f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML ({error.problem})"
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path}: not valid YAML") from None


def leading_count(lines: Sequence[tuple[int, str]], path: Path) -> int:
    if not lines or not lines[0][1].isdecimal() or len(lines[0][1]) > 9:
        raise InputError(f"{path}: does not start with the number of points")
    return int(lines[0][1])


def is_off(cell: str) -> bool:
    """Whether the cell of a flag says no: 0, a negative number, false or no."""
    return _OFF.fullmatch(cell) is not None


def parse_number(text: str, where: str) -> float:
    """A number with a decimal point or comma; NaN for an empty cell, NA and the like."""
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        if text.strip().lower() in _MISSING:
            return math.nan
        raise InputError(f"{where}: {text[:40]!r} is not a number") from None
    if math.isinf(value):
        raise InputError(f"{where}: {text[:40]!r} is not a finite number")
    return value


def parse_numbers(cells: Sequence[str], where: str) -> np.ndarray:
    try:
        values = np.array(cells, float)
        if not np.isinf(values).any():
            return values
    except ValueError:
        pass
    return np.array([parse_number(cell, where) for cell in cells])


def parse_pairs(lines: Sequence[tuple[int, str]], path: Path) -> np.ndarray:
    """(P, 2) from numbered lines of "x y"."""
    rows = [line.split() for _, line in lines]
    if set(map(len, rows)) <= {2}:
        with suppress(ValueError):
            return np.fromiter(map(float, chain.from_iterable(rows)), float).reshape(-1, 2)
    return np.array([_parse_pair(line, f"{path}, line {number}") for number, line in lines])


def _parse_pair(line: str, where: str) -> np.ndarray:
    cells = [cell.rstrip(",") for cell in line.replace(";", " ").split()]
    if len(cells) == 1:
        cells = cells[0].split(",")
    if len(cells) != 2:
        raise InputError(f"{where}: expected x and y, found {line[:40]!r}")
    return parse_numbers(cells, where)


def format_pairs(points: np.ndarray, missing: str = "nan") -> str:
    """A line of "x y" for each of `points` (P, 2)."""
    points, number = ready_to_print(points, origin=1)
    return ((f"{number} {number}\n" * len(points)) % tuple(points.ravel().tolist())).replace("nan", missing)


def ready_to_print(points: np.ndarray, origin: float = 0) -> tuple[np.ndarray, str]:
    """`points` (P, 2) and the format of their numbers: four decimals, or five where a point is nudged.

    A real point that would be read as a placeholder is nudged off it.
    """
    rounded = points.round(4)
    doubtful = like_placeholders(rounded, origin)
    if not (doubtful.any() or (points == NUDGE).any()):
        return points, "%.4f"
    points = points.copy()
    points[doubtful, 0] = rounded[doubtful, 0] - NUDGE
    return points, "%.5f"


def one_line(name: str) -> str:
    """A file's name for a format that cannot quote it. A line break becomes %0A, as in a URL."""
    if _CONTROL.search(name):
        name = _CONTROL.sub(lambda match: quote(match[0]), name.replace("%", "%25"))
    return f"./{name}" if name[:1].isspace() or name[:1] == '"' else name


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Fill the temporary file that `atomic` gave."""
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(pieces)
