"""The regression matrix R of a linear stage, seen as images of scale, rotation, x and y."""

from typing import TypeGuard

import numpy as np
import torch
from matplotlib import colormaps
from torch import Tensor

from torchaam.errors import InputError
from torchaam.model.features import HOG, Intensity
from torchaam.model.predictors import LinearPredictor
from torchaam.model.samplers import PatchSampler, WarpSampler
from torchaam.model.stage import Stage
from torchaam.viz.panels import Panel
from torchaam.viz.style import INK, on_host

POSE_NAMES = ("scale", "rotation", "x", "y")
_SIDE = 220  # pixels


def basis_images(stage: Stage) -> Tensor:
    """(4, H, W): each pixel's weight in the update of scale, rotation, x and y. It is 0 outside the mask."""
    sampler = stage.extractor.sampler
    if not isinstance(sampler, WarpSampler) or not isinstance(stage.extractor.feature, Intensity):
        raise InputError("basis images need a stage with sampler=warp and feature=intensity")
    return torch.nn.functional.pad(_pose_weights(stage), (0, 1))[:, stage.extractor.canvas(True)[0]]


def has_basis(stage: object) -> TypeGuard[Stage]:
    """Whether each of the stage's weights belongs to a place in the image, so that it can be drawn."""
    if not isinstance(stage, Stage) or stage.probes is not None:
        return False
    return isinstance(stage.predictor, LinearPredictor) and isinstance(
        stage.extractor.feature, HOG | Intensity
    )


def basis_panels(stage: Stage, lines: list[list[int]]) -> list[Panel]:
    """The four images, with positive weights in red and negative ones in blue."""
    sampler, marks = stage.extractor.sampler, {}
    if isinstance(sampler, WarpSampler):
        images = on_host(basis_images(stage).where(sampler.mask, torch.nan))
        zoom = max(1, _SIDE // max(sampler.mask.shape))
        images = images.repeat(zoom, 1).repeat(zoom, 2)
    else:
        images, marks[INK] = _painted_cells(stage, sampler)
    panels = []
    for name, image in zip(POSE_NAMES, images):
        shades = 0.5 + 0.5 * image / (np.nanpercentile(np.abs(image), 99.5) or 1)
        pixels = colormaps["RdBu_r"](shades, bytes=True)[..., :3]
        pixels[np.isnan(image)] = 255
        panels.append(Panel(pixels, marks, name, dots=1.2, lines=lines))
    return panels


def _pose_weights(stage: Stage) -> Tensor:
    """(4, features): R, followed through the stage's update to the pose."""
    if not isinstance(stage.predictor, LinearPredictor):
        raise InputError("basis images need a stage with a linear predictor")
    R = stage.predictor.R if stage.joint else stage.predictor.R[..., :2]  # without a patch's match
    blocks, _, outputs = R.shape
    to_pose = stage.update.R[0, : blocks * outputs] @ stage.shape.pose_basis().T
    return (R @ to_pose.view(blocks, outputs, 4)).flatten(0, 1).T


def _painted_cells(stage: Stage, sampler: PatchSampler) -> tuple[np.ndarray, np.ndarray]:
    """(4, H, W) of each cell's weights, summed over directions and overlaps, and the (P, 2) mean shape."""
    mean, cells = stage.shape.mean, stage.extractor.canvas(False).shape[1]
    weights = on_host(_pose_weights(stage).view(4, sampler.count, cells, cells, -1).sum(-1))
    centres = on_host(torch.cat([mean[sampler.landmarks], sampler.centres]))
    sides = on_host(sampler.sides)
    corner, extent = centres.min(0) - sides / 2, np.ptp(centres, axis=0) + sides
    zoom = _SIDE / extent.max()
    width, height = np.ceil(sides * zoom).astype(int)
    rows, columns = (np.arange(side) * cells // side for side in (height, width))
    images = np.full((4, *(np.ceil(extent * zoom).astype(int)[::-1] + 1)), np.nan)
    for block, (left, top) in enumerate(((centres - centres.min(0)) * zoom).round().astype(int)):
        window = images[:, top : top + height, left : left + width]
        window[:] = np.nan_to_num(window) + weights[:, block][:, rows][:, :, columns]
    return images, (on_host(mean) - corner) * zoom - 0.5
