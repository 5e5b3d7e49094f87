"""The person or specimen that each image shows."""

import re
from collections.abc import Sequence
from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats.table import column, image_column, read_table, unescape
from torchaam.data.matching import match_names
from torchaam.data.paths import PathLike, relative_names, some, suffix_of
from torchaam.errors import InputError


def find_groups(groups: PathLike, paths: Sequence[Path], findings: Findings) -> list[str]:
    """A group per path, from a regular expression or from a CSV of image,group."""
    if isinstance(groups, str) and suffix_of(groups) not in (".csv", ".tsv"):
        found = _from_pattern(groups, paths)
    else:
        found = _from_table(Path(groups).expanduser(), paths, findings)
    findings.problems += [
        f"{path}: groups={groups} gives it no group" for path, g in zip(paths, found) if not g
    ]
    spellings: dict[str, str] = {}  # "Anna" and "anna" must not end up in different folds
    return [spellings.setdefault(group.casefold(), group) for group in found]


def _from_pattern(pattern: str, paths: Sequence[Path]) -> list[str]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(f"groups={pattern} is not a regular expression: {error}") from None
    # The short name comes first, so that digits in the folders above cannot match.
    matches = [search(name) or search(path.as_posix()) for name, path in zip(relative_names(paths), paths)]
    return [("/".join(filter(None, match.groups())) or match[0]) if match else "" for match in matches]


def _from_table(csv: Path, paths: Sequence[Path], findings: Findings) -> list[str]:
    table = read_table(
        csv, lambda cells: None not in (image_column(cells), column(cells, "group")), "image,group"
    )
    image, group = image_column(table.header) or 0, column(table.header, "group") or 0
    rows = [(where, unescape(cells[image]), unescape(cells[group])) for where, cells in table.rows]
    unique = list(dict.fromkeys(paths))
    matches = match_names([name for _, name, _ in rows], unique)
    groups: dict[Path, str] = {}
    for where, name, value in rows:
        found = [unique[index] for index in matches[name]]
        if len(found) > 1:
            findings.problems.append(f"{where}: {name!r} could be {some(found)}")
        elif found and groups.setdefault(found[0], value) != value:
            findings.problems.append(f"{where}: {name!r} is already in group {groups[found[0]]!r}")
    return [groups.get(path, "") for path in paths]
