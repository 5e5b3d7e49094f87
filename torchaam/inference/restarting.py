"""Fitting objects that have pins, and starting again where the pins show that a fit has failed."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.inference.arguments import Request
from torchaam.inference.pinning import Held, hold
from torchaam.inference.starts import CLEARLY, batches_of, fit_batch, inward
from torchaam.model.cascade import Result, joined
from torchaam.model.shape import ShapeModel
from torchaam.ops.devices import upload
from torchaam.ops.similarity import align, scale_of, transform

_FAR_BETTER = 4.0  # log odds by which a new start must beat the fit that a person is correcting (tuned)


def fit_pinned(runner: Runner, request: Request, as_given: bool) -> tuple[Result, dict[int, str]]:
    """With `as_given`, the request's points stand for a fit, and are not fitted first."""
    assert request.pinned is not None
    best, problems = _hold_pins(runner, request, as_given)
    if as_given and (rows := rows_where(~best.settled | (best.logit < 0))):
        # Points that the refit has moved far were no fit to this image, so a new fit is preferred to them.
        new = _hold_pins(runner, request.select(rows))[0]
        margin = torch.where(best.settled[rows], _FAR_BETTER, -CLEARLY)
        _replace_rows(best, rows, new, new.logit > best.logit[rows] + margin)
    if rows := rows_where(best.astray):
        part, to_beat = request.select(rows), best.result.logit[rows] + _FAR_BETTER
        pinned = upload(request.pinned[rows], runner.device)
        for starts in _restarts(runner.cascade.shape, best.result.points[rows], pinned):
            new = _hold_pins(runner, part._replace(boxes=None, points=starts.cpu()))[0]
            _replace_rows(best, rows, new, new.result.logit > to_beat)
            to_beat = to_beat.fmax(new.result.logit)
    return best.result, problems


def rows_where(mask: Tensor) -> list[int]:  # (N,)
    return mask.nonzero()[:, 0].tolist()


def _hold_pins(runner: Runner, request: Request, as_given: bool = False) -> tuple[Held, dict[int, str]]:
    parts: list[Held] = []
    problems: dict[int, str] = {}
    for batch in batches_of(runner, request):
        if as_given:
            points = inward(batch, request.points, runner.device)
            steps = points[:, None].expand(-1, 1 + len(runner.cascade.stages), -1, -1)
        else:
            steps = fit_batch(runner, request, batch).steps
        held = hold(runner, batch.images, steps, inward(batch, request.pinned, runner.device))
        parts.append(held._replace(result=batch.outward(held.result)))
        problems |= batch.problems
    results, *others = zip(*parts)
    return Held(joined(list(results)), *map(torch.cat, others)), problems


def _restarts(shape: ShapeModel, points: Tensor, pinned: Tensor) -> Iterator[Tensor]:  # (N, P, 2) each
    """Mean shapes for fits that may have failed: shifted onto the pins, then also turned and scaled."""
    is_free = pinned[..., :1].isnan()
    # Where the free points, or the pins, are too few for a pose, the other kind's tiny weights give it.
    start = transform(shape.mean, align(shape.mean, points, is_free[..., 0] + 1e-6))
    start = start + (pinned - start).nanmean(1, keepdim=True)
    yield start
    pose = align(shape.mean, torch.where(is_free, start, pinned), ~is_free[..., 0] + 1e-6)
    yield torch.where(scale_of(pose)[:, None, None] > 1, transform(shape.mean, pose), start)  # pins may meet


def _replace_rows(held: Held, rows: list[int], new: Held, where: Tensor) -> None:  # (len(rows),)
    """In place. Each row keeps its start."""
    new.result.steps[:, 0] = held.result.steps[rows, 0]
    for column, other in zip((*held.result, *held[1:]), (*new.result, *new[1:])):
        column[rows] = torch.where(where.view(-1, *[1] * (other.ndim - 1)), other, column[rows])
