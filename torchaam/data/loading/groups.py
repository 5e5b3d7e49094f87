"""The person or specimen that each image shows."""

import re
from collections.abc import Sequence
from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats.table import SPREADSHEETS
from torchaam.data.image_tables import by_image, read_column
from torchaam.data.paths import PathLike, folded, relative_names, suffix_of
from torchaam.errors import InputError


def find_groups(groups: PathLike, paths: Sequence[Path], findings: Findings) -> list[str]:
    """A group per path, from a regular expression or from a CSV of image,group."""
    if isinstance(groups, str) and suffix_of(groups) not in (".csv", ".tsv", ".txt", *SPREADSHEETS):
        found = _from_pattern(groups, paths)
    else:
        found = _from_table(Path(groups).expanduser(), paths, findings)
    findings.problems += [
        f"{path}: groups={groups} gives it no group" for path, g in zip(paths, found) if not g
    ]
    spellings: dict[str, str] = {}  # "Anna" and "anna" must not end up in different folds
    return [spellings.setdefault(folded(group), group) for group in found]


def _from_pattern(pattern: str, paths: Sequence[Path]) -> list[str]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(f"groups={pattern} is not a regular expression: {error}") from None
    # The short name comes first, so that digits in the folders above cannot match.
    matches = [search(name) or search(path.as_posix()) for name, path in zip(relative_names(paths), paths)]
    return [("/".join(filter(None, match.groups())) or match[0]) if match else "" for match in matches]


def _from_table(csv: Path, paths: Sequence[Path], findings: Findings) -> list[str]:
    rows = read_column(csv, "group")
    groups = by_image(rows, paths, "is already in group {!r}", findings)
    return [groups.get(path, "") for path in paths]
