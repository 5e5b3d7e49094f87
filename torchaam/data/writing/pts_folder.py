"""A folder of .pts files: their names, and what earlier runs left there."""

import os
import zlib
from collections import Counter
from collections.abc import Container
from pathlib import Path

import numpy as np

from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats import pts
from torchaam.data.formats.marks import split_number, with_number
from torchaam.data.formats.record import Record
from torchaam.data.images import image_exists, image_stem, list_images
from torchaam.data.paths import list_files, relative_names, seen_from, some


def pts_files(
    dataset: Dataset, records: list[Record], folder: Path, overwrite: bool, findings: Findings
) -> tuple[dict[Path, list[str]], list[Path]]:
    """The text of each file to write, and the earlier files that would read as further objects."""
    paths = list(dict.fromkeys(map(str, dataset.paths)))
    # Images on different drives have no common folder, so the drive's letter becomes one.
    images = [without_root(name) for name in relative_names(paths)]
    namesakes = Counter(image_stem(image).casefold() for image in images)
    stems = {  # a.jpg beside a.png keeps its extension
        path: image_stem(image) if namesakes[image_stem(image).casefold()] == 1 else image
        for path, image in zip(paths, images)
    }
    counts: Counter[str] = Counter()
    files, entries = {}, {}
    for record in records:
        if np.isnan(record.points).any():
            findings.problems.append(
                f"{record.source}: pts cannot hold its missing points; choose another format"
            )
        stem = stems[record.image]
        counts[stem] += 1
        record.points = record.points + dataset.pts_origin
        file = folder / f"{with_number(stem, counts[stem])}.pts"
        text = pts.dumps(record)
        files[file], entries[file] = [text], _entry(file, text, record.image)
    earlier = _earlier(folder, {*stems.values(), *images})
    stale = [file for file in earlier if not _is_replaced(file, entries)]
    indices = {parent: pts.read_index(parent) for parent in {file.parent for file in [*files, *stale]}}
    if not overwrite and (existing := sorted({*earlier, *filter(os.path.lexists, files)})):
        findings.problems.append(f"{some(existing)}: already there; write to another folder, or overwrite")
    elif theirs := sorted(file for file in stale if not _is_as_written(file, indices[file.parent])):
        findings.problems.append(
            f"{some(theirs)}: would load together with the new labels, but may hold your own work, which "
            "overwriting does not remove; move or delete them, or write to another folder"
        )
    for file in stale:
        indices[file.parent].pop(file.name, None)
    for file, entry in entries.items():
        indices[file.parent][file.name] = entry
    return files | {parent / pts.INDEX: [pts.dumps_index(index)] for parent, index in indices.items()}, stale


def _entry(file: Path, text: str, image: str) -> pts.Entry:
    name = seen_from(file.parent, image) if image_exists(image) else ""
    return pts.Entry(name if "/" in name else "", zlib.crc32(text.encode()))


def _is_replaced(earlier: Path, new: Container[Path]) -> bool:
    """Where the file system ignores letter case, a.pts also replaces a.PTS."""
    twin = earlier.with_suffix(".pts")
    return earlier in new or (twin in new and twin.exists() and earlier.samefile(twin))


def _is_as_written(file: Path, index: dict[str, pts.Entry]) -> bool:
    return file.name in index and index[file.name].checksum == zlib.crc32(file.read_bytes())


def without_root(name: str) -> str:
    drive, rest = os.path.splitdrive(name)
    return (drive.replace(":", "") + rest).lstrip("/")


def _earlier(folder: Path, stems: set[str]) -> list[Path]:
    """The .pts files in `folder` that label one of the images, whose names below it are `stems`."""
    start = len(os.path.join(folder, ""))
    depth = max((stem.count("/") for stem in stems), default=0)
    labels = {
        file: file[start:].replace(os.sep, "/")[: -len(".pts")]
        for file in list_files(folder, {".pts"}, depth)
    }
    # If there is an image a#2.jpg, then a#2.pts may be its label, and not that of a.jpg.
    others = {image_stem(file[start:].replace(os.sep, "/")) for file in list_images(folder, depth)} - stems
    return [
        Path(file) for file, name in labels.items() if split_number(name)[0] in stems and name not in others
    ]
