"""The XML that CVAT exports as "CVAT for images": skeletons, or points that are grouped into objects."""

import math
import re
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from xml.etree.ElementTree import Element

from torchaam.data.formats.drawn import Drawing, Point
from torchaam.data.formats.lines import parse_lines
from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.text import is_off, parse_number
from torchaam.data.formats.xml_text import attribute_numbers, declared_size, read_xml
from torchaam.errors import InputError

_TO_GROUP = "group each object's points (key G), or use skeletons"
_SVG_ATTRIBUTE = re.compile(r'\bdata-([\w-]{1,20})="([^"]*)"')


def read(path: Path) -> list[Record]:
    root = read_xml(path)
    if not (images := root.findall("image")):
        raise InputError(f'{path}: has no <image>; in CVAT, export the task as "CVAT for images 1.1"')
    labels = root.findall("meta//label")
    order = list(dict.fromkeys(label.findtext("name", "").strip() for label in labels))
    edges = [edge for label in labels for edge in _edges(label.findtext("svg", ""))]
    records = []
    for image in images:
        source = f"{path}, image {image.get('name', '')!r}"
        blank = Record(source, image.get("name", ""), no_points(), size=declared_size(image, source))
        records += _drawing(image, source).records(blank, _TO_GROUP, order)
    for record in records:  # the edges of the task's other skeletons are no mistake, and get no note
        record.lines, _ = parse_lines(edges, {name: index for index, name in enumerate(record.names or ())})
    return records


def _drawing(image: Element, source: str) -> Drawing:
    drawing = Drawing()
    for shape in image:
        group = _group(shape)
        if shape.tag == "points":
            drawing.add_points(group, _points(shape, source))
        elif shape.tag == "box":
            corners = attribute_numbers(shape, source, "xtl", "ytl", "xbr", "ybr")
            drawing.add_box(group, corners.reshape(2, 2))
        elif shape.tag not in ("skeleton", "tag"):
            drawing.others.add(shape.tag)
    skeletons = image.findall("skeleton")
    for skeleton in skeletons:
        group = _group(skeleton)
        # A skeleton is always an object of its own. Its group only tells which box is its.
        is_shared = group in drawing.points or (group is None and len(skeletons) > 1)
        points = (point for each in skeleton.iterfind("points") for point in _points(each, source))
        drawing.add_points(skeleton if is_shared else group, points)
    return drawing


def _group(shape: Element) -> str | None:
    return None if shape.get("group_id") == "0" else shape.get("group_id")


def _points(shape: Element, source: str) -> Iterator[Point]:
    is_placed, is_in_view = is_off(shape.get("outside", "0")), is_off(shape.get("occluded", "0"))
    for pair in shape.get("points", "").split(";"):
        cells = pair.split(",") if is_placed else []
        if is_placed and len(cells) != 2:
            raise InputError(f"{source}: expected x,y, found {pair[:40]!r}")
        x, y = [parse_number(cell, source) for cell in cells] or (math.nan, math.nan)
        yield Point(shape.get("label", "").strip(), x, y, not is_in_view)


def _edges(svg: str) -> list[tuple[str | None, str | None]]:
    """The pairs of names that a skeleton's picture joins."""
    parts = [dict(_SVG_ATTRIBUTE.findall(tag)) for tag in svg.split("<")]
    names = {part.get("node-id"): unescape(part["label-name"]) for part in parts if "label-name" in part}
    return [(names.get(p["node-from"]), names.get(p.get("node-to"))) for p in parts if "node-from" in p]
