"""A stage's problem as binned Haar-like responses, which is all that piecewise boosting needs."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from torchaam.model.predictors import AdditivePredictor, Predictor
from torchaam.ops import haar
from torchaam.training.config import PredictorConfig
from torchaam.training.predictors.candidates import Candidates
from torchaam.training.predictors.moments import Batch
from torchaam.training.predictors.piecewise_boosting import Binned, boost_piecewise
from torchaam.training.predictors.problem import StageProblem

_RANKED = 512  # samples whose quantiles give the bin edges


class BinnedProblem:
    def __init__(self, problem: StageProblem, config: PredictorConfig) -> None:
        self.problem, self.bin_count = problem, config.bins
        self.candidates = Candidates(problem.canvas())
        among = self.candidates.allowed.nonzero()[:, 0]
        shuffled = torch.randperm(len(among), generator=torch.Generator().manual_seed(problem.seed))
        self.among = among[shuffled[: config.candidates]]
        ranked = (
            torch.cat([self._responses(batch) for batch in problem.thinned(_RANKED).batches()], 2)
            .sort(2)
            .values
        )
        # Off the frame a response is rounding noise, whose bins would differ from device to device.
        ranges = problem.processes.mean(ranked[..., -1] - ranked[..., 0]).amax(0)
        varies = ranges >= 1e-4 * ranges.amax()
        self.among, ranked = self.among[varies], ranked[:, varies]
        self.edges = problem.processes.mean(
            ranked[..., torch.arange(1, config.bins) * ranked.shape[2] // config.bins]
        )
        self.bins: list[Tensor] = []
        self.responses: list[Tensor] = []
        for responses in map(self._responses, problem.batches()):
            self.bins.append(torch.searchsorted(self.edges, responses, out_int32=True).byte())
            if config.name == "boost_pwlin":
                self.responses.append(responses)

    def _responses(self, batch: Batch) -> Tensor:  # -> (B, A, n)
        canvas = self.candidates.canvas
        lookups = haar.lookups(self.candidates.features(self.among), canvas.shape[1:])
        responses = haar.responses(haar.to_canvas(batch.features, canvas).flatten(0, 1), *lookups)
        return responses.T.unflatten(1, batch.features.shape[:2]).movedim(2, 0).contiguous()

    def blocks(self) -> Iterator[Binned]:
        """One at a time, as each takes several times the memory of its bins."""
        for block in range(len(self.edges)):
            responses = torch.cat([each[block] for each in self.responses], 1) if self.responses else None
            yield Binned(
                torch.cat([each[block] for each in self.bins], 1),
                self.bin_count,
                responses,
                self.problem.processes,
            )

    def boost(self, blocks: Iterable[Binned], config: PredictorConfig) -> list[Predictor]:
        samples, targets = self.problem.samples, self.problem.targets()
        left_out = torch.arange(-1, samples.fold_count if samples.fold_count > 1 else 0)
        seen, learnt = (samples.folds[:, None] != left_out).to(targets), []
        for block, binned in enumerate(blocks):
            usable = seen if self.problem.joint else seen * samples.labelled[:, block, None]
            chosen, tables, bias = boost_piecewise(
                binned, targets[:, block], usable, self.candidates, self.among, config
            )
            learnt.append(
                (self.candidates.features(self.among[chosen]), self.edges[block, chosen], tables, bias)
            )
        columns = [torch.stack(column, 1) for column in zip(*learnt)]
        return [AdditivePredictor(self.candidates.canvas, *model) for model in zip(*columns)]
