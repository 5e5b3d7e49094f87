"""One grey array and one box, as in a camera's loop. The general way there would take longer than the fit."""

import math
from typing import Any

import torch

from torchaam.backends.runner import Runner
from torchaam.data.arrays import as_numbers
from torchaam.inference.arguments import FARTHEST
from torchaam.inference.batches import is_ready
from torchaam.inference.fit import Fit
from torchaam.model.confidence import confidence_of
from torchaam.model.trained import TrainedModel

_DIAGONAL = 2.828  # resolutions; just under that of the smallest box whose image is shrunk


def fit_single(model: TrainedModel, runner: Runner, images: Any, boxes: Any) -> Fit | None:
    """None for any other call, a faulty one included."""
    image = images[0] if type(images) is list and len(images) == 1 else images
    if runner.single is None or runner.template is None or not is_ready(image):
        return None
    box = as_numbers("boxes", boxes)
    if box.shape not in ((4,), (1, 4)):
        return None
    # NumPy's arithmetic is left out: even on single numbers it would add half to the fit's time.
    box = box.reshape(1, 4)
    ((left, top, right, bottom),) = box.tolist()
    if not (-FARTHEST < left < right < FARTHEST and -FARTHEST < top < bottom < FARTHEST):
        return None
    if math.hypot(right - left, bottom - top) >= _DIAGONAL * runner.cascade.resolution:
        return None
    steps, odds, errors, likelihoods = runner.single(image, runner.template, 0, box)
    odds[0] = confidence_of(odds.item())
    tensor = torch.from_numpy
    return Fit(
        tensor(steps[:, -1]), tensor(odds), tensor(errors), tensor(likelihoods), tensor(steps), [image], model
    )
