"""A project that is open: every change is on the disk before the call returns."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchaam.annotate.project.entry import Entry
from torchaam.annotate.project.images import ImageList, is_file_of
from torchaam.annotate.project.keeper import Keeper
from torchaam.annotate.project.labels_file import MOST_OBJECTS
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import Shape
from torchaam.data.arrays import as_numbers
from torchaam.data.images import Header, read_header
from torchaam.data.paths import PathLike, seen_from
from torchaam.data.shapes import shape_problems
from torchaam.errors import InputError


class ConflictError(InputError):
    """A change was made to something that has been changed since, and would undo that."""


class Project:
    """Changes take turns. They replace the attributes and never alter them, so reading needs no lock."""

    scheme: Scheme
    images: ImageList
    entries: dict[str, Entry]  # by name, for those of the images that have been worked on
    settings: dict[str, Any]

    def __init__(self, labels: PathLike, images: PathLike | None = None) -> None:
        """Open or begin the project whose own labels file is `labels`; `images` defaults to last time's."""
        self.labels = Path(os.path.abspath(labels))
        self.revision = 0  # counts every change
        self.labels_revision = 0  # counts those that training must follow
        self._spacings: dict[str, tuple[float, float]] = {}  # see `give_spacings`
        self._lock, self._keeper = threading.RLock(), Keeper(self.labels)
        try:
            self.scheme, entries, self.settings = self._keeper.load()
            if images is None and "images" not in self.settings:
                raise InputError(f"{labels}: images= must say where the images are")
            self._all = {entry.id: entry for entry in entries}
            self.revision = max((entry.revision for entry in entries), default=0)
            source = self.labels.parent / self.settings["images"] if images is None else images
            self._relink(source, write_all=self._keeper.has_taken_over)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._keeper.close()

    @property
    def notes(self) -> list[str]:
        """What the person should be told about the files."""
        return self._keeper.notes

    @property
    def missing(self) -> list[Entry]:
        """The labelled images that are gone, or whose contents have changed."""
        return [entry for entry in self._all.values() if entry.presence == "missing" and entry.accepted]

    def entry(self, name: str) -> Entry | None:
        """If the file is no longer the one that was labelled, the images are first looked through again."""
        path, entry = self.images.path(name), self.entries.get(name)
        if entry is not None and not is_file_of(entry, path):
            self.rescan()
        return self.entries.get(name)

    def accept(self, name: str, points: Any, hidden: Any = False) -> None:
        """Label an image with the `points` of one object (P, 2) or several (M, P, 2), NaN if not in view."""
        ids, points = self.scheme.ids, as_numbers("points", points)
        if points.ndim not in (2, 3) or points.shape[-2:] != (len(ids), 2):
            raise InputError(f"points must be ({len(ids)}, 2) or (M, {len(ids)}, 2), not {points.shape}")
        points = points.reshape(-1, len(ids), 2)
        shapes = [
            Shape.of_labels(ids, *each) for each in zip(points, np.broadcast_to(hidden, points.shape[:2]))
        ]
        if problems := self._problems(shapes, read_header(self.images.path(name)).upright):
            raise InputError(f"{name}: {next(iter(problems.values()))}")
        self.save(name, shapes, skipped=False)

    def save(
        self,
        name: str,
        shapes: Sequence[Shape],
        *,
        revision: int | None = None,
        seen: str | None = None,
        **fields: Any,
    ) -> tuple[Entry, str]:
        """Replace what an image holds. An object that is not fit to be a label is kept as a draft.

        Args:
            revision: that of the entry which the change was made to, or 0 if there was none.
            seen: the fingerprint of the image that it was made on.
            fields: `skipped`, `checked` and `scale` of the entry.

        Returns:
            The entry, and why an object could not be accepted.
        """
        if len(shapes) >= MOST_OBJECTS:
            raise InputError(f"{name}: an image holds fewer than {MOST_OBJECTS:,} objects")
        with self._lock:
            old = self.entries.get(name) or self._scaled(self.images.new_entry(self._next_id(), name))
            if seen not in (None, old.fingerprint):
                raise InputError(f"{name}: the file is no longer the image that these points were placed on")
            problems = self._problems(shapes, old.size)
            shapes = [
                replace(each, accepted=False) if at in problems else each for at, each in enumerate(shapes)
            ]
            new = replace(old, shapes=tuple(shapes), revision=self.revision + 1, **fields)
            if _contents(new) == _contents(old):  # such as a request that is repeated, its answer being lost
                new = old
            elif revision not in (None, old.revision):
                raise ConflictError(f"{name} was changed in another tab")
            else:
                self._commit([new], self.scheme if new.accepted or old.accepted else None)
            return new, next(iter(problems.values()), "")

    def set_scheme(self, scheme: Scheme) -> Scheme:
        """`scheme.revision` is that of the scheme which it was made from."""
        with self._lock:
            if replace(scheme, revision=self.scheme.revision).to_json() != self.scheme.to_json():
                if scheme.revision != self.scheme.revision:
                    raise ConflictError("The landmarks were changed in another tab")
                next_id = max(scheme.next_id, self.scheme.next_id)
                self._commit([], replace(scheme, next_id=next_id, revision=scheme.revision + 1))
            return self.scheme

    def add(self, scheme: Scheme, labels: Mapping[str, tuple[Sequence[Shape], float | None]]) -> int:
        """Take over shapes and a scale for each image that has not been worked on, and return how many."""
        with self._lock:
            numbers, new = count(self._next_id()), []
            for name, (shapes, scale) in labels.items():
                if name not in self.entries:
                    entry = self._scaled(self.images.new_entry(next(numbers), name))
                    new.append(replace(entry, shapes=tuple(shapes), scale=scale, revision=self.revision + 1))
            self._commit(new, scheme)
            return len(new)

    def give_spacings(self, spacings: Mapping[str, tuple[float, float]]) -> None:
        """By image, millimetres per pixel across and down, which count in place of what its file says."""
        with self._lock:
            self._spacings = self._spacings | dict(spacings)
            changed = [
                replace(new, revision=self.revision + 1)
                for entry in self.entries.values()
                if (new := self._scaled(entry)).file_scale != entry.file_scale
            ]
            if changed:
                self._commit(changed, self.scheme)

    def given_spacing(self, name: str) -> tuple[float, float] | None:
        """From `give_spacings`: this time's, or one that was stored with the image's labels."""
        stored = self.entries[name].file_scale if name in self.entries else None
        return self._spacings.get(name) or ((stored, stored) if stored else None)

    def remember(self, **settings: Any) -> None:
        with self._lock:
            self._commit([], None, settings)

    def rescan(self) -> None:
        """Find images that were added, and follow those that were renamed."""
        with self._lock:
            self._relink(self.images.source)

    def replaced(self) -> list[Entry]:
        """Those of `missing` whose name now belongs to another file of the same width and height."""
        found = {}
        for entry in self.missing:
            with suppress(InputError):
                if (
                    entry.name not in self.entries
                    and read_header(self.images.path(entry.name)).upright == entry.size
                ):
                    found[entry.name] = entry
        return list(found.values())

    def keep_replaced(self) -> None:
        """A person says that the `replaced` files still show the same pictures."""
        with self._lock:
            entries = [replace(entry, stamp=(), revision=self.revision + 1) for entry in self.replaced()]
            self._commit([self.images.linked(entry, entry.name) for entry in entries], self.scheme)

    def _problems(self, shapes: Sequence[Shape], size: tuple[int, int]) -> dict[int, str]:
        """By place in `shapes`: why `load_dataset` would refuse an accepted one."""
        places, ids = [at for at, shape in enumerate(shapes) if shape.accepted], self.scheme.ids
        if not places or not ids:
            return dict.fromkeys(places, "there are no landmarks yet")
        points = np.stack([shapes[at].labels(ids)[0] for at in places])
        return {
            places[row]: why for row, why in shape_problems(points, np.array([size] * len(places))).items()
        }

    def _scaled(self, entry: Entry) -> Entry:
        spacing = self._spacings.get(entry.name)
        return replace(entry, file_scale=Header(entry.size, spacing=spacing).scale) if spacing else entry

    def _next_id(self) -> int:
        return max(self._all, default=0) + 1

    def _relink(self, source: PathLike, write_all: bool = False) -> None:
        images = ImageList(source, self.labels.parent)
        entries = images.relinked(self._all.values())
        changed = [entry for entry in entries if write_all or entry is not self._all[entry.id]]
        self._commit(changed, self.scheme, {"images": seen_from(self.labels.parent, images.source)})
        self.images = images

    def _commit(
        self, changed: Iterable[Entry], scheme: Scheme | None, settings: Mapping[str, Any] | None = None
    ) -> None:
        """With a `scheme`, the labels file is brought up to date too."""
        by_id, settings = {entry.id: entry for entry in changed}, settings or {}
        entries = self._all | by_id
        if scheme is None:
            is_news = False
            self._keeper.write(by_id.values(), settings)
        else:
            is_news = self._keeper.write_labels(scheme, entries.values(), by_id.values(), settings)
            self.scheme = scheme
        self._all, self.settings = entries, self.settings | dict(settings)
        self.entries = {entry.name: entry for entry in entries.values() if entry.presence == "listed"}
        self.labels_revision += is_news
        self.revision += 1


def _contents(entry: Entry) -> list[Any]:
    return [[shape.to_json() for shape in entry.shapes], entry.skipped, entry.checked, entry.scale]
