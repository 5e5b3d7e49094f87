"""What the search must know of the whole images: where objects lie in them, and how dark they are there."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchaam.backends import pack
from torchaam.backends.cpu.pixels import mixed
from torchaam.data.dataset import Dataset
from torchaam.data.images import image_size
from torchaam.inference.crops import Crop
from torchaam.model.detector import SCENE_GRID, scene_samples, tones

_MEASURED = 200  # objects, at most


def image_sides(data: Dataset) -> tuple[Tensor, Tensor]:
    """Some (M,) rows, evenly spread, and the (M, 2) width and height of their images."""
    rows = torch.arange(0, len(data), math.ceil(len(data) / _MEASURED))
    return rows, torch.tensor([image_size(data.images[row])[::-1] for row in rows.tolist()]).float()


def object_tones(crops: Sequence[Crop], points: Tensor, mix: Sequence[float] | None) -> Tensor:
    """The (M, 2) `tones` of some objects, from crops that hold their scenes and (N, P, 2) points in them."""
    some = slice(None, None, math.ceil(len(crops) / _MEASURED))
    pixels, scenes = zip(*((crop.pixels, crop.scene) for crop in crops[some]))
    images, whole = (pack(mixed(arrays, mix), points.device) for arrays in (pixels, scenes))
    sides = points.new_full((len(scenes), 2), SCENE_GRID)
    return tones(images, points[some, None], scene_samples(whole, sides))[:, 0]
