"""From a file's coordinates to those of the upright image."""

import numpy as np

from torchaam.data.formats.record import Record
from torchaam.data.images import Header
from torchaam.data.images.orientation import turn_box, turn_points
from torchaam.data.shapes import overshoot
from torchaam.errors import InputError


def labelled_pixels(record: Record, header: Header, origin: float, usual: str | None) -> str:
    """Whether a turned photograph was labelled "stored" or "upright". The format's way is `usual`."""
    sizes = {"stored": header.stored, "upright": header.upright}
    if header.stored != header.upright and record.size in sizes.values():
        return "stored" if record.size == header.stored else "upright"
    pixels = record.exif or usual
    if pixels is not None:
        outside = {
            name: (overshoot(_in_pixels(record, size, origin)[None], np.array([size])) > 0.01).any()
            for name, size in sizes.items()
        }
        if record.exif or not outside[pixels] or all(outside.values()):
            return pixels
    raise InputError(
        f"{record.source}: the image is turned by EXIF, and it is unclear which way it was labelled; "
        "set exif=upright (as viewers show it) or exif=stored"
    )


def make_upright(record: Record, header: Header, origin: float, pixels: str) -> None:
    """Convert the record's points and box, which were made on the "stored" or "upright" `pixels`."""
    size = header.stored if pixels == "stored" else header.upright
    if record.size not in (None, header.stored, header.upright):
        assert record.size is not None
        raise InputError(
            f"{record.source}: labelled on an image of {record.size[1]}x{record.size[0]}, "
            f"but {record.image} is {size[1]}x{size[0]}"
        )
    record.points = _in_pixels(record, size, origin)
    if record.box is not None:
        record.box = record.box - origin
    if pixels == "stored" and header.orientation != 1:
        record.points = turn_points(record.points, size, header.orientation)
        if record.box is not None:
            record.box = turn_box(record.box, size, header.orientation)


def _in_pixels(record: Record, size: tuple[int, int], origin: float) -> np.ndarray:
    points = (record.points * size[::-1] if record.fractions else record.points) - origin
    if record.y_axis == "up":
        points[:, 1] = size[0] - points[:, 1]
    return points
