"""Training the detector's template: windows on the object, against the windows most like it elsewhere."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.detector import SIZE_STEP, Detector
from torchaam.ops.similarity import angle_of, rotation, scale_of, turn
from torchaam.training.cascade import CascadeTrainer
from torchaam.training.extractors import build_tiles
from torchaam.training.predictors.moments import Batch, accumulate
from torchaam.training.predictors.regression import least_squares
from torchaam.training.samples.initialiser import ANGLE_STEP

_WINDOWS = 2500  # on the object; as many at random, and as many again mined
_MINED_FROM = 4
_SIZE_RANGE = 1.3, 1.4  # how much smaller and larger than in training an object is expected at first


def learn_detector(
    trainer: CascadeTrainer,
    poses: Tensor,  # (M, 4) of some objects in their whole images
    sides: Tensor,  # (M, 2) of those images
) -> Detector:
    shape, perturber, angles = trainer.shape, trainer.perturber, trainer.initialiser.angles
    tiles, columns, pitch = build_tiles(shape, 25, 0.12, samples=7, cells=2, floor=0.0)
    samples = trainer.samples.thinned(_WINDOWS // trainer.processes.size)
    samples = replace(samples, parts=0 * samples.parts, fold_count=1)
    count, truth = len(samples), shape.pose(samples.truth)
    size = scale_of(truth)[:, None]

    def windows(log_size: Tensor, shift: Tensor) -> Tensor:  # (n, 1), (n, 2) -> (n, 1, T × F)
        angle = 0.5 * trainer.initialiser.turn * perturber.normal(count)
        if len(angles) > 1:
            angle += angle_of(truth) + perturber.uniform(count) * ANGLE_STEP / 2
        pose = torch.cat(
            [size * log_size.exp() * rotation(angle), truth[:, 2:] + turn(shift[:, None], truth)[:, 0]], 1
        )
        chunks = samples.chunks(tiles.pixels)
        return torch.cat(
            [tiles(samples.images(at), samples.truth[at], pose[at]) for _, at in chunks]
        ).flatten(1)[:, None]

    def elsewhere() -> Tensor:
        log_size, shift = 0.85 * perturber.uniform(count, 1) - 0.35, 0.9 * perturber.uniform(count, 2)
        too_near = (shift.norm(dim=1, keepdim=True) < 0.25) & (log_size.abs() < 0.4)
        return windows(log_size - too_near.float(), shift)

    def template(*groups: Tensor) -> Tensor:
        batches = (Batch(0, group, torch.full_like(group[..., :1], group is on)) for group in groups)
        return least_squares(accumulate(batches, 1, trainer.processes).regularised(0.5))[0, :, 0]

    on = windows(
        math.log(SIZE_STEP) / 2 * perturber.uniform(count, 1), pitch / 4 * perturber.uniform(count, 2)
    )
    off, hardest = elsewhere(), elsewhere()
    weights = template(on, off)
    for _ in range(_MINED_FROM - 1):
        both = torch.cat([hardest, elsewhere()])
        hardest = both[(both[:, 0] @ weights).topk(count).indices]
    weights = template(on, off, hardest).view(tiles.count, -1)

    longer = sides.amax(1)
    fractions = scale_of(poses) / longer
    low, high = fractions.quantile(torch.tensor([0.05, 0.95])).tolist()
    usual = torch.cat(
        [torch.stack([fractions.median(), torch.zeros(())]), (poses[:, 2:] / sides).median(0).values]
    )
    sizes = [low / _SIZE_RANGE[0], min(high * _SIZE_RANGE[1], 1.5)]
    return Detector(tiles, columns, pitch, weights, angles.tolist(), sizes, usual.to(weights))
