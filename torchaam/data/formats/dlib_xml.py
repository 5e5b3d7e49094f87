"""The XML of dlib and its imglab tool: images, their boxes, and named parts in each."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np

from torchaam.data.formats.marks import read_marks
from torchaam.data.formats.record import WRITTEN_BY, Record, no_points, numbered
from torchaam.data.formats.text import one_line
from torchaam.data.formats.xml_text import attribute_numbers, attribute_rows, declared_size, read_xml
from torchaam.data.paths import natural_key
from torchaam.errors import InputError

_PREDICTED = " from predictions"


def read(path: Path) -> list[Record]:
    root = read_xml(path)
    images = root.findall("{*}images/{*}image")
    if not images:
        raise InputError(f"{path}: not a dlib dataset: it has no <images> with an <image>")
    parts = sorted({_name(part) for part in root.iterfind(".//{*}part")}, key=natural_key)
    order, names = {part: index for index, part in enumerate(parts)}, _without_numbers(parts)
    comment = root.findtext("{*}comment") or ""
    exif = "stored" if "imglab" in comment else None  # imglab does not look at EXIF
    records = []
    for image in images:
        file = image.get("file", "")
        source = f"{path}, image {file!r}"
        size = declared_size(image, source)
        boxes = image.findall("{*}box")
        if not boxes:
            records.append(Record(source, file, no_points()))
        for number, box in enumerate(boxes, 1):
            record = Record(f"{source}, box {number}" if len(boxes) > 1 else source, file, no_points())
            records.append(record)
            if box.find("{*}part") is None:
                continue
            if box.get("ignore", "0").strip().lower() not in ("0", "false"):
                record.ok = False
                continue
            points = _points(box.findall("{*}part"), order, source)
            left, top, width, height = attribute_numbers(box, source, "left", "top", "width", "height")
            record.box = np.array([left, top, left + width - 1, top + height - 1])
            record.points, record.names, record.size = points, names, size
            record.exif, record.literal = exif, comment.startswith(WRITTEN_BY)
            record.number = number if record.literal else 1
            record.exact_image = comment.startswith(WRITTEN_BY + _PREDICTED)
            read_marks(comment, record)
    return records


def _points(parts: list[ElementTree.Element], order: dict[str, int], source: str) -> np.ndarray:
    """(P, 2), NaN for the parts that a box lacks."""
    names, points = [_name(part) for part in parts], np.full((len(order), 2), np.nan)
    if len(set(names)) < len(names):
        raise InputError(f"{source}: a box has the part {Counter(names).most_common(1)[0][0]!r} twice")
    points[[order[name] for name in names]] = attribute_rows(parts, source, "x", "y")
    return points


def _name(part: ElementTree.Element) -> str:
    name = part.get("name", "").strip()
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def _without_numbers(parts: list[str]) -> list[str]:
    """Undo the numbering that `dumps` puts before names."""
    matches = [match for part in parts if (match := re.fullmatch(r"\d+:(.*)", part))]
    return [match[1] for match in matches] if len(matches) == len(parts) else parts


def dumps(records: list[Record], names: list[str]) -> Iterator[str]:
    # dlib orders parts by name, as text, so each name starts with its padded index.
    parts = [str(index).zfill(max(2, len(str(len(names) - 1)))) for index in range(len(names))]
    if names != numbered(len(names)):
        parts = [_quoted(f"{part}:{name}") for part, name in zip(parts, names)]
    by_image: dict[str, list[Record]] = {}
    for record in records:
        by_image.setdefault(record.image, []).append(record)
    kind = WRITTEN_BY + (_PREDICTED if any(record.score is not None for record in records) else "")
    comment = "; ".join([kind, *{f"exif {record.exif}" for record in records if record.exif}])
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<dataset>\n<comment>{comment}</comment>\n<images>\n'
    for image, objects in by_image.items():
        assert objects[0].size is not None
        height, width = objects[0].size
        yield f'  <image file="{_quoted(image)}" width="{width}" height="{height}">\n'
        for record in objects:
            assert record.box is not None
            left, top, right, bottom = map(round, record.box.tolist())
            extent = f'width="{right - left + 1}" height="{bottom - top + 1}"'
            ignore = "" if record.ok else ' ignore="1"'
            yield f'    <box top="{top}" left="{left}" {extent}{ignore}>\n'
            for part, (x, y) in zip(parts, record.points.tolist()):
                if x == x:
                    yield f'      <part name="{part}" x="{round(x)}" y="{round(y)}"/>\n'
            yield "    </box>\n"
        yield "  </image>\n"
    yield "</images>\n</dataset>\n"


def _quoted(text: str) -> str:
    return escape(one_line(text), {'"': "&quot;"})
