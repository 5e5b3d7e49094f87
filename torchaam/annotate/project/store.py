"""The project file: an SQLite database of JSON texts, which docs/labelling.md describes.

SQLite makes each change whole or absent, at a cost that does not grow with the project. It also keeps a
second process out, with a lock that the system releases if this one is killed.
"""

import base64
import errno
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.annotate.project.entry import Entry
from torchaam.annotate.project.shape import Shape
from torchaam.errors import InputError

VERSION = 1
SUFFIX = ".project"
_NUMBERS = "<f8"
# Written out, so that renaming a field of `Entry` cannot change the format unnoticed.
_FIELDS = (
    *("name", "path", "fingerprint", "size", "is_turned", "file_scale", "stamp", "presence"),
    *("skipped", "checked", "scale", "revision"),
)
_CREATE = f"""
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE images (id INTEGER PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Store:
    """One thread at a time may use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
            try:
                self._begin()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._db.close()

    def settings(self) -> dict[str, Any]:
        with self._explained():
            return {key: json.loads(value) for key, value in self._db.execute("SELECT * FROM settings")}

    def entries(self) -> list[Entry]:
        ids: dict[tuple[int, ...], tuple[int, ...]] = {}
        with self._explained():
            return [_entry(n, text, ids) for n, text in self._db.execute("SELECT * FROM images ORDER BY id")]

    def write(self, entries: Iterable[Entry], settings: Mapping[str, Any]) -> None:
        """All is on the disk when this returns, and nothing if it raises."""
        with self._explained(), self._db:
            self._db.executemany("REPLACE INTO images VALUES (?, ?)", ((e.id, _text(e)) for e in entries))
            texts = [(key, json.dumps(value)) for key, value in settings.items()]
            self._db.executemany("REPLACE INTO settings VALUES (?, ?)", texts)

    def _begin(self) -> None:
        self._db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT;"
        )
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise InputError(f"{self.path}: a newer torchaam saved this project; upgrade to open it")
        if not version:
            self._db.executescript(_CREATE)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind == "SQLITE_BUSY":
                raise InputError(
                    f"{self.path}: the project is already open in another `torchaam label`; "
                    "use the address that it printed, or stop it first"
                ) from None
            if kind in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise InputError(
                    f"{self.path}: damaged, or not a labelling project. Move it away to go on with the "
                    "accepted labels, which are in the labels file; it holds drafts and skips besides"
                ) from None
            raise OSError(errno.EIO, str(error), str(self.path)) from error


def _text(entry: Entry) -> str:
    shapes = [
        {
            "accepted": shape.accepted,
            "ids": shape.ids,
            "table": base64.b64encode(shape.table.astype(_NUMBERS).tobytes()).decode(),
        }
        for shape in entry.shapes
    ]
    return json.dumps({name: getattr(entry, name) for name in _FIELDS} | {"shapes": shapes})


def _entry(number: int, text: str, known_ids: dict[tuple[int, ...], tuple[int, ...]]) -> Entry:
    """Shapes with the same ids share one tuple from `known_ids`, which saves much of a project's memory."""
    value, shapes = json.loads(text), []
    for each in value["shapes"]:
        ids, table = tuple(each["ids"]), np.frombuffer(base64.b64decode(each["table"]), _NUMBERS)
        shapes.append(Shape(known_ids.setdefault(ids, ids), table.reshape(-1, 4), each["accepted"]))
    tuples: dict[str, Any] = {
        "size": tuple(value["size"]),
        "stamp": tuple(value["stamp"]),
        "shapes": tuple(shapes),
    }
    return Entry(number, **{name: value[name] for name in _FIELDS} | tuples)
