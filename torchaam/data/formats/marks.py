"""Conventions that formats share: placeholders for missing points, and the remarks that torchaam adds."""

import re

import numpy as np

from torchaam.data.formats.record import Record

_MARK = re.compile(r"(?:^|[;#])\s*(?:exif (stored|upright)|ok\s*=\s*([01]))\s*(?=;|$)", re.IGNORECASE)
_FURTHER_OBJECT = re.compile(r"#([0-9]{1,9})$")
NUDGE = 1e-5  # far below a label's precision, and enough to tell a real 0,0 from a placeholder


def like_placeholders(points: np.ndarray, origin: float = 0) -> np.ndarray:
    """(...,): which of `points` (..., 2) are values that tools write for "missing".

    These have one whole number for both x and y: the first pixel, 0, a negative one, 999, or 9999 and above.
    """
    x, y = points[..., 0], points[..., 1]
    return (x == y) & (x == np.round(x)) & ((x <= origin) | (x == 999) | (x >= 9999))


def read_marks(remark: str, record: Record) -> str:
    """Apply torchaam's marks in `remark` to `record`, and return the rest of it."""
    for exif, ok in _MARK.findall(remark):
        record.exif = exif.lower() or record.exif
        record.ok = record.ok and ok != "0"
        record.exact_image |= bool(ok) and not record.optional_image  # a prediction says where its image is
    return _MARK.sub("", remark)


def marks(record: Record) -> list[str]:
    """What .pts and .tps have no field for. Join them with semicolons."""
    found = [f"exif {record.exif}"] if record.exif else []
    return [*found, f"ok={record.ok:d}"] if record.score is not None or not record.ok else found


def split_number(name: str) -> tuple[str, int]:
    """The image and the number of its object: `a#2` is the second object of `a`."""
    match = _FURTHER_OBJECT.search(name)
    return (name[: match.start()], int(match[1])) if match else (name, 1)


def with_number(name: str, number: int) -> str:
    return f"{name}#{number}" if number > 1 or _FURTHER_OBJECT.search(name) else name
