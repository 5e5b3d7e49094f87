"""Millimetres per pixel: as the user gives them, or as a DICOM file does.

A "spacing" is a pair of them, across and down, since a scanner's pixels need not be square.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.data.arrays import as_numbers
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats import tps
from torchaam.data.formats.plain_csv import SCALE_COLUMN
from torchaam.data.formats.table import column, image_column, read_table, unescape
from torchaam.data.image_tables import by_image
from torchaam.data.images import IMAGE_SUFFIXES, image_file, read_header
from torchaam.data.images.names import DICOM_SUFFIXES
from torchaam.data.paths import some, suffix_of
from torchaam.data.shapes import LARGEST
from torchaam.errors import InputError

_FILES = (".csv", ".tsv", ".txt", ".tps")
_TITLES = SCALE_COLUMN, "mm_per_px"  # not "scale", which may as well be pixels per millimetre
_Row = tuple[str, str, tuple[float, ...]]  # its place in the file, the image, and the spacing


def spacings(
    mm_per_pixel: object, paths: Sequence[Path], known: Tensor | None = None, video: Path | None = None
) -> Tensor | None:
    """(N, 2) for `paths`, with NaN where it is unknown; None if it is unknown for all.

    Args:
        mm_per_pixel: None, one number, a CSV of image,mm_per_pixel, or a .tps file with SCALE= lines.
        known: (N, 2), which an image keeps if it is given none.
        video: what the `paths` are frames of. A file may name that, or a stack, in place of each image.
    """
    result = torch.full((len(paths), 2), math.nan).double() if known is None else known.double()
    if mm_per_pixel is not None:
        given = _given(str(mm_per_pixel), paths, video)
        result = result.where(given.isnan(), given)
    unknown, findings = result[:, 0].isnan(), Findings()
    if unknown.all():
        return None
    for row in unknown.nonzero()[:, 0].tolist():
        findings.note("no scale, and so no results in millimetres", paths[row])
    findings.conclude()
    return result


def dicom_spacings(images: Sequence[Any]) -> Tensor:
    """(N, 2): NaN for arrays, for other files, which are not opened, and for those that give no spacing."""
    found = np.full((len(images), 2), np.nan)
    for row, path in enumerate(images):
        if not isinstance(path, str | os.PathLike):
            continue
        if suffix_of(path) in DICOM_SUFFIXES or suffix_of(path) not in IMAGE_SUFFIXES:
            with suppress(InputError):  # an unreadable image is named when it is decoded
                found[row] = read_header(path).spacing or np.nan
    return torch.from_numpy(found)


def checked_spacing(scale: Any, count: int) -> Tensor:
    """(count, 2), from a caller's one number, (count,) or (count, 2). NaN is unknown."""
    given = torch.from_numpy(as_numbers("scale", scale, float))
    if given.shape not in ((), (count,), (count, 2)) or ((given <= 0) | given.isinf()).any():
        raise InputError(f"scale must be above 0: one number, ({count},), or ({count}, 2) across and down")
    return (given if given.ndim == 2 else given.reshape(-1, 1)).expand(count, 2)


def _scale_of_square(spacing: Tensor) -> Tensor:
    """(N, 2) -> (N,): NaN where the pixels are not square."""
    return spacing[:, 0].where(spacing[:, 0] == spacing[:, 1], math.nan)


def with_spacing(data: Dataset, spacing: Tensor) -> Dataset:  # (N, 2)
    scale = _scale_of_square(spacing)
    unequal = spacing.where(scale.isnan()[:, None], math.nan)
    known = [None if each.isnan().all() else each for each in (scale, unequal)]
    return replace(data, scale=known[0], spacing=known[1])


def scale_columns(spacing: Tensor | None) -> dict[str, Tensor]:
    """The (N,) columns of a table that tell the (N, 2) `spacing`. One is enough if all pixels are square."""
    if spacing is None:
        return {}
    columns = {SCALE_COLUMN: _scale_of_square(spacing)}
    if (spacing.diff().abs() > 0).any():
        columns |= {f"{SCALE_COLUMN}_x": spacing[:, 0], f"{SCALE_COLUMN}_y": spacing[:, 1]}
    return columns


def in_square_pixels(points: Tensor, spacing: Tensor) -> Tensor:
    """(N, P, 2) in their true proportions: y is stretched until a pixel is as high as it is wide."""
    return points * (spacing / spacing[:, :1]).nan_to_num(1)[:, None]


def read_scales(text: str) -> float | list[_Row]:
    """What `mm_per_pixel=text` says: one number, or the rows of a file that have a scale."""
    if suffix_of(text) not in _FILES:
        with suppress(ValueError):
            if _is_scale(float(text)):
                return float(text)
        raise InputError(f"mm_per_pixel={text} must be a number above 0, as 0.25, or a .csv or .tps file")
    file = Path(text).expanduser()
    rows = _tps_rows(file) if suffix_of(file) == ".tps" else _table_rows(file)
    filled = [row for row in rows if not all(map(math.isnan, row[2]))]
    wrong = [(where, scale) for where, _, pair in filled for scale in pair if not _is_scale(scale)]
    problems = [f"{where}: {scale:g} is not a scale in millimetres per pixel" for where, scale in wrong]
    Findings(problems).conclude()
    return filled


def _given(text: str, paths: Sequence[Path], video: Path | None) -> Tensor:
    rows, findings = read_scales(text), Findings()
    if isinstance(rows, float):
        return torch.full((len(paths), 2), rows, dtype=torch.float64)
    wholes = [video or image_file(path) for path in paths]
    found = by_image(rows, [*paths, *wholes], "already has the scale {[0]:g}", findings)
    findings.conclude()
    if not found:
        what = video or f"any of the images ({some(paths, 2)})"
        raise InputError(f"{text}: gives no scale to {what}")
    pairs = [found.get(path) or found.get(whole) or (math.nan,) * 2 for path, whole in zip(paths, wholes)]
    return torch.tensor(pairs, dtype=torch.float64)


def _tps_rows(file: Path) -> Iterator[_Row]:
    records = tps.read(file)
    Findings([record.problem for record in records if record.problem]).conclude()
    return ((record.source, record.image, (record.scale,) * 2) for record in records)


def _table_rows(file: Path) -> Iterator[_Row]:
    table = read_table(file, lambda cells: None not in _columns(cells), f"image,{SCALE_COLUMN}")
    columns = [at or 0 for at in _columns(table.header)]
    for where, cells in table.rows:
        name, *sides = (cells[at] for at in columns)
        yield where, unescape(name), tuple(table.numbers(sides, where).tolist())


def _columns(header: list[str]) -> list[int | None]:
    """Those of the image or video, of the scale across and of the scale down. The last two may be one."""
    name = column(header, "image", "video")
    sides = [column(header, *(title + axis for title in _TITLES)) for axis in "xy"]
    if sides == [None, None]:
        sides = [column(header, *_TITLES)] * 2
    return [image_column(header) if name is None else name, *sides]


def _is_scale(number: float) -> bool:
    return 1 / LARGEST < number < LARGEST
