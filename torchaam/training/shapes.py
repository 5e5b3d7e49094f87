"""Learning the shape model: Procrustes alignment, then principal components."""

import torch
from torch import Tensor

from torchaam.model.pins import nearness
from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.pca import leading_factor, principal_components
from torchaam.ops.similarity import align, scale_of, turn, untransform

MOST_MODES = 100
_FILL_MODES, _FILL_ROUNDS = 30, 8


def procrustes_mean(points: Tensor) -> Tensor:  # (N, P, 2), NaN where missing -> (P, 2)
    """The mean shape: centred, of size 1, and turned as the shapes are on average."""
    weights, known = (~points[..., 0].isnan()).to(points.dtype), points.nan_to_num()
    mean, is_complete = points[weights.sum(1).argmax()], bool(weights.all())
    for _ in range(8):
        shared = weights * ~mean[:, 0].isnan()
        pose = align(mean.nan_to_num(), known, None if is_complete else shared)  # unweighted is quicker
        usable = shared.sum(1) >= 2
        mean = untransform(points[usable], pose[usable]).nanmean(0)
        mean = mean - mean.nanmean(0)
    pose = align(mean, known, None if is_complete else weights)
    heading = (pose[:, :2] / scale_of(pose)[:, None]).nanmean(0)
    mean = turn(mean, heading) if heading.norm() > 1e-3 else mean
    return mean / box_sizes(tight_boxes(mean))


def learn_shape(points: Tensor, most: int = MOST_MODES) -> ShapeModel:  # (N, P, 2), none missing
    mean = procrustes_mean(points)
    deviations = untransform(points, align(mean, points)) - mean
    return ShapeModel(mean, *principal_components(deviations.flatten(1), most))


def completed(points: Tensor) -> Tensor:  # (N, P, 2)
    """Fill missing points, by turns with learning the shape model that fills them."""
    incomplete = points.isnan().any(2).any(1).nonzero()[:, 0]
    if not len(incomplete):
        return points
    mean, filled = procrustes_mean(points), points.clone()
    shape = ShapeModel(mean, mean.new_zeros(0, mean.numel()), mean.new_zeros(0))
    for _ in range(_FILL_ROUNDS):
        for rows in incomplete.split(1024):
            filled[rows] = shape.complete(points[rows])
        shape = learn_shape(filled, min(_FILL_MODES, len(points) // 3))
    return filled


def smooth_fields(shape: ShapeModel) -> Tensor:
    """(K, P): white noise times this is a displacement that near landmarks share, of about unit size."""
    mean = shape.mean.cpu().double()
    return leading_factor(nearness(mean, 0.4) + 0.25 * nearness(mean, 0.15), MOST_MODES).T.to(shape.mean)


def smooth_jitter_basis(shape: ShapeModel, fields: Tensor) -> Tensor:  # (K, P), from `smooth_fields`
    """(2K, 2P): the smooth fields along x and along y, less what they would do to the pose."""
    flat, basis = torch.kron(fields.contiguous(), torch.eye(2, device=fields.device)), shape.pose_basis()
    return flat - flat @ basis.T @ basis


def widened_modes(shape: ShapeModel, jitter: Tensor, count: int) -> Tensor:  # (K, 2P) -> (count at most, 2P)
    """The first shape modes once white noise times `jitter` is added. A few shapes alone span too little."""
    if not count:
        return shape.modes[:count]
    return principal_components(torch.cat([shape.modes * shape.variances.sqrt()[:, None], jitter]), count)[0]
