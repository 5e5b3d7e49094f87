"""With device=auto, small calls go to a copy of the model on the CPU, which ends before a GPU has begun."""

import copy
import math
import os
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from torchaam.inference.crops import are_on_host
from torchaam.inference.fit import Fit
from torchaam.model.part import is_stock
from torchaam.model.trained import TrainedModel
from torchaam.model.watch import Watch
from torchaam.ops.devices import upload

# One CPU thread fits so many objects in about the millisecond that a call's uploads and launches should take.
# That is an estimate: benchmarks/gpu.py shows where the two meet.
MOST_OBJECTS = 32
_SEARCH = 8  # objects that an image without a start counts as
_VERSION = attrgetter("_version")  # torch counts a tensor's edits there


class HostCopy:
    """It is good for as long as `is_current` says."""

    def __init__(self, model: TrainedModel) -> None:
        tensors = [*model.buffers(), *model.parameters()]
        # A backbone is always quicker on a GPU. Users' hooks expect their own modules and device.
        is_wanted = model.cascade.encoder is None and is_stock(model) and all(map(_counts_edits, tensors))
        self.model: Any = copy.deepcopy(model).cpu() if is_wanted else None
        self._watch, self._tensors = Watch(model), tensors if is_wanted else []
        self._versions = [*map(_VERSION, self._tensors)]

    def is_current(self) -> bool:
        return self._watch.is_unchanged() and self._versions == [*map(_VERSION, self._tensors)]


def _counts_edits(tensor: Tensor) -> bool:
    """One from inference mode does not. Nor does `.data`, through which parameters are often stepped."""
    return not (tensor.is_inference() or isinstance(tensor, nn.Parameter))


def is_small(images: Any, boxes: Any = None, points: Any = None) -> bool:
    """Whether a call has few objects, in images on the host. The arguments are not checked yet."""
    if isinstance(images, np.ndarray | Tensor):
        is_one = images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)  # channels
        count, images = 1 if is_one else math.prod(images.shape[:1]), [images]
    elif isinstance(images, list | tuple):
        count = len(images)
    elif isinstance(images, str | os.PathLike | Image.Image):
        count, images = 1, []
    else:
        return False
    if boxes is None and points is None:
        count *= _SEARCH
    starts = getattr(boxes, "shape", ())[:-1] or getattr(points, "shape", ())[:-2]
    return max(count, math.prod(starts)) <= MOST_OBJECTS and are_on_host(images)


def handed_back(fit: Fit, model: TrainedModel) -> Fit:
    """The copy's fit as the model's own, on its device."""
    columns = fit.points, fit.confidence, fit.expected_error, fit.likelihood, fit.steps
    points, confidence, error, likelihood, steps = _uploaded(columns, model.device)
    return Fit(points, confidence, error, likelihood, steps, fit.images, model, fit.problems)


def _uploaded(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """In one copy, since its start takes longer than its bytes."""
    flat = upload(torch.from_numpy(np.concatenate([each.numpy() for each in tensors], axis=None)), device)
    parts = flat.split_with_sizes([each.numel() for each in tensors])
    return [part.view(each.shape) for part, each in zip(parts, tensors)]
