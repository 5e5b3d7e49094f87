"""One image and one start, as in a camera's loop. The general way there would take longer than the fit.

Single numbers are worked out in plain Python, as NumPy's arithmetic would add half to the fit's time.
"""

import math
import os
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from PIL import Image

from torchaam.backends.base import Columns
from torchaam.backends.cpu.pixels import mixed
from torchaam.backends.runner import Runner
from torchaam.data.arrays import as_numbers
from torchaam.data.images import as_image_list
from torchaam.errors import InputError
from torchaam.inference.arguments import FARTHEST
from torchaam.inference.batches import cropper_for
from torchaam.inference.fit import Fit
from torchaam.inference.starts import one_from_points
from torchaam.model.cascade import place
from torchaam.model.confidence import confidence_of
from torchaam.model.trained import TrainedModel
from torchaam.ops.boxes import size_of
from torchaam.ops.pyramid import shrink_levels

_IMAGES = ndarray, torch.Tensor, Image.Image, str, os.PathLike  # unlike an iterator, they can be read twice


def fit_single(model: TrainedModel, runner: Runner, images: Any, boxes: Any, points: Any) -> Fit | None:
    """From `points`, or if that is None from `boxes`. Gives None for any other call, a faulty start too."""
    is_listed = type(images) is list and len(images) == 1
    image = images[0] if is_listed else images
    if runner.single is None or not isinstance(image, _IMAGES):
        return None
    box, start = (_one_box(runner, boxes), None) if points is None else _one_shape(runner, points)
    if box is None:
        return None
    ((left, top, right, bottom),) = box.tolist()
    if not (-FARTHEST < left < right < FARTHEST and -FARTHEST < top < bottom < FARTHEST):
        return None
    size = size_of(right - left, bottom - top)
    if size < 2 * runner.cascade.resolution and runner.is_ready(image):
        steps, odds, errors, likelihoods = _fitted(runner, image, box, start)
    elif len(listed := images if is_listed else as_image_list(images, 1)) == 1:
        steps, odds, errors, likelihoods = _fitted_in_crop(runner, image := listed[0], box, start, size)
    else:
        return None
    odds[0] = confidence_of(odds.item())
    tensor = torch.from_numpy
    return Fit(
        tensor(steps[:, -1]), tensor(odds), tensor(errors), tensor(likelihoods), tensor(steps), [image], model
    )


def _one_box(runner: Runner, boxes: Any) -> ndarray | None:  # (1, 4)
    box = as_numbers("boxes", boxes)
    return box.reshape(1, 4) if runner.template is not None and box.shape in ((4,), (1, 4)) else None


def _one_shape(runner: Runner, points: Any) -> tuple[ndarray | None, ndarray]:
    """The (1, 4) box of the points, if they are one whole shape, and the (P, 2) points."""
    start, shape = as_numbers("points", points), runner.mean.shape
    if runner.jitters > 1 or start.shape not in (shape, (1, *shape)):
        return None, start
    xs, ys = (start := start.reshape(shape)).T.tolist()
    box = np.array([[min(xs), min(ys), max(xs), max(ys)]], np.float32)
    return box if math.isfinite(sum(xs) + sum(ys)) else None, start


def _fitted(runner: Runner, pixels: ndarray, box: ndarray, start: ndarray | None) -> Columns:
    if start is not None:
        return one_from_points(runner, pixels, start)
    assert runner.single is not None and runner.template is not None
    return runner.single(pixels, runner.template, 0, box)


def _fitted_in_crop(runner: Runner, image: Any, box: ndarray, start: ndarray | None, size: float) -> Columns:
    """The image is converted, cut and shrunk just as in a batch."""
    cropper = cropper_for(runner)
    factor = 2 ** shrink_levels(size, runner.cascade.resolution)
    (crop,) = cropper.cut(image, cropper.windows(box), [factor])
    if crop.problem:
        raise InputError(crop.problem)
    (pixels,) = mixed([crop.pixels], runner.cascade.mix)
    if crop.shift == (0, 0):
        return _fitted(runner, pixels, box, start)
    assert runner.single is not None
    shift = np.array(crop.shift, np.float32)
    if start is None:
        assert runner.template is not None
        columns = runner.single(pixels, (place(runner.template, box)[0, 0] - shift) / factor)
    else:
        columns = one_from_points(runner, pixels, (start - shift) / factor)
    steps, odds, errors, likelihoods = columns
    return steps * factor + shift, odds, errors * factor, likelihoods
