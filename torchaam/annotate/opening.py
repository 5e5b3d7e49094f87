"""From what a user names to an open project: images or a video, labels of any origin, predictions."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchaam.annotate.project import labels_file
from torchaam.annotate.project.frames import copy_among_frames, extract_frames, frames_folder
from torchaam.annotate.project.images import fingerprint
from torchaam.annotate.project.importing import import_labels, own_labels_file, read_labels
from torchaam.annotate.project.predictions import Prediction
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.store import SUFFIX
from torchaam.data.images import IMAGE_SUFFIXES
from torchaam.data.images.finding import find_images, is_image_file
from torchaam.data.paths import PathLike, common_folder, seen_from, some, suffix_of
from torchaam.errors import InputError

FRAMES = 1000  # of a video: far more than anyone labels, and about half a gigabyte in full HD


def open_project(
    labels: PathLike,
    images: PathLike | None = None,
    *,
    source: Any = None,
    source_images: Any = None,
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
        source_images: with a video, the folder of those labels' images, if they are not found near them.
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
    labelled, is_video = None, images is not None and _is_video(images)
    if not own.with_suffix(SUFFIX).exists():  # whatever is wrong with the input leaves no project behind
        if images is not None and not is_video:
            find_images(images, quiet=True)
        labelled = read_labels(source, source_images if is_video else images, loading) if source else None
        images = images or _folder_of(own, [] if labelled is None else labelled.paths)
    if images is not None and is_video:
        images = _frames(Path(images).expanduser(), own, frames, predictions or [], progress, notes)
    project = Project(own, images)
    try:
        project.notes.extend(notes)
        # Only once: by the next start, another image may have taken the name of one of theirs.
        done, mark = project.settings.get("imported", []), _mark_of(source, project)
        if source and mark not in done:
            has_frames = Path(project.images.source) == frames_folder(project.labels)
            if labelled is None:
                labelled = read_labels(
                    source, source_images if has_frames else project.images.source, loading
                )
            if has_frames:
                copies = {path: copy_among_frames(path, project.labels) for path in set(labelled.paths)}
                labelled = replace(labelled, paths=[copies[path] for path in labelled.paths])
                project.rescan()
            import_labels(project, labelled)
            project.remember(imported=[*done, mark])
    except BaseException:
        project.close()
        raise
    return project


def _mark_of(source: Any, project: Project) -> list[str]:
    """What tells a source of labels from others: a file's contents, or a folder's place."""
    paths = map(os.path.expanduser, source if isinstance(source, list | tuple) else filter(None, [source]))
    return [
        fingerprint(path) if os.path.isfile(path) else seen_from(project.labels.parent, path)
        for path in paths
    ]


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


def _folder_of(labels: Path, paths: Sequence[Path]) -> str:
    """Where the images are, going by the imported labels or by a labels file that has come alone."""
    if not paths and labels.exists() and labels.stat().st_size:
        paths = [labels.parent / entry.path for entry in labels_file.read(labels)[1]]
    if not paths:
        raise InputError(f"{labels}: images= must say where the images are")
    return common_folder(paths)
