"""A folder that Ultralytics trains a pose model on: data.yaml, and images with labels in train and val."""

import os
import shutil
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.folds import assign_folds
from torchaam.data.formats.lines import Lines
from torchaam.data.formats.record import Record
from torchaam.data.images import image_stem, to_pixels
from torchaam.data.images.writing import write_png
from torchaam.data.paths import relative_names, some, suffix_of

_FOLDS = 5  # one of them is for validation, as is usual
_COPIED = (".jpg", ".jpeg", ".png", ".bmp")


def ultralytics_files(
    dataset: Dataset, records: list[Record], lines: Lines, folder: Path, findings: Findings
) -> dict[Path, Any]:
    """Per file, its text or a function that writes it."""
    if taken := [folder / name for name in ("data.yaml", "train", "val") if os.path.lexists(folder / name)]:
        # An earlier image could stay in train while its new copy goes to val.
        findings.problems.append(f"{some(taken)}: already there; write to another folder")
    if findings.problems:
        return {}
    by_image: dict[str, list[Record]] = {}
    for record in records:
        by_image.setdefault(record.image, []).append(record)
    rows = {str(path): row for row, path in enumerate(dataset.paths)}
    folds = assign_folds(dataset, _FOLDS, or_fewer=True).tolist()
    held_out = {folds[rows[image]] for image in by_image}
    val_fold = max(held_out) if len(held_out) > 1 else None
    files: dict[Path, Any] = {}
    pictures = dataset.images
    for (image, objects), stem in zip(by_image.items(), _stems(list(by_image))):
        split = folder / ("val" if folds[rows[image]] == val_fold else "train")
        is_plain = dataset.pixels is None and objects[0].exif is None and os.path.isfile(image)
        if is_plain and suffix_of(image) in _COPIED:
            files[split / "images" / f"{stem}{suffix_of(image)}"] = partial(shutil.copyfile, image)
        else:
            files[split / "images" / f"{stem}.png"] = partial(_save_png, pictures[rows[image]])
        files[split / "labels" / f"{stem}.txt"] = [_row(record, findings) for record in objects]
    if val_fold is None:
        findings.note("too few images to hold one out, so val is train", folder)
    return files | {folder / "data.yaml": [_settings(dataset.names, lines, val_fold is not None)]}


def _stems(images: list[str]) -> list[str]:
    """Names for one flat folder. Namesakes are all numbered, in any letter case."""
    stems = [
        image_stem(name).replace("/", "_").replace("#", "_").lstrip(".") for name in relative_names(images)
    ]
    if max(Counter(map(str.casefold, stems)).values(), default=1) > 1:
        return [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return stems


def _save_png(image: Any, file: Path) -> None:
    pixels = to_pixels(image, colour=True)
    if pixels.dtype != np.uint8:  # Ultralytics trains on 8 bits
        pixels = ((pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))).round().astype(np.uint8)
    write_png(file, pixels)


def _row(record: Record, findings: Findings) -> str:
    assert record.size is not None and record.box is not None
    points, (low, high) = (
        record.points / record.size[::-1],
        (record.box.reshape(2, 2) / record.size[::-1]).clip(0, 1),
    )
    if (outside := ((points < 0) | (points > 1)).any(axis=1)).any():
        findings.note("Ultralytics refuses points outside the image, so they are not labelled", record.source)
    flags = np.full(len(points), 2) if record.hidden is None else 2 - record.hidden
    flags[outside | np.isnan(points[:, 0])] = 0
    box = " ".join(f"{value:.8f}" for value in (*(low + high) / 2, *(high - low)))
    cells = (f"{x:.8f} {y:.8f} {flag}" if flag else "0 0 0" for (x, y), flag in zip(points.tolist(), flags))
    return f"0 {box} {' '.join(cells)}\n"


def _settings(names: list[str], lines: Lines, has_val: bool) -> str:
    """With no flip_idx, Ultralytics does not mirror images, which would swap left and right landmarks."""
    import yaml  # slow to import

    settings = {
        "train": "train/images",
        "val": "val/images" if has_val else "train/images",
        "names": {0: "object"},
        "kpt_shape": [len(names), 3],
        "kpt_names": {0: list(names)},
        "node_names": list(names),  # this and the skeleton are for sleap-io
        "skeleton": [list(line) for line in lines],
    }
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
