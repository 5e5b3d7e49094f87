"""Annotation files and their images, checked and joined into a `Dataset`."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from torchaam.data.boxes import boxes_for_objects
from torchaam.data.coordinates import labelled_pixels, make_upright
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats import FORMATS
from torchaam.data.formats.record import Format, Record, numbered
from torchaam.data.groups import find_groups
from torchaam.data.images import IMAGE_SUFFIXES, Header, find_images, read_header, read_image
from torchaam.data.matching import ImageFinder
from torchaam.data.paths import PathLike, list_files, natural_key, some
from torchaam.data.recognition import recognise
from torchaam.data.shapes import MIN_LANDMARKS, bad_boxes, count_problem, shape_problems, tight_boxes
from torchaam.errors import InputError


def load_dataset(
    path: PathLike,
    *,
    images: PathLike | None = None,
    boxes: PathLike | None = None,
    groups: PathLike | None = None,
    format: str | None = None,
    origin: float | None = None,
    exif: str | None = None,
    y_axis: str | None = None,
    curves: bool = False,
) -> Dataset:
    """Load an annotation file or a folder of them. One `InputError` names every bad file.

    Args:
        path: the annotations. Their format is recognised.
        images: the folder of images, where they are not found near the annotations.
        boxes: a CSV of image,left,top,right,bottom.
        groups: a regular expression on the image's path, or a CSV of image,group.
        format: pts, asf, ljson, tps, dlib, coco, deeplabcut or csv.
        origin: the coordinate of the first pixel; 1 for .pts and otherwise 0 by default.
        exif: whether turned photographs were labelled as "stored" or "upright".
        y_axis: whether y points "up" or "down" in the file.
        curves: add the curve points of a .tps file after its landmarks.
    """
    for name, value, allowed in (("exif", exif, ("stored", "upright")), ("y_axis", y_axis, ("up", "down"))):
        if value is not None and value not in allowed:
            raise InputError(f"{name}={value} must be {' or '.join(allowed)}")
    if origin is not None and not (isinstance(origin, int | float) and 0 <= origin <= 1):
        raise InputError(f"origin={origin} must be a number from 0 to 1")
    path, findings = Path(path).expanduser(), Findings()
    format, files = recognise(path, format, findings)
    spec = FORMATS[format]
    origin = spec.origin if origin is None else origin

    by_folder = _read(files, spec, y_axis, curves, findings)
    finder = ImageFinder(None if images is None else find_images(images))
    records, named = _with_images(by_folder, finder, images is not None, findings)
    if len(by_folder) > 1:
        _check_labelled_once(records, findings)
    if spec.per_image and path.is_dir():
        _note_unlabelled(path, named, findings)
    image_files = list(dict.fromkeys(record.image for record in records))
    records, names = _with_same_landmarks(records, findings)
    records, sizes = _upright(records, spec, origin, exif, findings)
    paths = [Path(record.image) for record in records]
    points = np.array([record.points for record in records]).reshape(len(records), len(names), 2)
    found_boxes = found_groups = None
    if records:
        for row, problem in shape_problems(points, np.array(sizes)).items():
            findings.problems.append(f"{records[row].source}: {problem}")
        try:
            found_boxes = boxes_for_objects(boxes, paths, points, findings) if boxes else None
            found_groups = find_groups(groups, paths, findings) if groups else None
        except InputError as error:
            findings.problems.append(str(error))
    elif not findings.problems:
        hint = "no labelled object with an image (set images= if they lie elsewhere)"
        findings.problems.append("\n  ".join([f"{path}: {hint}", *findings.summary()]))
    if findings.problems:
        _decode_all(image_files, findings)
    elif not boxes:
        found_boxes = _own_boxes(records, points, findings)
    findings.conclude()

    scale = np.array([record.scale for record in records])
    return Dataset(
        paths,
        torch.from_numpy(points.astype(np.float32)),
        names,
        boxes=None if found_boxes is None else torch.from_numpy(found_boxes.astype(np.float32)),
        scale=None if np.isnan(scale).all() else torch.from_numpy(scale.astype(np.float32)),
        groups=found_groups,
        notes=findings.notes,
        pts_origin=origin if format == "pts" else FORMATS["pts"].origin,
    )


def _read(
    files: list[Path], spec: Format, y_axis: str | None, curves: bool, findings: Findings
) -> dict[str, list[Record]]:
    """The records that could be read, by the folder of their file."""
    by_folder: dict[str, list[Record]] = {}
    for file in files:
        records = by_folder.setdefault(os.path.dirname(file), [])
        try:
            found = spec.read(file)
        except InputError as error:
            findings.problems.append(str(error))
            continue
        for record in found:
            record.y_axis = y_axis or record.y_axis
            if record.y_axis is None:
                record.problem = f"{file}: tools differ in y under this header; set y_axis=down or y_axis=up"
            if record.problem:
                findings.problems.append(record.problem)
                continue
            if record.note:
                findings.note(record.note, file)
            if record.curves is not None and curves:
                record.points = np.concatenate([record.points, record.curves])
            elif record.curves is not None:
                findings.note("curve points are left out; curves=true adds them to the landmarks", file)
            records.append(record)
    return by_folder


def _is_labelled(record: Record) -> bool:
    labelled = len(record.points) - int(np.isnan(record.points).all(axis=1).sum())
    return labelled >= MIN_LANDMARKS or 0 < labelled == len(record.points)  # a short shape is an error


def _with_images(
    by_folder: dict[str, list[Record]], finder: ImageFinder, given: bool, findings: Findings
) -> tuple[list[Record], set[str]]:
    """The labelled records whose image exists, with its path in place of its name; and all images named."""
    if given:  # the labels' own folders tell a/1.pts from b/1.pts
        for folder, records in by_folder.items():
            for record in records:
                if record.optional_image:
                    record.image = os.path.join(os.path.abspath(folder), record.image)
        by_folder = {"": [record for records in by_folder.values() for record in records]}
    kept, named = [], set()
    for folder, records in by_folder.items():
        matches = finder.find([record.image for record in records], folder)
        hint = "" if given or any(matches.values()) else " (set images= to its folder)"
        for record in records:
            found = matches[record.image]
            named.update(found)
            if not _is_labelled(record):
                findings.note(f"fewer than {MIN_LANDMARKS} labelled points; left out", record.source)
            elif len(found) == 1:
                record.image = found[0]
                kept.append(record)
            elif found:
                choice = f"{some(sorted(found))}; set images= or remove one"
                findings.problems.append(f"{record.source}: the image could be {choice}")
            elif record.optional_image:
                findings.note("no image of its name; left out", record.source)
            else:
                findings.problems.append(f"{record.source}: image {record.image!r} not found{hint}")
    return kept, named


def _check_labelled_once(records: list[Record], findings: Findings) -> None:
    """Labels from two folders on one image are a copy, or belong to a namesake that is gone."""
    first: dict[str, str] = {}
    for record in records:
        other = first.setdefault(record.image, record.source)
        if other != record.source and os.path.dirname(other) != os.path.dirname(record.source):
            findings.problems.append(
                f"{record.image}: labelled by {other} and {record.source}; load one folder"
            )


def _note_unlabelled(folder: Path, named: set[str], findings: Findings) -> None:
    images = set(list_files(folder, IMAGE_SUFFIXES))
    for beside in {os.path.dirname(image) for image in named} - {os.path.dirname(image) for image in images}:
        images.update(list_files(beside or os.curdir, IMAGE_SUFFIXES, depth=0))
    unlabelled = set(map(os.path.abspath, images - named)) - set(map(os.path.abspath, named))
    for image in sorted(unlabelled, key=natural_key):
        findings.note("no labels; left out", image)


def _with_same_landmarks(records: list[Record], findings: Findings) -> tuple[list[Record], list[str]]:
    """The records that have the landmarks that most have, in one order, and their names."""
    if not records:
        return [], []
    count = Counter(len(record.points) for record in records).most_common(1)[0][0]
    first = next(record for record in records if len(record.points) == count)
    if problem := count_problem(count):
        raise InputError(f"{first.source}: {problem}")
    names, kept = first.names or numbered(count), []
    for record in records:
        if len(record.points) != count:
            findings.problems.append(f"{record.source}: {len(record.points)} points, where most have {count}")
        elif record.names is None or record.names == names:
            kept.append(record)
        elif sorted(record.names) == sorted(names):
            record.points = record.points[[record.names.index(name) for name in names]]
            kept.append(record)
        else:
            findings.problems.append(f"{record.source}: its landmark names differ from {first.source}")
    return kept, names


def _upright(
    records: list[Record], spec: Format, origin: float, exif: str | None, findings: Findings
) -> tuple[list[Record], list[tuple[int, int]]]:
    """The records in the coordinates of their upright images, and the sizes of those."""
    headers: dict[str, Header] = {}
    kept, sizes = [], []
    for record in records:
        try:
            if record.image not in headers:
                headers[record.image] = read_header(record.image)
            header, pixels = headers[record.image], exif or "upright"
            if header.orientation != 1 and exif is None:
                pixels = labelled_pixels(record, header, origin, spec.exif)
                if record.exif is None:
                    findings.note(f"turned by EXIF; its labels are read as exif={pixels}", record.image)
            make_upright(record, header, origin, pixels)
        except InputError as error:
            findings.problems.append(str(error))
            continue
        kept.append(record)
        sizes.append(header.upright)
    return kept, sizes


def _own_boxes(records: list[Record], points: np.ndarray, findings: Findings) -> np.ndarray | None:
    boxes = np.array([np.full(4, np.nan) if record.box is None else record.box for record in records])
    bad = bad_boxes(boxes)
    if bad.all():
        return None
    for row in np.flatnonzero(bad):
        findings.note("no usable box; the box around its points stands in", records[row].source)
    return np.where(bad[:, None], tight_boxes(points), boxes)


def _decode_all(files: list[str], findings: Findings) -> None:
    """Add the damaged images to a failure, so that one round of repairs is enough."""
    for file in files:
        try:
            read_image(file, shrink=8)
        except InputError as error:
            findings.problems.append(str(error))
