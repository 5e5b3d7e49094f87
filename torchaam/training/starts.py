"""Where the fits of labelled objects start, when a model is evaluated."""

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.errors import InputError
from torchaam.evaluation.fits import STARTS
from torchaam.ops.boxes import jittered_boxes, tight_boxes
from torchaam.training.shapes import completed

_ROUNDING = 1.5  # pixels by which a box that was drawn around the labels may differ from them in a file


def chosen_start(data: Dataset, start: str) -> str:
    """One of `STARTS`. "auto" searches, unless the data has boxes that new images could have too."""
    if start not in ("auto", *STARTS):
        raise InputError(f"start={start} must be one of auto, {', '.join(STARTS)}")
    if start == "boxes" and data.boxes is None:
        raise InputError("start=boxes, but the data has none; give data.boxes=")
    if start != "auto":
        return start
    has_own = data.boxes is not None and ((data.boxes - tight_boxes(data.points)).abs() > _ROUNDING).any()
    return "boxes" if has_own else "search"


def start_boxes(data: Dataset, start: str, seed: int, **jitter: float) -> Tensor:
    """(N, 4): the labels' boxes jittered, for "perturbed" and where the data has no boxes; else its own."""
    boxes = jittered_boxes(tight_boxes(completed(data.points)), seed, **jitter)
    if start == "perturbed" or data.boxes is None:
        return boxes
    return torch.where(data.boxes.isnan(), boxes, data.boxes)
