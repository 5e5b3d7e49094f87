"""A video's frames as image files. Labels name files, so that training and other tools can read them."""

import json
import math
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from torchaam.annotate.project.images import ImageList, fingerprint
from torchaam.data.images import image_file
from torchaam.data.video import all_frames, frame_count
from torchaam.files import atomic, atomic_all

_QUALITY = 95  # of JPEG, which then loses far less than the video's own compression did
_SETTLED = ".frames.json"  # in a video's folder: what has been asked for, so that it is decoded only once
_IMPORTED = "imported"  # beside the videos' folders: copies of the images that imported labels were made on
_AT_ONCE = 32  # frames that are flushed together


def frames_folder(labels: Path) -> Path:
    return labels.with_suffix(".frames")


def frame_numbers(images: ImageList, labels: Path) -> Sequence[int | None]:
    """Each image's number in its video, if there is just one, or None if imported. Else its place."""
    paths, root = [Path(path) for path in images.paths.values()], frames_folder(labels)
    folders = {path.parent for path in paths if path.parent.parent == root}
    if len(folders) != 1:
        return range(len(paths))
    return [int(path.stem) if path.parent in folders else None for path in paths]


def copy_among_frames(image: Path, labels: Path) -> Path:
    """Put a labelled image beside the frames, and return its place there.

    Labels stay on the pixels that they were made on: another tool may number a video's frames differently.
    """
    root, image = frames_folder(labels), Path(os.path.abspath(image))
    if image.is_relative_to(root):
        return image
    file, folder = image_file(image), root / image.parent.name
    if not (folder / _SETTLED).exists():  # else another project has taken it from the same video
        name, mark = image.parent.name.lstrip(".") or "images", fingerprint(str(file))
        folder = root / _IMPORTED / name
        if (folder / file.name).exists() and fingerprint(str(folder / file.name)) != mark:
            folder /= mark[-8:]
    if not (folder / file.name).exists():
        with atomic(folder / file.name) as partial:
            shutil.copyfile(file, partial)
    return folder / image.name


def extract_frames(
    video: Path,
    labels: Path,
    most: int,
    wanted: Collection[int] = (),
    progress: Callable[[str, int, int | None], None] = lambda *_: None,
) -> tuple[Path, list[int]]:
    """Save up to `most` frames, evenly spread, and the `wanted` ones.

    Returns:
        Their folder, where each is named by its number in `track`'s results; and the numbers of damaged ones.
    """
    mark = fingerprint(str(video))[-8:]  # so a renamed video finds its frames, and a namesake does not
    root = frames_folder(labels)
    folder = next(root.glob(f"*-{mark}"), root / f"{video.stem.lstrip('.')}-{mark}")
    request, record = [most, sorted(wanted)], folder / _SETTLED
    if record.exists() and (settled := json.loads(record.read_bytes()))["request"] == request:
        return folder, settled["damaged"]

    count = frame_count(video) or sum(1 for _ in all_frames(video))
    step, damaged, waiting = math.ceil(count / most), [], {}
    for frame in all_frames(video):
        progress("frames", frame.number, count)
        if frame.number % step and frame.number not in wanted:
            continue
        if not isinstance(frame.image, np.ndarray):
            damaged.append(frame.number)
            continue
        file = folder / f"{frame.number:06d}.{'jpg' if frame.image.dtype == np.uint8 else 'png'}"
        if not file.exists():
            waiting[file] = frame.image
        if len(waiting) == _AT_ONCE:
            _save(waiting)
    _save(waiting)
    with atomic(record) as partial:
        partial.write_text(json.dumps({"request": request, "damaged": damaged}))
    return folder, damaged


def _save(waiting: dict[Path, np.ndarray]) -> None:
    with atomic_all(waiting) as partials:
        for partial, pixels in zip(partials, waiting.values()):
            Image.fromarray(pixels).save(partial, quality=_QUALITY, subsampling=0, compress_level=1)
    waiting.clear()
