"""Which columns of a plain CSV hold landmarks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from torchaam.data.formats.table import plain_title, unescape
from torchaam.errors import InputError

# Ways to title a coordinate. The first that gives three landmarks is taken.
_NUMBERED, _SUFFIXED, _PREFIXED, _RUN_TOGETHER = _STYLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<axis>[xy])[ _.-]?(?P<name>\d{1,9})",
        r"(?P<name>.+?)[ _.-](?P<axis>[xy])",
        r"(?P<axis>[xy])[ _.-](?P<name>.+)",
        r"(?P<name>.+?)(?P<axis>[xy])",
    )
]
# Pairs of x and y that describe a box or the image, by their names without punctuation.
_NO_LANDMARK = re.compile(
    r".*(bbox|boundingbox).*|(face|object|head)?(box|bb|roi|rect|crop)(min|max|cent(er|re)|size)?|min|max"
    r"|(image|img|pixel|voxel|crop|roi)?(size|scale|spacing|resolution|res|dpi|offset|shift)|image|img"
    r"|(image|img|crop|roi|box)origin|(mm|cm|um|px|pixels?)per(mm|cm|um|inch|px|pixel)"
)
VISIBILITY = ("v", "vis", "visible", "visibility", "isvisible", "valid", "present", "labelled", "labeled")
_Found = dict[str, list[tuple[str, int]]]  # per name, the axis and index of its columns


class Layout(NamedTuple):
    names: list[str]
    coordinates: list[int]  # the columns of x, y, x, y and so on
    visibility: list[int | None]  # per landmark, the column that says whether it is labelled
    unused: list[str]  # titles that look like coordinates, but are no landmark's


def is_header(cells: list[str]) -> bool:
    return _style(cells) is not None


def layout(header: list[str], where: object) -> Layout:
    """Of a `header` that `is_header` accepts."""
    style = _style(header)
    assert style is not None
    found = _landmarks(header, style)
    if style is _NUMBERED:
        found = dict(sorted(found.items(), key=lambda item: int(item[0])))
    coordinates = []
    for name, axes in found.items():
        if sorted(axis for axis, _ in axes) != ["x", "y"]:
            raise InputError(f"{where}: landmark {name!r} needs one x and one y column")
        coordinates += [index for _, index in sorted(axes)]
    plain = [plain_title(cell) for cell in header]
    first = plain_title(next(iter(found)))
    if first and {f"z{first}", f"{first}z"} & set(plain):
        raise InputError(f"{where}: has z columns; only 2D landmarks are read")
    visibility = _visibility(plain, list(found), coordinates)
    taken, styles = {*coordinates, *visibility}, {_NUMBERED, _SUFFIXED, _PREFIXED, style}
    paired = {index for axes in _landmarks(header, _RUN_TOGETHER).values() for _, index in axes}
    unused = [
        cell
        for index, cell in enumerate(header)
        if index not in taken and (index in paired or any(each.fullmatch(unescape(cell)) for each in styles))
    ]
    return Layout(list(found), coordinates, visibility, unused)


def _style(header: Sequence[str]) -> re.Pattern[str] | None:
    for style in _STYLES:
        if sum(len(axes) > 1 for axes in _landmarks(header, style).values()) >= 3:
            return style
    return None


def _landmarks(header: Sequence[str], style: re.Pattern[str]) -> _Found:
    found: _Found = {}
    for index, cell in enumerate(header):
        if match := style.fullmatch(unescape(cell)):
            found.setdefault(match["name"], []).append((match["axis"].lower(), index))
    if style is _NUMBERED or not found:
        return found
    titles = {plain_title(cell) for cell in header}
    return {
        name: axes
        for name, axes in found.items()
        if not _is_box_or_image(plain_title(name), titles)
        and (len(axes) > 1 or style is not _RUN_TOGETHER)  # "index" and "quality" are not coordinates
    }


def _is_box_or_image(name: str, titles: set[str]) -> bool:
    def has(*words: str) -> bool:
        return any(name + word in titles or word + name in titles for word in words)

    if f"likelihood{name}" in titles:  # a model's landmark, such as a bird's crop
        return False
    return bool(_NO_LANDMARK.fullmatch(name)) or (bool(name) and has("w", "width") and has("h", "height"))


def _visibility(plain: list[str], names: list[str], coordinates: list[int]) -> list[int | None]:
    """A column that carries the landmark's name, else the one after its y, else one for the whole object."""
    used = set(coordinates)
    index_of = {title: index for index, title in enumerate(plain) if index not in used}
    following = [y + 1 for y in coordinates[1::2]]
    # pandas numbers a repeated title: visible, visible.1, visible.2.
    if all(at < len(plain) and plain[at].rstrip("0123456789") in VISIBILITY for at in following):
        return [*following]
    whole = next((index_of[word] for word in VISIBILITY[1:] if word in index_of), None)
    columns = []
    for name in map(plain_title, names):
        titles = [title for word in VISIBILITY for title in (name + word, word + name)]
        columns.append(next((index_of[title] for title in titles if title in index_of), whole))
    return columns
