"""What to export, with all that it takes from the project at that moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from torchaam.annotate.project.frames import frame_numbers
from torchaam.annotate.project.predictions import Found
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import MARK, PLACED, Shape
from torchaam.data.writing import WRITE_FORMATS
from torchaam.errors import InputError
from torchaam.extras import has_extra


def available_formats() -> list[str]:
    return [*WRITE_FORMATS, "deeplabcut", *["onnx"] * has_extra("onnx")]


class Item(NamedTuple):
    """An image to export."""

    path: str
    frame: int | None  # as `frame_numbers` gives it
    spacing: (
        tuple[float, float] | None
    )  # millimetres per pixel, if its ruler, its labels or the user gave them
    labels: list[Shape]
    drafts: list[Shape]  # the objects in which a person has placed points
    reviewed: Sequence[Found]  # the fits of a run under review


@dataclass(frozen=True)
class Order:
    folder: Path
    formats: Sequence[str]
    measures: bool  # whether the CSV gets the columns of `morphometrics`
    scheme: Scheme
    items: list[Item]

    @classmethod
    def of(
        cls,
        project: Project,
        folder: Path,
        formats: Sequence[str],
        fit_rest: bool,
        measures: bool,
        reviewed: Mapping[str, Sequence[Found]],
    ) -> Self:
        if unknown := set(formats) - set(known := available_formats()):
            raise InputError(f"{min(unknown)} cannot be written; choose from {', '.join(known)}")
        items, images = [], project.images
        for (name, path), frame in zip(images.paths.items(), frame_numbers(images, project.labels)):
            entry = project.entries.get(name)
            labels, shapes = (entry.accepted, entry.shapes) if entry else ([], ())
            if labels or (fit_rest and not (entry and entry.skipped)):
                drafts = [] if labels else [each for each in shapes if (each.table[:, MARK] >= PLACED).any()]
                spacing = (entry.scale, entry.scale) if entry and entry.scale else project.given_spacing(name)
                items.append(Item(path, frame, spacing, labels, drafts, reviewed.get(name, ())))
        return cls(folder, formats, measures, project.scheme, items)
