"""Fitting objects from their boxes or from points, batch by batch."""

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.inference.arguments import Request
from torchaam.inference.batches import load_batches
from torchaam.model.cascade import Cascade, Result, Run, joined, place
from torchaam.model.pins import follow
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.devices import upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import transform

_CLEARLY = 1.0  # log odds by which polishing given points must beat starting afresh


def fit_objects(runner: Runner, request: Request) -> tuple[Result, dict[int, str]]:
    """The fits of a request that has boxes or points, and by row why an image could not be read."""
    cascade, device = runner.cascade, runner.device
    images, boxes, points, pinned = request
    if points is not None:
        points = cascade.shape.complete(points.to(device)).cpu() if points.isnan().any() else points
        boxes = tight_boxes(points).numpy()
    assert boxes is not None
    tries = runner.jitters * (cascade.templates.shape[0] if points is None else 1)
    # The memory that limits a batch is that of tensor ops, of which there may be none.
    whole = runner.is_all_fused and tries == 1
    results: list[Result] = []
    problems: dict[int, str] = {}
    for batch in load_batches(runner, images, boxes, runner.batch_size(tries), whole):
        rows = batch.rows
        run = runner.run
        if points is None:
            result = cascade.from_starts(batch.images, batch.inward(_starts(cascade, boxes[rows])), run)
        else:
            result = _from_points(cascade, run, batch.images, batch.inward(upload(points[rows], device)))
        results.append(batch.outward(result))
        problems |= batch.problems
    result = joined(results)
    if pinned is not None:
        result.steps[:, -1] = follow(
            cascade.shape, result.points, upload(pinned, device), result.expected_error
        )
    return result, problems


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
