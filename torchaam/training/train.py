"""From a dataset to a model."""

import math
from collections.abc import Callable
from copy import deepcopy
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.folds import assign_folds
from torchaam.data.paths import some
from torchaam.data.shapes import count_problem
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.model.cascade import Cascade
from torchaam.model.features import FeatureExtractor, Intensity
from torchaam.model.shape import ShapeModel
from torchaam.ops.devices import resolve_device
from torchaam.ops.precision import full_precision
from torchaam.training.calibration import train_confidence
from torchaam.training.cascade import CascadeTrainer
from torchaam.training.config import ModelConfig, config_as_dict, model_config
from torchaam.training.detector import learn_detector
from torchaam.training.distributed import ProcessGroup
from torchaam.training.extractors import build_warp, hog_patches, learn_texture
from torchaam.training.samples import symmetry
from torchaam.training.samples.crops import TrainingCrops, decode, image_sides
from torchaam.training.samples.initialiser import jitters, learn_initialiser
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.views import draw_samples
from torchaam.training.shapes import completed, learn_shape

Progress = Callable[[str, int, int], None]  # what is starting, steps done, steps in all
_TEXTURE_PIXELS = 3000  # as in the paper


def train(
    data: Dataset,
    model: Any = "standard",
    *,
    seed: int = 0,
    device: str | torch.device = "auto",
    distributed: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> AAM:
    """Train a model. On a CPU, one seed and thread count give one model.

    Args:
        model: standard, fast, accurate, hybrid or baseline; a YAML file or mapping like theirs;
            or a list of stages.
        distributed: share the images among the processes of `torch.distributed`, which must all call this.
        settings: replace the model's own, such as `mirror=False` or `rotation=180`.
    """
    seed = int(seed) if isinstance(seed, Integral) else seed  # NumPy's too
    config, target = model_config(model, **settings), resolve_device(device)
    steps = ["images", *(f"stage {name}" for name in config.stages), "confidence", "detector", "done"]

    def report(step: str) -> None:
        if progress:
            progress(step, steps.index(step), len(steps) - 1)

    with torch.no_grad(), full_precision(target):
        report("images")
        processes = ProcessGroup.current() if distributed else ProcessGroup()
        trainer, points, order = begin(data, config, seed, target, processes)
        shape = trainer.shape
        for name, stage in config.stages.items():
            report(f"stage {name}")
            trainer.add(stage)
        report("confidence")
        cascade = Cascade(
            shape,
            [stages[0] for stages in trainer.stages],
            train_confidence(trainer),
            trainer.initialiser.templates(shape.mean.cpu()).to(target),
            jitters(config.starts).to(target),
            trainer.samples.crops.resolution,
        )
        report("detector")
        rows, sides = image_sides(data)
        detector = learn_detector(trainer, shape.pose(points[rows].to(target)).cpu(), sides)
        frame = FeatureExtractor(build_warp(shape, _TEXTURE_PIXELS, 0.0), Intensity(), None)
        texture = learn_texture(shape, frame, trainer.samples, processes)
    report("done")
    mirror = None if order is None else order.tolist()
    return AAM(cascade, detector, frame, texture, list(data.names), mirror, config_as_dict(config), seed)


def begin(
    data: Dataset, config: ModelConfig, seed: int, device: torch.device, processes: ProcessGroup
) -> tuple[CascadeTrainer, Tensor, Tensor | None]:
    """A trainer with no stages yet, the (N, P, 2) completed points, and the (P,) mirror order."""
    _check(data, seed, processes)
    is_named = not (isinstance(config.mirror, bool | None) or str(config.mirror) == "auto")
    order = symmetry.given_order(config.mirror, data.names) if is_named else None
    points = completed(data.points.float().cpu())
    shape, folds = learn_shape(points), min(config.parts, len(data))
    crops = decode(
        data, points, assign_folds(data, folds), config.resolution, config.colour, device, processes
    )
    if not is_named and config.mirror:
        order = _found_order(shape, crops, config.mirror is True, processes)
    if order is not None:
        shape = learn_shape(torch.cat([points, points[:, order] @ symmetry.reflection(shape.mean, order)]))
    initialiser = learn_initialiser(shape, points, data.boxes, config)
    perturber = Perturber(seed + 1_000_003 * processes.rank, shape.to(device))
    count, on_device = _sample_count(config, data, crops), None if order is None else order.to(device)
    samples = draw_samples(crops, count, folds, on_device, config.stretch, perturber)
    objects = len(data) * (1.0 if order is None else 1.5)  # a mirror image is worth about half a new one
    trainer = CascadeTrainer(shape, samples, initialiser, config, objects, perturber, processes, seed)
    return trainer, points, order


def _found_order(
    shape: ShapeModel, crops: TrainingCrops, required: bool, processes: ProcessGroup
) -> Tensor | None:
    """The mirror order, if the mean shape is symmetric and, unless it is `required`, the images are too."""
    order = symmetry.symmetric_order(shape.mean)
    if required and order is None:
        raise InputError("mirror=true, but the mean shape is not symmetric; give the pairs, or mirror=auto")
    if required or order is None:
        return order
    shape, images = deepcopy(shape).to(crops.points.device), crops.images.select(slice(len(crops.points)))
    patches, there = hog_patches(shape, 0.25, samples=13, cells=2), order.to(crops.points.device)
    return order if symmetry.looks_symmetric(shape, patches, there, images, crops.points, processes) else None


def _sample_count(config: ModelConfig, data: Dataset, crops: TrainingCrops) -> int:
    """For this process. More than a few thousand gain nothing, unless they show more objects."""
    each = config.perturbations
    if each == "auto":
        each = max(min(12 * len(data), 5000), 3000, 2 * len(data)) / len(data)
    return math.ceil(each * len(crops.points))


def _check(data: Dataset, seed: int, processes: ProcessGroup) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"train takes a Dataset, from load_dataset or Dataset.from_arrays, not {type(data).__name__}"
        )
    if type(seed) is not int or not 0 <= seed < 2**62:
        raise InputError(f"seed={seed} must be a whole number from 0")
    if len(data) < 2 * processes.size:
        raise InputError(
            f"training needs at least {2 * processes.size} labelled objects, and there are {len(data)}"
        )
    if problem := count_problem(len(data.names)):
        raise InputError(problem)
    if never := [name for name, lacks in zip(data.names, data.points[..., 0].isnan().all(0)) if lacks]:
        raise InputError(f"no image has a label for landmark {some(never)}")
