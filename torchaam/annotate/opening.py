"""From what a user names to an open project: images or a video, labels of any origin, predictions."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torchaam.annotate.project import labels_file
from torchaam.annotate.project.frames import extract_frames, frames_folder
from torchaam.annotate.project.importing import import_labels, own_labels_file
from torchaam.annotate.project.predictions import Prediction
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.store import SUFFIX
from torchaam.data.formats.text import read_json
from torchaam.data.images import IMAGE_SUFFIXES
from torchaam.data.images.finding import find_images, is_image_file
from torchaam.data.loading import load_dataset
from torchaam.data.paths import PathLike, common_folder, some, suffix_of
from torchaam.errors import InputError

FRAMES = 1000  # of a video: far more than anyone labels, and about half a gigabyte in full HD


def open_project(
    labels: PathLike,
    images: PathLike | None = None,
    *,
    source: Any = None,
    frames: int = FRAMES,
    predictions: list[Prediction] | None = None,
    progress: Callable[[str, int, int | None], None] = lambda *_: None,
    **loading: Any,
) -> Project:
    """Open or begin a project.

    Args:
        labels: its COCO file. If another tool's labels are there, they are imported and left as they are,
            and the project's are kept beside them; `Project.labels` says where.
        images: a file, a folder, a glob or a video. By default last time's, or those of the labels.
        source: labels to import, for the images that nobody has worked on here.
        frames: how many of a video's frames to offer.
        predictions: if they are of a video, its least confident frames are offered too, and each
            prediction in the list is renamed for its frame's file.
        loading: for `load_dataset`, when labels are imported.
    """
    given = Path(labels).expanduser()
    own, notes = own_labels_file(given), []
    if own != given:
        notes.append(f"{given.name} is only read. This project's labels are in {own}.")
        source = source or given
    if images is not None and _is_video(images):
        images = _frames(Path(images).expanduser(), own, frames, predictions or [], progress, notes)
    is_new = not own.with_suffix(SUFFIX).exists()
    if images is not None and is_new:
        find_images(images, quiet=True)  # a mistyped folder leaves no project behind
    names = _names_alone(source) if source else None
    data = None
    if source and names is None and (is_new or own == given):
        options: dict[str, Any] = {"images": images, "skip_missing": True, "curves": True} | loading
        data = load_dataset(source, **options)
    if images is None and is_new:
        images = _folder_of(own, [] if data is None else data.paths)
    project = Project(own, images)
    try:
        project.notes.extend(notes)
        if data is not None:
            import_labels(project, data)
        elif names and not project.scheme.ids:
            project.set_scheme(project.scheme.with_landmarks(names))
    except BaseException:
        project.close()
        raise
    return project


def _is_video(images: PathLike) -> bool:
    path = os.path.expanduser(images)
    return os.path.isfile(path) and suffix_of(path) not in IMAGE_SUFFIXES and not is_image_file(path)


def _frames(
    video: Path,
    labels: Path,
    most: int,
    predictions: list[Prediction],
    progress: Callable[[str, int, int | None], None],
    notes: list[str],
) -> Path:
    doubtful = sorted((each for each in predictions if not each.ok), key=lambda each: each.confidence)
    wanted = {int(each.image) for each in doubtful[:most] if each.image.isdecimal()}
    folder, damaged = extract_frames(video, labels, most, wanted, progress)
    if damaged:
        notes.append(f"These frames of {video.name} are damaged, and left out: {some(damaged, 10)}")
    predictions[:] = [each._replace(image=f"{folder}/{each.image:0>6}") for each in predictions]
    return frames_folder(labels)


def _names_alone(source: Any) -> list[str] | None:
    """The landmarks of a COCO file in which nothing is labelled yet, which is no dataset. Else None."""
    if not isinstance(source, str | os.PathLike) or suffix_of(source) != ".json":
        return None
    with read_json(Path(source), "a COCO keypoints file") as document:
        if not isinstance(document, dict) or any(
            any(each.get("keypoints") or ()) for each in document["annotations"]
        ):
            return None
        lists = (category.get("keypoints") for category in document.get("categories") or ())
        return [str(name) for name in next(filter(None, lists), [])]


def _folder_of(labels: Path, paths: Sequence[Path]) -> str:
    """Where the images are, going by the imported labels or by a labels file that has come alone."""
    if not paths and labels.exists() and labels.stat().st_size:
        paths = [labels.parent / entry.path for entry in labels_file.read(labels)[1]]
    if not paths:
        raise InputError(f"{labels}: images= must say where the images are")
    return common_folder(paths)
