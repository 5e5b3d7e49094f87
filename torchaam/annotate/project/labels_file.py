"""The accepted labels of a project as a COCO file, which needs nothing else to be read."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from torchaam.annotate.project.entry import Entry
from torchaam.annotate.project.scheme import Scheme, checked_scale
from torchaam.annotate.project.shape import Shape
from torchaam.annotate.project.store import VERSION
from torchaam.data.formats import coco
from torchaam.data.formats.record import WRITTEN_BY, Record
from torchaam.data.formats.text import read_json
from torchaam.errors import InputError

MOST_OBJECTS = 1000  # in an image; an annotation's id is its image's times this, plus its place there
_MISSING = "missing"  # labels whose image is gone. Among the others they would stop every reader.


class LabelsText:
    """Builds the file. Each image's part is kept, so that a change to one of 20,000 is quick."""

    def __init__(self) -> None:
        self._parts: WeakKeyDictionary[Entry, tuple[bytes, bytes]] = WeakKeyDictionary()
        self._layout: Any = None

    def __call__(self, scheme: Scheme, entries: Iterable[Entry]) -> bytes:
        if self._layout != (scheme.ids, scheme.scale):
            self._layout = scheme.ids, scheme.scale
            self._parts.clear()
        present: list[tuple[bytes, bytes]] = []
        missing: list[tuple[bytes, bytes]] = []
        for entry in entries:
            if (part := self._parts.get(entry)) is None:
                part = self._parts[entry] = _part(entry, scheme)
            if part[1]:
                (missing if entry.presence == "missing" else present).append(part)
        tail = [b',\n"%b": {' % _MISSING.encode(), *_lists(missing), b"}"] if missing else []
        return b"".join([json.dumps(_head(scheme)).encode()[:-1], b",\n", *_lists(present), *tail, b"}\n"])


def is_own(path: Path) -> bool:
    """Whether the file is a project's, and not one that another tool or command wrote."""
    with read_json(path, "a labels file") as document:
        info = document.get("info") if isinstance(document, dict) else None
        return isinstance(info, dict) and coco.PROJECT in info


def read(path: Path, known: Scheme = Scheme()) -> tuple[Scheme, list[Entry]]:  # noqa: B008 (frozen)
    """A project's own file. Landmarks keep the ids that they have in `known`."""
    with read_json(path, "a project's labels file") as document:
        own, category = document["info"][coco.PROJECT], document["categories"][0]
        if own["format"] > VERSION:
            raise InputError(f"{path}: a newer torchaam saved this project; upgrade to open it")
        lines = [(first - 1, second - 1) for first, second in category["skeleton"]]
        curves = [(each["name"], each["landmarks"]) for each in own["curves"]]
        scheme = known.with_landmarks(category["keypoints"], lines, curves)
        scheme = replace(scheme, scale=checked_scale(own["mm_per_pixel"]))
        entries = []
        for lists in filter(None, (document, document.get(_MISSING))):
            by_image = defaultdict(list)
            for annotation in lists["annotations"]:
                by_image[annotation["image_id"]].append(annotation)
            entries += [_entry(image, by_image[image["id"]], scheme) for image in lists["images"]]
        if len({entry.id for entry in entries}) < len(entries):
            raise InputError(f"{path}: two images have the same id")
        return scheme, entries


def _head(scheme: Scheme) -> dict[str, Any]:
    lines = tuple((first, second) for first, second in scheme.line_indices(scheme.ids))
    curves = [{"name": name, "landmarks": list(map(scheme.ids.index, ids))} for name, ids in scheme.curves]
    own = {"format": VERSION, "curves": curves, "mm_per_pixel": scheme.scale}
    categories = coco.document([], scheme.names, lines, [], [])["categories"]
    return {"info": {"description": WRITTEN_BY, coco.PROJECT: own}, "licenses": [], "categories": categories}


def _lists(parts: list[tuple[bytes, bytes]]) -> list[bytes]:
    images, annotations = (b",\n".join([part[column] for part in parts]) for column in (0, 1))
    return [b'"images": [\n', images, b'\n],\n"annotations": [\n', annotations, b"\n]"]


def _part(entry: Entry, scheme: Scheme) -> tuple[bytes, bytes]:
    """The text of the image, and that of its annotations; both are empty if it has none."""
    records = []
    for shape in entry.accepted:
        points, hidden = shape.labels(scheme.ids)
        if not np.isnan(points).all():
            box = np.r_[np.fmin.reduce(points), np.fmax.reduce(points)]
            record = Record("", entry.path, points, box=box, size=entry.size, hidden=hidden)
            record.scale = entry.mm_per_pixel(scheme.scale) or math.nan
            record.exif = "upright" if entry.is_turned else None
            records.append(record)
    if not records:
        return b"", b""
    document = coco.document(records, [], (), [entry.name] * len(records), [entry.id] * len(records))
    image = document["images"][0] | {"fingerprint": entry.fingerprint}
    annotations = [each | {"id": entry.id * MOST_OBJECTS + each["id"]} for each in document["annotations"]]
    return json.dumps(image).encode(), ",\n".join(map(json.dumps, annotations)).encode()


def _entry(image: dict[str, Any], annotations: list[dict[str, Any]], scheme: Scheme) -> Entry:
    shapes, scale = [], None
    for annotation in annotations:
        triples = np.array(annotation["keypoints"], float).reshape(len(scheme.ids), 3)
        points = np.where(triples[:, 2:] > 0, triples[:, :2], np.nan)
        shapes.append(Shape.of_labels(scheme.ids, points, triples[:, 2] == 1))
        scale = checked_scale(annotation.get("mm_per_pixel"))
    return Entry(
        int(image["id"]),
        str(image["file_name"]),
        str(image.get("path", image["file_name"])),
        str(image.get("fingerprint", "")),
        (int(image["height"]), int(image["width"])),
        is_turned="exif" in image,
        shapes=tuple(shapes),
        scale=None if scale == scheme.scale else scale,
    )
