"""Fitting objects from their boxes or from points, batch by batch."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.inference.arguments import Request
from torchaam.inference.batches import Batch, load_batches
from torchaam.inference.pinning import Held, hold, restarts
from torchaam.model.cascade import Cascade, Result, Run, joined, place
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.devices import upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import transform

_CLEARLY = 1.0  # log odds by which polishing given points must beat starting afresh
_FAR_BETTER = 4.0  # log odds by which a new start must beat the fit that a person is correcting (tuned)


def fit_objects(runner: Runner, request: Request) -> tuple[Result, dict[int, str]]:
    """The fits of a request that has boxes or points, and by row why an image could not be read."""
    if request.pinned is None:
        return _fit_freely(runner, _completed(runner, request))
    has_pins = ~request.pinned.isnan().all((1, 2))
    is_whole = has_pins & (request.points is not None and ~request.points.isnan().any((1, 2)))
    kinds: list[tuple[Tensor, Callable[[Runner, Request], tuple[Result, dict[int, str]]]]] = [
        (~has_pins, _fit_freely),
        (has_pins & ~is_whole, partial(_fit_pinned, as_given=False)),
        (is_whole, partial(_fit_pinned, as_given=True)),
    ]
    request, results, order = _completed(runner, request), [], []
    problems: dict[int, str] = {}
    for mask, fit in kinds:
        if rows := _rows_where(mask):
            result, unread = fit(runner, request.select(rows))
            results.append(result)
            order += rows
            problems |= {rows[row]: problem for row, problem in unread.items()}
    result = joined(results).select(upload(torch.tensor(order).argsort(), runner.device))
    return result, dict(sorted(problems.items()))


def _completed(runner: Runner, request: Request) -> Request:
    if request.points is None or not request.points.isnan().any():
        return request
    return request._replace(points=runner.cascade.shape.complete(request.points.to(runner.device)).cpu())


def _fit_freely(runner: Runner, request: Request) -> tuple[Result, dict[int, str]]:
    results: list[Result] = []
    problems: dict[int, str] = {}
    for batch in _batches(runner, request):
        results.append(batch.outward(_fit_batch(runner, request, batch)))
        problems |= batch.problems
    return joined(results), problems


def _fit_pinned(runner: Runner, request: Request, as_given: bool) -> tuple[Result, dict[int, str]]:
    """Hold the pins, and try again where that is doubtful."""
    assert request.pinned is not None
    best, problems = _hold_pins(runner, request, as_given)
    if as_given and (rows := _rows_where(~best.settled | (best.logit < 0))):
        # Points that the refit has moved far were no fit to this image, so a new fit is preferred to them.
        new = _hold_pins(runner, request.select(rows))[0]
        margin = torch.where(best.settled[rows], _FAR_BETTER, -_CLEARLY)
        _replace_rows(best, rows, new, new.logit > best.logit[rows] + margin)
    if rows := _rows_where(best.astray):
        part, to_beat = request.select(rows), best.result.logit[rows] + _FAR_BETTER
        pinned = upload(request.pinned[rows], runner.device)
        for starts in restarts(runner.cascade.shape, best.result.points[rows], pinned):
            new = _hold_pins(runner, part._replace(boxes=None, points=starts.cpu()))[0]
            _replace_rows(best, rows, new, new.result.logit > to_beat)
            to_beat = to_beat.fmax(new.result.logit)
    return best.result, problems


def _hold_pins(runner: Runner, request: Request, as_given: bool = False) -> tuple[Held, dict[int, str]]:
    """With `as_given`, the request's points stand for a fit, and are not fitted first."""
    parts: list[Held] = []
    problems: dict[int, str] = {}
    for batch in _batches(runner, request):
        if as_given:
            points = _inward(batch, request.points, runner.device)
            steps = points[:, None].expand(-1, 1 + len(runner.cascade.stages), -1, -1)
        else:
            steps = _fit_batch(runner, request, batch).steps
        held = hold(runner, batch.images, steps, _inward(batch, request.pinned, runner.device))
        parts.append(held._replace(result=batch.outward(held.result)))
        problems |= batch.problems
    results, *others = zip(*parts)
    return Held(joined(list(results)), *map(torch.cat, others)), problems


def _rows_where(mask: Tensor) -> list[int]:  # (N,)
    return mask.nonzero()[:, 0].tolist()


def _replace_rows(held: Held, rows: list[int], new: Held, where: Tensor) -> None:  # (len(rows),)
    """In place. Each row keeps its start."""
    new.result.steps[:, 0] = held.result.steps[rows, 0]
    for column, other in zip((*held.result, *held[1:]), (*new.result, *new[1:])):
        column[rows] = torch.where(where.view(-1, *[1] * (other.ndim - 1)), other, column[rows])


def _inward(batch: Batch, points: Tensor | None, device: torch.device) -> Tensor:  # (N, P, 2) -> (n, P, 2)
    assert points is not None
    return batch.inward(upload(points[batch.rows], device))


def _batches(runner: Runner, request: Request) -> Iterator[Batch]:
    images, boxes, points, pinned = request
    boxes = boxes if points is None else tight_boxes(points).numpy()
    assert boxes is not None
    tries = runner.jitters * (runner.cascade.templates.shape[0] if points is None else 1)
    # The memory that limits a batch is that of tensor ops, of which there may be none.
    whole = runner.is_all_fused and tries == 1 and pinned is None
    return load_batches(runner, images, boxes, runner.batch_size(tries), whole)


def _fit_batch(runner: Runner, request: Request, batch: Batch) -> Result:
    cascade = runner.cascade
    if request.points is not None:
        return _from_points(cascade, runner.run, batch.images, _inward(batch, request.points, runner.device))
    assert request.boxes is not None
    return cascade.from_starts(
        batch.images, batch.inward(_starts(cascade, request.boxes[batch.rows])), runner.run
    )


def _starts(cascade: Cascade, boxes: np.ndarray) -> Tensor:  # (N, 4) -> (N, K, P, 2)
    templates, aspect = cascade.templates, cascade.aspect
    if templates.is_cpu and aspect is None:  # for one box, NumPy takes a third of the time that torch does
        return torch.from_numpy(place(templates.numpy(force=True), boxes))
    return place(templates, upload(torch.from_numpy(boxes), templates.device), aspect)


def _from_points(cascade: Cascade, run: Run, images: Images, points: Tensor) -> Result:  # (N, P, 2)
    """Start afresh at the points' pose, unless only polishing them is clearly better.

    The joint stages expect the mean shape. Fed their own results again and again, they would drift.
    """
    if cascade.encoder is not None:  # its first stage takes only the crop from them
        return run(images, points, 0)
    shape = cascade.shape
    afresh = cascade.from_starts(images, transform(shape.mean, shape.pose(points))[:, None], run)
    joint = next((index for index, stage in enumerate(cascade.stages) if not stage.joint), 0)
    polished = run(images, points, joint)
    keep = polished.logit > afresh.logit + _CLEARLY
    skipped = points[:, None].expand(-1, joint, -1, -1)
    steps = torch.where(keep[:, None, None, None], torch.cat([skipped, polished.steps], 1), afresh.steps)
    steps[:, 0] = points
    error = torch.where(keep[:, None], polished.expected_error, afresh.expected_error)
    likelihood = torch.where(keep[:, None], polished.likelihood, afresh.likelihood)
    return Result(steps, torch.where(keep, polished.logit, afresh.logit), error, likelihood)
