"""Annotation files and their images, checked and joined into a `Dataset`."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from torchaam.data.boxes import boxes_for_objects
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats import FORMATS
from torchaam.data.formats.curves import joined_curves, steps_of
from torchaam.data.formats.lines import distinct_lines, given_lines
from torchaam.data.formats.record import Format, Record
from torchaam.data.images import Header, find_images, image_file, list_images, read_header, read_image
from torchaam.data.loading.choice import kept_landmarks, with_kept_names, with_kept_points
from torchaam.data.loading.coordinates import labelled_pixels, make_upright
from torchaam.data.loading.curves import chosen_curves
from torchaam.data.loading.false_points import blank_flipped_placeholders, check_not_scaled
from torchaam.data.loading.groups import find_groups
from torchaam.data.loading.landmarks import with_same_landmarks
from torchaam.data.loading.options import Options
from torchaam.data.loading.pairing import GO_ON, can_do_without_image, note_unlabelled, with_images
from torchaam.data.loading.reading import read_records
from torchaam.data.loading.recognition import recognise
from torchaam.data.loading.repeats import check_one_folder, without_repeats
from torchaam.data.matching import ImageFinder
from torchaam.data.paths import PathLike
from torchaam.data.shapes import bad_boxes, box_fit, shape_problems
from torchaam.errors import InputError
from torchaam.ops.boxes import tight_boxes


def load_dataset(
    path: PathLike | Sequence[PathLike],
    *,
    images: PathLike | Sequence[PathLike | None] | None = None,
    boxes: PathLike | None = None,
    groups: PathLike | None = None,
    landmarks: Sequence[int | str] | None = None,
    drop_landmarks: Sequence[int | str] | None = None,
    lines: Sequence[Sequence[int | str]] | None = None,
    format: str | None = None,
    origin: float | None = None,
    exif: str | None = None,
    y_axis: str | None = None,
    curves: bool = False,
    semilandmarks: int | Sequence[int] | None = None,
    sliders: PathLike | Sequence[Sequence[int | str]] | None = None,
    placeholders: bool = True,
    repeats: str | None = None,
    skip_missing: bool = False,
    shapes_only: bool = False,
) -> Dataset:
    """Load an annotation file, a folder of them, or a list of either. One `InputError` names every bad file.

    Args:
        path: the annotations. Their format is recognised.
        images: the folder of images, where they are not found near the annotations. For a list of
            annotations, one folder for all, or a list with a folder or None for each.
        boxes: a CSV of image,left,top,right,bottom.
        groups: a regular expression on the image's path, or a CSV of image,group.
        landmarks: keep only these, by name or index. They keep their names and their order.
        drop_landmarks: leave these out. Indices in these two, `lines` and `sliders` count all landmarks.
        lines: pairs of landmarks, by name or index, that pictures join, in place of the annotations' own.
        format: pts, asf, ljson, tps, dlib, coco, deeplabcut, csv, stereomorph, tem, labelme, cvat,
            labelstudio, sleap or ultralytics.
        origin: the coordinate of the first pixel; 1 for .pts and otherwise 0 by default.
        exif: whether turned photographs were labelled as "stored" or "upright".
        y_axis: whether y points "up" or "down" in the file.
        curves: add the curve points of a .tps or StereoMorph file after its landmarks, and take the
            lines of a .tem file as curves.
        semilandmarks: as `curves`, and give each curve so many evenly spaced points, with its ends.
            One number for all curves, or a list with one for each.
        sliders: which of the loaded points form curves, in place of the annotations' own: geomorph's
            CSV of before,slide,after, or for each curve a list of its landmarks, by name or index.
        placeholders: take 0,0 and the like as "not labelled", unless the shape says that the point is there.
        repeats: of an object's differing labels, use the "first", the "last", their "mean" or "all".
        skip_missing: leave out the objects whose image is missing or cannot be opened.
        shapes_only: load for `procrustes`, which needs no images and tells doubtful fits apart itself.
    """
    options = Options(
        format, origin, exif, y_axis, curves, semilandmarks, placeholders, repeats, skip_missing, shapes_only
    )
    sources, findings = _sources(path), Findings()
    headers: dict[str, Header] = {}
    parts = [
        _load_part(source, options, finder, headers, findings)
        for source, finder in zip(sources, _finders(sources, images))
    ]
    records, names = with_same_landmarks([record for part in parts for record in part.records], findings)
    kept = list(range(len(names)))
    if records and not (landmarks is None and drop_landmarks is None):
        kept = kept_landmarks(names, landmarks, drop_landmarks)
        records = with_kept_points(records, kept, findings)
    fitting = set(records)
    records = without_repeats(
        [[r for r in part.records if r in fitting] for part in parts], headers, repeats, findings
    )
    paths = [Path(record.image) for record in records]
    points = np.array([record.points for record in records]).reshape(len(records), len(kept), 2)
    found_boxes = found_groups = None
    if records and not shapes_only:
        sizes = np.array([headers[record.image].upright for record in records])
        for row, problem in shape_problems(points, sizes).items():
            findings.problems.append(f"{records[row].source}: {problem}")
    if records:
        try:
            found_boxes = boxes_for_objects(boxes, paths, points, findings) if boxes else None
            found_groups = find_groups(groups, paths, findings) if groups else None
        except InputError as error:
            findings.problems.append(str(error))
    if findings.problems:
        _decode_all(list(headers), findings)
    elif not boxes:
        found_boxes = _own_boxes(records, points, findings)
    findings.conclude()

    scale = torch.tensor([record.scale for record in records], dtype=torch.float32)
    own_curves = joined_curves(dict.fromkeys(record.curves for record in records))
    along = list(map(list, own_curves)) if sliders is None else chosen_curves(sliders, names)
    own_lines = distinct_lines(chain(*dict.fromkeys(record.lines for record in records), steps_of(along)))
    data = Dataset(
        paths,
        # Shapes in millimetres would lose digits in float32, beside the height that turns their y.
        torch.from_numpy(points).to(torch.float64 if shapes_only else torch.float32),
        names,
        boxes=None if found_boxes is None else torch.from_numpy(found_boxes).float(),
        scale=None if scale.isnan().all() else scale,
        spacing=_unequal_spacing(records),
        groups=found_groups,
        notes=findings.notes,
        pts_origin=next((part.origin for part in parts if part.format == "pts"), FORMATS["pts"].origin),
        sources=[record.source for record in records],
        extras=[record.extras for record in records],
        lines=given_lines(own_lines if lines is None else lines, names),
        hidden=_hidden(records, points),
        curves=along,
    )
    return data if len(kept) == len(names) else with_kept_names(data, kept)


class _Part(NamedTuple):
    """What one file or folder holds."""

    format: str
    origin: float
    records: list[Record]  # with the paths of their images, and in the coordinates of those


def _sources(path: PathLike | Sequence[PathLike]) -> list[Path]:
    paths: list[Any] = list(path) if isinstance(path, list | tuple) else [path]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise InputError("the annotations must be given as a path, or as a list of one or more paths")
    return [Path(os.path.expanduser(each)) for each in paths]


def _finders(sources: list[Path], images: Any) -> list[ImageFinder]:
    """One for each source. Sources with the same `images` share it, so that a folder is listed once."""
    is_list = isinstance(images, list | tuple)
    folders = list(images) if is_list else [images] * len(sources)
    if len(folders) != len(sources) or not all(isinstance(f, str | os.PathLike | None) for f in folders):
        raise InputError(f"images must be a path, or a list of {len(sources)}: a path or None for each")
    given = {folder: None if folder is None else find_images(folder, quiet=True) for folder in folders}
    if images is not None and not is_list and len(sources) > 1:
        shared = {os.path.realpath(image_file(path)) for path in given[images] or []}
        for source in filter(Path.is_dir, sources):
            own = set(map(os.path.realpath, list_images(source)))
            if own and own.isdisjoint(shared):  # its labels would be put on their namesakes
                raise InputError(
                    f"{source}: holds images of its own, but images={images} would apply to it too; "
                    "give a list with an entry for each of the annotations, such as images=[null,photos]"
                )
    finders = {folder: ImageFinder(paths) for folder, paths in given.items()}
    return [finders[folder] for folder in folders]


def _load_part(
    path: Path, options: Options, finder: ImageFinder, headers: dict[str, Header], findings: Findings
) -> _Part:
    """Adds the images' headers to `headers`."""
    format, files = recognise(path, options.format, findings)
    spec = FORMATS[format]
    origin = spec.origin if options.origin is None else options.origin
    by_folder = read_records(files, spec, origin, options, findings)
    records, named = with_images(by_folder, spec, finder, options, findings)
    if len(by_folder) > 1 and options.repeats is None:
        check_one_folder(records, findings)
    if spec.per_image and path.is_dir() and not options.shapes_only:
        note_unlabelled(path, named, findings)
    records = [r for r in records if _read_header(r, headers, options, findings)]
    with np.errstate(over="ignore"):  # an absurd coordinate is reported later, as far outside its image
        records = [
            r for r in records if _convert(r, headers.get(r.image), spec, origin, options.exif, findings)
        ]
    if options.placeholders:
        blank_flipped_placeholders([r for r in records if r.image in headers], headers, findings)
    if options.placeholders and not options.shapes_only:
        check_not_scaled(records, headers, findings)
    if not records and not findings.problems:
        hint = "no labelled object with an image (set images= if they lie elsewhere)"
        findings.problems.append("\n  ".join([f"{path}: {hint}", *findings.summary()]))
    return _Part(format, origin, records)


