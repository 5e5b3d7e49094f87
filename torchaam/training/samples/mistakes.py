"""Starts from which a fit goes wrong in the ways that it will in use."""

from dataclasses import replace
from enum import IntEnum

import torch
from torch import Tensor

from torchaam.ops.boxes import box_centres, tight_boxes
from torchaam.ops.similarity import rotation, scale_of, transform, turn
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.views import Samples


class Kind(IntEnum):
    """Where a trial fit starts."""

    GOOD_BOX = 0
    POOR_BOX = 1
    BESIDE = 2  # the object
    PART = 3  # of the object, at too small a size
    TURNED = 4  # on the object, at any angle
    NEGATIVE = 5  # on an image that is blank or noise
    MIRRORED = 6  # on the object's mirror image


def kinds_in_turn(pattern: list[Kind], samples: Samples, count: int) -> Tensor:
    """(count,) of `pattern` repeated. Where training itself mirrors, a mirror image is no mistake."""
    kinds = torch.tensor(pattern, device=samples.views.device)[torch.arange(count) % len(pattern)]
    (a, b), (c, d) = samples.views.permute(1, 2, 0)
    return torch.where((kinds == Kind.MIRRORED) & (a * d < b * c).any(), Kind.TURNED, kinds)


def on_images_of(kinds: Tensor, samples: Samples, random: Perturber) -> Samples:  # (n,)
    """The samples, but on a negative or mirrored where their kind says so."""
    negative, flip = kinds == Kind.NEGATIVE, torch.ones_like(samples.views[:, :1])
    flip[:, 0, 0] = torch.where(kinds == Kind.MIRRORED, -1, 1)
    negatives = len(samples.crops.points) + random.below(samples.crops.negatives, len(samples))
    return replace(
        samples,
        sources=torch.where(negative, negatives, samples.sources),
        views=torch.where(negative[:, None, None], torch.eye(2, device=random.device), samples.views * flip),
        truth=samples.truth * flip,
    )


def wrong_poses(kinds: Tensor, truth: Tensor, random: Perturber) -> Tensor:  # (n,), (n, P, 2)
    """(n, 4) on the images of `on_images_of`, from the `truth` before it. A box's kinds get the true pose."""
    shape, count = random.shape, len(truth)
    pose = shape.pose(truth)

    def moved(log_size: Tensor, angle: Tensor, shift: Tensor) -> Tensor:  # (n,), (n,), (n, 2)
        steps = turn(torch.stack([log_size.exp()[:, None] * rotation(angle), shift], 1), pose)
        return torch.cat([steps[:, 0], pose[:, 2:] + steps[:, 1]], 1)

    def uniform() -> Tensor:
        return random.uniform(count)

    away = (0.7 + 0.35 * uniform())[:, None] * rotation(torch.pi * uniform())
    # 35 to 140 pixels large, in the middle of a negative's 256.
    scaled = pose[:, :2] * (70 * (0.7 * uniform()).exp() / scale_of(pose))[:, None]
    # The mean shape cannot be mirrored, so it starts as it would from the mirror image's box.
    flip = truth.new_tensor([-1.0, 1.0])
    upright = torch.cat([-flip * pose[:, :2], 0 * pose[:, 2:]], 1)
    centre = box_centres(tight_boxes(truth * flip)) - box_centres(tight_boxes(transform(shape.mean, upright)))
    choices = {
        Kind.BESIDE: moved(0.7 * uniform() - 0.4, 0 * uniform(), away),
        Kind.PART: moved(0.7 * uniform() - 0.9, 0.2 * random.normal(count), 0.4 * random.uniform(count, 2)),
        Kind.TURNED: moved(0.4 * uniform(), torch.pi * uniform(), 0.15 * random.uniform(count, 2)),
        Kind.NEGATIVE: torch.cat([scaled, 128 + 0 * scaled], 1),
        Kind.MIRRORED: torch.cat(
            [upright[:, :2], centre + 0.04 * turn(random.normal(count, 1, 2), pose)[:, 0]], 1
        ),
    }
    for kind, chosen in choices.items():
        pose = torch.where((kinds == kind)[:, None], chosen, pose)
    return pose
