"""labelme's JSON: the shapes of one image. Those with the same group_id are of one object."""

from pathlib import Path

import numpy as np

from torchaam.data.formats.drawn import Drawing, Point
from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.text import read_json


def read(path: Path) -> list[Record]:
    with read_json(path, "a labelme file") as document:
        blank, drawing = Record(str(path), str(document["imagePath"]), no_points()), Drawing()
        if document.get("imageHeight") and document.get("imageWidth"):
            blank.size = int(document["imageHeight"]), int(document["imageWidth"])
        for shape in document["shapes"]:
            kind, group = str(shape.get("shape_type") or "polygon").strip().lower(), shape.get("group_id")
            points = [(x, y) for x, y in shape["points"]]
            if kind in ("point", "points"):
                drawing.add_points(group, (Point(str(shape["label"]).strip(), x, y) for x, y in points))
            elif kind == "rectangle":
                drawing.add_box(group, np.array(points, float))
            else:
                drawing.others.add(kind)
        return drawing.records(blank, "give each object's points a Group ID of their own")
