"""Training the heatmap stage: a softmax regression for each landmark's cell."""

from dataclasses import replace

import torch
from torch import Tensor

from torchaam.model.deep.heatmaps import (
    HeatmapStage,
    cell_centres,
    heatmaps,
    probabilities,
    squared_distances,
)
from torchaam.model.predictors import LinearPredictor
from torchaam.ops import mesh
from torchaam.ops.maps import MappedImages
from torchaam.training.deep.encoding import MapSetting
from torchaam.training.distributed import ProcessGroup
from torchaam.training.predictors.moments import held_out
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.views import Samples, misses

# All are tuned. Lengths are in the crop's coordinates, in which it is 2 wide, unless said otherwise.
_MOST_LANDMARKS, _SIDE = 24, 48  # heatmaps, and the cells along each
_TARGET_SPREAD, _LEAST_PRIOR_SPREAD = 0.02, 0.05
# Adam's rate falls linearly to 0. Stopping so early is what regularises.
_RATE, _BATCH, _STEPS, _MOST_STEPS = 0.003, 8, 100, 400
_VIEWS_OF_STEPS = 400  # with more views, the steps grow with the root of their number
_GAINS, _GAIN_VIEWS = (1.0, 1.5, 2.2), 96  # the logits are multiplied by whichever is best on held-out views
_SHAPE_NOISE, _POSE_NOISE = 0.02, 0.3  # added to the shapes' covariance, in object sizes


def learn_heatmaps(
    views: Samples, settings: list[MapSetting], perturber: Perturber, processes: ProcessGroup
) -> list[HeatmapStage]:
    """The stage, and then for each fold one that has not seen it."""
    shape = perturber.shape
    landmarks = mesh.spread_out(shape.mean.cpu(), min(_MOST_LANDMARKS, len(shape.mean))).to(perturber.device)
    stages = []
    for fold in range(-1, views.fold_count if views.fold_count > 1 else 0):
        seen = views.folds != fold
        rows = (seen | ~seen.any()).nonzero()[:, 0].to(perturber.device)  # a process may hold one fold alone
        stages.append(_learn_one(views, rows, landmarks, settings, perturber, processes))
    some = views.thinned(_GAIN_VIEWS // processes.size)

    def error(gain: float) -> float:
        found = locate([_sharpened(stage, gain) for stage in stages], some)
        return processes.mean(some.mean_of(misses(shape, found, some.truth).norm(dim=2)).mean()).item()

    gain = min(_GAINS, key=error)
    return [_sharpened(stage, gain) for stage in stages]


def locate(stages: list[HeatmapStage], views: Samples) -> Tensor:
    """(V, P, 2): each view's landmarks, by the one of `stages` that has not seen its fold."""
    chunks = views.chunks(16 * stages[0].pixels)  # small ones stay in the cache
    return torch.cat([held_out(stages, fold)(views.images(at), views.truth[at]) for fold, at in chunks])


def _learn_one(
    views: Samples,
    rows: Tensor,  # of the views to learn from
    landmarks: Tensor,  # (L,)
    settings: list[MapSetting],
    perturber: Perturber,
    processes: ProcessGroup,
) -> HeatmapStage:
    images, places = views.images(), cell_centres(_SIDE, rows.device)
    assert isinstance(images, MappedImages)
    targets = images.to_crop(views.truth[:, landmarks])
    usable = views.labelled[:, landmarks] & (targets.abs() < 1).all(2)
    prior = _log_prior(processes.cat(targets[rows]), places)
    count = processes.total(rows.new_full((), len(rows))).item()
    steps = round(min(_STEPS * max(1, count / _VIEWS_OF_STEPS) ** 0.5, _MOST_STEPS))
    epochs = [perturber.shuffled(rows) for _ in range(1 + steps * _BATCH // len(rows))]
    kernels = [setting.kernel for setting in settings]
    with torch.inference_mode(False), torch.enable_grad():
        filters = [
            torch.zeros(kernel**2 * level.shape[3], len(landmarks), device=rows.device, requires_grad=True)
            for kernel, level in zip(kernels, images.maps)
        ]
        optimiser = torch.optim.Adam(
            {"params": each, "lr": _RATE * setting.rate} for each, setting in zip(filters, settings)
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
        for batch in torch.cat(epochs).split(_BATCH)[:steps]:
            logits = heatmaps(images.select(batch).own_maps(), torch.cat(filters), kernels, _SIDE)
            # The gradient of the cross-entropy with a small Gaussian at the label.
            wanted = probabilities(squared_distances(targets[batch], places) / (-2 * _TARGET_SPREAD**2))
            gradient = (probabilities(logits.detach() + prior) - wanted) * (usable[batch][..., None] / _BATCH)
            for each, own in zip(filters, torch.autograd.grad(logits, filters, gradient)):
                each.grad = processes.mean(own.contiguous())
            optimiser.step()
            schedule.step()
    predictor = LinearPredictor(torch.cat(filters).detach()[None], prior.new_zeros(1, len(landmarks)))
    covariance = _covariance(perturber, views.truth[rows], landmarks, processes)
    return HeatmapStage(
        perturber.shape, landmarks, predictor, kernels, prior.view(-1, _SIDE, _SIDE), covariance
    )


def _log_prior(targets: Tensor, places: Tensor) -> Tensor:  # (V, L, 2), (M, 2) -> (L, M)
    """Where each landmark lies in a crop, as a Student's t with 3 degrees of freedom."""
    variances = targets.var(0, correction=0) + _LEAST_PRIOR_SPREAD**2
    return -2.5 * (((places - targets.mean(0)[:, None]).square() / variances[:, None]).sum(2) / 3).log1p()


def _covariance(
    perturber: Perturber,
    points: Tensor,  # (V, P, 2)
    landmarks: Tensor,  # (L,)
    processes: ProcessGroup,
) -> Tensor:
    """(P, 2, L, 2) of the shapes, with room for those that were not seen and for a wrong pose."""
    shape, count = perturber.shape, points.shape[1]

    def products(rows: Tensor) -> Tensor:  # (K, 2P) -> (2P, 2L)
        return rows.T @ rows.unflatten(1, (-1, 2))[:, landmarks].flatten(1)

    covariance = processes.mean(
        products(shape.deviation(points, shape.pose(points)).flatten(1)) / len(points)
    )
    own = torch.eye(2 * count, device=points.device).unflatten(1, (-1, 2))[:, landmarks].flatten(1)
    covariance += _SHAPE_NOISE**2 * (products(perturber.jitter_basis) + own)
    return (covariance + count * _POSE_NOISE**2 * products(shape.pose_basis())).view(count, 2, -1, 2)


def _sharpened(stage: HeatmapStage, gain: float) -> HeatmapStage:
    return replace(stage, predictor=LinearPredictor(gain * stage.predictor.R, stage.predictor.bias))
