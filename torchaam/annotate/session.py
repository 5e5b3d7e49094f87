"""A project together with the model that learns from it."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchaam.annotate.learning import survey
from torchaam.annotate.learning.jobs import Setup
from torchaam.annotate.learning.learner import Learner
from torchaam.annotate.learning.trainer import Mistake
from torchaam.annotate.model import Model
from torchaam.annotate.pixels import PixelCache
from torchaam.annotate.project.curves import evened
from torchaam.annotate.project.entry import Entry
from torchaam.annotate.project.importing import matching_ids, project_curves
from torchaam.annotate.project.predictions import Found, Prediction, by_image
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.shape import MARK, PLACED, Shape
from torchaam.annotate.results.order import Order
from torchaam.data.formats.record import numbered
from torchaam.data.images import image_size
from torchaam.data.paths import PathLike
from torchaam.errors import InputError
from torchaam.inference.aam import AAM

STATUSES = (
    "new",
    survey.SUGGESTED,
    survey.DOUBTFUL,
    "draft",
    "done",
    "suspect",
    "skipped",
    survey.UNREADABLE,
)
_TO_DO = STATUSES[:4]
_CACHE = 1e9  # bytes of decoded images: a dozen photographs of 24 megapixels


class Session:
    """It trains in the background until it is closed. Its calls may come from several threads."""

    def __init__(
        self, project: Project, setup: Setup | None = None, predictions: Sequence[Prediction] = ()
    ) -> None:
        self.project, self.pixels, setup = project, PixelCache(_CACHE), setup or Setup()
        given = None
        if setup.checkpoint:
            aam = AAM.load(setup.checkpoint, "cpu")
            given = Model(aam, self._ids_for(aam.names, aam.lines, aam.curves, setup.checkpoint))
        # By image, the least confident first: the objects that a run found.
        self._reviewed: dict[str, list[Found]] = {}
        self._predicted: dict[str, str] = {}  # their statuses
        self._has_checkpoint = given is not None
        if predictions:
            self._review(predictions)
        self.learner = Learner(project, setup, given)
        self._statuses: tuple[Any, dict[str, str]] = None, {}
        self._finished: dict[str, tuple[Entry, tuple[int, ...], bool]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.learner.close()
        self.project.close()

    @property
    def revision(self) -> int:
        """It grows whenever `statuses` or `upcoming` may have changed."""
        return self.project.revision + self.learner.revision

    def shapes(self, name: str) -> list[Shape]:
        """What an image holds, with suggestions for the landmarks that it lacks; or else all suggestions."""
        entry, model = self.project.entry(name), self.learner.model
        if entry is not None and entry.shapes:
            return [
                self.refit(name, shape) if model and _lacks(shape, model) else shape for shape in entry.shapes
            ]
        return [self._tidied(name, each.shape) for each in self._reviewed.get(name, ())] or self.find(name)

    def find(self, name: str, besides: Sequence[Shape] | None = None) -> list[Shape]:
        """The model's suggestions for an image; or all the objects that it finds `besides` those."""
        if (model := self.learner.model) is None:
            return []
        arguments = self.project.images.path(name), self.pixels
        found = model.find(*arguments) if besides is None else model.find_others(*arguments, besides)
        return [self._tidied(name, shape) for shape in found]

    def follow(self, shape: Shape, landmark: int, position: Sequence[float]) -> Shape:
        """While a point is dragged."""
        model = self.learner.model
        return shape if model is None else model.follow(shape, landmark, position)

    def refit(self, name: str, shape: Shape, moved: int | None = None) -> Shape:
        """Once the landmark `moved` is let go: fit the free points again, and even the curves."""
        model = self.learner.model
        # One correction must not trade a run's whole fit for that of a model which has seen a few labels.
        keeps_fit = moved is not None and name in self._reviewed and not self._has_checkpoint
        if model is not None and (not keeps_fit or _lacks(shape, model)):
            shape = model.refit(self.project.images.path(name), self.pixels, shape)
        return self._tidied(name, shape, moved)

    def statuses(self) -> dict[str, str]:
        """One of `STATUSES` for each image, in their order."""
        revision = self.revision
        if self._statuses[0] != revision:
            verdicts = self.learner.verdicts
            unread = {name: verdict for name, verdict in verdicts.items() if verdict == survey.UNREADABLE}
            own = {name: status for name, e in self.project.entries.items() if (status := self._status(e))}
            known = verdicts | self._predicted | unread | own | dict.fromkeys(self.mistakes(), "suspect")
            self._statuses = revision, {name: known.get(name, "new") for name in self.project.images.names}
        return self._statuses[1]

    def mistakes(self) -> dict[str, Mistake]:
        """By image, the worst first: labels that look wrong, and that nobody has checked since."""
        found: dict[str, Mistake] = {}
        for mistake in self.learner.mistakes:
            entry = self.project.entries.get(mistake.image)
            if entry is not None and entry.accepted and not entry.checked:
                found.setdefault(mistake.image, mistake)
        return found

    def upcoming(self, count: int = 20) -> list[str]:
        """The images to do next: a run's least confident ones, or else those that would teach most."""
        statuses = self.statuses()
        candidates = (name for each in (self._predicted, self.learner.queue, statuses) for name in each)
        to_do = (name for name in candidates if statuses.get(name) in _TO_DO)
        return list(dict.fromkeys(islice(to_do, 3 * count)))[:count]  # each may come from all three

    def export(
        self, folder: PathLike, formats: Sequence[str] = (), fit_rest: bool = True, measures: bool = False
    ) -> None:
        """Begin to save the model and the results in `folder`. `learner.export` tells how that goes."""
        self.learner.start_export(
            Order.of(self.project, Path(folder).absolute(), formats, fit_rest, measures, self._reviewed)
        )

    def _tidied(self, name: str, shape: Shape, moved: int | None = None) -> Shape:
        shape = shape.within_reach(image_size(self.project.images.path(name)))
        return evened(shape, self.project.scheme, moved)

    def _status(self, entry: Entry) -> str | None:
        if entry.skipped and not entry.accepted:
            return "skipped"
        ids, known = self.project.scheme.ids, self._finished.get(entry.name)
        if known is None or known[:2] != (entry, ids):  # worth keeping with 20,000 labelled images
            known = self._finished[entry.name] = (
                entry,
                ids,
                all(each.is_finished(ids) for each in entry.shapes),
            )
        return None if not entry.shapes else "done" if known[2] else "draft"

    def _review(self, predictions: Sequence[Prediction]) -> None:
        images = self.project.images
        if not (found := by_image(predictions, images)):
            raise InputError(f"the predictions are for other images than those in {images.source}")
        ids = self._ids_for(numbered(len(predictions[0].table)), [], [], "the predictions")
        for name, objects in found.items():
            fits = [each for each in objects if not np.isnan(each.table[:, 0]).all()]
            self._reviewed[name] = [each.found(ids) for each in fits]
            self._predicted[name] = survey.SUGGESTED if all(each.ok for each in objects) else survey.DOUBTFUL
        self.project.give_spacings({name: each.spacing for name, (each, *_) in found.items() if each.spacing})

    def _ids_for(
        self, names: list[str], lines: list[list[int]], curves: list[list[int]], source: str
    ) -> tuple[int, ...]:
        """The project's landmarks for those of a model or of predictions; a new project takes them over.

        They are remembered, so that the same command still works after landmarks were renamed or removed.
        """
        project, known = self.project, self.project.settings.get("sources", [])
        for earlier, ids in known:
            if earlier == names:
                return tuple(ids)
        if project.scheme.ids:
            ids = matching_ids(project.scheme, names, source)
        else:
            scheme = project.scheme.with_landmarks(names, lines, project_curves(curves, len(names)))
            ids = project.set_scheme(scheme).ids
        project.remember(sources=[*known, [names, list(ids)]])
        return ids


def _lacks(shape: Shape, model: Model) -> bool:
    rows = shape.rows(model.ids)
    return bool(((rows[:, MARK] < PLACED) & np.isnan(rows[:, 0])).any())
