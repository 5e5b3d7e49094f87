"""Beginning a project from labels that were made elsewhere. Their files are only read."""

import math
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from torchaam.annotate.project import labels_file
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import Shape
from torchaam.annotate.project.store import SUFFIX
from torchaam.data.dataset import Dataset
from torchaam.data.formats.curves import trailing_lengths
from torchaam.data.formats.record import numbered
from torchaam.data.formats.text import read_json
from torchaam.data.loading import load_dataset
from torchaam.data.paths import PathLike, some, suffix_of
from torchaam.errors import InputError

_OWN = ".torchaam.json"


def own_labels_file(labels: Path) -> Path:
    """`labels` if a project may write it. For another tool's file or folder, a file beside that."""
    if not labels.exists():
        if labels.suffix.lower() != ".json":
            raise InputError(f"{labels}: no such file; the name of a new project's labels ends in .json")
        return labels
    if labels.is_file() and labels.suffix.lower() == ".json":
        try:
            if not labels.stat().st_size or labels_file.is_own(labels):
                return labels
        except InputError:
            if labels.with_suffix(SUFFIX).exists():  # it is damaged, and will be restored
                return labels
            raise
    labels = Path(os.path.abspath(labels))
    return own_labels_file(labels.with_name((labels.name if labels.is_dir() else labels.stem) + _OWN))


def read_labels(source: Any, images: PathLike | None, loading: dict[str, Any]) -> Dataset:
    """As `load_dataset`, but a COCO file in which nothing is labelled yet gives its landmarks."""
    if isinstance(source, str | os.PathLike) and suffix_of(source) == ".json":
        with read_json(Path(source).expanduser(), "a COCO keypoints file") as document:
            is_coco = isinstance(document, dict) and "annotations" in document
            if is_coco and not any(any(each.get("keypoints") or ()) for each in document["annotations"]):
                lists = (category.get("keypoints") for category in document.get("categories") or ())
                names = [str(name) for name in next(filter(None, lists), [])]
                return Dataset([], torch.zeros(0, len(names), 2), names)
    defaults: dict[str, Any] = {"skip_missing": True, "curves": True}
    return load_dataset(source, images=images, **defaults | loading)


def import_labels(project: Project, data: Dataset) -> None:
    """Add the labels of the images that nobody has worked on in this project."""
    scheme = project.scheme
    if not scheme.ids:
        scheme = scheme.with_landmarks(data.names, data.lines, project_curves(data.curves, len(data.names)))
        ids = scheme.ids
    else:
        ids = matching_ids(scheme, data.names, "the labels to import")
    names = {os.path.realpath(path): name for name, path in project.images.paths.items()}
    shapes, scales, strays = defaultdict(list), {}, []
    for row, path in enumerate(data.paths):
        if (name := names.get(os.path.realpath(path))) is None:
            strays.append(path)
            continue
        hidden = False if data.hidden is None else data.hidden[row].numpy()
        shapes[name].append(Shape.of_labels(ids, data.points[row].numpy(), hidden))
        scale = math.nan if data.scale is None else float(f"{data.scale[row]:.7g}")  # float32's digits
        scales[name] = scale if scale > 0 else None
    if count := project.add(scheme, {name: (shapes[name], scales[name]) for name in shapes}):
        project.notes.append(f"Took over the labels of {count:,} images.")
        project.notes.extend([some(data.notes, 3)] if data.notes else [])
    if strays:
        project.notes.append(f"Not among the images, so their labels are left out: {some(strays)}")


def matching_ids(scheme: Scheme, names: list[str], what: str) -> tuple[int, ...]:
    """The project's landmark for each of `names`: its namesake, or where one side has no names, by order."""
    by_name = {name: each for each, name in scheme.landmarks.items()}
    if len(set(names)) == len(names) and by_name.keys() >= set(names):
        return tuple(by_name[name] for name in names)
    if len(names) == len(by_name) and any(all(map(str.isdecimal, each)) for each in (names, by_name)):
        return scheme.ids
    own = f"{len(names)} landmarks" if names == numbered(len(names)) else f"the landmarks {some(names)}"
    raise InputError(f"{what}: {own} are not the project's {len(by_name)} ({some(scheme.names)})")


def project_curves(curves: list[list[int]], count: int) -> list[tuple[str, list[int]]]:
    """A project keeps its curves evenly spaced, so it takes only those that follow the other landmarks.

    Curves among the landmarks, such as the lines of a .tem file, may be uneven on purpose.
    """
    first = count - sum(trailing_lengths(curves, count))
    own = [curve for curve in curves if max(curve) >= first]
    return [(f"curve {number}", curve) for number, curve in enumerate(own, 1)]
