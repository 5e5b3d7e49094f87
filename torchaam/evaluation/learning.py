"""What a learning curve says about labelling more."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.evaluation.metrics import score

_WORTHWHILE = (
    5.0  # per cent; a smaller gain from twice the labels is lost among the differences between seeds
)
_ERROR_RANGE = 1e-3, 100.0  # per cent, so that an exact fit and a missing one have logarithms
_STEEPEST = math.log(2)  # per doubling, so that one search that happens to fail does not outweigh many fits


@dataclass(frozen=True)
class LearningCurve:
    """The fits of M objects by K models, which trained on ever more labels but on none of these objects."""

    counts: list[int]  # each model's training objects
    data: Dataset
    points: Tensor  # (K, M, P, 2)

    def gain(self) -> tuple[float, float, float]:
        """The per cent by which an object's error fell with each doubling, and that figure's 95 % interval.

        The interval allows for the choice of test objects, but not for that of the training objects.
        """
        errors = torch.stack([score(points, self.data).mean_error for points in self.points])
        errors = errors[:, ~errors.isnan().any(0)].clamp(*_ERROR_RANGE)
        doublings = torch.tensor(self.counts).double().log2()
        doublings -= doublings.mean()
        slopes = doublings @ errors.log() / doublings.square().sum()
        slopes = slopes.clamp(-_STEEPEST, _STEEPEST)
        slope = slopes.mean().item()
        margin = 2 * slopes.std().item() / math.sqrt(len(slopes)) if len(slopes) > 1 else math.inf
        gain, least, most = (-100 * math.expm1(each) for each in (slope, slope + margin, slope - margin))
        return gain, least, most

    def verdict(self) -> str:
        gain, least, most = self.gain()
        if gain >= _WORTHWHILE and least > 0:
            return f"More labels should help: each doubling lowered an object's error by about {gain:.0f} %."
        if most < 2 * _WORTHWHILE:
            amount = f"by only about {gain:.0f} %" if gain >= 1 else "little or not at all"
            return f"More labels of this kind will help little: each doubling lowered the error {amount}."
        return "The errors vary too much to tell whether more labels would help."
