"""Whether an object is its own mirror image, and which landmarks then change places."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchaam.data.formats.lines import indices_of
from torchaam.errors import InputError
from torchaam.model.features import FeatureExtractor
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.similarity import align, rotation, transform, turn
from torchaam.training.distributed import ProcessGroup

# Both limits lie between what the symmetric benchmark sets (faces) and the others measure.
_MOST_SKEW = 0.03  # RMS gap between the mean shape and its mirror image, in object sizes
_MOST_UNLIKE = 0.3  # of the variance between landmarks' looks, that mirroring may change
_TRIED = 200  # landmarks at most that are mirrored about every axis, to find the best
_FLIP = torch.tensor([-1.0, 1.0])


def reflection(mean: Tensor, order: Tensor) -> Tensor:  # (P, 2), (P,) -> (2, 2)
    """The matrix that mirrors about the shape's own axis, so that a mirrored object is turned as before."""
    flip = _FLIP.to(mean)
    pose = align(mean[order] * flip, mean)[:2]
    return turn(flip.diag(), pose / pose.norm()).T


def given_order(pairs: Any, names: list[str], kept: list[str]) -> Tensor:
    """(P,) for the `kept` among all `names`, from pairs of indices or names, or from a whole order."""
    order = _order_of_all(pairs, names)
    if kept == names:
        return torch.tensor(order)
    partners = {name: names[other] for name, other in zip(names, order)}
    for name in kept:
        if partners[name] not in kept:
            raise InputError(
                f"mirror pairs {name} with {partners[name]}, which is not kept; keep both or neither"
            )
    return torch.tensor([kept.index(partners[name]) for name in kept])


def _order_of_all(pairs: Any, names: list[str]) -> list[int]:
    index, order = indices_of(names), list(range(len(names)))
    try:
        pairs = pairs.tolist() if hasattr(pairs, "tolist") else list(pairs)
        if all(isinstance(pair, Sequence) and not isinstance(pair, str) for pair in pairs):
            for first, second in pairs:
                order[index[first]], order[index[second]] = index[second], index[first]
        else:
            order = [index[item] for item in pairs]
        if len(order) == len(names) and all(order[other] == row for row, other in enumerate(order)):
            return order
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(
        "mirror must be auto, false, or pairs of landmark indices or names, each in one pair at most"
    )


def symmetric_order(mean: Tensor, variance: float = 0.0) -> Tensor | None:  # (P, 2) -> (P,)
    """The pairing about the best axis, if the mean shape is symmetric about any.

    `variance` is that of a point of the mean: the mean of a few symmetric objects is skewed by chance.
    """
    most_skew = (_MOST_SKEW**2 + 2 * variance) ** 0.5
    axes = rotation(torch.arange(0, 360, 4).deg2rad())
    some = mean[:: math.ceil(len(mean) / _TRIED)] * _FLIP
    gaps = torch.stack([torch.cdist(turn(some, axis), mean).amin(1).square().mean() for axis in axes])
    mirrored = turn(mean * _FLIP, axes[gaps.argmin()])
    for _ in range(2):
        order = torch.cdist(mean, mirrored).argmin(1)
        mirrored = transform(mean * _FLIP, align((mean * _FLIP)[order], mean))
    if (mirrored[order] - mean).square().sum(1).mean().sqrt() > most_skew:
        return None
    rows = torch.arange(len(mean))
    if not order[order].equal(rows):  # crowded landmarks need a proper assignment
        from scipy.optimize import linear_sum_assignment  # slow to import

        order = torch.from_numpy(linear_sum_assignment(torch.cdist(mean, mirrored).square())[1])
    skew = (mirrored[order] - mean).square().sum(1).mean().sqrt()
    return order if order[order].equal(rows) and skew <= most_skew else None


def looks_symmetric(
    shape: ShapeModel,
    patches: FeatureExtractor,  # one on each landmark
    order: Tensor,  # (P,)
    images: Images,
    points: Tensor,  # (N, P, 2)
    processes: ProcessGroup,
) -> bool:
    """Whether each landmark looks, on average, like the mirror image of its partner."""
    rows = slice(None, None, max(1, len(points) // 200))
    images, points, matrix = images.select(rows), points[rows], reflection(shape.mean, order)
    flipped = images.viewed(matrix.expand(len(points), 2, 2)), points[:, order] @ matrix
    plain, mirrored = (
        processes.mean(patches(source, where, shape.pose(where)).mean(0))
        for source, where in ((images, points), flipped)
    )
    noise = 2 * patches(images, points, shape.pose(points)).var(0, correction=0).mean() / len(points)
    unlike = (plain - mirrored).square().mean() - processes.mean(noise) / processes.size
    return bool(unlike < _MOST_UNLIKE * plain.var(0).mean())
