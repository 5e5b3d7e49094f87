"""A `Dataset` as annotation files."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats import FORMATS, coco, dlib_xml, pts, tps
from torchaam.data.formats.plain_csv import SCALE_COLUMN, csv_header, csv_rows
from torchaam.data.formats.record import Record, numbered
from torchaam.data.formats.text import write_text
from torchaam.data.images import Header, image_size, image_stem, read_header
from torchaam.data.images.orientation import inverse, turn_box, turn_points
from torchaam.data.paths import PathLike, relative_names, seen_from, some
from torchaam.data.shapes import tight_boxes
from torchaam.errors import InputError
from torchaam.files import atomic

__all__ = ["WRITE_FORMATS", "csv_header", "csv_rows", "relative_names", "write_dataset"]

WRITE_FORMATS = {name: FORMATS[name].suffix for name in ("pts", "tps", "dlib", "coco", "csv")}
_CSV_BATCH = 256  # rows whose digits fit in the processor's cache


def write_dataset(
    dataset: Dataset,
    out: PathLike,
    format: str,
    columns: Mapping[str, Any] | None = None,
    *,
    exif: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the file `out`, or for "pts" a file per object in the folder `out`, and return the paths.

    What the format cannot hold is logged in one warning.

    Args:
        columns: for "csv", further columns: per title, a number or text for each object.
        exif: write the labels of turned photographs for the "stored" or the "upright" pixels.
            The default follows the format's tools. CSV is always upright.
        overwrite: replace .pts files that the folder already holds.
    """
    if format not in WRITE_FORMATS:
        raise InputError(f"format={format} cannot be written; choose from {', '.join(WRITE_FORMATS)}")
    if exif not in (None, "upright") and (exif != "stored" or format == "csv"):
        raise InputError(f"exif={exif} must be upright{'' if format == 'csv' else ' or stored'}")
    out, findings = Path(out).expanduser(), Findings()
    if out.exists() and out.is_dir() != (format == "pts"):
        raise InputError(f"{out}: {format} is written to a {'folder' if format == 'pts' else 'file'}")
    for what in _losses(dataset, format, columns):
        findings.note(what, out)

    files: dict[Path, Any]
    if format == "csv":
        files = {out: _csv(dataset, dict(columns or {}))}
    else:
        records = _records(dataset, format, exif or FORMATS[format].exif or "stored", findings)
        if format == "pts":
            files = _pts_files(records, out, dataset.pts_origin, overwrite, findings)
        else:
            files = {out: _single_file(records, dataset.names, format, out.parent)}
            for record in records if format == "dlib" else []:
                if set(record.image) & set('&<>"'):
                    findings.note("dlib does not undo XML escapes, so it cannot open this name", record.image)
    if findings.problems:
        findings.conclude()
    try:
        with ExitStack() as stack:  # no file appears until all are written
            for file, pieces in files.items():
                write_text(stack.enter_context(atomic(file)), pieces)
    except OSError as error:
        raise InputError(f"{out}: cannot write ({error.strerror})") from error
    findings.conclude()
    return list(files)


def _losses(dataset: Dataset, format: str, columns: Mapping[str, Any] | None) -> Iterator[str]:
    if format in ("pts", "tps", "csv") and dataset.names != numbered(len(dataset.names)):
        yield f"{format} holds no landmark names; their order is kept"
    if format in ("pts", "dlib") and dataset.scale is not None:
        yield f"{format} holds no scale"
    if format != "csv" and columns:
        yield f"{format} holds no further columns ({some(list(columns))})"
    if format == "dlib":
        if (dataset.points.frac().abs() > 0).any():
            yield "dlib takes whole pixels, so the points are rounded"
        if len(dataset) and dataset.points.isnan().all(dim=0).any():
            yield "dlib holds no landmark that is never labelled"


def _csv(dataset: Dataset, columns: dict[str, Any]) -> Iterator[str]:
    if dataset.scale is not None:
        columns.setdefault(SCALE_COLUMN, dataset.scale)
    for title, values in columns.items():
        if len(values) != len(dataset):
            raise InputError(f"column {title!r} has {len(values)} values for {len(dataset)} objects")
    images, points = relative_names(dataset.paths), dataset.points.detach().cpu().numpy()
    yield csv_header(points.shape[1], list(columns))
    for start in range(0, len(images), _CSV_BATCH):
        batch = slice(start, start + _CSV_BATCH)
        yield csv_rows(
            images[batch], points[batch], {title: values[batch] for title, values in columns.items()}
        )


def _records(dataset: Dataset, format: str, pixels: str, findings: Findings) -> list[Record]:
    """The objects that have points, in the coordinates of the format."""
    points = dataset.points.detach().cpu().double().numpy()
    points = np.where(np.isfinite(points).all(axis=2, keepdims=True), points, np.nan)
    boxes = tight_boxes(points)
    if dataset.boxes is not None:
        given = dataset.boxes.detach().cpu().double().numpy()
        boxes = np.where(np.isfinite(given), given, boxes)
    scales = [np.nan] * len(dataset) if dataset.scale is None else dataset.scale.tolist()
    records = []
    for row, path in enumerate(dataset.paths):
        if np.isnan(points[row]).all():
            findings.note("no points; left out", path)
            continue
        try:
            header = read_header(path) if dataset.pixels is None else Header(image_size(dataset.pixels[row]))
        except InputError as error:
            findings.problems.append(str(error))
            continue
        record = Record(str(path), str(path), points[row], None, boxes[row], scales[row], header.upright)
        height = header.upright[0]
        if header.orientation != 1:
            record.exif = pixels
            if pixels == "stored":
                back = inverse(header.orientation)
                record.points = turn_points(points[row], header.upright, back)
                record.box = turn_box(boxes[row], header.upright, back)
                record.size, height = header.stored, header.stored[0]
        if format == "tps":
            record.points = record.points * (1, -1) + (0, height)
        records.append(record)
    return records


def _single_file(records: list[Record], names: list[str], format: str, folder: Path) -> Iterator[str]:
    short_names = relative_names(record.image for record in records)
    for record in records:
        record.image = seen_from(folder, record.image)
    if format == "coco":
        return coco.dumps(records, names, short_names)
    return tps.dumps(records) if format == "tps" else dlib_xml.dumps(records, names)


def _pts_files(
    records: list[Record], folder: Path, origin: float, overwrite: bool, findings: Findings
) -> dict[Path, list[str]]:
    images = relative_names(record.image for record in records)
    stems = {image: image_stem(image) for image in images}
    namesakes = Counter(stem.casefold() for stem in stems.values())
    counts: Counter[str] = Counter()
    files = {}
    for record, image in zip(records, images):
        if np.isnan(record.points).any():
            findings.problems.append(
                f"{record.source}: pts cannot hold its missing points; choose another format"
            )
        stem = stems[image] if namesakes[stems[image].casefold()] == 1 else image  # a.jpg beside a.png
        counts[stem] += 1
        record.points = record.points + origin
        files[folder / pts.file_name(stem, counts[stem])] = [pts.dumps(record)]
    if not overwrite and (existing := [file for file in files if file.exists()]):
        findings.problems.append(f"{some(existing)}: already there; write to another folder, or overwrite")
    return files
