"""What one stage has to learn, and the methods that learn it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchaam.model.predictors import AdditivePredictor, Predictor
from torchaam.model.stage import Sight
from torchaam.ops import haar
from torchaam.ops.similarity import turn, untransform
from torchaam.training import regression
from torchaam.training.candidates import Candidates
from torchaam.training.linear_boosting import boost_linear
from torchaam.training.moments import Batch, accumulate
from torchaam.training.piecewise_boosting import Binned, boost_piecewise
from torchaam.training.recipe import PredictorSpec
from torchaam.training.samples import Samples
from torchaam.training.team import Team


@dataclass(frozen=True)
class Lesson:
    sight: Sight
    samples: Samples
    starts: Tensor  # (n, P, 2)
    basis: Tensor | None  # (O, 2P) of a joint stage's parameters; None where each landmark votes
    longest: float  # targets are cut to this length, so that the few wild ones do not rule the fit
    objects: float  # how many different ones the samples show
    team: Team
    seed: int

    def steps(self, rows: slice = slice(None)) -> Tensor:
        """(n, P, 2): the way to the truth, in the start's frame."""
        pose = self.sight.shape.pose(self.starts[rows])
        return untransform(self.samples.truth[rows], pose) - untransform(self.starts[rows], pose)

    def targets(self, rows: slice = slice(None)) -> Tensor:
        """(n, B, O)."""
        steps = self.steps(rows)
        targets = steps if self.basis is None else (steps.flatten(1) @ self.basis.T)[:, None]
        return targets * (self.longest / targets.norm(dim=2, keepdim=True)).clamp(max=1)

    def batches(self) -> Iterator[Batch]:
        missing = self.basis is None and not self.samples.labelled.all()
        for part, rows in self.samples.chunks(self.sight.sampler.pixels):
            starts = self.starts[rows]
            features = self.sight(self.samples.images(rows), starts, self.sight.shape.pose(starts))
            yield Batch(part, features, self.targets(rows), self.samples.labelled[rows] if missing else None)

    def thinned(self, most: int) -> "Lesson":
        return replace(self, samples=self.samples.thinned(most), starts=self.starts[self.samples.every(most)])


def learn(lesson: Lesson, spec: PredictorSpec) -> list[Predictor]:
    """The predictor, and then for each part one that has not seen it."""
    if spec.name in ("boost_nonlin", "boost_pwlin"):
        return _piecewise(lesson, spec)
    if spec.name == "lin_jac":
        return _gauss_newton(lesson, spec)
    ridge = spec.ridge
    if ridge == "auto":
        ridge = (0.5 if lesson.sight.joint else 0.15) * (500 / lesson.objects) ** 0.5
    moments = accumulate(lesson.batches(), lesson.samples.part_count, lesson.team).regularised(ridge)
    if spec.name == "boost_lin":
        candidates = Candidates(lesson.sight.sampler.canvas(lesson.sight.joint))
        R = boost_linear(moments.xx, moments.xy, candidates, spec)
    elif spec.name == "lin_pcr":
        R = regression.principal_component_regression(moments, spec.variance)
    elif spec.name == "lin_cca":
        R = regression.canonical_correlation(moments, spec.correlation)
    else:
        R = regression.least_squares(moments)
    return list(moments.predictors(R))


def _gauss_newton(lesson: Lesson, spec: PredictorSpec) -> list[Predictor]:
    """Displace one parameter at a time from the truth, both ways, and average the differences."""
    samples, shape = lesson.samples.thinned(300), lesson.sight.shape
    steps = spec.step * lesson.team.mean(lesson.targets().square().mean((0, 1))).sqrt()
    along_axes = torch.eye(2, device=steps.device).repeat(1, len(shape.mean))
    changes = (along_axes if lesson.basis is None else lesson.basis) * steps[:, None]

    def displaced() -> Iterator[Batch]:
        for change in torch.cat([changes, -changes]):
            starts = samples.truth - turn(change.view(-1, 2), shape.pose(samples.truth))
            yield from replace(lesson, samples=samples, starts=starts, longest=torch.inf).batches()

    moments = accumulate(displaced(), samples.part_count, lesson.team, with_xx=False)
    # For such a design, the least-squares slope of features on targets is the mean central difference.
    jacobian = regression.solve(moments.yy, moments.xy.mT).mT
    return list(moments.predictors(regression.gauss_newton(jacobian)))


def _piecewise(lesson: Lesson, spec: PredictorSpec) -> list[Predictor]:
    canvas, samples, team = lesson.sight.sampler.canvas(lesson.sight.joint), lesson.samples, lesson.team
    candidates = Candidates(canvas)
    among = candidates.allowed.nonzero()[:, 0]
    among = among[
        torch.randperm(len(among), generator=torch.Generator().manual_seed(lesson.seed))[: spec.candidates]
    ]
    lookups = haar.lookups(candidates.features(among), canvas.shape[1:])

    def respond(batch: Batch) -> Tensor:  # -> (B, A, n)
        responses = haar.responses(haar.to_canvas(batch.features, canvas).flatten(0, 1), *lookups)
        return responses.T.unflatten(1, batch.features.shape[:2]).movedim(2, 0).contiguous()

    ranked = torch.cat([respond(batch) for batch in lesson.thinned(512).batches()], 2).sort(2).values
    # Off the frame a response is rounding noise, whose bins would differ from device to device.
    ranges = team.mean(ranked[..., -1] - ranked[..., 0]).amax(0)
    varies = ranges >= 1e-4 * ranges.amax()
    among, ranked, lookups = among[varies], ranked[:, varies], (lookups[0][varies], lookups[1][varies])
    features = candidates.features(among)
    edges = team.mean(ranked[..., torch.arange(1, spec.bins) * ranked.shape[2] // spec.bins])
    bins, kept = [], []
    for batch in lesson.batches():
        responses = respond(batch)
        bins.append(torch.searchsorted(edges, responses, out_int32=True).byte())
        kept += [responses] * (spec.name == "boost_pwlin")
    left_out = torch.arange(-1, samples.part_count if samples.part_count > 1 else 0)
    seen, targets = (samples.parts[:, None] != left_out).to(edges), lesson.targets()
    blocks = []
    for block in range(len(edges)):
        responses = torch.cat([each[block] for each in kept], 1) if kept else None
        binned = Binned(torch.cat([each[block] for each in bins], 1), spec.bins, responses, team)
        usable = seen if lesson.sight.joint else seen * samples.labelled[:, block, None]
        chosen, tables, bias = boost_piecewise(binned, targets[:, block], usable, candidates, among, spec)
        blocks.append((features[chosen], edges[block, chosen], tables, bias))
    columns = [torch.stack(column, 1) for column in zip(*blocks)]
    return [AdditivePredictor(canvas, *model) for model in zip(*columns)]