def _read_header(record: Record, headers: dict[str, Header], options: Options, findings: Findings) -> bool:
    """Add that of the record's image to `headers`. Returns whether the record can be used."""
    try:
        if record.image not in headers:
            headers[record.image] = read_header(record.image)
    except InputError as error:
        if can_do_without_image(record, options):
            return True
        if options.skip_missing:
            findings.note("left out", error)
        else:
            findings.problems.append(f"{error} ({GO_ON})")
    return record.image in headers


def _convert(
    record: Record, header: Header | None, spec: Format, origin: float, exif: str | None, findings: Findings
) -> bool:
    """Bring the record into the coordinates of its upright image, or report why that cannot be done."""
    header = header or Header(record.size or (0, 0))  # with no image, a y that points up only changes sign
    try:
        pixels = exif or "upright"
        if header.orientation != 1 and exif is None:
            pixels = labelled_pixels(record, header, origin, spec.exif)
            if record.exif is None:
                findings.note(f"turned by EXIF; its labels are read as exif={pixels}", record.image)
        make_upright(record, header, origin, pixels)
    except InputError as error:
        findings.problems.append(str(error))
        return False
    if header.scale and not record.scale > 0:
        record.scale = header.scale
    if not header.scale:
        record.spacing = record.spacing or header.spacing
    return True


