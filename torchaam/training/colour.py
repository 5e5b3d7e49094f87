"""Finding a mix of red, green and blue in which the objects show more clearly than in grey."""

import numpy as np
import torch
from torch import Tensor

from torchaam.backends import pack
from torchaam.data.dataset import Dataset
from torchaam.inference.crops import Crop, Cropper, Placements
from torchaam.model.samplers import PatchSampler
from torchaam.ops import mesh
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.colour import LUMA
from torchaam.training.samples.cutting import Cutter
from torchaam.training.shapes import completed, learn_shape

_FIRST, _OBJECTS, _LANDMARKS = 4, 60, 32  # objects that tell whether there is any colour; and those measured
_SIDE, _SAMPLES, _RESOLUTION = 0.15, 7, 64
_PROMISING = 1.5  # times grey's consistency, from which a mix is worth a second training
# The least sum of the weights, which have the length of grey's: a grey image must still show.
_LEAST_GREY = 0.2


def promising_mix(cutter: Cutter) -> list[float] | None:
    """The three weights whose edges at the landmarks agree best between objects, if they clearly beat grey's.

    This is Fisher's criterion: the energy of the mean edges over that of all edges.
    """
    first = _crops(cutter, _spread(cutter.data, _FIRST))
    if not any(crop.pixels.ndim == 3 and np.ptp(crop.pixels[::4, ::4], axis=2).any() for crop in first):
        return None
    patches = _patches(cutter, _spread(cutter.data, _OBJECTS))
    edges = torch.cat([patches.diff(dim=axis).movedim(2, 4).flatten(1, 3) for axis in (3, 4)], 1).double()
    edges = edges / (edges.square().mean((1, 2), keepdim=True).sqrt() + 1e-20)
    every, mean, count = edges.flatten(0, 1), edges.mean(0), len(edges)
    total = every.T @ every / count
    shared = (mean.T @ mean * count - total) / max(count - 1, 1)  # less what would agree by chance
    total += 1e-3 * total.trace() * torch.eye(3) + 1e-20  # so that rounding noise cannot win
    whiten = torch.linalg.inv(torch.linalg.cholesky(total))
    grey, best = torch.tensor(LUMA).double(), torch.linalg.eigh(whiten @ shared @ whiten.T)[1][:, -1] @ whiten
    best = best * (grey.norm() / best.norm()) * (-1 if best.sum() < 0 else 1)
    best = best + grey * (_LEAST_GREY - best.sum()).clamp(min=0)
    of_best, of_grey = ((each @ shared @ each) / (each @ total @ each) for each in (best, grey))
    return np.round(best.tolist(), 3).tolist() if of_best > _PROMISING * of_grey.clamp(min=0.01) else None


def _spread(data: Dataset, most: int) -> Tensor:
    count = min(most, len(data))
    return torch.arange(count) * len(data) // count


def _crops(cutter: Cutter, rows: Tensor) -> list[Crop]:
    boxes = tight_boxes(cutter.data.points[rows].cpu())
    return cutter.cut(rows, boxes, Cropper(0.3, colour=True), _RESOLUTION)


def _patches(cutter: Cutter, rows: Tensor) -> Tensor:
    """(N, B, 3, samples, samples) at some landmarks of these objects."""
    crops = _crops(cutter, rows)
    points = Placements.of(crops).inward(completed(cutter.data.points.float().cpu())[rows])
    shape = learn_shape(points)
    sampler = PatchSampler.on(mesh.spread_out(shape.mean, min(_LANDMARKS, len(shape.mean))), _SIDE, _SAMPLES)
    images = pack([crop.pixels for crop in crops], torch.device("cpu"))
    return images.read(sampler(points, shape.pose(points)), colour=True)
