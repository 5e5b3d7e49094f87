"""How well a measurement of fits agrees with the same of their labels."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchaam.evaluation.measurements.geometry import wrapped

_LIMITS = 1.96  # standard deviations, which hold 95 % of normally distributed differences


@dataclass(frozen=True)
class Agreement:
    """Of N objects. Each figure is of those that have both values, and is NaN if they are too few."""

    name: str
    unit: str
    labelled: Tensor  # (N,)
    fitted: Tensor  # (N,)
    expected_error: Tensor  # (N,)
    is_circular: bool = False  # an angle of which 180 and -180 are the same

    @property
    def unit_text(self) -> str:
        """As a page shows it."""
        return {"deg": "degrees", "mm2": "mm²", "px2": "px²"}.get(self.unit, self.unit)

    @property
    def differences(self) -> Tensor:
        """(N,): fitted less labelled."""
        return wrapped(self.fitted - self.labelled) if self.is_circular else self.fitted - self.labelled

    @property
    def means(self) -> Tensor:
        """(N,) of the two values. Directions are unwrapped, so that they lie around their mean."""
        means = self.labelled + self.differences / 2
        if not self.is_circular:
            return means
        centre = torch.atan2(means.deg2rad().sin().nansum(), means.deg2rad().cos().nansum()).rad2deg()
        return centre + wrapped(means - centre)

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each figure as {"value", "unit"}, ready for JSON. A figure that does not exist is None."""
        differences = self.differences
        compared = differences.isfinite()
        differences, count = differences[compared], int(compared.sum())
        bias = differences.mean()
        spread = _LIMITS * differences.std() if count > 1 else math.nan
        figures = {
            "bias": (bias, self.unit),
            "mean_absolute_error": (differences.abs().mean(), self.unit),
            "expected_error": (self.expected_error[compared].nanmean(), self.unit),
            "lower_limit": (bias - spread, self.unit),
            "upper_limit": (bias + spread, self.unit),
            "icc": (intraclass_correlation(self.means[compared], differences), "ICC(A,1)"),
        }
        summary = {
            name: {"value": value.item() if value.isfinite() else None, "unit": unit}
            for name, (value, unit) in figures.items()
        }
        return summary | {"compared": {"value": count, "unit": "objects"}}


def intraclass_correlation(means: Tensor, differences: Tensor) -> Tensor:  # (N,) each, of two raters' values
    """Two-way, for the absolute agreement of single values: ICC(A,1), which is also called ICC(2,1)."""
    count = len(means)
    if count < 2:
        return torch.tensor(math.nan)
    # With two raters, the mean squares of the analysis of variance follow from their means and differences.
    objects, raters, residual = 2 * means.var(), count * differences.mean() ** 2 / 2, differences.var() / 2
    return (objects - residual) / (objects + residual + 2 * (raters - residual) / count)
