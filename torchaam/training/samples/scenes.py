"""What the search must know of the whole images, which the crops do not show."""

import math

import torch
from torch import Tensor

from torchaam.backends import pack
from torchaam.data.dataset import Dataset
from torchaam.data.images import image_size
from torchaam.inference.crops import Cropper, Placements
from torchaam.inference.scanning import SCANNED_SIDE, sides_of
from torchaam.model.detector import tones
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.images import mixed
from torchaam.training.config import ModelConfig
from torchaam.training.samples.cutting import Cutter

_MEASURED = 200  # images whose size is looked up, to learn where objects usually lie
_DECODED = 24  # images that are read whole, to learn how dark objects usually are
_TONE_SIZE = 48  # pixels of an object that are enough for that
_GOLDEN = (5**0.5 - 1) / 2


def image_sides(data: Dataset) -> tuple[Tensor, Tensor]:
    """Some (M,) rows, evenly spread, and the (M, 2) width and height of their images."""
    rows = torch.arange(0, len(data), math.ceil(len(data) / _MEASURED))
    return rows, torch.tensor([image_size(data.images[row])[::-1] for row in rows.tolist()]).float()


def object_tones(cutter: Cutter, points: Tensor, config: ModelConfig) -> Tensor:  # (N, P, 2) -> (K, 2)
    """The `tones` of some objects."""
    # Picked by their own labels, so that a few more labels leave the choice, and so the cache, as it is.
    rows = (points.double().sum((1, 2)) * _GOLDEN).frac().argsort(stable=True)[:_DECODED]
    sides = torch.tensor([image_size(cutter.data.images[row])[::-1] for row in rows.tolist()]).float()
    whole = torch.cat([0 * sides, sides], 1)
    resolution = _TONE_SIZE * (box_sizes(whole) / box_sizes(tight_boxes(points[rows]))).median().item()
    crops = cutter.cut(rows, whole, Cropper(0.25, config.colour), min(resolution, SCANNED_SIDE))
    arrays = [crop.pixels for crop in crops]
    images = pack(mixed(arrays, config.mix), torch.device("cpu"))
    return tones(images, Placements.of(crops).inward(points[rows])[:, None], sides_of(arrays))[:, 0]
