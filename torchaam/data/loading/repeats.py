"""Objects that are labelled twice."""

import os
import warnings
from collections.abc import Container

import numpy as np
import torch

from torchaam.data.findings import Findings
from torchaam.data.formats.record import Record
from torchaam.data.images import IMAGE_SUFFIXES
from torchaam.data.paths import suffix_of
from torchaam.ops.boxes import box_centres, box_sizes, tight_boxes

# The median distance between two objects' landmarks, in object sizes. Both limits are judgements.
_SAME = 0.05  # a little above what two labellings of one object differ by
_CLOSE = 0.25  # up to here they may be one object labelled carelessly, or two that overlap


def check_one_folder(records: list[Record], findings: Findings) -> None:
    """Labels from two folders on one image are a copy, or belong to a namesake that is gone."""
    first: dict[str, str] = {}
    for record in records:
        other = first.setdefault(record.image, record.source)
        if other != record.source and os.path.dirname(other) != os.path.dirname(record.source):
            findings.problems.append(
                f"{record.image}: labelled by {other} and {record.source}; load one folder, or set repeats="
            )


def without_repeats(
    parts: list[list[Record]], images: Container[str], repeats: str | None, findings: Findings
) -> list[Record]:
    """The records of all `parts`, which have the same landmarks, with each object once.

    `images` are those of theirs that were found.
    """
    part_of = {record: number for number, records in enumerate(parts) for record in records}
    by_image: dict[str, list[Record]] = {}
    identity = os.path.realpath if len(parts) > 1 else os.path.abspath
    for record in part_of:
        by_image.setdefault(identity(record.image), []).append(record)
    dropped: set[Record] = set()
    for records in by_image.values():
        for record in records[1:]:  # so that folds and boxes see one image
            record.image = records[0].image
        if len(records) > 1 and repeats != "all":
            # A mere name, with no image, may be that of a species. It says nothing of where an object lies.
            is_name = records[0].image not in images and suffix_of(records[0].image) not in IMAGE_SUFFIXES
            objects = _copies(records) if is_name and not repeats else _objects(records, part_of, findings)
            for versions in objects:
                if len(versions) > 1:
                    dropped |= set(versions) - {_choose(versions, repeats, findings)}
    return [record for record in part_of if record not in dropped]


def _copies(records: list[Record]) -> list[list[Record]]:
    """The `records`, grouped by their very coordinates."""
    copies: dict[bytes, list[Record]] = {}
    for record in records:
        copies.setdefault(record.points.tobytes(), []).append(record)
    return list(copies.values())


def _objects(records: list[Record], part_of: dict[Record, int], findings: Findings) -> list[list[Record]]:
    """The `records` of one image, grouped by the object that they label."""
    boxes = tight_boxes(torch.from_numpy(np.array([record.points for record in records])))
    centres, sizes = box_centres(boxes).numpy(), box_sizes(boxes).numpy()
    objects: dict[int, list[Record]] = {}  # by the row of the object's first record
    by_name: dict[tuple[int, int], int] = {}
    is_first = np.zeros(len(records), bool)
    for row, record in enumerate(records):
        # a.pts and a.jpg.pts are both the image's first object, wherever their points lie.
        same = by_name.setdefault((part_of[record], record.number), row) if record.optional_image else row
        is_near = np.abs(centres[:row] - centres[row]).max(axis=1, initial=0) <= sizes[row] / 2
        for near in np.flatnonzero(is_near & is_first[:row]).tolist() if same not in objects else ():
            other = records[near]
            are_told_apart = part_of[other] == part_of[record] and other.number != record.number
            distance = _median_distance(other.points, record.points) / max(sizes[row], 1)
            if distance <= _SAME and (not are_told_apart or _are_equal(other.points, record.points)):
                same = near
                break
            if distance <= (_SAME if are_told_apart else _CLOSE):
                findings.note("lies almost on another object of its image; both are kept", record.source)
        same = same if same in objects else row
        is_first[same] = True
        objects.setdefault(same, []).append(record)
    return list(objects.values())


def _median_distance(first: np.ndarray, second: np.ndarray) -> float:
    distances = np.hypot(*(first - second).T)
    distances = np.sort(distances[~np.isnan(distances)])
    return float(distances[len(distances) // 2]) if len(distances) else np.inf


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=0, atol=1e-3, equal_nan=True)  # files round to four decimals


def _choose(versions: list[Record], repeats: str | None, findings: Findings) -> Record:
    """The one of an object's `versions` that stays."""
    kept, points = versions[-1 if repeats == "last" else 0], np.array([each.points for each in versions])
    if _are_equal(points, kept.points):
        what = "repeats another label of its image; left out"
    elif repeats is None:
        findings.problems.append(
            f"{kept.image}: one object is labelled twice, by {kept.source} and {versions[1].source}; "
            "remove one, or set repeats=first, last, mean or all"
        )
        return kept
    else:
        what = f"labels an object that is labelled again; the {repeats} is used"
        if repeats == "mean":
            with warnings.catch_warnings(action="ignore"):  # a landmark that all versions lack stays NaN
                kept.points = np.nanmean(points, axis=0)
    for other in versions:
        if other is not kept:
            findings.note(what, other.source)
    return kept
