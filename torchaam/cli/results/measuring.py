"""What `mm_per_pixel=` and `measurements=` add to the results of a command."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from torchaam.cli.settings import Settings
from torchaam.data.dataset import Dataset
from torchaam.data.scales import scale_columns, spacings, with_spacing
from torchaam.errors import InputError
from torchaam.evaluation.measurements import Fitted, Measurements
from torchaam.model.trained import TrainedModel

_TAKEN = "centroid_size", "error"  # with a unit, these are titles of the commands' own columns


def measurements_of(settings: Settings, names: Sequence[str]) -> Measurements | None:
    if settings.measurements is None:
        return None
    measurements = Measurements(settings.measurements, names)
    for name in _TAKEN:
        if name in measurements.definitions:
            raise InputError(
                f"{settings.measurements}: {name}: torchaam has a column of that name; choose another"
            )
    return measurements


def with_scale(settings: Settings, data: Dataset) -> Dataset:
    spacing = spacings(settings.mm_per_pixel, data.paths, data.pixel_size)
    return data if spacing is None else with_spacing(data, spacing)


@dataclass
class Measuring:
    """For the M images of a run."""

    SETTINGS = "mm_per_pixel", "measurements"  # `identity` stands for them

    aam: TrainedModel
    spacing: Tensor | None  # (M, 2) millimetres per pixel
    measurements: Measurements | None

    def __post_init__(self) -> None:
        self._scales = scale_columns(self.spacing)  # of all images, so that every batch has the same columns

    def __bool__(self) -> bool:
        """Whether there are any columns."""
        return self.spacing is not None or self.measurements is not None

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share. The files may move, and their comments change."""
        return {
            "the scales": None if self.spacing is None else zlib.crc32(self.spacing.numpy().tobytes()),
            "the measurements": self.measurements and list(self.measurements.definitions.items()),
        }

    def scales(self, images: Tensor) -> dict[str, Tensor]:  # (N,)
        return {title: values[images] for title, values in self._scales.items()}

    def measured(self, images: Tensor, fit: Fitted) -> dict[str, Tensor]:  # (N,): the image of each fit
        spacing = None if self.spacing is None else self.spacing[images]
        return self.measurements.of_fits(self.aam, fit, spacing) if self.measurements else {}
