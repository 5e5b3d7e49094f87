"""Sums that are all that a linear predictor needs. They add up over chunks, parts and processes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from torchaam.model.predictors import LinearPredictor
from torchaam.training.distributed import ProcessGroup

Model = TypeVar("Model")


class Batch(NamedTuple):
    part: int
    features: Tensor  # (n, B, F)
    targets: Tensor  # (n, B, O)
    usable: Tensor | None = None  # (n, B)


class Moments(NamedTuple):
    """Centred, for G = models × B problems. The first model sees all samples; the others each lack a part."""

    xx: Tensor  # (G, F, F)
    xy: Tensor  # (G, F, O)
    yy: Tensor  # (G, O, O)
    x: Tensor  # (G, 1, F)
    y: Tensor  # (G, 1, O)
    models: int

    def regularised(self, ridge: float) -> "Moments":
        """Add `ridge` times the mean variance to the diagonal, in place."""
        diagonal = self.xx.diagonal(dim1=1, dim2=2)
        diagonal += ridge * diagonal.mean(1, keepdim=True) + 1e-10
        return self

    def predictors(self, R: Tensor) -> list[LinearPredictor]:  # (G, F, O)
        bias = (self.y - self.x @ R)[:, 0]
        return [LinearPredictor(*each) for each in zip(R.chunk(self.models), bias.chunk(self.models))]


def held_out(models: Sequence[Model], part: int) -> Model:
    """The model that has not seen a part; with one part only, the one that has seen all."""
    return models[min(1 + part, len(models) - 1)]


def accumulate(
    batches: Iterable[Batch], parts: int, processes: ProcessGroup, with_xx: bool = True
) -> Moments:
    sums: list[Tensor] = []
    for part, features, targets, usable in batches:
        ones = torch.ones_like(targets[..., :1])
        if usable is not None:
            features, targets, ones = (values * usable[..., None] for values in (features, targets, ones))
        x, y = features.transpose(0, 1), torch.cat([targets, ones], 2).transpose(0, 1)
        pairs = (x if with_xx else x[..., :0], x), (y, x), (y, y)
        sums = sums or [
            x.new_zeros(1 + parts * (parts > 1), len(x), a.shape[2], b.shape[2]) for a, b in pairs
        ]
        for total, (a, b) in zip(sums, pairs):
            total[(1 + part) * (parts > 1)].baddbmm_(a.mT, b)
    xx, yx, yy = (_without_each_part(processes.total(total)).flatten(0, 1) for total in sums)
    count = yy[:, -1:, -1:].clamp(min=1)
    xx, yx, yy = xx.div_(count), yx / count, yy / count
    x, y = yx[:, -1:], yy[:, -1:, :-1]
    xx.baddbmm_(x.mT[:, : xx.shape[1]], x, alpha=-1)
    return Moments(xx, yx[:, :-1].mT - x.mT @ y, yy[:, :-1, :-1] - y.mT @ y, x, y, len(sums[0]))


def _without_each_part(sums: Tensor) -> Tensor:  # (models, ...), in place
    if len(sums) > 1:
        torch.sum(sums[1:], 0, out=sums[0])
        torch.sub(sums[:1], sums[1:], out=sums[1:])
    return sums
