"""Which images to label next: those that the model doubts, and that are unlike the ones already done."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.data.images import as_image_list, image_size, to_pixels
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.ops.boxes import box_sizes
from torchaam.ops.threads import parallel

_SIDE = 12  # of a thumbnail
LOOK_SIZE = _SIDE**2
_SPREAD = 200  # images that are chosen one by one; the rest follow by their worth after those


def rank(images: Any, aam: AAM | None = None, *, labelled: Sequence[int] = ()) -> list[int]:
    """The indices of the images that are not `labelled`, the one that would teach most first."""
    images = as_image_list(images)
    doubt = None if aam is None else doubts(aam.fit(images, skip_unreadable=True))
    return rank_looks(looks(images), labelled, doubt)


def looks(images: Sequence[Any]) -> Tensor:
    """(N, LOOK_SIZE) summaries of whole images, which depend on no model. NaN where one cannot be read."""
    return torch.stack([*parallel(_look, images)]) if len(images) else torch.zeros(0, LOOK_SIZE)


def doubts(fit: Fit) -> Tensor:
    """(N,) on the CPU: how far off each fit is expected to be, in object sizes."""
    return (fit.expected_error.mean(1) / box_sizes(fit.boxes)).cpu()


def rank_looks(
    looks: Tensor,  # (N, LOOK_SIZE), NaN where not known
    labelled: Sequence[int] = (),
    doubt: Tensor | None = None,  # (N,), NaN where not known
) -> list[int]:
    """`rank`, from the images' `looks` and their fits' `doubts`. Images with no look come last, in order."""
    known, left = looks[:, 0].isfinite(), torch.ones(len(looks), dtype=torch.bool)
    left[list(labelled)] = False
    doubt = (
        torch.ones(len(looks)) if doubt is None else doubt.nan_to_num(float(doubt.nanmedian().nan_to_num(1)))
    )
    rows, done = (known & left).nonzero()[:, 0], looks[known & ~left]
    pool, order = looks[rows], []
    gaps = torch.cdist(pool, done).amin(1) if len(done) else 1 / (1 + (pool - pool.mean(0)).norm(dim=1))
    for _ in range(min(_SPREAD, len(rows))):
        order.append(int((gaps * doubt[rows]).argmax()))
        new = (pool - pool[order[-1]]).norm(dim=1)
        gaps = gaps.minimum(new) if len(done) or len(order) > 1 else new
        gaps[order[-1]] = -1
    rest = (gaps * doubt[rows]).argsort(descending=True, stable=True)[: len(rows) - len(order)]
    return rows[order + rest.tolist()].tolist() + (left & ~known).nonzero()[:, 0].tolist()


def _look(image: Any) -> Tensor:
    try:
        shrink = 2 ** max(0, (min(image_size(image)) // (2 * _SIDE)).bit_length() - 1)
        pixels = torch.from_numpy(to_pixels(image, shrink).astype(np.float32))
    except InputError:
        return torch.full((LOOK_SIZE,), torch.nan)
    small = F.adaptive_avg_pool2d(pixels[None], _SIDE).flatten()
    return F.normalize(small - small.mean(), dim=0)
