"""Fitting one batch of a request from its starts: boxes or points."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.inference.arguments import Request
from torchaam.inference.batches import Batch, load_batches
from torchaam.model.cascade import Cascade, Result, Run, place
from torchaam.ops.boxes import box_centres, box_sizes, tight_boxes
from torchaam.ops.devices import upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import as_complex, as_points, transform

CLEARLY = 1.0  # log odds by which polishing given points must beat starting afresh
_SURE = 4.0  # log odds of a fresh fit that needs no rival: in 3,324 frames of video, polishing never beat one


def batches_of(runner: Runner, request: Request) -> Iterator[Batch]:
    images, boxes, points, pinned = request
    boxes = boxes if points is None else tight_boxes(points).numpy()
    assert boxes is not None
    tries = runner.jitters * (runner.cascade.templates.shape[0] if points is None else 1)
    # The memory that limits a batch is that of tensor ops, of which there may be none.
    whole = runner.is_all_fused and tries == 1 and pinned is None
    return load_batches(runner, images, boxes, runner.batch_size(tries), whole)


def fit_batch(runner: Runner, request: Request, batch: Batch) -> Result:
    cascade = runner.cascade
    if request.points is not None:
        return from_points(cascade, runner.run, batch.images, inward(batch, request.points, runner.device))
    assert request.boxes is not None
    starts = batch.inward(_starts(cascade, request.boxes[batch.rows]))
    return cascade.from_starts(batch.images, starts, runner.run)


def inward(batch: Batch, points: Tensor | None, device: torch.device) -> Tensor:  # (N, P, 2) -> (n, P, 2)
    assert points is not None
    return batch.inward(upload(points[batch.rows], device))


def _starts(cascade: Cascade, boxes: np.ndarray) -> Tensor:  # (N, 4) -> (N, K, P, 2)
    templates, aspect = cascade.templates, cascade.aspect
    if aspect is not None:
        return place(templates, upload(torch.from_numpy(boxes), templates.device), aspect)
    if templates.is_cpu:  # for one box, NumPy takes a third of the time that torch does
        return torch.from_numpy(place(templates.numpy(force=True), boxes))
    frames = np.column_stack([box_centres(boxes), box_sizes(boxes)])[:, None, None]
    centres, sizes = upload(torch.from_numpy(frames), templates.device).split(2, 3)
    return torch.addcmul(centres, sizes, templates)  # one launch, where `place` takes eleven


def from_points(cascade: Cascade, run: Run, images: Images, points: Tensor) -> Result:  # (N, P, 2)
    """Start afresh at the points' pose, unless only polishing them is clearly better.

    The joint stages expect the mean shape. Fed their own results again and again, they would drift.
    """
    if cascade.encoder is not None:  # its first stage takes only the crop from them
        return run(images, points, 0)
    shape = cascade.shape
    if points.is_cpu and not torch.compiler.is_compiling():  # NumPy takes a tenth of the time
        starts = torch.from_numpy(_mean_at(shape.mean.numpy(force=True), points.numpy()))
    else:
        starts = transform(shape.mean, shape.pose(points))
    afresh, joint = cascade.from_starts(images, starts[:, None], run), cascade.joint_stages
    polished = _polished(run, images, points, joint, afresh)
    keep = _is_better(polished.logit, afresh.logit)
    skipped = points[:, None].expand(-1, joint, -1, -1)
    steps = torch.where(keep[:, None, None, None], torch.cat([skipped, polished.steps], 1), afresh.steps)
    steps[:, 0] = points
    error = torch.where(keep[:, None], polished.expected_error, afresh.expected_error)
    likelihood = torch.where(keep[:, None], polished.likelihood, afresh.likelihood)
    return Result(steps, torch.where(keep, polished.logit, afresh.logit), error, likelihood)


def one_from_points(runner: Runner, image: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """`from_points` with no tensor op, for (P, 2) `points` and a runner that has `single` and no jitters."""
    assert runner.single is not None
    result = runner.single(image, _mean_at(runner.mean, points[None])[0])
    if (odds := result[1].item()) < _SURE:
        joint = runner.joint_stages
        steps, logit, *others = runner.single(image, points, joint)
        if _is_better(logit.item(), odds):
            return np.concatenate([steps[:, :1]] * joint + [steps], 1), logit, *others
    result[0][:, 0] = points
    return result


def _polished(run: Run, images: Images, points: Tensor, first: int, afresh: Result) -> Result:
    """`points` (N, P, 2) through the stages from `first` on. Rows whose fresh fit is sure may be left out."""
    if not points.is_cpu or torch.compiler.is_compiling():  # choosing rows would wait for the device
        return run(images, points, first)
    rows = (afresh.logit < _SURE).nonzero()[:, 0]
    result = Result(*(column.clone() for column in afresh._replace(steps=afresh.steps[:, first:])))
    if len(rows):
        for column, own in zip(result, run(images.select(rows), points[rows], first)):
            column[rows] = own
    return result


def _is_better(polished: Any, afresh: Any) -> Any:  # log odds: numbers, or (N,) each
    return (polished > afresh + CLEARLY) & (afresh < _SURE)


def _mean_at(mean: np.ndarray, points: np.ndarray) -> np.ndarray:  # (P, 2) centred, (N, P, 2) -> (N, P, 2)
    """The mean shape at the pose of `points`. As complex numbers, that is a regression line."""
    own, given = as_complex(mean), as_complex(points)
    centres = given.sum(1, keepdims=True) / len(own)
    # Not as a matrix product: NumPy's BLAS would leave its threads spinning on the other cores.
    axes = ((given - centres) * (own.conj() / np.vdot(own, own))).sum(1, keepdims=True)
    return as_points(axes * own + centres).astype(np.float32)
