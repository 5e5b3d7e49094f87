"""Training the detector's template: windows on the object, against the windows most like it elsewhere."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.detector import SIZE_STEP, Detector, relative_poses
from torchaam.model.features import HOG, FeatureExtractor
from torchaam.ops.similarity import angle_of, rotation, scale_of, turn
from torchaam.training.cascade import CascadeTrainer
from torchaam.training.extractors import build_tiles
from torchaam.training.predictors.moments import Batch, accumulate
from torchaam.training.predictors.regression import least_squares
from torchaam.training.samples.initialiser import ANGLE_STEP

_TILES, _MARGIN, _SAMPLES, _CELLS = 25, 0.12, 7, 2  # coarse, as a scan reads thousands of windows (tuned)
_WINDOWS = 2500  # on the object; as many negatives at random, and as many hard ones
_MINED_FROM = 4  # times as many random windows are searched for the hard ones
_RIDGE = 0.5  # tuned
_LEAST_SPREAD = 0.05  # of each term of the pose's prior, however alike the training images are
_LEAST_TONE_SPREAD = 0.15  # tuned
_SMALLER, _LARGER = 1.3, 1.4  # than in training that an object is expected to be at first


def learn_detector(
    trainer: CascadeTrainer,
    poses: Tensor,  # (M, 4) of some objects in their whole images
    sides: Tensor,  # (M, 2) of those images
) -> Detector:
    shape, random, initialiser = trainer.shape, trainer.perturber, trainer.initialiser
    sampler, columns, pitch = build_tiles(shape, _TILES, _MARGIN, _SAMPLES)
    tiles = FeatureExtractor(sampler, HOG.of(_SAMPLES, _CELLS, floor=0.0), None).to(random.device)
    samples = trainer.samples.thinned(_WINDOWS // trainer.processes.size)
    samples = replace(samples, folds=0 * samples.folds, fold_count=1)
    count, truth = len(samples), shape.pose(samples.truth)
    size = scale_of(truth)[:, None]

    def windows(log_size: Tensor, shift: Tensor) -> Tensor:  # (n, 1), (n, 2) -> (n, 1, T × F)
        angle = 0.5 * initialiser.turn * random.normal(count)
        if len(initialiser.angles) > 1:
            angle += angle_of(truth) + random.uniform(count) * ANGLE_STEP / 2
        centres = truth[:, 2:] + turn(shift[:, None], truth)[:, 0]
        pose = torch.cat([size * log_size.exp() * rotation(angle), centres], 1)
        chunks = samples.chunks(sampler.pixels)
        features = torch.cat([tiles(samples.images(at), samples.truth[at], pose[at]) for _, at in chunks])
        return features.flatten(1)[:, None]

    def negatives() -> Tensor:
        log_size, shift = 0.85 * random.uniform(count, 1) - 0.35, 0.9 * random.uniform(count, 2)
        too_near = (shift.norm(dim=1, keepdim=True) < 0.25) & (log_size.abs() < 0.4)
        return windows(log_size - too_near.float(), shift)

    def template(*groups: Tensor) -> Tensor:
        batches = (Batch(0, group, torch.full_like(group[..., :1], group is positives)) for group in groups)
        return least_squares(accumulate(batches, 1, trainer.processes).regularised(_RIDGE))[0, :, 0]

    # As far off as the nearest window of a scan can be.
    log_sizes = math.log(SIZE_STEP) / 2 * random.uniform(count, 1)
    positives = windows(log_sizes, pitch / 4 * random.uniform(count, 2))
    easy, hard = negatives(), negatives()
    weights = template(positives, easy)
    for _ in range(_MINED_FROM - 1):
        both = torch.cat([hard, negatives()])
        hard = both[(both[:, 0] @ weights).topk(count).indices]
    weights = template(positives, easy, hard).view(sampler.count, -1)

    fractions = scale_of(poses) / sides.amax(1)
    low, high = fractions.quantile(torch.tensor([0.05, 0.95])).tolist()
    sizes = torch.tensor([low / _SMALLER, min(high * _LARGER, 1.5)])
    usual = torch.cat([fractions.median()[None], torch.zeros(1), (poses[:, 2:] / sides).median(0).values])
    relative = relative_poses(poses, sides)
    spread = relative.std(0, correction=int(len(relative) > 1))
    prior = torch.stack([relative.mean(0), spread.clamp(min=_LEAST_SPREAD)])
    if len(initialiser.angles) > 1:
        prior[1, 3] = torch.inf  # any angle is usual
    tones = trainer.samples.crops.tones.cpu()
    variance = tones.var(0, correction=0) + _LEAST_TONE_SPREAD**2 + 1 / len(tones)  # few tell little
    tone_prior = torch.stack([tones.mean(0), variance.sqrt()])
    detector = Detector(tiles, columns, pitch, weights, initialiser.angles, sizes, usual, prior, tone_prior)
    return detector.to(weights.device)
