"""Which images to label next: those that stand for many others which are doubtful, and unlike those done."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.data.images import as_image_list, image_size, to_pixels
from torchaam.data.video import all_frames, decoded_frames, frame_count, frame_files
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.ops.boxes import box_sizes
from torchaam.ops.threads import parallel

_SIDE = 12  # of a thumbnail
LOOK_SIZE = _SIDE**2
_FARTHEST = 2.0  # between looks, which have length 1
_AT_ONCE = 32  # frames of a video in memory
# So that time grows only with the reading: so many images are fitted and compared with each other, evenly
# spread; so many more that stand out are compared too; and so many are chosen one by one.
_SAMPLED, _OUTSTANDING, _CHOSEN = 1000, 200, 100


def rank(images: Any, aam: AAM | None = None, *, labelled: Sequence[int] = ()) -> list[int]:
    """The indices of the images that are not `labelled`, the one that would teach most first.

    Args:
        images: as for `AAM.fit`; or a video, a stack or a folder, whose frames are numbered from 0.
        aam: a model trained on the labelled ones. Without it, only the images' looks count.
    """
    if isinstance(images, str | os.PathLike):
        files = frame_files(images)  # they stay paths, so that each is decoded no larger than is needed
        count = len(files) or frame_count(images) or 0
        stream = (frame.image for frame in (all_frames if files else decoded_frames)(images))
    else:
        images = as_image_list(images)
        count, stream = len(images), iter(images)
    seen, doubt = [looks([])], [torch.zeros(0)]
    for part, sampled in _parts(stream, max(1, math.ceil(count / _SAMPLED))):
        seen.append(looks(part))
        doubt.append(torch.full((len(part),), torch.nan))
        fitted = [row for row in sampled if seen[-1][row, 0].isfinite()]
        if aam is not None and fitted:
            doubt[-1][fitted] = doubts(aam.fit([part[row] for row in fitted], skip_unreadable=True))
    return rank_looks(torch.cat(seen), labelled, torch.cat(doubt))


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
    known, left = looks[:, 0].isfinite(), ~_mask(labelled, len(looks))
    rows, done = (known & left).nonzero()[:, 0], looks[known & ~left]
    pool, weights = looks[rows], torch.ones(len(rows)) if doubt is None else _weights(doubt[rows])
    gaps = _gaps(pool, done)
    spread = torch.arange(0, len(rows), max(1, math.ceil(len(rows) / _SAMPLED)))
    sample = torch.cat([spread, (gaps * weights).topk(min(_OUTSTANDING, len(rows))).indices]).unique()
    chosen = sample[_cover(pool[sample], gaps[sample], weights[sample])]
    worth = (gaps.minimum(_gaps(pool, pool[chosen])) * weights).index_fill(0, chosen, -1)
    rest = worth.argsort(descending=True, stable=True)[: len(rows) - len(chosen)]
    return rows[torch.cat([chosen, rest])].tolist() + (left & ~known).nonzero()[:, 0].tolist()


def _cover(looks: Tensor, gaps: Tensor, weights: Tensor) -> list[int]:  # (M, LOOK_SIZE), (M,), (M,)
    """In turn, the image that most lowers the weighted sum of all images' gaps to their nearest label.

    This is greedy facility location. The largest gap alone would pick odd images, which teach less.
    """
    distances, chosen = torch.cdist(looks, looks), []
    for _ in range(min(_CHOSEN, len(looks))):
        gains = (gaps - distances).clamp_(min=0) @ weights
        if not gains.max() > 0:
            break
        chosen.append(int(gains.argmax()))
        gaps = gaps.minimum(distances[chosen[-1]])
    return chosen


def _gaps(looks: Tensor, others: Tensor) -> Tensor:  # (N, LOOK_SIZE), (M, LOOK_SIZE) -> (N,)
    """To the nearest of the `others`."""
    gaps = torch.full((len(looks),), _FARTHEST)
    for some in others.split(_CHOSEN) if len(others) else ():
        gaps = gaps.minimum(torch.cdist(looks, some).amin(1))
    return gaps


def _weights(doubt: Tensor) -> Tensor:  # (N,)
    """From 0.5 to 1.5 by the doubts' order. By their size, a few failed fits would outweigh all the rest."""
    known = doubt[doubt.isfinite()].sort().values
    places = torch.searchsorted(known, doubt) + torch.searchsorted(known, doubt, right=True)
    return torch.where(doubt.isfinite(), 0.5 + places / (2 * len(known)), 1.0)


def _mask(labelled: Sequence[int], count: int) -> Tensor:
    indices = np.asarray(list(labelled))
    if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count):
        raise InputError(f"labelled must be indices of the {count} images, from 0")
    return torch.zeros(count, dtype=torch.bool).index_fill(0, torch.from_numpy(indices).long(), True)


def _parts(images: Iterator[Any], step: int) -> Iterator[tuple[list[Any], range]]:
    """A few images at a time, and which of them are every `step`-th of all."""
    done = 0
    while part := list(islice(images, _AT_ONCE)):
        yield part, range(-done % step, len(part), step)
        done += len(part)


def _look(image: Any) -> Tensor:
    try:
        shrink = 2 ** max(0, (min(image_size(image)) // (2 * _SIDE)).bit_length() - 1)
        pixels = torch.from_numpy(to_pixels(image, shrink).astype(np.float32))
    except InputError:  # also for a damaged frame, which is None
        return torch.full((LOOK_SIZE,), torch.nan)
    small = F.adaptive_avg_pool2d(pixels[None], _SIDE).flatten()
    return F.normalize(small - small.mean(), dim=0)
