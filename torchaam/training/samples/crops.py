"""The training images, decoded once and cut down to what training needs."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torchaam.backends import pack
from torchaam.data.dataset import Dataset
from torchaam.data.images import image_size
from torchaam.errors import InputError
from torchaam.inference.crops import Crop, Cropper, Placements, problems_of
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.devices import rows_that_fit
from torchaam.ops.images import Images
from torchaam.ops.pyramid import shrink_levels
from torchaam.training.distributed import ProcessGroup

_MARGIN = 0.75  # around each box, in its sizes: room for the blocks of a badly placed start
_BUDGET = 1.6e9  # bytes of pixels in one process, so that 30,000 images train on a laptop
_LEAST_RESOLUTION = 32
_MEASURED = 200  # images whose size is looked up, to learn where objects usually lie


@dataclass(frozen=True)
class TrainingCrops:
    """This process's N objects. After their images come a few negatives, which show no object."""

    images: Images
    points: Tensor  # (N, P, 2) in the crops, with missing ones filled
    labelled: Tensor  # (N, P)
    folds: Tensor  # (N,), on the CPU: the fold that each object is held out with
    resolution: float
    negatives: int
    room: int  # pixels to sample at once; measured once, so that every pass is cut into the same chunks


def decode(
    data: Dataset,
    points: Tensor,  # (N, P, 2): the dataset's, with missing ones filled
    folds: Tensor,  # (N,)
    resolution: float,
    colour: bool,
    device: torch.device,
    processes: ProcessGroup,
) -> TrainingCrops:
    """This process's share of the objects, at `resolution` or as much of it as fits in memory."""
    boxes, cropper = tight_boxes(points), Cropper(_MARGIN, colour)
    sizes = box_sizes(boxes)
    own = torch.arange(processes.rank, len(data), processes.size)

    def cut(rows: Tensor) -> list[Crop]:
        images = [data.images[row] for row in rows.tolist()]
        return list(cropper.crops(images, boxes[rows].numpy(), shrink_levels(sizes[rows], resolution)))

    # The bytes of a crop, per squared object size, depend on how much image there is around the object.
    some = own[torch.linspace(0, len(own) - 1, min(8, len(own))).long()]
    trial = cut(some)
    areas = (sizes[some] / Placements.of(trial).factors).square().sum()
    density = processes.mean((sum(crop.pixels.nbytes for crop in trial) / areas).to(device)).item()
    while resolution > _LEAST_RESOLUTION:
        shrunk = sizes / 2 ** shrink_levels(sizes, resolution)
        if density * shrunk.square().sum() <= _BUDGET * processes.size:
            break
        resolution /= 2**0.25

    crops, negatives = cut(own), _negatives()
    unread = {text: None for found in processes.gather(problems_of(crops)) for text in found.values()}
    if unread:
        raise InputError(f"{len(unread)} images cannot be read:\n  " + "\n  ".join(unread))
    return TrainingCrops(
        pack([crop.pixels for crop in crops] + negatives, device),
        Placements.of(crops).inward(points[own]).to(device),
        ~data.points[own, :, 0].isnan().to(device),
        folds[own],
        resolution,
        len(negatives),
        rows_that_fit(1, device),
    )


def _negatives() -> list[np.ndarray]:
    """A blank image, and noise from fine to coarse."""
    random = np.random.default_rng(0)
    noises = [
        Image.fromarray(random.integers(0, 256, (side, side), np.uint8)) for side in (256, 128, 64, 32, 16)
    ]
    smooth = [np.array(noise.resize((256, 256), Image.Resampling.BICUBIC)) for noise in noises]
    return [np.zeros((256, 256), np.uint8), *smooth]


def image_sides(data: Dataset) -> tuple[Tensor, Tensor]:
    """Some (M,) rows, evenly spread, and the (M, 2) width and height of their images."""
    rows = torch.arange(0, len(data), math.ceil(len(data) / _MEASURED))
    return rows, torch.tensor([image_size(data.images[row])[::-1] for row in rows.tolist()]).float()
