"""The sums that a linear predictor is solved from. They add up over chunks, folds and processes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from torchaam.model.predictors import LinearPredictor
from torchaam.ops.threads import spans
from torchaam.training.distributed import ProcessGroup

Model = TypeVar("Model")
_BAND = 288  # rows of xx that are summed at once; with fewer, the products are too small to run fast


class Batch(NamedTuple):
    fold: int
    features: Tensor  # (n, B, F)
    targets: Tensor  # (n, B, O)
    usable: Tensor | None = None  # (n, B)
    rows: slice = slice(None)  # of the samples


class Moments(NamedTuple):
    """Centred, for G = models × B problems. The first model sees all samples; the others each lack a fold."""

    xx: Tensor  # (G, F, F)
    xy: Tensor  # (G, F, O)
    yy: Tensor  # (G, O, O)
    x: Tensor  # (G, 1, F)
    y: Tensor  # (G, 1, O)
    models: int

    def regularised(self, ridge: float, features: slice = slice(None)) -> "Moments":
        """Add `ridge` times their mean variance to these features' diagonal, in place."""
        diagonal = self.xx.diagonal(dim1=1, dim2=2)[:, features]
        diagonal += ridge * diagonal.mean(1, keepdim=True) + 1e-10
        return self

    def predictors(self, R: Tensor) -> list[LinearPredictor]:  # (G, F, O)
        bias = (self.y - self.x @ R)[:, 0]
        return [LinearPredictor(*each) for each in zip(R.chunk(self.models), bias.chunk(self.models))]


def held_out(models: Sequence[Model], fold: int) -> Model:
    """The model that has not seen a fold; with one fold only, the one that has seen all."""
    return models[min(1 + fold, len(models) - 1)]


def accumulate(
    batches: Iterable[Batch], folds: int, processes: ProcessGroup, with_xx: bool = True
) -> Moments:
    """Without `with_xx`, `xx` is left empty, which spares most of the work."""
    sums: list[Tensor] = []
    for fold, features, targets, usable, _ in batches:
        ones = torch.ones_like(targets[..., :1])  # a last target, whose products are the sums and the count
        if usable is not None:
            features, targets, ones = (values * usable[..., None] for values in (features, targets, ones))
        x, y = features.transpose(0, 1), torch.cat([targets, ones], 2).transpose(0, 1)
        pairs = [(y, x), (y, y), (x, x)][: 2 + with_xx]
        models, model = (1 + folds, 1 + fold) if folds > 1 else (1, 0)
        sums = sums or [x.new_zeros(models, len(x), a.shape[2], b.shape[2]) for a, b in pairs]
        for total, (a, b) in zip(sums, pairs[:2]):
            total[model].baddbmm_(a.mT, b)
        # xx is symmetric, so only the part up to its diagonal is summed.
        bands = spans(x.shape[2] * with_xx, _BAND)
        for band in bands:
            sums[2][model, :, band, : band.stop].baddbmm_(x[..., band].mT, x[..., : band.stop])
    for band in bands:
        sums[2][..., : band.start, band] = sums[2][..., band, : band.start].mT
    yx, yy, *rest = (_without_each_fold(processes.total(total)).flatten(0, 1) for total in sums)
    count = yy[:, -1:, -1:].clamp(min=1)
    yx, yy = yx / count, yy / count
    x, y = yx[:, -1:], yy[:, -1:, :-1]
    xx = rest[0].div_(count).baddbmm_(x.mT, x, alpha=-1) if with_xx else x[:, :0]
    return Moments(xx, yx[:, :-1].mT - x.mT @ y, yy[:, :-1, :-1] - y.mT @ y, x, y, len(sums[0]))


def _without_each_fold(sums: Tensor) -> Tensor:  # (models, ...), in place
    if len(sums) > 1:
        torch.sum(sums[1:], 0, out=sums[0])
        torch.sub(sums[:1], sums[1:], out=sums[1:])
    return sums
