"""What a project knows of one image."""

from dataclasses import dataclass
from typing import Literal

from torchaam.annotate.project.shape import Shape

# Where the file is: among the project's images, at its old path but not among them, or nowhere.
Presence = Literal["listed", "elsewhere", "missing"]


@dataclass(frozen=True, eq=False)
class Entry:
    id: int  # the image's in the labels file
    name: str  # below the folder of images
    path: str  # from the labels file
    fingerprint: str  # of the file's contents
    size: tuple[int, int]  # upright height and width
    is_turned: bool = False  # by EXIF
    file_scale: float | None = None  # millimetres per pixel, as the image file, a run or mm_per_pixel= says
    stamp: tuple[int, ...] = ()  # the file's version when its fingerprint was last taken
    presence: Presence = "listed"
    shapes: tuple[Shape, ...] = ()
    skipped: bool = False
    checked: bool = False  # a person has looked again at labels that seemed wrong
    scale: float | None = None  # from a ruler in this image, or from imported labels
    revision: int = 0  # higher is newer, also among images

    @property
    def accepted(self) -> list[Shape]:
        return [shape for shape in self.shapes if shape.accepted]

    def mm_per_pixel(self, usual: float | None) -> float | None:
        return self.scale or self.file_scale or usual
