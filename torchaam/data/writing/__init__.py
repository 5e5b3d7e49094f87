"""A `Dataset` as annotation files."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats import FORMATS, coco, dlib_xml, pts, sleap, tps
from torchaam.data.formats.curves import given_curves, steps_of, trailing_lengths
from torchaam.data.formats.lines import Lines, given_lines
from torchaam.data.formats.plain_csv import FOLDER_COLUMN, OBJECT_COLUMN
from torchaam.data.formats.record import Record, numbered
from torchaam.data.formats.text import one_line, write_text
from torchaam.data.images import image_exists
from torchaam.data.paths import PathLike, natural_key, relative_names, seen_from, some
from torchaam.data.scales import scale_columns
from torchaam.data.writing.csv_text import csv_header, csv_rows, image_folder, object_numbers, titled
from torchaam.data.writing.pts_folder import pts_files
from torchaam.data.writing.records import records_of
from torchaam.data.writing.sliders_file import sliders_file
from torchaam.data.writing.ultralytics_folder import ultralytics_files
from torchaam.errors import InputError
from torchaam.files import atomic_all

__all__ = [
    "CONVERT_FORMATS",
    "FOLDER_COLUMN",
    "FOLDER_FORMATS",
    "WRITE_FORMATS",
    "csv_header",
    "csv_rows",
    "image_folder",
    "object_numbers",
    "relative_names",
    "titled",
    "write_dataset",
]

WRITE_FORMATS = {name: FORMATS[name].suffix for name in ("pts", "tps", "dlib", "coco", "csv")}
# These two are for training other tools. They hold only labels, and cannot mark a prediction as doubtful.
_TRAINING_FORMATS = ("sleap", "ultralytics")
CONVERT_FORMATS = WRITE_FORMATS | {name: FORMATS[name].suffix for name in _TRAINING_FORMATS}
FOLDER_FORMATS = ("pts", "ultralytics")
_ONLY_PIXELS = {"csv": "upright", "ultralytics": "upright", "sleap": "stored"}
_CSV_BATCH = 256  # rows that are held as text at once
_COCO_NAME = re.compile(r"(?:^|[/_])([0-9]{12})\.\w+$")  # the COCO sets name each image after its id


def write_dataset(
    dataset: Dataset,
    out: PathLike,
    format: str,
    columns: Mapping[Any, Any] | None = None,
    *,
    exif: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the file `out`, or for "pts" and "ultralytics" the folder `out`, and return the paths.

    What the format cannot hold is logged in one warning. Beside a file with semilandmarks goes geomorph's
    table of them, NAME.sliders.csv, which is not among the paths.

    Args:
        columns: per title, a number or text for each object. CSV takes them all. In every format, an object
            whose "ok" is 0 is marked (left out of "sleap" and "ultralytics"), and does not load as a
            label. COCO takes "confidence" as the score,
            and then gets a second file, `.results.json`, for pycocotools. It also takes the (N, P)
            "likelihood", and marks the unlikely landmarks as hidden.
        exif: write the labels of turned photographs for the "stored" or the "upright" pixels.
            The default follows the format's tools. CSV and Ultralytics are always upright, SLEAP stored.
        overwrite: replace .pts files of the same names, and remove the others that torchaam wrote for
            these images. Replace a sliders file that differs.
    """
    if format not in CONVERT_FORMATS:
        raise InputError(f"format={format} cannot be written; choose from {', '.join(CONVERT_FORMATS)}")
    allowed = [_ONLY_PIXELS[format]] if format in _ONLY_PIXELS else ["upright", "stored"]
    if exif not in (None, *allowed):
        raise InputError(f"exif={exif} must be {' or '.join(allowed)}")
    out, findings, columns = Path(out).expanduser(), Findings(), dict(columns or {})
    if out.exists() and out.is_dir() != (format in FOLDER_FORMATS):
        raise InputError(f"{out}: {format} is written to a {'file' if out.is_dir() else 'folder'}")
    for title, values in columns.items():
        if len(values) != len(dataset):
            raise InputError(f"column {title!r} has {len(values)} values for {len(dataset)} objects")
    for what in _losses(dataset, format, columns):
        findings.note(what, out)

    files: dict[Path, Any]  # the pieces of its text, or a function that writes it
    stale: list[Path] = []
    curves = given_curves(dataset.curves, dataset.names)
    if format == "csv":
        files = {out: _csv(dataset, columns, out.parent)}
    else:
        pixels = exif or _ONLY_PIXELS.get(format) or FORMATS[format].exif or "stored"
        records = records_of(dataset, columns, pixels, format == "tps", findings)
        if format == "pts":
            files, stale = pts_files(dataset, records, out, overwrite, findings)
        elif format in _TRAINING_FORMATS:
            files = _training_files(dataset, records, out, format, findings)
        elif format == "coco":
            files = _coco_files(dataset, records, out, with_results="confidence" in columns)
        else:
            _name_images(records, format, out.parent, findings)
            if format == "tps":
                files = {out: tps.dumps(records, trailing_lengths(curves, len(dataset.names)))}
            else:
                files = {out: dlib_xml.dumps(records, dataset.names)}
    paths = [file for file in files if file.name != pts.INDEX]
    if format not in FOLDER_FORMATS:
        kept_apart = records if format == "tps" else []
        files |= sliders_file(out, curves, kept_apart, overwrite, findings)
    if findings.problems:
        findings.conclude()
    try:
        with atomic_all(files) as partials:
            for temporary, content in zip(partials, files.values()):
                if callable(content):
                    content(temporary)
                else:
                    write_text(temporary, content)
        for file in stale:
            file.unlink()
    except OSError as error:
        raise InputError(f"{out}: cannot write ({error.strerror})") from error
    findings.conclude()
    return paths


