"""What the XML formats share."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from torchaam.data.formats.text import parse_numbers, read_text
from torchaam.errors import InputError

_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")


def read_xml(path: Path) -> ElementTree.Element:
    try:
        # imglab copies file names in byte for byte, unescaped, whatever encoding it declares.
        return ElementTree.fromstring(_BARE_AMPERSAND.sub("&amp;", read_text(path).lstrip()))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error})") from None


def attribute_numbers(element: ElementTree.Element, source: str, *keys: str) -> np.ndarray:
    return attribute_rows([element], source, *keys)[0]


def attribute_rows(elements: list[ElementTree.Element], source: str, *keys: str) -> np.ndarray:
    """(elements, keys), for elements of one kind."""
    values = parse_numbers([element.get(key, "") for element in elements for key in keys], source)
    if np.isnan(values).any():
        raise InputError(f"{source}: a <{elements[0].tag}> lacks one of {', '.join(keys)}")
    return values.reshape(len(elements), len(keys))


def declared_size(image: ElementTree.Element, source: str) -> tuple[int, int] | None:
    if not (image.get("height") and image.get("width")):
        return None
    height, width = attribute_numbers(image, source, "height", "width")
    return int(height), int(width)
