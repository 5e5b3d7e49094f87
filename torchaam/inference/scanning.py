"""Scanning images with the detector, and fitting its best windows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.model.cascade import Result, joined
from torchaam.model.detector import SIZE_STEP, Detector, Lattice
from torchaam.ops.images import Images
from torchaam.ops.similarity import scale_of, transform
from torchaam.ops.threads import spans

SMALLEST = 20  # pixels; a smaller object has too few for the stages' blocks
LEAST_FRACTION = 1 / 16  # of the image's longer side, that a scan of all sizes goes down to
IMPOSSIBLE = -1e6  # the score of a window that no object can be in
APART = 0.2  # windows nearer than this to a better one, in object sizes, would end in the same fit
SCANNED_SIDE = 1024  # an area is halved for scanning until its longer side is under twice this
COARSE_STEP = SIZE_STEP**2  # between the sizes of a first scan; the cascade mostly corrects half of it
_DEEP_REACH = 8  # times fewer windows are fitted by a deep model, whose fits are slow but reach far
_SMALLER = 2.5  # times smaller than expected that an object may be, whatever `LEAST_FRACTION` says


def scan_factor(side: float) -> int:
    """The power of two by which to shrink an area with this longer side before it is scanned."""
    return 2 ** max(0, int(side // SCANNED_SIDE).bit_length() - 1)


def all_sizes(detector: Detector) -> tuple[float, float]:
    """The least and greatest size to look for when the likely ones are not enough, over the longer side."""
    least, greatest = detector.sizes.tolist()
    return min(least / _SMALLER, LEAST_FRACTION), max(greatest, 1.0)


def usual_sizes(detector: Detector) -> tuple[float, float]:
    """The likely sizes, less their margins and the half step that a coarse scan reaches beyond its own."""
    least, greatest = detector.sizes.tolist()
    return least * COARSE_STEP, greatest / COARSE_STEP**1.5


def scanned_size(size: float) -> float:
    """The next size down on the scale that all scans share."""
    return SIZE_STEP ** math.floor(math.log(min(size, 1.0), SIZE_STEP))


def extent_of(shape: Sequence[int]) -> tuple[float, float]:
    """Width and height over the longer side."""
    return rounded_share(shape[1], max(shape[:2])), rounded_share(shape[0], max(shape[:2]))


def rounded_share(side: Any, longest: Any) -> Any:
    """Of whole numbers or tensors of them. It is rounded up, so that similar images share a lattice."""
    return (8 * side + longest - 1) // longest / 8


def sides_of(arrays: Sequence[np.ndarray]) -> Tensor:
    """(N, 2) width and height."""
    return torch.tensor([array.shape[1::-1] for array in arrays], dtype=torch.float32)


def is_possible(poses: Tensor, sides: Tensor) -> Tensor:  # (N, W, 4), (N, 2) -> (N, W)
    """Whether a window is centred in its image, and large enough to fit."""
    return (poses[..., 2:] < sides[:, None]).all(-1) & (scale_of(poses) >= SMALLEST)


def scan(detector: Detector, images: Images, sides: Tensor, lattice: Lattice) -> tuple[Tensor, Tensor]:
    """The (N, W) scores and (N, W, 4) poses of the windows in whole images, whose `sides` are (N, 2)."""
    scores, poses = detector(images, lattice, sides.amax(1), torch.zeros_like(sides))
    return torch.where(is_possible(poses, sides), scores, IMPOSSIBLE), poses


def best_of(scores: Tensor, poses: Tensor, count: int) -> tuple[Tensor, Tensor]:  # (N, W), (N, W, 4)
    """The `count` best windows of each image, or all that it has, the best first."""
    scores, order = scores.topk(torch.sym_min(count, scores.shape[1]))
    return scores, poses.gather(1, order[..., None].expand(-1, -1, 4))


def is_near(better: Tensor, poses: Tensor, within: float = APART) -> Tensor:  # (..., A, 4), (..., B, 4)
    """(..., A, B): whether each of `poses` lies within so many object sizes of each of `better`."""
    return torch.cdist(better, poses) < within * scale_of(better)[..., None]


def windows_to_fit(detector: Detector, count: int, is_deep: bool) -> int:
    """`count`, but more where several angles are scanned, and fewer for a deep model."""
    return math.ceil(count * math.ceil(len(detector.angles) / 2) / (_DEEP_REACH if is_deep else 1))


def fit_windows(runner: Runner, images: Images, poses: Tensor) -> Result:  # (N, W, 4)
    """The fits from the mean shape at each pose, image by image."""
    owner = torch.arange(len(poses), device=poses.device)[:, None].expand(-1, poses.shape[1]).flatten()
    starts = transform(runner.cascade.shape.mean, poses.flatten(0, 1))
    batches = spans(len(starts), runner.batch_size(runner.jitters))
    return joined([runner.run(images.select(owner[rows]), starts[rows]) for rows in batches])
