"""Label Studio's JSON: a list of tasks, whose keypoints are in per cent of the image's sides."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from torchaam.data.formats.drawn import Drawing, Point
from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.text import read_json
from torchaam.data.images import IMAGE_SUFFIXES
from torchaam.data.paths import suffix_of

_TO_GROUP = "drag each object's points onto its box in the list of regions"
_LOCAL_FILE = "/data/local-files/?d="
_UPLOAD = re.compile(r".*/upload/\d+/[0-9a-f]{8}-(.+)")  # an uploaded file gets a random prefix


def read(path: Path) -> list[Record]:
    with read_json(path, "a Label Studio export in its format JSON") as tasks:
        records = []
        for position, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
            source = f"{path}, task {task.get('id', position)}"
            # The browser shows a photograph upright, whatever size the file declares.
            blank = Record(source, _image(task["data"]), no_points(), fractions=True, exif="upright")
            annotations = task["completions"] if "completions" in task else task["annotations"]
            drawings = [_drawing(each["result"]) for each in annotations if not each.get("was_cancelled")]
            objects = [r for drawing in drawings or [Drawing()] for r in drawing.records(blank, _TO_GROUP)]
            for record in objects if len(drawings) > 1 else ():
                record.number = 1  # two people may draw the same objects in another order
            records += objects
        return records


def _image(data: dict[str, Any]) -> str:
    """The file in a task's address. Nothing is fetched from there."""
    addresses = [str(value).rpartition(_LOCAL_FILE)[2].partition("?")[0] for value in data.values()]
    images = [address for address in addresses if suffix_of(address) in IMAGE_SUFFIXES]
    if len(images) != 1:
        raise ValueError(f"a task names {len(images)} images, not one")
    upload = _UPLOAD.fullmatch(images[0])
    return unquote(upload[1] if upload else images[0])


def _drawing(regions: list[dict[str, Any]]) -> Drawing:
    """A point belongs to the box that is its parent, or that a relation joins it to."""
    regions = [each | {"type": str(each["type"]).strip().lower()} for each in regions]
    boxes = {each.get("id"): each["value"] for each in regions if each["type"].startswith("rectangle")}
    relations = [(each["from_id"], each["to_id"]) for each in regions if each["type"] == "relation"]
    related = {point: box for pair in relations for point, box in (pair, pair[::-1]) if box in boxes}
    drawing = Drawing()
    for region in regions:
        if region["type"] == "keypointlabels":
            value, group = region["value"], region.get("parentID") or related.get(region.get("id"))
            label = " ".join(value["keypointlabels"])
            drawing.add_points(group, [Point(label, float(value["x"]) / 100, float(value["y"]) / 100)])
        elif region["type"].startswith(("polygon", "ellipse", "brush", "keypoint")):
            drawing.others.add(region["type"])
    for key, box in boxes.items():
        if not box.get("rotation"):
            corners = np.array([(box["x"], box["y"]), (box["width"], box["height"])], float).cumsum(axis=0)
            drawing.add_box(key if key in drawing.points else None, corners / 100)
    return drawing
