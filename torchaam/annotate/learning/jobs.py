"""The slow work of a project. It runs in a process of its own, so it holds all that it needs."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from torchaam.annotate.learning.examples import Examples
from torchaam.annotate.learning.survey import Report, Survey
from torchaam.annotate.learning.trainer import Mistake, Trainer
from torchaam.annotate.model import Model
from torchaam.annotate.results.files import write_results
from torchaam.annotate.results.order import Order
from torchaam.data.synthetic.demo import demo_dataset
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.training.starts import start_boxes
from torchaam.training.train import train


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


class Jobs:
    def __init__(self, setup: Setup, given_ids: tuple[int, ...]) -> None:
        """`given_ids` are the project's landmarks for those of the checkpoint."""
        self.report: Callable[[str, int, int], None] = lambda *_: None
        self.is_wanted_elsewhere: Callable[[], bool] = lambda: False
        self._trainer, self._given_errors = Trainer(setup.model, setup.device), dict[Any, float]()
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
        model = self._trainer.train(examples, is_quick, self._progress)
        error = None if model.aam.held_out_error is None else model.aam.held_out_error.mean().item()
        size = box_sizes(tight_boxes(examples.data.points)).median().item()
        given_error = self._error_of_given(examples)
        if given_error is not None and (error is None or given_error <= error):
            self._model = self._given
            return Trained(None, given_error, size)
        self._model = model
        on_cpu = model.aam if model.aam.device.type == "cpu" else copy.deepcopy(model.aam).cpu()
        return Trained(replace(model, aam=on_cpu), error, size)

    def check(self, examples: Examples) -> list[Mistake]:
        return self._trainer.check(examples, self._progress)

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
            model = self._trainer.train(
                examples, False, lambda _, *steps: self._progress("Training the final model", *steps)
            )
        return write_results(order, model, self._progress)

    def _error_of_given(self, examples: Examples) -> float | None:
        """The checkpoint's, measured like a held-out one; None if it lacks one of the landmarks."""
        if self._given is None or not set(examples.ids) <= set(self._given.ids):
            return None
        data, places = examples.data, [self._given.ids.index(each) for each in examples.ids]
        keys = [(path, points.numpy().tobytes()) for path, points in zip(data.paths, data.points)]
        if rows := [row for row, key in enumerate(keys) if key not in self._given_errors]:
            labels, boxes = data.points[rows], start_boxes(data, "perturbed", 0)[rows]
            fits = self._given.aam.fit(data.subset(rows).paths, boxes, skip_unreadable=True).points.cpu()
            errors = (fits[:, places] - labels).norm(dim=2).nanmean(1) / box_sizes(tight_boxes(labels))
            self._given_errors |= zip((keys[row] for row in rows), errors.tolist())
        return torch.tensor([self._given_errors[key] for key in keys]).nanmean().item()

    def _progress(self, what: str, done: int, total: int) -> None:
        if self.is_wanted_elsewhere():
            raise Interrupted
        self.report(what, done, total)
