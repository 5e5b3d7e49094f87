"""Fitting around the landmarks that a person has pinned."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.model.cascade import Cascade, Result
from torchaam.model.pins import follow
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage
from torchaam.ops.images import Images
from torchaam.ops.similarity import scale_of, turn

# All are tuned.
_REFITTED = 2  # of the last patch stages; earlier ones would undo what these had found
# The refits' share of the result, up to so many pins. With more it fades: the pins then tell more than the
# image, and a refit after each correction would pull the points back, time and again.
_REFIT_SHARE, _FEW_PINS, _FADING_POWER = 0.5, 2, 3
_LEAST_FREE = 3  # landmarks, from which the shape model can tell where the others were
_ASTRAY = 0.25  # object sizes from its pins, beyond which a fit may have failed as a whole


class Held(NamedTuple):
    """N fits with their pins held, and what the refit without pins showed of each."""

    result: Result
    logit: Tensor  # (N,) of that refit
    settled: Tensor  # (N,): it left the points about where they were
    astray: Tensor  # (N,): it lies far from the pins


def hold(
    runner: Runner,
    images: Images,
    steps: Tensor,  # (N, 1 + stages, P, 2) of a fit
    pinned: Tensor,  # (N, P, 2), NaN where free; at least one pin in each row
) -> Held:
    """A mean of the fit and of two refits, each of which follows the pins. Their errors partly cancel.

    One refit runs the last stages freely, and the other with the pins held.
    """
    cascade, points, is_free = runner.cascade, steps[:, -1], pinned[..., 0].isnan()
    last = _last_patch_stages(cascade)
    free = runner.run(images, _unpinned(cascade.shape, points, pinned), len(cascade.stages) - len(last))

    def followed(points: Tensor) -> Tensor:
        return follow(cascade.error_covariance, points, pinned, free.expected_error)

    as_it_is, freely = followed(points), followed(free.points)
    fading = (_FEW_PINS / (~is_free).sum(1)).clamp(max=1) ** _FADING_POWER
    # A caller may have put points on their pins without letting the others follow. They do so now.
    way = (freely - free.points) * is_free[..., None]
    done = ((as_it_is - free.points) * way).sum((1, 2)) / (way.square().sum((1, 2)) + 1e-12)
    as_it_is = as_it_is + (fading * (1 - done).clamp(0, 1))[:, None, None] * way
    held = (as_it_is + freely) / 2
    seen = cascade.encoded(images, held) if any(each.extractor.feature.mapped for each in last) else images
    for stage in last:
        for _ in range(stage.iterations):
            held = followed(_held_step(stage, seen, held, pinned))
    refitted = (held + freely) / 2
    excess = (refitted - as_it_is).norm(dim=2) - free.expected_error
    settled = ((excess * is_free).sum(1) <= 0) & bool(last)
    share = torch.where(settled, _REFIT_SHARE * fading, 1)
    final = runner.run(images, as_it_is.lerp(refitted, share[:, None, None]), len(cascade.stages))
    gaps = (free.points - pinned).norm(dim=2).nanmean(1) / scale_of(cascade.shape.pose(free.points))
    result = final._replace(steps=torch.cat([steps[:, :-1], final.steps], 1))
    return Held(result, free.logit, settled, gaps > _ASTRAY)


def _unpinned(shape: ShapeModel, points: Tensor, pinned: Tensor) -> Tensor:  # (N, P, 2) each
    """Points that lie on their pins already go back to where the others would put them."""
    is_moved = (points == pinned).all(2, keepdim=True)
    has_enough = (~is_moved).sum(1, keepdim=True) >= _LEAST_FREE
    return shape.complete(points.masked_fill(is_moved & has_enough, torch.nan))


def _last_patch_stages(cascade: Cascade) -> list[Stage]:
    last: list[Stage] = []
    for stage in reversed(list(cascade.stages)[-_REFITTED:]):
        if not isinstance(stage, Stage) or stage.joint:
            break
        last.insert(0, stage)
    return last


@torch.no_grad()
def _held_step(stage: Stage, images: Images, points: Tensor, pinned: Tensor) -> Tensor:  # (N, P, 2) each
    """One iteration of a patch stage, in which the pinned landmarks vote to stay."""
    pose = stage.shape.pose(points)
    votes = torch.where(pinned.isnan(), stage.votes(images, points, pose), 0)
    evidence = torch.cat([votes, stage.shape.deviation(points, pose)], 1)
    return points + turn(stage.update(evidence.flatten(1)[:, None]).view_as(points), pose)
