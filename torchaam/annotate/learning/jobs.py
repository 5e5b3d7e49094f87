"""The slow work of a project. It runs in a process of its own, so it holds all that it needs."""

import copy
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from torchaam.annotate.learning.examples import Examples
from torchaam.annotate.learning.model import Model
from torchaam.annotate.learning.pixels import PixelCache, from_shrunk
from torchaam.annotate.learning.results import Order, write_results
from torchaam.annotate.learning.survey import Report, Survey
from torchaam.data.folds import assign_folds, count_units
from torchaam.data.synthetic.demo import demo_dataset
from torchaam.errors import InputError
from torchaam.evaluation.suspects import rank_suspects
from torchaam.inference.aam import AAM
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.training.config import model_config
from torchaam.training.starts import start_boxes
from torchaam.training.train import train

# Samples of a quick model, where a full one has 3,000 or more. Time grows with samples times landmarks.
_QUICK_SAMPLES, _QUICK_POINTS, _LEAST_SAMPLES = 900, 18_000, 240
_CACHE = 1.5e9  # bytes of decoded training images
_FOLDS = 3


class Interrupted(Exception):
    """A job was given up for a more urgent one."""


@dataclass(frozen=True)
class Setup:
    model: Any = "standard"  # as `train` takes it
    checkpoint: str | None = None  # a model that suggests until one trained on the labels does better
    device: str = "auto"
    threads: int | None = None  # for the work in the background; by default all cores but one


class Trained(NamedTuple):
    model: Model | None  # on the CPU; None where the checkpoint is still the better one
    error: float | None  # the mean on held-out images, in object sizes
    size: float  # of the median object, in pixels


class Mistake(NamedTuple):
    image: str
    reason: str
    landmarks: list[int]  # ids


class Jobs:
    def __init__(self, setup: Setup, given_ids: tuple[int, ...]) -> None:
        """`given_ids` are the project's landmarks for those of the checkpoint."""
        self.report: Callable[[str, int, int], None] = lambda *_: None
        self.is_wanted_elsewhere: Callable[[], bool] = lambda: False
        self._setup, self._config, self._pixels = setup, model_config(setup.model), PixelCache(_CACHE)
        self._given = Model(AAM.load(setup.checkpoint, setup.device), given_ids) if setup.checkpoint else None
        self._model, self._survey = self._given, Survey({})

    def warm_up(self) -> AAM:
        """Any small model. The first training and the first fit load the CPU kernel, or even compile it."""
        faces = demo_dataset("train", 2)
        faces = replace(faces, points=faces.points[:, 36:60:4], names=faces.names[36:60:4])
        aam = train(faces, device="cpu", perturbations=24, adapt=False, progress=self._progress)
        aam.fit(faces.images[:1])
        return aam

    def train(self, examples: Examples, is_quick: bool) -> Trained:
        own, factors = examples.decoded(self._pixels, self._config.resolution)
        if not len(own):
            raise InputError("none of the labelled images can be read")
        aam = train(
            own.data, device=self._setup.device, progress=self._progress, **self._options(own, is_quick)
        )
        error = None if aam.held_out_error is None else aam.held_out_error.mean().item()
        size = (box_sizes(tight_boxes(own.data.points)) * factors).median().item()
        given_error = self._error_of_given(own)
        if given_error is not None and (error is None or given_error <= error):
            self._model = self._given
            return Trained(None, given_error, size)
        self._model = Model(aam, own.ids, own.image_count, len(own) > 1.5 * own.image_count)
        on_cpu = aam if aam.device.type == "cpu" else copy.deepcopy(aam).cpu()
        return Trained(replace(self._model, aam=on_cpu), error, size)

    def check(self, examples: Examples) -> list[Mistake]:
        """The labels that disagree with the fits of models which have not seen them, the worst first."""
        own, factors = examples.decoded(self._pixels, self._config.resolution)
        data, options = own.data, self._options(own, is_quick=True)
        if count_units(data) < _FOLDS:
            return []
        folds, boxes = assign_folds(data, _FOLDS), start_boxes(data, "perturbed", 0)
        fits = data.points.clone()
        for fold in range(_FOLDS):  # not by `cross_validate`, which can be broken off only between folds
            held, rest = (data.subset(each.nonzero()[:, 0]) for each in (folds == fold, folds != fold))
            if rest.points[..., 0].isnan().all(0).any():  # a landmark that has just been added
                return []
            aam = train(rest, device=self._setup.device, progress=self._progress, **options)
            fits[folds == fold] = aam.fit(held.images, boxes[folds == fold]).points.cpu()
        labels, fits = (from_shrunk(each, factors[:, None, None]) for each in (data.points, fits))
        suspects = rank_suspects(replace(data, points=labels), fits)
        return [Mistake(own.images[s.row], s.reason, [own.ids[at] for at in s.landmarks]) for s in suspects]

    def list_images(self, paths: dict[str, str]) -> None:
        self._survey = Survey(paths)

    def survey(self, labelled: Collection[str], skipped: Collection[str]) -> Report:
        return self._survey.advance(self._model, labelled, skipped, self.is_wanted_elsewhere)

    def forget(self) -> None:
        """There are no labels any more."""
        self._model = self._given

    def export(self, order: Order, examples: Examples) -> dict[str, Any]:
        """With the checkpoint while that is the better model, else with one trained on all `examples`."""
        model = self._model
        if model is None or model is not self._given:
            if not len(examples):
                raise InputError("there is nothing to save yet; accept an image first")
            aam = train(
                examples.data,
                self._setup.model,
                device=self._setup.device,
                progress=lambda _, *steps: self._progress("Training the final model", *steps),
            )
            model = Model(aam, examples.ids, examples.image_count, len(examples) > 1.5 * examples.image_count)
        return write_results(order, model, self._progress)

    def _options(self, examples: Examples, is_quick: bool) -> dict[str, Any]:
        """For `train`. A backbone is slow whatever the samples, so a quick model goes without."""
        if not is_quick:
            return {"model": self._setup.model}
        samples = max(min(_QUICK_SAMPLES, _QUICK_POINTS / len(examples.ids)), _LEAST_SAMPLES)
        model = "standard" if self._config.backbones else self._setup.model
        kept = {"mirror": self._config.mirror, "rotation": self._config.rotation}
        each, full = max(2, math.ceil(samples / len(examples))), self._config.perturbations
        return {"model": model, "perturbations": each if full == "auto" else min(each, full), **kept}

    def _error_of_given(self, examples: Examples) -> float | None:
        """The checkpoint's, measured like a held-out one; None if it lacks one of the landmarks."""
        if self._given is None or not set(examples.ids) <= set(self._given.ids):
            return None
        data, places = examples.data, [self._given.ids.index(each) for each in examples.ids]
        fits = self._given.aam.fit(data.images, start_boxes(data, "perturbed", 0)).points[:, places].cpu()
        misses = (fits - data.points).norm(dim=2) / box_sizes(tight_boxes(data.points))[:, None]
        return torch.nanmean(misses).item()

    def _progress(self, what: str, done: int, total: int) -> None:
        if self.is_wanted_elsewhere():
            raise Interrupted
        self.report(what, done, total)
