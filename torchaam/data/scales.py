"""Millimetres per pixel: as the user gives them, or as a DICOM file does."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats import tps
from torchaam.data.formats.plain_csv import SCALE_COLUMN
from torchaam.data.image_tables import by_image, read_column
from torchaam.data.images import IMAGE_SUFFIXES, read_header
from torchaam.data.images.names import DICOM_SUFFIXES
from torchaam.data.paths import some, suffix_of
from torchaam.data.shapes import LARGEST
from torchaam.errors import InputError

_FILES = (".csv", ".tsv", ".txt", ".tps")


def given_scales(mm_per_pixel: object, paths: Sequence[Path], known: np.ndarray) -> np.ndarray:
    """(N,) for `paths`, from one number, a CSV of image,mm_per_pixel, or the SCALE= lines of a .tps file.

    An image that the file leaves out keeps what is `known` (N,), which is NaN if nothing is.
    """
    text, findings = str(mm_per_pixel), Findings()
    if suffix_of(text) not in _FILES:
        with suppress(ValueError):
            if _is_scale(float(text)):
                return np.full(len(paths), float(text))
        raise InputError(f"mm_per_pixel={text} must be a number above 0, as 0.25, or a .csv or .tps file")
    rows = [row for row in _rows(Path(text).expanduser()) if not math.isnan(row[2])]
    findings.problems += [
        f"{where}: {scale:g} is not a scale in millimetres per pixel"
        for where, _, scale in rows
        if not _is_scale(scale)
    ]
    found = by_image(rows, paths, "already has the scale", findings)
    if not found and not findings.problems:
        raise InputError(f"{text}: gives a scale to none of the images ({some(paths, 2)})")
    scales = np.array([found.get(path, other) for path, other in zip(paths, known)])
    for row in np.flatnonzero(np.isnan(scales)).tolist():
        findings.note(f"no scale in {text}, and so no results in millimetres", paths[row])
    findings.conclude()
    return scales


def dicom_scales(paths: Sequence[Path]) -> np.ndarray:
    """(N,): NaN for other images, which are not opened, and for those that give no spacing."""
    scales = np.full(len(paths), np.nan)
    for row, path in enumerate(paths):
        if suffix_of(path) in DICOM_SUFFIXES or suffix_of(path) not in IMAGE_SUFFIXES:
            with suppress(InputError):  # an unreadable image is named when it is decoded
                scales[row] = read_header(path).scale or np.nan
    return scales


def _rows(file: Path) -> Iterator[tuple[str, str, float]]:
    if suffix_of(file) != ".tps":
        titles = SCALE_COLUMN, "mm_per_px"  # not "scale", which may as well be pixels per millimetre
        return read_column(file, titles, lambda table, cell, where: table.numbers([cell], where).item())
    records = tps.read(file)
    Findings([record.problem for record in records if record.problem]).conclude()
    return ((record.source, record.image, record.scale) for record in records)


def _is_scale(number: float) -> bool:
    return 1 / LARGEST < number < LARGEST
