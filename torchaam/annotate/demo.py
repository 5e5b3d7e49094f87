"""A project on generated faces, for trying the tool."""

from pathlib import Path

from PIL import Image

from torchaam.annotate.project.project import Project
from torchaam.data.synthetic.demo import demo_dataset
from torchaam.files import atomic_all

_IMAGES, _LABELLED = 40, 2
LANDMARKS = {  # by their place among the 68 of the demo set
    19: "right brow",
    24: "left brow",
    36: "right eye, outer",
    39: "right eye, inner",
    42: "left eye, inner",
    45: "left eye, outer",
    27: "nose root",
    30: "nose tip",
    48: "right mouth corner",
    51: "upper lip",
    54: "left mouth corner",
    57: "lower lip",
    8: "chin",
}
_LINES = [(2, 3), (4, 5), (6, 7), (8, 9), (9, 10), (10, 11), (11, 8)]


def demo_project(folder: Path) -> Project:
    """The one in `folder`. A new one has its first images labelled, so that there are suggestions."""
    labels, images = folder / "labels.json", folder / "faces"
    if labels.exists():
        return Project(labels, images)
    faces, files = (
        demo_dataset("train", _IMAGES),
        [images / f"face{n:02d}.png" for n in range(1, _IMAGES + 1)],
    )
    with atomic_all(files) as partials:
        for partial, pixels in zip(partials, faces.images):
            Image.fromarray(pixels).save(partial)
    project = Project(labels, images)
    if not project.scheme.ids:
        project.set_scheme(project.scheme.with_landmarks(list(LANDMARKS.values()), _LINES))
        for file, points in zip(files[:_LABELLED], faces.points):
            project.accept(file.name, points[list(LANDMARKS)])
    return project
