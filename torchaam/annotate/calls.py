"""What the page can ask of a session. Arguments and answers are JSON's values, and images are named."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.annotate.pixels import overview_shrink
from torchaam.annotate.project.curves import evened
from torchaam.annotate.project.entry import Entry
from torchaam.annotate.project.images import fingerprint
from torchaam.annotate.project.scheme import Scheme, checked_scale
from torchaam.annotate.project.shape import Shape
from torchaam.annotate.results.order import available_formats
from torchaam.annotate.session import STATUSES, Session
from torchaam.data.images import read_header
from torchaam.data.paths import some
from torchaam.data.shapes import MAX_LANDMARKS
from torchaam.data.spacing import spaced
from torchaam.errors import InputError

Json = dict[str, Any]
_PRESENT = 4.0  # seconds for which a tab counts as open after it last asked for news
_LETTERS = {status: str(index) for index, status in enumerate(STATUSES)}
_MISTAKES = 50  # that are listed


class Calls:
    """Each public method is a call."""

    def __init__(self, session: Session, new_folder: Callable[[], Path]) -> None:
        """`new_folder` makes a folder for results."""
        self._session, self._project, self._learner = session, session.project, session.learner
        self._new_folder, self._tabs = new_folder, dict[str, float]()

    def project(self) -> Json:
        project = self._project
        drafts = [
            project.entries[name] for name, status in self._session.statuses().items() if status == "draft"
        ]
        return {
            "labels": str(project.labels),
            "title": Path(project.images.source).name,
            "images": project.images.names,
            "listing": id(project.images),
            "statuses": STATUSES,
            "formats": available_formats(),
            "most_landmarks": MAX_LANDMARKS,
            "last_draft": max(drafts, key=lambda entry: entry.revision).name if drafts else None,
        }

    def news(self, tab: str, revision: int | None, image: str | None) -> Json:
        """How things stand. What is long comes only if the session's `revision` is no longer this one."""
        self._learner.notify()
        session, project, learner, now = self._session, self._project, self._learner, time.monotonic()
        self._tabs = {each: seen for each, seen in self._tabs.items() if now - seen < _PRESENT} | {tab: now}
        entry, model = project.entries.get(image or ""), learner.model
        news = {
            "revision": session.revision,
            "listing": id(project.images),
            "tabs": len(self._tabs),
            "image": {"name": image, "revision": entry.revision if entry else 0},
            "activity": learner.activity,
            "problem": learner.problem,
            "is_learning": learner.learnt != project.labels_revision and not learner.problem,
            "model": model and {"id": id(model), "images": model.images},
            "export": learner.export,
            "notes": project.notes,
        }
        return news if news["revision"] == revision else news | self._long_news()

    def leave(self, tab: str) -> Json:
        self._tabs = {each: seen for each, seen in self._tabs.items() if each != tab}
        return {}

    def describe(self, name: str) -> Json:
        """What the page needs to show an image's pixels."""
        path = self._project.images.path(name)
        header, mark = read_header(path), fingerprint(path)
        header = header._replace(spacing=self._project.given_spacing(name) or header.spacing)
        facts = {"size": header.upright, "file_scale": header.scale, "shrink": overview_shrink(path)}
        return {"name": name, "fingerprint": mark, **facts}

    def image(self, name: str) -> Json:
        """An image with its labels or suggestions. One that cannot be read comes with the `problem`."""
        path = self._project.images.path(name)
        try:
            entry = self._project.entry(
                name
            )  # first: if a save comes between, its revision is then the older
            shapes = self._session.shapes(name)
            return self.describe(name) | _contents(entry) | {"shapes": _shapes(shapes)}
        except InputError as error:
            return {"name": name, "problem": str(error).removeprefix(f"{path}: ")}

    def pixels(self, name: str, shrink: int, window: list[int] | None = None) -> np.ndarray:
        """The image shrunk by a power of two; or of that, the `window` left, top, right, bottom."""
        if not 1 <= shrink <= 1024:
            raise InputError(f"shrink={shrink} must be from 1 to 1024")
        pixels = self._session.pixels.get(self._project.images.path(name), shrink)
        return pixels if window is None else pixels[window[1] : window[3], window[0] : window[2]]

    def save(self, name: str, fingerprint: str, revision: int | None, contents: Json) -> Json:
        """With no `revision`, it replaces whatever another tab has saved."""
        entry, problem = self._project.save(
            name,
            [Shape.from_json(each) for each in contents["shapes"]],
            revision=revision,
            seen=fingerprint,
            skipped=bool(contents["skipped"]),
            checked=bool(contents["checked"]),
            scale=checked_scale(contents["scale"]),
        )
        self._learner.notify()
        return {"revision": entry.revision, "problem": problem}

    def save_scheme(self, scheme: Json, revision: int | None) -> Json:
        base = self._project.scheme.revision if revision is None else revision
        saved = self._project.set_scheme(Scheme.from_json(scheme | {"revision": base}))
        self._learner.notify()
        return {"revision": saved.revision}

    def follow(self, shape: Json, landmark: int, position: list[float]) -> Json:
        return self._session.follow(Shape.from_json(shape), landmark, position).to_json()

    def refit(self, name: str, shape: Json, moved: int | None, with_model: bool) -> Json:
        own = Shape.from_json(shape)
        if with_model:
            return self._session.refit(name, own, moved).to_json()
        return evened(own, self._project.scheme, moved).to_json()

    def find(self, name: str, besides: list[Json] | None) -> list[Json]:
        return _shapes(
            self._session.find(name, None if besides is None else [*map(Shape.from_json, besides)])
        )

    def space(self, path: list[list[float]], count: int) -> list[list[float]]:
        if not 3 <= count <= MAX_LANDMARKS:
            raise InputError(f"a curve has from 3 to {MAX_LANDMARKS:,} points")
        return spaced(np.array(path, float).reshape(-1, 2), count).round(2).tolist()

    def choose_reference(self, name: str) -> Json:
        self._project.images.path(name)
        self._project.remember(reference=name)
        return {}

    def rescan(self) -> Json:
        self._project.rescan()
        return {"images": len(self._project.images.names)}

    def keep_replaced(self) -> Json:
        self._project.keep_replaced()
        return {}

    def export(self, formats: list[str], fit_rest: bool, measures: bool) -> Json:
        self._session.export(self._new_folder(), formats, fit_rest, measures)
        return {}

    def cancel_export(self) -> Json:
        self._learner.cancel_export()
        return {}

    def _long_news(self) -> Json:
        session, project = self._session, self._project
        statuses, missing = session.statuses(), project.missing
        return {
            "statuses": "".join([_LETTERS[status] for status in statuses.values()]),
            "upcoming": session.upcoming(),
            "scheme": project.scheme.to_json(),
            "mistakes": [mistake._asdict() for mistake in list(session.mistakes().values())[:_MISTAKES]],
            "errors": project.settings.get("errors", []),
            "object_size": self._learner.object_size,
            "reference": self._reference(statuses),
            "missing": {
                "count": len(missing),
                "names": some([entry.name for entry in missing], 3),
                "are_replaced": any(e.name in statuses and e.name not in project.entries for e in missing),
            },
        }

    def _reference(self, statuses: dict[str, str]) -> Json | None:
        """A labelled image that shows where the landmarks are; failing that, a checkpoint's mean shape."""
        entries, model = self._project.entries, self._learner.model
        names = (self._project.settings.get("reference", ""), *entries)
        finished = (entries[name] for name in names if statuses.get(name) in ("done", "suspect"))
        entry = next(finished, None) or next((entry for entry in entries.values() if entry.accepted), None)
        if entry is not None and entry.accepted:
            return {"name": entry.name, "revision": entry.revision, "shape": entry.accepted[0].to_json()}
        if model is None:
            return None
        return {
            "name": None,
            "shape": Shape.of_labels(model.ids, 100 * model.aam.shape.mean.numpy()).to_json(),
        }


def _contents(entry: Entry | None) -> Json:
    if entry is None:
        return {"revision": 0, "skipped": False, "checked": False, "scale": None, "is_saved": False}
    fields = {name: getattr(entry, name) for name in ("revision", "skipped", "checked", "scale")}
    return fields | {"is_saved": bool(entry.shapes)}


def _shapes(shapes: list[Shape]) -> list[Json]:
    return [shape.to_json() for shape in shapes]
