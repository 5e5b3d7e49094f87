"""The training images, decoded once and cut down to what training needs."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.images import image_size
from torchaam.errors import InputError
from torchaam.inference.crops import Crops, cut_all
from torchaam.model.cascade import rows_that_fit, shrink_levels
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.images import Images, pack
from torchaam.training.distributed import ProcessGroup

_MARGIN = 0.75  # around each box, in its sizes
_BUDGET = 1.6e9  # bytes of pixels in one process
_MEASURED = 200  # images whose size is looked up, to learn where objects usually lie


@dataclass(frozen=True)
class TrainingCrops:
    """This process's N objects. After their images come a few negatives, which show no object."""

    images: Images
    points: Tensor  # (N, P, 2) in the crops, with missing ones filled
    labelled: Tensor  # (N, P)
    parts: Tensor  # (N,), on the CPU: the part that each object is held out with
    resolution: float
    negatives: int
    room: int  # pixels to sample at once; measured once, so that every pass is cut into the same chunks


def decode(
    data: Dataset,
    points: Tensor,  # (N, P, 2): the dataset's, with missing ones filled
    parts: Tensor,  # (N,)
    resolution: float,
    device: torch.device,
    processes: ProcessGroup,
) -> TrainingCrops:
    boxes = tight_boxes(points)
    sizes = box_sizes(boxes)
    own = torch.arange(processes.rank, len(data), processes.size)
    images = [data.images[row] for row in own.tolist()]
    # What a typical crop takes, per squared object size, depends on how much image there is around it.
    trial = torch.linspace(0, len(own) - 1, min(8, len(own))).long()
    levels = shrink_levels(sizes[own], resolution)
    crops = Crops.of(
        list(cut_all([images[row] for row in trial], boxes[own[trial]].numpy(), levels[trial], _MARGIN))
    )
    areas = (sizes[own[trial]] / crops.factors).square().sum()
    density = processes.mean((sum(pixels.nbytes for pixels in crops.pixels) / areas).to(device)).item()
    while (
        resolution > 32
        and density * (sizes / 2 ** shrink_levels(sizes, resolution)).square().sum()
        > _BUDGET * processes.size
    ):
        resolution /= 2**0.25
    crops = Crops.of(
        list(cut_all(images, boxes[own].numpy(), shrink_levels(sizes[own], resolution), _MARGIN))
    )
    problems = list(
        dict.fromkeys(text for found in processes.gather(crops.problems) for text in found.values())
    )
    if problems:
        raise InputError(f"{len(problems)} images cannot be read:\n  " + "\n  ".join(problems))
    negatives = _decoys()
    labelled = ~data.points[own, :, 0].isnan()
    inside = crops.inward(points[own])
    return TrainingCrops(
        pack(crops.pixels + negatives, device),
        inside.to(device),
        labelled.to(device),
        parts[own],
        resolution,
        len(negatives),
        rows_that_fit(1, device),
    )


def _decoys() -> list[np.ndarray]:
    """A blank image, and noise from fine to coarse."""
    random = np.random.default_rng(0)
    noises = [
        Image.fromarray(random.integers(0, 256, (side, side), np.uint8)) for side in (256, 128, 64, 32, 16)
    ]
    smooth = [np.array(noise.resize((256, 256), Image.Resampling.BICUBIC)) for noise in noises]
    return [np.zeros((256, 256), np.uint8), *smooth]


def split(data: Dataset, count: int) -> Tensor:
    """(N,) part numbers. Groups stay whole; so do runs of neighbours, which often show one subject."""
    keys = data.groups if data.groups and len(set(data.groups)) >= count else data.paths
    if len(set(keys)) < count:
        return torch.arange(len(data)) * count // len(data)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    group = torch.tensor([numbers[key] for key in keys])
    sizes = group.bincount()
    parts = ((sizes.cumsum(0) - sizes / 2) * count / len(data)).long()
    if len(parts.unique()) < count:  # one group is very large
        parts = torch.arange(len(sizes)) * count // len(sizes)
    return parts[group]


def image_sides(data: Dataset) -> tuple[Tensor, Tensor]:
    """Some (M,) rows, evenly spread, and the (M, 2) width and height of their images."""
    rows = torch.arange(0, len(data), math.ceil(len(data) / _MEASURED))
    return rows, torch.tensor([image_size(data.images[row])[::-1] for row in rows.tolist()]).float()
