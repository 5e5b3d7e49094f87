"""Signs of damage in a packet's bytes that decoders overlook.

A lost disk sector or an unfinished download leaves zeros, which an arithmetic decoder takes for data.
"""

import re
from collections.abc import Iterator

ZEROS = bytes(8)
# Codecs whose packets never start with that many zeros, as an uncompressed black frame does.
CHECKED = ("h264", "hevc", "vp8", "vp9", "av1", "mjpeg", "mpeg2video", "mpeg4")
_SECTOR = bytes(512)  # more zeros than VP8 or VP9 write even for a blank 4K frame
_START_CODE = re.compile(b"\0\0\1")
# Whether a NAL unit with this first byte holds part of a picture (H.264 table 7-1, H.265 table 7-1).
_IS_SLICE = {"h264": lambda byte: 1 <= byte & 31 <= 5, "hevc": lambda byte: byte >> 1 & 63 < 32}


def has_zeroed_stretch(data: bytes, codec: str) -> bool:
    """Zeros at the end do not count, since some encoders pad with them."""
    if codec in ("vp8", "vp9"):
        return _SECTOR in data.rstrip(b"\0")
    # H.264 and H.265 forbid three zero bytes in a row inside a slice.
    if codec not in _IS_SLICE or ZEROS not in data:
        return False
    return any(unit and _IS_SLICE[codec](unit[0]) and ZEROS in unit.rstrip(b"\0") for unit in _units(data))


def _units(data: bytes) -> list[bytes]:
    """NAL units either follow their lengths, as in MP4, or lie between start codes."""
    counted = list(_counted_units(data))
    return counted if sum(map(len, counted)) + 4 * len(counted) == len(data) else _START_CODE.split(data)


def _counted_units(data: bytes) -> Iterator[bytes]:
    at = 4
    while at <= len(data) and at + (size := int.from_bytes(data[at - 4 : at])) <= len(data):
        yield data[at : at + size]
        at += size + 4