def _losses(dataset: Dataset, format: str, columns: Mapping[Any, Any]) -> Iterator[str]:
    steps = steps_of(dataset.curves)
    if format in ("pts", "tps", "csv") and dataset.names != numbered(len(dataset.names)):
        yield f"{format} holds no landmark names; their order is kept"
    if format in ("pts", "dlib", *_TRAINING_FORMATS) and dataset.scale is not None:
        yield f"{format} holds no scale"
    if format != "csv" and dataset.spacing is not None:
        yield f"{format} holds no scale for pixels that are not square"
    if format not in ("coco", *_TRAINING_FORMATS) and not set(map(tuple, dataset.lines)) <= set(steps):
        yield f"{format} holds no lines between landmarks"
    if format in FOLDER_FORMATS and dataset.curves:
        yield f"{format} does not say which points form curves"
    if format not in ("coco", "ultralytics") and dataset.hidden is not None and dataset.hidden.any():
        yield f"{format} cannot mark a placed point as hidden, so it is written like the others"
    held = ("ok", "confidence", *["likelihood"] * (format == "coco"))
    if format != "csv" and (further := [title for title in columns if title not in held]):
        yield f"{format} holds no further columns ({some(further)})"
    if format != "tps" and any(each.specimen_id or each.remarks for each in dataset.extras or ()):
        yield f"{format} holds no ID=, COMMENT= or VARIABLES="
    if format == "dlib":
        if (dataset.points.frac().abs() > 0).any():
            yield "dlib takes whole pixels, so the points are rounded"
        if len(dataset) and dataset.points.isnan().all(dim=0).any():
            yield "dlib holds no landmark that is never labelled"


def _csv(dataset: Dataset, given: dict[Any, Any], folder: Path) -> Iterator[str]:
    columns = titled(given)
    if any(doubts := [each.doubtful for each in dataset.per_object("extras") or ()]):
        columns.setdefault("ok", [int(not doubtful) for doubtful in doubts])
    for title, values in scale_columns(dataset.pixel_size).items():
        columns.setdefault(title, values)
    if len(set(dataset.paths)) < len(dataset):
        columns.setdefault(OBJECT_COLUMN, object_numbers(dataset.paths))
    if dataset.pixels is None or any(map(image_exists, dataset.paths[:1])):  # else the paths are only names
        columns.setdefault(FOLDER_COLUMN, [image_folder(dataset.paths, folder)] * len(dataset))
    images, points = relative_names(dataset.paths), dataset.points.detach().cpu()
    yield csv_header(points.shape[1], columns)
    for start in range(0, len(images), _CSV_BATCH):
        batch = slice(start, start + _CSV_BATCH)
        yield csv_rows(
            images[batch], points[batch], {title: values[batch] for title, values in columns.items()}
        )


def _name_images(records: list[Record], format: str, folder: Path, findings: Findings) -> None:
    for record in records:
        record.image = seen_from(folder, record.image)
        if format == "dlib" and set(record.image) & set('&<>"'):
            findings.note("dlib does not undo XML escapes, so it cannot open this name", record.image)
        if not one_line(record.image).endswith(record.image):
            findings.note(
                "its line break is written as in a URL, which only torchaam undoes", repr(record.image)
            )


def _lines(dataset: Dataset) -> Lines:
    return tuple((first, second) for first, second in given_lines(dataset.lines, dataset.names))


def _training_files(
    dataset: Dataset, records: list[Record], out: Path, format: str, findings: Findings
) -> dict[Path, Any]:
    for record in records:
        if not record.ok:
            findings.note("marked as not ok; left out", record.source)
    records = [record for record in records if record.ok]
    if not records:
        findings.problems.append(f"{out}: there is no labelled object to write")
    if format == "ultralytics":
        return ultralytics_files(dataset, records, _lines(dataset), out, findings)
    if unreadable := [
        image for image in dict.fromkeys(r.image for r in records) if not sleap.can_open(image)
    ]:
        findings.problems.append(f"{some(unreadable)}: SLEAP opens only files of one PNG, JPEG, TIFF or BMP")
    return {out: partial(sleap.write, records=records, names=dataset.names, lines=_lines(dataset))}


def _coco_files(dataset: Dataset, records: list[Record], out: Path, with_results: bool) -> dict[Path, Any]:
    paths = list(dict.fromkeys(map(str, dataset.paths)))
    file_names = dict(zip(paths, relative_names(paths)))
    ids = _image_ids(file_names, records)
    per_record = [file_names[record.image] for record in records], [ids[record.image] for record in records]
    for record in records:
        record.image = seen_from(out.parent, record.image)
    document = coco.document(records, dataset.names, _lines(dataset), *per_record)
    files = {out: coco.dumps(document)}
    if with_results:
        files[out.with_suffix(coco.RESULTS_SUFFIX)] = coco.dumps(coco.results(document))
    return files


def _image_ids(file_names: dict[str, str], records: list[Record]) -> dict[str, Any]:
    """Per image, an id under which its predictions meet their ground truth.

    It is the id that was read, else the one in a COCO name, else the place among the sorted names.
    Images without an object count too, so that a failed fit does not renumber the others.
    """
    read = {record.image: record.extras.image_id for record in records}
    named = {path: int(m[1]) if (m := _COCO_NAME.search(name)) else None for path, name in file_names.items()}
    for ids in (read, named):
        distinct = {str(each) for each in ids.values() if isinstance(each, int | str)}
        if len(distinct) == len(ids):
            return ids
    ordered = sorted(file_names, key=lambda path: natural_key(file_names[path]))
    return {path: number for number, path in enumerate(ordered, 1)}
