"""One grey array and one box, as in a camera's loop. The general way there would take longer than the fit."""

from typing import Any

import numpy as np
import torch

from torchaam.backends.runner import Runner
from torchaam.data.arrays import as_numbers
from torchaam.inference.arguments import FARTHEST
from torchaam.inference.batches import is_ready
from torchaam.inference.fit import Fit
from torchaam.model.confidence import confidence_of
from torchaam.model.trained import TrainedModel


def fit_single(model: TrainedModel, runner: Runner, images: Any, boxes: Any) -> Fit | None:
    """None for any other call, a faulty one included."""
    image = images[0] if type(images) is list and len(images) == 1 else images
    if runner.single is None or runner.template is None or not is_ready(image):
        return None
    box = as_numbers("boxes", boxes)
    if box.shape not in ((4,), (1, 4)):
        return None
    left, top, right, bottom = numbers = box.ravel().tolist()
    if not (-FARTHEST < left < right < FARTHEST and -FARTHEST < top < bottom < FARTHEST):
        return None
    # As `place` does it, to the last bit, but on numbers and not arrays.
    left, top, right, bottom = map(np.float32, numbers)
    width, height = right - left, bottom - top
    size = np.sqrt((width * width + height * height) * 0.5)
    if size >= 2 * runner.cascade.resolution:
        return None
    start = runner.template * size + np.array(((left + right) * 0.5, (top + bottom) * 0.5))
    steps, odds, errors, likelihoods = runner.single(image, start)
    odds[0] = confidence_of(odds[0])
    tensor = torch.from_numpy
    return Fit(
        tensor(steps[:, -1]), tensor(odds), tensor(errors), tensor(likelihoods), tensor(steps), [image], model
    )
