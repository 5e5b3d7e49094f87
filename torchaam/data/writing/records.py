"""A `Dataset` as records, in the coordinates of a format."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from torchaam.data.arrays import as_numbers
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats.record import LIKELY, Extras, Record
from torchaam.data.images import Header, image_size, read_header
from torchaam.data.images.orientation import inverse, turn_box, turn_points
from torchaam.errors import InputError
from torchaam.ops.boxes import tight_boxes


def records_of(
    dataset: Dataset, columns: Mapping[Any, Any], pixels: str, y_up: bool, findings: Findings
) -> list[Record]:
    """The objects that have points, on the "stored" or "upright" `pixels`."""
    shapes = dataset.points.detach().cpu().double()
    shapes = shapes.where(shapes.isfinite().all(2, keepdim=True), torch.nan)
    points, boxes = shapes.numpy(), tight_boxes(shapes).numpy()
    if dataset.boxes is not None:
        given = dataset.boxes.detach().cpu().double().numpy()
        boxes = np.where(np.isfinite(given), given, boxes)
    count = len(dataset)
    scales = [np.nan] * count if dataset.scale is None else dataset.scale.tolist()
    extras = dataset.per_object("extras") or [Extras()] * count
    ok, scores = _numbers(columns, "ok"), _numbers(columns, "confidence")
    likelihood = _likelihood(columns, points.shape[:2])
    hidden = None if dataset.hidden is None else dataset.hidden.cpu().numpy()
    hidden = hidden if likelihood is None else likelihood < LIKELY
    records, header_of = [], cache(read_header)
    for row, path in enumerate(dataset.paths):
        if np.isnan(points[row]).all():
            findings.note("no points; left out", path)
            continue
        try:
            header = header_of(path) if dataset.pixels is None else Header(image_size(dataset.pixels[row]))
        except InputError as error:
            findings.problems.append(str(error))
            continue
        record = Record(str(path), str(path), points[row], None, boxes[row], scales[row], extras=extras[row])
        record.ok = not extras[row].doubtful if ok is None else ok[row] > 0
        record.score = None if scores is None else round(scores[row], 6)
        record.likelihood = None if likelihood is None else likelihood[row]
        record.hidden = None if hidden is None else hidden[row]
        _place(record, header, pixels, y_up)
        if record.extras.outlines[1:] and header.orientation != 1:
            record.extras = replace(record.extras, outlines=())
            findings.note("OUTLINES= of a turned photograph are left out", path)
        records.append(record)
    return records


def _numbers(columns: Mapping[Any, Any], title: str) -> list[float] | None:
    if title not in columns:
        return None
    values = as_numbers(f"column {title!r}", columns[title])
    if values.ndim != 1:
        raise InputError(f"column {title!r} must hold one number per object")
    return np.nan_to_num(values).tolist()


def _likelihood(columns: Mapping[Any, Any], shape: tuple[int, ...]) -> np.ndarray | None:
    """(N, P). A column of that title with another shape is the caller's own."""
    if tuple(getattr(columns.get("likelihood"), "shape", ())) != shape:
        return None
    return np.nan_to_num(as_numbers("column 'likelihood'", columns["likelihood"])).astype(float)


def _place(record: Record, header: Header, pixels: str, y_up: bool) -> None:
    """Move the record from the upright image to the `pixels`."""
    back = inverse(header.orientation) if pixels == "stored" else 1
    size = record.size = header.stored if pixels == "stored" else header.upright
    record.exif = None if header.orientation == 1 else pixels

    def moved(points: np.ndarray) -> np.ndarray:
        points = points if back == 1 else turn_points(points, header.upright, back)
        return points * (1, -1) + (0, size[0]) if y_up else points

    record.points = moved(record.points)
    if record.extras.curves is not None:
        record.extras = replace(record.extras, curves=moved(record.extras.curves))
    if record.box is not None and back != 1:
        record.box = turn_box(record.box, header.upright, back)
