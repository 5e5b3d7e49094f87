"""From a dataset to a model."""

import logging
import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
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
from torchaam.model.pins import ErrorCovariance, error_covariance
from torchaam.model.shape import ShapeModel
from torchaam.ops.devices import resolve_device
from torchaam.ops.precision import full_precision
from torchaam.ops.threads import without_spinning
from torchaam.training import adaptation
from torchaam.training.calibration import train_confidence
from torchaam.training.cascade import CascadeTrainer
from torchaam.training.colour import promising_mix
from torchaam.training.config import ModelConfig, config_as_dict, model_config
from torchaam.training.deep.pretrained import load_backbone
from torchaam.training.deep.start import MOST_VIEWS, start_deep
from torchaam.training.detector import learn_detector
from torchaam.training.distributed import ProcessGroup
from torchaam.training.extractors import build_warp, hog_patches, learn_texture
from torchaam.training.samples import symmetry
from torchaam.training.samples.crops import TrainingCrops, decode
from torchaam.training.samples.cutting import CropCache, Cutter
from torchaam.training.samples.initialiser import jitters, learn_initialiser
from torchaam.training.samples.perturbation import Perturber
from torchaam.training.samples.scenes import image_sides
from torchaam.training.samples.views import draw_samples
from torchaam.training.shapes import completed, learn_shape

Progress = Callable[[str, int, int], None]  # what is starting, steps done, steps in all
logger = logging.getLogger("torchaam")
_TEXTURE_PIXELS = 3000  # as in the paper


