"""From a file's coordinates to those of the upright image."""

from dataclasses import replace

import numpy as np

from torchaam.data.formats.record import Record
from torchaam.data.images import Header
from torchaam.data.images.orientation import turn_box, turn_points
from torchaam.data.shapes import overshoot
from torchaam.errors import InputError

_OUTSIDE = 0.01  # of the image's side: labels further out than this were not made on it


def labelled_pixels(record: Record, header: Header, origin: float, usual: str | None) -> str:
    """Whether a turned photograph was labelled "stored" or "upright". The format's custom is `usual`.

    Only a quarter turn leaves evidence: a declared size, or labels that fit one way alone. Evidence against
    the custom decides nothing: Label Studio declares the stored size, but labels the upright image.
    """
    if record.exif:
        return record.exif
    if header.stored != header.upright and usual is not None:
        sizes = {"stored": header.stored, "upright": header.upright}
        if record.size in (header.upright, sizes[usual]):
            return "upright" if record.size == header.upright else usual
        if [pixels for pixels, size in sizes.items() if _fits(record, size, origin)] == [usual]:
            return usual
    raise InputError(
        f"{record.source}: the image is turned or mirrored by EXIF, and the file does not say which way it "
        "was labelled; set exif=upright (as viewers show it) or exif=stored (as dlib and menpo read it)"
    )


def _fits(record: Record, size: tuple[int, int], origin: float) -> bool:
    points = _in_pixels(record.points, record, size, origin)
    return not (overshoot(points[None], np.array([size])) > _OUTSIDE).any()


def make_upright(record: Record, header: Header, origin: float, pixels: str) -> None:
    """Convert the record's points, curves and box, which were made on the "stored" or "upright" `pixels`."""
    size = header.stored if pixels == "stored" else header.upright
    if record.size is not None and record.size not in (header.stored, header.upright):
        raise InputError(
            f"{record.source}: labelled on an image of {record.size[1]}x{record.size[0]}, "
            f"but {record.image} is {size[1]}x{size[0]}"
        )
    orientation = header.orientation if pixels == "stored" else 1

    def converted(points: np.ndarray) -> np.ndarray:
        points = _in_pixels(points, record, size, origin)
        return points if orientation == 1 else turn_points(points, size, orientation)

    record.points = converted(record.points)
    if record.extras.curves is not None:
        record.extras = replace(record.extras, curves=converted(record.extras.curves))
    if record.box is not None:
        left, top, right, bottom = _in_pixels(record.box.reshape(2, 2), record, size, origin).ravel()
        record.box = np.array(
            [left, bottom, right, top] if record.y_axis == "up" else [left, top, right, bottom]
        )
        if orientation != 1:
            record.box = turn_box(record.box, size, orientation)


def _in_pixels(points: np.ndarray, record: Record, size: tuple[int, int], origin: float) -> np.ndarray:
    points = (points * size[::-1] if record.fractions else points) - origin
    if record.y_axis == "up":
        points[:, 1] = size[0] - points[:, 1]
    return points
