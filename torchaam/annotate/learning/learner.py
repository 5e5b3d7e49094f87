"""Deciding what to work on in the background, and keeping what came of it."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from torchaam.annotate.learning.examples import Examples
from torchaam.annotate.learning.jobs import Interrupted, Setup, Trained
from torchaam.annotate.learning.trainer import Mistake
from torchaam.annotate.learning.worker import Worker, WorkerError
from torchaam.annotate.model import Model
from torchaam.annotate.project.images import ImageList
from torchaam.annotate.project.project import Project
from torchaam.annotate.results.order import Order
from torchaam.errors import InputError
from torchaam.training.config import model_config

_log = logging.getLogger("torchaam")
_QUICK_IMAGES = 100  # beyond so many, one more label matters too little to hurry for it
_MOST_IMAGES = 1000  # that train a model in the loop; the one that is saved learns from all
_CHECKED_FROM = 6  # images, so that each fold's model has a few to learn from


class Learner:
    """Each change of the labels starts one plan. The next change breaks off all but its first step.

    It trains a quick model, ranks the images, trains the full model, looks for mistakes, and fits the rest.
    """

    def __init__(self, project: Project, setup: Setup, given: Model | None) -> None:
        self.model = given
        self.learnt = -1  # the project's `labels_revision` that `model` takes into account
        self.object_size: float | None = None  # the typical one, in pixels
        self.verdicts: dict[str, str] = {}  # of the survey, by image
        self.queue: list[str] = []
        self.mistakes: list[Mistake] = []
        self.activity: tuple[str, int, int] | None = ("Starting", 0, 0)  # with steps done, and in all
        self.problem = ""  # why the last training failed
        self.export: dict[str, Any] | None = None  # how the last one went
        self.revision = 0  # counts the changes of `model`, `verdicts`, `queue` and `mistakes`

        self._project, self._setup, self._given = project, setup, given
        self._is_slow = bool(model_config(setup.model).backbones)
        self._plan: list[Callable[[], None]] = []
        self._planned = -1  # the `labels_revision` that the plan is for
        self._listed: ImageList | None = None  # the images that the worker knows
        self._order: tuple[Order, Examples] | None = None
        self._may_interrupt = self._is_closed = False
        self._changed = threading.Condition()
        self._worker = self._new_worker()
        self._thread = threading.Thread(target=self._run, name="learner", daemon=True)
        self._thread.start()

    def notify(self) -> None:
        """The project has changed."""
        with self._changed:
            if self._may_interrupt and self._is_behind():
                self._worker.interrupt()
            self._changed.notify_all()

    def wait(self, timeout: float | None = None) -> bool:
        """Until there is nothing left to do. Returns False if the time ran out."""
        with self._changed:
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self.activity is None and not self._is_behind(), timeout)

    def start_export(self, order: Order) -> None:
        examples = Examples.of(self._project)
        with self._changed:
            if self._order is not None:
                raise InputError("the results are already being saved")
            self._order, self.export = (order, examples), {"state": "running", "folder": str(order.folder)}
        self.notify()

    def cancel_export(self) -> None:
        with self._changed:
            if self._order is not None:
                self._end_export(self._order, None)
                self._worker.interrupt()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._worker.close()
            self._changed.notify_all()
        self._thread.join()

    def _new_worker(self) -> Worker:
        self._listed = None
        return Worker(self._setup, self._given.ids if self._given else ())

    def _is_behind(self) -> bool:
        project = self._project
        is_listed = self._listed is project.images
        return self._planned != project.labels_revision or self._order is not None or not is_listed

    def _run(self) -> None:
        self._attempt(self._warm_up)
        while True:
            with self._changed:
                while not (self._is_closed or self._plan or self._is_behind()):
                    self.activity = None
                    self._changed.notify_all()
                    self._changed.wait()
                if self._is_closed:
                    return
                # A worker that has died is replaced only for new work, since the old might end it again.
                is_new = self._planned != self._project.labels_revision or self._order is not None
                if is_new and not self._worker.is_alive:
                    self._worker, self._planned = self._new_worker(), -1
                self.activity = self.activity or ("Learning", 0, 0)
            self._attempt(self._next_step())

    def _next_step(self) -> Callable[[], None]:
        if self._listed is not self._project.images:
            return self._list_images
        if self._planned != self._project.labels_revision:
            return self._learn
        if self._order is not None:
            return self._export
        return self._plan.pop(0) if self._plan else lambda: None

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Interrupted:
            self._plan.insert(0, step)
        except Exception as error:  # labelling goes on without a model, and the page says why
            self.problem, self._plan = str(error), []
            if not isinstance(error, InputError | WorkerError | OSError):
                _log.exception("Training failed")
            if not self._worker.is_alive and self._order is not None:
                self._end_export(self._order, {"state": "failed", "problem": str(error)})

    def _call(self, what: str, job: str, *arguments: Any, may_interrupt: bool = True) -> Any:
        def started() -> None:
            self._may_interrupt = may_interrupt
            self.notify()

        def report(step: str, done: int, total: int) -> None:
            self.activity = what or step, done, total

        if self.activity is None or self.activity[0] != what:
            self.activity = what, 0, 0
        try:
            return self._worker.call(job, *arguments, report=report, started=started)
        finally:
            with self._changed:
                self._may_interrupt = False

    def _warm_up(self) -> None:
        aam = self._call("Starting", "warm_up", may_interrupt=False)
        aam.fit([np.zeros((64, 64), np.uint8)])

    def _list_images(self) -> None:
        self._listed, self.verdicts = self._project.images, {}
        self._call("Starting", "list_images", self._listed.paths, may_interrupt=False)
        self._plan.append(self._survey)

    def _learn(self) -> None:
        self._planned = revision = self._project.labels_revision
        examples, self.problem = Examples.of(self._project, _MOST_IMAGES), ""
        self._plan = [lambda: self._survey(once=True), self._survey]
        if not len(examples):
            self._call("Learning", "forget", may_interrupt=False)
            self.model, self.mistakes, self.learnt = self._given, [], revision
            self.revision += 1
            return
        # A quick model goes without a backbone, so it is no match for even an older one that has one.
        is_quick = self.model is None or (examples.image_count <= _QUICK_IMAGES and not self._is_slow)
        if examples.image_count >= _CHECKED_FROM:
            self._plan.insert(1, lambda: self._check(examples))
        else:
            self.mistakes = []
        if is_quick:
            self._plan.insert(1, lambda: self._train(examples, revision, False, not self._is_slow))
        first = Examples.of(self._project, _QUICK_IMAGES) if is_quick else examples
        self._train(first, revision, is_quick, may_interrupt=False)

    def _train(self, examples: Examples, revision: int, is_quick: bool, may_interrupt: bool) -> None:
        what = "Refining" if self.learnt == revision else "Learning"
        trained: Trained = self._call(what, "train", examples, is_quick, may_interrupt=may_interrupt)
        self.model, self.object_size, self.learnt = trained.model or self._given, trained.size, revision
        self.revision += 1
        if trained.error is not None:
            history = {int(count): error for count, error in self._project.settings.get("errors", [])}
            labelled = sum(bool(entry.accepted) for entry in self._project.entries.values())
            count = labelled if examples.image_count == _MOST_IMAGES else examples.image_count
            history = {each: error for each, error in history.items() if each <= labelled}
            with suppress(OSError):  # a full disk is reported when something of the person's cannot be saved
                self._project.remember(errors=sorted((history | {count: trained.error}).items()))

    def _check(self, examples: Examples) -> None:
        self.mistakes = self._call("Checking labels", "check", examples)
        self.revision += 1

    def _survey(self, once: bool = False) -> None:
        entries, total = self._project.entries, len(self._project.images.names)
        labelled = {name for name, entry in entries.items() if entry.accepted}
        skipped = {name for name, entry in entries.items() if entry.skipped}
        verdicts, queue, left = self._call("Ranking images", "survey", labelled, skipped)
        self.verdicts, self.queue = self.verdicts | verdicts, self.queue if queue is None else queue
        self.activity = "Ranking images", total - left, total
        self.revision += 1
        if left and not once:
            self._plan.insert(0, self._survey)

    def _export(self) -> None:
        if (ordered := self._order) is None:
            return
        try:
            outcome = {"state": "done"} | self._call("", "export", *ordered, may_interrupt=False)
        except (Interrupted, InputError, WorkerError, OSError) as error:
            outcome = {"state": "failed", "problem": str(error)}
        self._end_export(ordered, outcome)

    def _end_export(self, ordered: tuple[Order, Examples], outcome: dict[str, Any] | None) -> None:
        with suppress(OSError):  # it is removed only if it is empty
            ordered[0].folder.rmdir()
        with self._changed:
            if self._order is ordered:
                self._order, self.export = None, outcome and outcome | {"folder": str(ordered[0].folder)}
