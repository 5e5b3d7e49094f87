"""Size and shape variables for geometric morphometrics."""

from typing import Any

import torch
from torch import Tensor

from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.model.shape import ShapeModel
from torchaam.ops.chunks import in_chunks
from torchaam.ops.similarity import align, scale_of, turn


def centroid_sizes(points: Tensor) -> Tensor:
    """(N, P, 2) -> (N,): the root of the summed squared distances to the centroid."""
    return (points - points.mean(1, keepdim=True)).flatten(1).norm(dim=1)


def morphometrics(aam: AAM, points: Tensor, scale: Any = None) -> dict[str, Tensor]:
    """Columns (N,) for `points` (N, P, 2), on the CPU. Each row depends on its own points alone.

    centroid_size is in pixels; with `scale`, millimetres per pixel as a number or (N,), there is also
    centroid_size_mm. procrustes_x0, procrustes_y0, ... are centred, of unit centroid size and rotated onto
    the model's mean. shape_score1, ... are `Fit.shape`. A row with a missing point is NaN throughout.
    """
    points = torch.as_tensor(points).detach().cpu()
    if points.shape[1:] != aam.shape.mean.shape:
        raise InputError(f"points must be (N, {len(aam.names)}, 2), not {tuple(points.shape)}")
    model = aam.shape
    shape = ShapeModel(*(part.cpu().double() for part in (model.mean, model.modes, model.variances)))

    def measured(points: Tensor) -> list[Tensor]:
        points = points.double()
        centred, size = points - points.mean(1, keepdim=True), centroid_sizes(points)
        pose = align(centred, shape.mean.expand_as(centred))
        return [size, turn(centred, pose / (scale_of(pose) * size)[:, None]), shape.coefficients(points)]

    size, aligned, scores = in_chunks(measured, points)
    columns = {"centroid_size": size}
    if scale is not None:
        scale = torch.as_tensor(scale, dtype=size.dtype).cpu()
        if scale.shape not in ((), size.shape) or ((scale <= 0) | scale.isinf()).any():
            raise InputError(f"scale must be positive: one number, or one for each of {len(size)} objects")
        columns["centroid_size_mm"] = size * scale
    names = [f"procrustes_{axis}{index}" for index in range(points.shape[1]) for axis in "xy"]
    columns |= dict(zip(names, aligned.flatten(1).T))
    return columns | {f"shape_score{k}": column for k, column in enumerate(scores.T, 1)}
