"""A detector's boxes, from a CSV of image,left,top,right,bottom in upright, 0-based pixels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats.table import column, image_column, read_table, unescape
from torchaam.data.matching import match_names
from torchaam.data.paths import PathLike, some
from torchaam.data.shapes import bad_boxes, box_fit, missed
from torchaam.errors import InputError

_SIDES = (("left", "xmin", "x1"), ("top", "ymin", "y1"), ("right", "xmax", "x2"), ("bottom", "ymax", "y2"))


def read_boxes(csv: PathLike) -> tuple[list[str], np.ndarray]:
    """The image names and the boxes (N, 4), in the order of the rows."""

    def is_header(cells: list[str]) -> bool:
        return image_column(cells) is not None and all(column(cells, *side) is not None for side in _SIDES)

    table = read_table(Path(csv).expanduser(), is_header, "image,left,top,right,bottom")
    image = image_column(table.header) or 0
    sides = [column(table.header, *side) or 0 for side in _SIDES]
    findings, places, names, rows = Findings(), [], [], []
    for where, cells in table.rows:
        if not any(cells[side] for side in sides):  # the detector found nothing
            continue
        try:
            rows.append(table.numbers([cells[side] for side in sides], where))
        except InputError as error:
            findings.problems.append(str(error))
            continue
        places.append(where)
        names.append(unescape(cells[image]))
    boxes = np.array(rows, np.float32).reshape(-1, 4)
    for row in np.flatnonzero(bad_boxes(boxes)):
        findings.problems.append(f"{places[row]}: a box needs four numbers, left < right and top < bottom")
    findings.conclude()
    return names, boxes


def match_boxes(csv: PathLike, image_paths: Sequence[PathLike]) -> tuple[np.ndarray, np.ndarray]:
    """Each box's index into `image_paths` (N,), ascending, and the boxes (N, 4).

    An image may have several boxes or none. Rows for other images are left out with a warning.
    """
    findings = Findings()
    matched = _match(csv, image_paths, findings)
    findings.conclude()
    return matched


def boxes_for_objects(
    csv: PathLike, paths: Sequence[Path], points: np.ndarray, findings: Findings
) -> np.ndarray:
    """(N, 4): for each object of `points` (N, P, 2), the box of its image that overlaps it most."""
    objects: dict[Path, list[int]] = {}
    for row, path in enumerate(paths):
        objects.setdefault(path, []).append(row)
    image_index, boxes = _match(csv, list(objects), findings)
    starts = np.searchsorted(image_index, np.arange(len(objects) + 1))
    result = np.full((len(paths), 4), np.nan)
    for (path, rows), start, stop in zip(objects.items(), starts, starts[1:]):
        if len(rows) == stop - start == 1:
            result[rows[0]] = boxes[start]
            continue
        from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

        overlap = box_fit(boxes[None, start:stop], points[rows, None])
        pairs = [pair for pair in zip(*linear_sum_assignment(overlap, maximize=True)) if overlap[pair] > 0]
        for row, box in pairs:
            result[rows[row]] = boxes[start + box]
        if len(pairs) < len(rows):
            findings.problems.append(f"{csv}: no box for {len(rows) - len(pairs)} object(s) in {path}")
        elif len(pairs) < stop - start:
            findings.note("boxes on no labelled object are left out", path)
    for row in np.flatnonzero((box_fit(result, points) == 0) & ~np.isnan(result[:, 0])).tolist():
        findings.problems.append(f"{csv}: {paths[row]}: {missed(result[row])}")
    return result


def _match(csv: PathLike, paths: Sequence[PathLike], findings: Findings) -> tuple[np.ndarray, np.ndarray]:
    names, boxes = read_boxes(csv)
    matches = match_names(names, paths)
    if not any(matches.values()):
        raise InputError(f"{csv}: names none of the images ({some(paths, 2)})")
    for name, found in matches.items():
        if len(found) > 1:
            findings.problems.append(f"{csv}: {name!r} could be {some([paths[index] for index in found])}")
        elif not found:
            findings.note(f"not among the images; its box in {csv} is left out", name)
    rows = sorted((matches[name][0], row) for row, name in enumerate(names) if matches[name])
    image_index, order = np.array(rows, np.int64).T
    return np.ascontiguousarray(image_index), boxes[order]
