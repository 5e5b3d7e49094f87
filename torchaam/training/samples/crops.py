"""The training images, decoded once and cut down to what training needs."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from torchaam.backends import pack
from torchaam.backends.cpu.pixels import mixed
from torchaam.data.images import to_pixels
from torchaam.errors import InputError
from torchaam.inference.crops import Crop, Cropper, Placements, problems_of
from torchaam.model.detector import SCENE_GRID
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.devices import rows_that_fit
from torchaam.ops.images import Images
from torchaam.ops.pyramid import shrink_levels
from torchaam.training.config import ModelConfig
from torchaam.training.distributed import ProcessGroup
from torchaam.training.samples.cutting import Cutter
from torchaam.training.samples.degradation import degraded
from torchaam.training.samples.scenes import object_tones

_MARGIN = 0.75  # around each box, in its sizes: room for the blocks of a badly placed start
_BUDGET = 1.6e9  # bytes of pixels in one process, so that 30,000 images train on a laptop
_LEAST_RESOLUTION = 32
_COLOUR_COPIES = 7 / 3  # three channels are decoded, and then held as four planes
_ENOUGH_FOR_COPIES = 500  # objects; with fewer, a harder copy costs more accuracy than it gains (tuned)


@dataclass(frozen=True)
class TrainingCrops:
    """This process's objects and harder copies of some, N in all; then negatives, which show no object."""

    images: Images
    points: Tensor  # (N, P, 2) in the crops, with missing ones filled
    labelled: Tensor  # (N, P)
    visible: Tensor  # (N, P): labelled, and not marked hidden
    folds: Tensor  # (N,), on the CPU: the fold that each object is held out with
    originals: int  # the rows that are no copies
    resolution: float
    negatives: int
    room: int  # pixels to sample at once; measured once, so that every pass is cut into the same chunks
    tones: Tensor  # (M, 2) of some objects of all processes


def decode(
    cutter: Cutter,
    points: Tensor,  # (N, P, 2): the dataset's, with missing ones filled
    folds: Tensor,  # (N,)
    config: ModelConfig,
    seed: int,
    device: torch.device,
    processes: ProcessGroup,
) -> TrainingCrops:
    """This process's share of the objects, at as much of the configured resolution as fits in memory."""
    data, boxes, resolution = cutter.data, tight_boxes(points), config.resolution
    sizes = box_sizes(boxes)
    own = torch.arange(processes.rank, len(data), processes.size)

    def cut(rows: Tensor) -> list[Crop]:
        return cutter.cut(rows, boxes[rows], Cropper(_MARGIN, config.colour, scene=SCENE_GRID), resolution)

    # The bytes of a crop, per squared object size, depend on how much image there is around the object.
    some = own[torch.linspace(0, len(own) - 1, min(8, len(own))).long()]
    trial = cut(some)
    areas = (sizes[some] / Placements.of(trial).factors).square().sum()
    density = processes.mean((sum(crop.pixels.nbytes for crop in trial) / areas).to(device)).item()
    density *= (1 + config.degrade) * (_COLOUR_COPIES if config.colour else 1)
    while resolution > _LEAST_RESOLUTION:
        shrunk = sizes / 2 ** shrink_levels(sizes, resolution)
        if density * shrunk.square().sum() <= _BUDGET * processes.size:
            break
        resolution /= 2**0.25

    crops, negatives = cut(own), _negatives()
    unread = {text: None for found in processes.gather(problems_of(crops)) for text in found.values()}
    if unread:
        raise InputError(f"{len(unread)} images cannot be read:\n  " + "\n  ".join(unread))
    images, inside = [crop.pixels for crop in crops], Placements.of(crops).inward(points[own])
    share = config.degrade * min(1.0, len(data) / _ENOUGH_FOR_COPIES)
    rows, copies, shapes = degraded(images, inside, round(share * len(own)), seed)
    if config.mix is not None:  # a grey image looks different in the mix, so the model must see some
        grey = torch.arange(0, len(own), 2)
        rows, shapes = torch.cat([rows, grey]), torch.cat([shapes, inside[grey]])
        copies += [to_pixels(images[row]) for row in grey.tolist()]
    sources, labelled = torch.cat([own, own[rows]]), ~data.points[..., 0].isnan()
    return TrainingCrops(
        pack([*mixed(images + copies, config.mix), *negatives], device),
        torch.cat([inside, shapes]).to(device),
        labelled[sources].to(device),
        (labelled if data.hidden is None else labelled & ~data.hidden)[sources].to(device),
        folds[sources],
        len(own),
        resolution,
        len(negatives),
        rows_that_fit(1, device),
        processes.cat(object_tones(crops, inside.to(device), config.mix)),
    )


def _negatives() -> list[np.ndarray]:
    """A blank image, and noise from fine to coarse."""
    random = np.random.default_rng(0)
    noises = [
        Image.fromarray(random.integers(0, 256, (side, side), np.uint8)) for side in (256, 128, 64, 32, 16)
    ]
    smooth = [np.array(noise.resize((256, 256), Image.Resampling.BICUBIC)) for noise in noises]
    return [np.zeros((256, 256), np.uint8), *smooth]
