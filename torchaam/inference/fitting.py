"""Fitting objects from their boxes or from points, batch by batch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.inference.arguments import Request
from torchaam.inference.restarting import fit_pinned, rows_where
from torchaam.inference.starts import batches_of, fit_batch
from torchaam.model.cascade import Result, joined
from torchaam.ops.devices import upload


def fit_objects(runner: Runner, request: Request) -> tuple[Result, dict[int, str]]:
    """The fits of a request that has boxes or points, and by row why an image could not be read."""
    if request.pinned is None:
        return _fit_freely(runner, _completed(runner, request))
    # Whole points with pins are a fit that is being corrected. Points with gaps are only a start.
    has_pins = ~request.pinned.isnan().all((1, 2))
    is_whole = has_pins & (request.points is not None and ~request.points.isnan().any((1, 2)))
    kinds: list[tuple[Tensor, Callable[[Runner, Request], tuple[Result, dict[int, str]]]]] = [
        (~has_pins, _fit_freely),
        (has_pins & ~is_whole, partial(fit_pinned, as_given=False)),
        (is_whole, partial(fit_pinned, as_given=True)),
    ]
    request, results, order = _completed(runner, request), [], []
    problems: dict[int, str] = {}
    for mask, fit in kinds:
        if rows := rows_where(mask):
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
    for batch in batches_of(runner, request):
        results.append(batch.outward(fit_batch(runner, request, batch)))
        problems |= batch.problems
    return joined(results), problems
