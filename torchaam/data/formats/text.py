"""Text and numbers, as annotation files hold them."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        text = path.read_text("utf-8-sig", errors)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor a # comment."""
    # Windows tools write remarks in their own code page. A spoilt image name is reported as missing.
    lines = enumerate(map(str.strip, read_text(path, "replace").split("\n")), 1)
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
    except (TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(f"{path}: not {kind} ({error})") from None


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
    try:
        return np.array([(float(x), float(y)) for x, y in rows]).reshape(-1, 2)
    except ValueError:
        return np.array([_parse_pair(line, f"{path}, line {number}") for number, line in lines])


def _parse_pair(line: str, where: str) -> np.ndarray:
    cells = [cell.rstrip(",") for cell in line.replace(";", " ").split()]
    if len(cells) == 1:
        cells = cells[0].split(",")
    if len(cells) != 2:
        raise InputError(f"{where}: expected x and y, found {line[:40]!r}")
    return parse_numbers(cells, where)


def format_pairs(points: np.ndarray) -> str:
    return ("%.4f %.4f\n" * len(points)) % tuple(points.ravel().tolist())


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Fill the temporary file that `atomic` gave."""
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(pieces)
