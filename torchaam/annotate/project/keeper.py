"""Keeping the project file and the labels file in step, whatever happened to either."""

import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from torchaam.annotate.project import labels_file
from torchaam.annotate.project.entry import Entry
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.store import SUFFIX, Store
from torchaam.data.images.names import file_version
from torchaam.errors import InputError
from torchaam.files import atomic


class Keeper:
    """The project file holds everything. The labels file repeats what was accepted, for others to read.

    A change goes first into the project file, with the checksums of the labels file before and after it.
    A labels file with any other checksum was changed from outside, and is never replaced without a copy.
    """

    def __init__(self, labels: Path) -> None:
        self.labels, self.notes = labels, list[str]()
        self._store, self._text = Store(labels.with_suffix(SUFFIX)), labels_file.LabelsText()
        self.has_taken_over = False  # whether `load` gave entries that the project file does not hold yet
        self._known: list[int] = []  # the checksums
        self._written: tuple[tuple[int, ...], int] | None = None  # the file's version then, and its checksum

    def close(self) -> None:
        self._store.close()

    def load(self) -> tuple[Scheme, list[Entry], dict[str, Any]]:
        """The scheme, the entries and all settings, with any changes to the labels file taken over."""
        settings, entries = self._store.settings(), self._store.entries()
        scheme = Scheme.from_json(settings["scheme"]) if "scheme" in settings else Scheme()
        self._known, has_labels = settings.get("checksums", []), any(entry.accepted for entry in entries)
        content = self._on_disk()
        if not content and has_labels:
            self.notes.append(
                f"{self.labels.name} was gone, and is restored from {self._store.path.name}. "
                "To begin anew, delete both."
            )
        if not content or zlib.crc32(content) in self._known:
            return scheme, entries, settings
        try:
            new_scheme, found = labels_file.read(self.labels, scheme)
        except InputError as error:
            if not self._known:
                raise
            self.notes.append(f"{error}. It is restored from the project file.")
            return scheme, entries, settings
        if has_labels:
            earlier = self._copy(self._text(scheme, entries))
            self.notes.append(
                f"{self.labels.name} was changed by another program, and its labels are taken over. Those "
                f"that it lacks are now drafts. The earlier ones are in {earlier}."
            )
        self.has_taken_over = True
        return replace(new_scheme, revision=scheme.revision + 1), _merged(entries, found), settings

    def write(self, changed: Collection[Entry], settings: Mapping[str, Any]) -> None:
        """A change that leaves the accepted labels as they are."""
        self._store.write(changed, settings)

    def write_labels(
        self,
        scheme: Scheme,
        entries: Collection[Entry],
        changed: Collection[Entry],
        settings: Mapping[str, Any],
    ) -> bool:
        """Returns whether the labels file had to be written."""
        content, before = self._text(scheme, entries), self._checksum()
        after = zlib.crc32(content)
        settings = {**settings, "scheme": scheme.to_json()}
        if before == after:
            self._store.write(changed, settings | {"checksums": [after]})
            self._known = [after]
            return False
        if before is not None and before not in self._known:
            copy = self._copy(self._on_disk())
            self.notes.append(f"{self.labels.name} was not as this project left it, so it is kept as {copy}.")
        with atomic(self.labels.resolve()) as partial:  # a link stays one
            partial.write_bytes(content)
            self._known = [after] if before is None else [before, after]
            self._store.write(changed, settings | {"checksums": self._known})
        self._written = file_version(str(self.labels)), after
        with suppress(OSError):  # else going back to the previous version would pass for a crash
            self._store.write([], {"checksums": [after]})
        return True

    def _on_disk(self) -> bytes:
        return self.labels.read_bytes() if self.labels.exists() else b""

    def _checksum(self) -> int | None:
        if self._written and self.labels.exists() and file_version(str(self.labels)) == self._written[0]:
            return self._written[1]
        return zlib.crc32(content) if (content := self._on_disk()) else None

    def _copy(self, content: bytes) -> str:
        names = (self.labels.with_name(f"{self.labels.name}.{number}.bak") for number in count(1))
        copy = next(name for name in names if not name.exists())
        with atomic(copy) as partial:
            partial.write_bytes(content)
        return copy.name


def _merged(entries: list[Entry], found: list[Entry]) -> list[Entry]:
    """`entries` with the accepted labels of `found`. Their own become drafts where it has none."""
    revision = 1 + max((entry.revision for entry in entries), default=0)
    merged, by_file = {}, {(entry.fingerprint, entry.name): entry for entry in entries}
    for entry in entries:
        drafts = tuple(replace(shape, accepted=False) for shape in entry.shapes)
        merged[entry.id] = replace(entry, shapes=drafts, revision=revision) if entry.accepted else entry
    by_id = {(entry.fingerprint, entry.id): entry for entry in entries}
    numbers = count(1 + max((entry.id for entry in (*entries, *found)), default=0))
    for entry in found:
        own = by_id.get((entry.fingerprint, entry.id)) or by_file.get((entry.fingerprint, entry.name))
        if own is None:
            entry = replace(entry, id=next(numbers)) if entry.id in merged else entry
        elif entry.shapes:
            shapes = (*entry.shapes, *(shape for shape in own.shapes if not shape.accepted))
            entry = replace(own, shapes=shapes, scale=entry.scale, skipped=False)
        else:
            continue
        merged[entry.id] = replace(entry, revision=revision)
    return list(merged.values())
