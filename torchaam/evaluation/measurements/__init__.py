"""Distances, angles, ratios and areas between landmarks, each with the error to expect of it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.paths import PathLike
from torchaam.data.scales import checked_spacing, dicom_spacings, in_square_pixels
from torchaam.errors import InputError
from torchaam.evaluation.measurements.agreement import Agreement
from torchaam.evaluation.measurements.definitions import Definition, Direct, read_definitions
from torchaam.evaluation.measurements.geometry import AREA, COMBINATIONS, DEGREES, LENGTH, side, wrapped
from torchaam.evaluation.measurements.propagation import LandmarkErrors
from torchaam.model.trained import TrainedModel

EXPECTED_ERROR = "_expected_error"  # ends the title of a measurement's second column
_POWERS = {LENGTH: 1, AREA: 2}  # of the scale
_WORST_ANGLE = 90.0  # degrees: the mean error of a direction that is guessed blindly


class Fitted(Protocol):
    """A `Fit` or a `CrossValidation`."""

    @property
    def points(self) -> Tensor: ...
    @property
    def expected_error(self) -> Tensor: ...


class _Measured(NamedTuple):
    name: str
    unit: str
    values: Tensor  # (N,)
    errors: Tensor  # (N,); of labels, none are expected

    @property
    def title(self) -> str:
        return f"{self.name}_{self.unit}"


class Measurements:
    """What a YAML file, or a mapping like it, defines for landmarks with these `names`.

    Results are (N,) tensors on the CPU, titled by name and unit: `SNA_deg`, `width_mm`, or with no scale
    `width_px`. A value is NaN where one of its landmarks is.
    """

    def __init__(self, definitions: PathLike | Mapping[str, Any], names: Sequence[str]) -> None:
        self.names = list(names)
        self.definitions, self._used = read_definitions(definitions, self.names)

    def of_fits(self, aam: TrainedModel, fit: Fitted, scale: Any = None) -> dict[str, Tensor]:
        """Each measurement, followed by its expected error, as `SNA_deg_expected_error`.

        `scale` is in millimetres per pixel: a number, (N,), or (N, 2) across and down. By default it is the
        pixel spacing of the DICOM files that were fitted.
        """
        spacing = _file_spacing(fit) if scale is None else checked_spacing(scale, len(fit.points))
        columns: dict[str, Tensor] = {}
        for each in self._of_fits(aam, fit, spacing):
            columns |= {each.title: each.values, each.title + EXPECTED_ERROR: each.errors}
        return columns

    def of_labels(self, data: Dataset) -> dict[str, Tensor]:
        """Each measurement of a dataset's points, with its scale."""
        self._check_names(data.names, "the dataset")
        return {each.title: each.values for each in self._measure(data.points, _spacing_of(data))}

    def agreement(self, aam: TrainedModel, fit: Fitted, data: Dataset) -> dict[str, Agreement]:
        """Each measurement of `fit` against that of `data`, whose objects it has in the same order."""
        if len(fit.points) != len(data):
            raise InputError(f"there are {len(fit.points)} fits for {len(data)} labelled objects")
        labelled, results = self.of_labels(data), {}
        for each in self._of_fits(aam, fit, _spacing_of(data)):
            values, is_circular = (each.values, each.errors), self.definitions[each.name].is_circular
            results[each.title] = Agreement(each.name, each.unit, labelled[each.title], *values, is_circular)
        return results

    def _check_names(self, names: list[str], whose: str) -> None:
        """Other names go by their order, since many formats hold none."""
        if len(names) != len(self.names):
            raise InputError(f"{whose} has {len(names)} landmarks, not {len(self.names)}")
        if names != self.names and sorted(names) == sorted(self.names):
            raise InputError(f"{whose} has the landmarks in another order than the measurements were given")

    def _of_fits(self, aam: TrainedModel, fit: Fitted, spacing: Tensor | None) -> list[_Measured]:
        self._check_names(aam.names, "the model")
        errors = LandmarkErrors.of(aam, fit.points, fit.expected_error, self._used, spacing)
        return self._measure(fit.points, spacing, errors)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _measure(
        self, points: Tensor, spacing: Tensor | None, errors: LandmarkErrors | None = None
    ) -> list[_Measured]:
        if points.shape[1:] != (len(self.names), 2):
            raise InputError(f"points must be (N, {len(self.names)}, 2), not {tuple(points.shape)}")
        shapes = points.detach()[:, self._used].cpu().double()
        shapes = shapes if spacing is None else in_square_pixels(shapes, spacing)
        # A tensor for each landmark, so that a measurement has slopes only for those that it depends on.
        leaves = [each.contiguous().requires_grad_(errors is not None) for each in shapes.unbind(1)]
        landmarks, values, results = dict(zip(self._used, leaves)), dict[str, Tensor](), []
        for name, definition in self.definitions.items():
            values[name] = _evaluate(definition, landmarks, values)
            unit, factor = _unit(definition, spacing)
            value = values[name].detach() * factor
            value = value.where(value.isfinite(), math.nan)
            error = torch.zeros_like(value).where(~value.isnan(), math.nan)
            if errors is not None:
                slopes = torch.autograd.grad(values[name].sum(), leaves, retain_graph=True, allow_unused=True)
                error += errors.propagated(slopes) * factor
                error = error.clamp(max=_WORST_ANGLE) if unit == DEGREES else error
            results.append(_Measured(name, unit, value, error))
        return results


def _evaluate(
    definition: Definition, landmarks: Mapping[int, Tensor], earlier: Mapping[str, Tensor]
) -> Tensor:
    """(N,) from `landmarks` (N, 2) in square pixels."""

    def located(point: tuple[int, ...]) -> Tensor:
        each = [landmarks[at] for at in point]
        return each[0] if len(each) == 1 else torch.stack(each).mean(0)

    if isinstance(definition, Direct):
        points = torch.stack(list(map(located, definition.points)), 1)
        value = definition.form.measure(points)
        return value * side(points, located(definition.away_from)) if definition.away_from else value
    parts = [
        earlier[part] if isinstance(part, str) else _evaluate(part, landmarks, {})
        for part in definition.parts
    ]
    value = COMBINATIONS[definition.kind](*parts)
    return wrapped(value) if definition.is_circular else value


def _unit(definition: Definition, spacing: Tensor | None) -> tuple[str, Tensor | float]:
    """With the factor that brings a value in square pixels into it."""
    if definition.unit not in _POWERS:
        return definition.unit, 1.0
    power = _POWERS[definition.unit]
    square = "2" * (power == 2)
    return (f"px{square}", 1.0) if spacing is None else (f"mm{square}", spacing[:, 0] ** power)


def _spacing_of(data: Dataset) -> Tensor | None:
    return None if (spacing := data.pixel_size) is None else spacing.cpu().double()


def _file_spacing(fit: Fitted) -> Tensor | None:
    spacing = dicom_spacings(getattr(fit, "images", ()))
    return None if spacing.isnan().all() else spacing
