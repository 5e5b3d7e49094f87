"""Pooled boosting of piecewise constant and piecewise linear learners, on responses binned once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.training.config import PredictorConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors.candidates import Candidates

PRIOR = 5.0  # imaginary samples of no residual in each bin, which steady the thin ones


class Binned:
    """The responses of A candidates on n samples, as bin numbers."""

    def __init__(
        self,
        bins: Tensor,  # (A, n) uint8
        count: int,
        responses: Tensor | None,  # (A, n), for piecewise linear learners
        processes: ProcessGroup,
    ) -> None:
        self.bins, self.count, self.responses, self.processes = bins, count, responses, processes
        # With the samples listed bin by bin, every histogram is one segmented sum: no atomics, no one-hots.
        order, sizes, in_order = [], [], []
        for start in range(0, len(bins), 256):
            chunk = bins[start : start + 256].long()
            sizes.append(chunk.new_zeros(len(chunk), count).scatter_add_(1, chunk, torch.ones_like(chunk)))
            ranks = chunk.argsort(dim=1, stable=True)
            order.append(ranks.int())
            if responses is not None:
                in_order.append(responses[start : start + 256].gather(1, ranks))
        flat = torch.cat(sizes).flatten()
        self.order, self.offsets = torch.cat(order).flatten(), (flat.cumsum(0) - flat).int()
        self.in_order = torch.cat(in_order).flatten() if in_order else None

    def histogram(self, values: Tensor, power: int = 0) -> Tensor:  # (n, ...) -> (A, bins, ...)
        """Sums of the values times the response to this power."""
        weights = self.in_order**power if power and self.in_order is not None else None
        sums = F.embedding_bag(
            self.order, values.flatten(1), self.offsets, mode="sum", per_sample_weights=weights
        )
        return self.processes.total(sums).view(-1, self.count, *values.shape[1:])


def boost_piecewise(
    binned: Binned,
    targets: Tensor,  # (n, O)
    seen: Tensor,  # (n, models): 1 where a model may learn from a sample, else 0
    candidates: Candidates,
    among: Tensor,  # (A,)
    config: PredictorConfig,
) -> tuple[Tensor, Tensor, Tensor]:
    """For each model: (S, L) places in `among`, (S, L, bins, terms, O / S) tables, and the (O,) bias."""
    total, models = binned.processes.total, seen.shape[1]
    bias = total(seen.T @ targets) / total(seen.sum(0)).clamp(min=1)[:, None]
    seen = seen[:, :, None, None]
    sets = 1 if config.shared else targets.shape[1]
    residuals = (targets[:, None] - bias).unflatten(2, (sets, -1)) * seen  # (n, models, S, O / S)
    counts = binned.histogram(seen)
    if binned.responses is not None:
        centres = binned.histogram(seen, 1) / counts.clamp(min=1)
        squares = binned.histogram(seen, 2)
        spread = (
            (squares - centres.square() * counts) * (1 + PRIOR / counts.clamp(min=1)) + 1e-5 * squares + 1e-20
        )
    model, each_set = torch.arange(models, device=seen.device), torch.arange(sets, device=seen.device)
    places, tables = [], []
    for _ in range(config.rounds):
        sums = binned.histogram(residuals)
        means = sums / (counts + PRIOR)
        gains, terms = means * sums, [means]
        if binned.responses is not None:
            products = binned.histogram(residuals, 1) - centres * sums
            slopes = products / spread
            gains, terms = gains + slopes * products, [means - slopes * centres, slopes]
        chosen = candidates.best(gains.sum((1, 4)).movedim(0, -1), config.pool, config.max_overlap, among)
        at = chosen, slice(None), model[:, None, None], each_set[:, None]
        table = (
            torch.stack([term[at] for term in terms], -2) / chosen.shape[2]
        )  # (models, S, K, bins, terms, O / S)
        values = table.take_along_dim(binned.bins[chosen].long()[..., None, None], 3)
        predicted = values[..., 0, :]
        if binned.responses is not None:
            predicted = predicted + values[..., 1, :] * binned.responses[chosen][..., None]
        predicted = predicted.sum(2).movedim(2, 0) * seen
        weight = torch.full_like(predicted[0], config.shrinkage)
        if config.line_search:
            weight *= total((predicted * residuals).sum(0)) / (total(predicted.square().sum(0)) + 1e-30)
        residuals = residuals - weight * predicted
        places.append(chosen)
        tables.append(table * weight[:, :, None, None, None])
    return torch.cat(places, 2), torch.cat(tables, 2), bias