def _unequal_spacing(records: list[Record]) -> torch.Tensor | None:
    """(N, 2), where some image's pixels are not square. The others' spacing is their scale."""
    pairs = [record.spacing for record in records]
    return torch.tensor([pair or (np.nan, np.nan) for pair in pairs]) if any(pairs) else None


def _own_boxes(records: list[Record], points: np.ndarray, findings: Findings) -> np.ndarray | None:
    """(N, 4) from the annotation files, or None if they have no box that can be used."""
    if all(record.box is None for record in records):
        return None
    boxes = np.array([np.full(4, np.nan) if record.box is None else record.box for record in records])
    empty = bad_boxes(boxes)
    missed = (box_fit(boxes, points) == 0) & ~empty
    bad = empty | missed
    for row in np.flatnonzero(missed if bad.all() else bad):
        what = "its box misses its points" if missed[row] else "no usable box"
        findings.note(f"{what}; the box around its points stands in", records[row].source)
    tight = tight_boxes(torch.from_numpy(points)).numpy()
    return None if bad.all() else np.where(bad[:, None], tight, boxes)


def _hidden(records: list[Record], points: np.ndarray) -> torch.Tensor | None:
    """(N, P): which of the labelled `points` (N, P, 2) are marked as hidden; None if none is."""
    none = np.zeros(points.shape[1], bool)
    hidden = np.array([none if record.hidden is None else record.hidden for record in records])
    hidden &= ~np.isnan(points[..., 0])
    return torch.from_numpy(hidden) if hidden.any() else None


def _decode_all(files: list[str], findings: Findings) -> None:
    """Add the damaged images to a failure, so that one round of repairs is enough."""
    for file in files:
        try:
            read_image(file, shrink=8)
        except InputError as error:
            findings.problems.append(str(error))