def train(
    data: Dataset,
    model: Any = "standard",
    *,
    seed: int = 0,
    device: str | torch.device = "auto",
    distributed: bool = False,
    progress: Progress | None = None,
    cache: CropCache | None = None,
    **settings: Any,
) -> AAM:
    """Train a model. On a CPU, one seed and thread count give one model.

    Args:
        model: a preset, such as standard, fast or deep; a YAML file or mapping like theirs;
            or a list of stages.
        distributed: share the images among the processes of `torch.distributed`, which must all call this.
        cache: a dict, empty at first, in which the objects cut from image files are kept for the next call.
        settings: replace the model's own, such as `mirror=False` or `rotation=180`.
    """
    seed = int(seed) if isinstance(seed, Integral) else seed  # NumPy's too
    config, target = model_config(model, **settings), resolve_device(device)
    processes = ProcessGroup.current() if distributed else ProcessGroup()
    _check(data, seed, processes)
    if config.backbones and len(data) > (most := MOST_VIEWS * processes.size):
        logger.warning("A deep model trains on %d objects, evenly spread among the %d.", most, len(data))
        data = data.subset(torch.arange(most) * len(data) // most)
    with torch.no_grad(), full_precision(target), without_spinning():
        cutter = Cutter(data, cache)
        options = seed, target, processes, progress or (lambda *_: None)
        aam = _train(cutter, config, *options)
        if adaptation.adapts(config) and config.mix is None and (mix := promising_mix(cutter)):
            in_colour = _train(cutter, replace(config, mix=mix), *options)
            aam = in_colour if adaptation.is_better(in_colour.held_out_error, aam.held_out_error) else aam
    cutter.forget_unused()
    aam.is_auto = device == "auto" and target.type != "cpu"
    return aam


def _train(
    cutter: Cutter,
    given: ModelConfig,
    seed: int,
    device: torch.device,
    processes: ProcessGroup,
    progress: Progress,
) -> AAM:
    data, adapts = cutter.data, adaptation.adapts(given)
    config = adaptation.for_count(given, len(data), len(data.names)) if adapts else given
    steps = ["images", *(f"stage {name}" for name in config.stages), "detector", "confidence", "done"]

    def report(step: str) -> None:
        progress(step, steps.index(step), len(steps) - 1)

    report("images")
    trainer, points, order = begin(cutter, config, seed, device, processes, partial(progress, "backbone"))
    shape, initialiser, deep = trainer.shape, trainer.initialiser, trainer.deep
    for count, (name, stage) in enumerate(config.stages.items(), 1):
        report(f"stage {name}")
        if all(later.sampler == "patches" for later in list(config.stages.values())[count - 1 :]):
            trainer.follow_fewer()
        trainer.add(stage)
        decides = adapts and count == adaptation.DECIDED_AFTER
        if decides and (flexible := adaptation.flexible(given, trainer.typical_error(), len(data.names))):
            del trainer  # its crops need not stay in memory
            return _train(cutter, flexible, seed, device, processes, progress)
    report("detector")
    rows, sides = image_sides(data)
    detector = learn_detector(trainer, shape.pose(points[rows].to(device)).cpu(), sides)
    report("confidence")
    confidence, held_out_error = train_confidence(trainer, detector)
    cascade = Cascade(
        shape,
        deep.encoder if deep else None,
        [*(deep.stages[:1] if deep else []), *(stages[0] for stages in trainer.stages)],
        confidence,
        initialiser.templates(shape.mean.cpu()),
        None if initialiser.aspects is None else initialiser.aspects[1],
        jitters(config.starts),
        trainer.samples.crops.resolution,
        None if config.mix is None else list(config.mix),
        _error_covariance(trainer, len(data)),
    )
    frame = FeatureExtractor(build_warp(shape, _TEXTURE_PIXELS, 0.0), Intensity(), None)
    texture = learn_texture(shape, frame, trainer.samples, processes)
    report("done")
    mirror, settings = None if order is None else order.tolist(), config_as_dict(config)
    held_out = held_out_error if trainer.samples.fold_count > 1 else None
    names, lines = list(data.names), [[int(first), int(second)] for first, second in data.lines]
    curves = [list(map(int, curve)) for curve in data.curves]
    aam = AAM(cascade, detector, frame, texture, names, lines, curves, mirror, settings, seed, held_out)
    return aam.to(device)


def begin(
    cutter: Cutter,
    config: ModelConfig,
    seed: int,
    device: torch.device,
    processes: ProcessGroup,
    progress: Callable[[int, int], None] = lambda done, total: None,  # of a backbone
) -> tuple[CascadeTrainer, Tensor, Tensor | None]:
    """A trainer with no stages yet, the (N, P, 2) completed points, and the (P,) mirror order."""
    data = cutter.data
    is_named = not (isinstance(config.mirror, bool | None) or str(config.mirror) == "auto")
    order = symmetry.given_order(config.mirror, data.all_names, data.names) if is_named else None
    for name in config.backbones:  # what is missing is named before any image is read
        load_backbone(name)
    points = completed(data.points.float().cpu())
    shape, folds = learn_shape(points), min(config.parts, len(data))
    crops = decode(cutter, points, assign_folds(data, folds), config, seed, device, processes)
    if not is_named and config.mirror:
        order = _found_order(shape, len(data), crops, config.mirror is True, processes)
    if order is not None:
        shape = learn_shape(torch.cat([points, points[:, order] @ symmetry.reflection(shape.mean, order)]))
    initialiser = learn_initialiser(shape, points, data.boxes, config)
    perturber = Perturber(seed + 1_000_003 * processes.rank, shape.to(device))
    count, on_device = _sample_count(config, data, crops), None if order is None else order.to(device)
    samples, deep = draw_samples(crops, count, folds, on_device, config.stretch, perturber), None
    if config.backbones:
        deep = start_deep(samples, on_device, initialiser, config, perturber, processes, progress)
        samples = deep.samples
    objects = len(data) * (1.0 if order is None else 1.5)  # a mirror image is worth about half a new one
    trainer = CascadeTrainer(shape, samples, initialiser, config, objects, perturber, processes, seed, deep)
    return trainer, points, order


def _error_covariance(trainer: CascadeTrainer, objects: int) -> ErrorCovariance:
    if trainer.samples.fold_count == 1:
        return error_covariance(trainer.shape.mean)
    errors = trainer.processes.cat(trainer.errors() * trainer.followed.labelled[..., None])
    return error_covariance(trainer.shape.mean, errors, objects)


def _found_order(
    shape: ShapeModel, objects: int, crops: TrainingCrops, required: bool, processes: ProcessGroup
) -> Tensor | None:
    """The mirror order, if the mean shape is symmetric and, unless it is `required`, the images are too."""
    order = symmetry.symmetric_order(shape.mean, float(shape.variances.sum()) / (len(shape.mean) * objects))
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
        count, is_ridge = (
            len(data),
            all(stage.predictor.name == "lin_ridge" for stage in config.stages.values()),
        )
        # Ridge regression needs fewer starts of a few objects than boosting does (tuned).
        least = min(max(50 * count, 1000), 3000) if is_ridge else 3000
        each = max(least, min(12 * count, 5000), min(7 * count, 15_000), 2 * count) / count
    return math.ceil(each * crops.originals)


def _check(data: Dataset, seed: int, processes: ProcessGroup) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"train takes a Dataset, from load_dataset or Dataset.from_arrays, not {type(data).__name__}"
        )
    if type(seed) is not int or not 0 <= seed < 2**62:
        raise InputError(f"seed={seed} must be a whole number from 0")
    if len(data) < processes.size:
        raise InputError(f"training needs a labelled object for each process, and there are {len(data)}")
    if problem := count_problem(len(data.names)):
        raise InputError(problem)
    if never := [name for name, lacks in zip(data.names, data.points[..., 0].isnan().all(0)) if lacks]:
        raise InputError(f"no image has a label for landmark {some(never)}")
