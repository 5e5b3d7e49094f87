"""DICOM files, through pydicom."""

import io
import math
import struct
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from torchaam.data.images.header import Header, checked_page_count, checked_size
from torchaam.data.images.names import file_version
from torchaam.data.images.pixels import finished, inverted
from torchaam.errors import InputError

_PIXEL_KEYWORDS = {0x0010: "PixelData", 0x0008: "FloatPixelData", 0x0009: "DoubleFloatPixelData"}
_NO_OFFSETS = b"\xfe\xff\x00\xe0\0\0\0\0"  # the empty table that compressed pixel data starts with
_SQUARE = 0.005  # spacings that differ by less are one number, rounded in two ways


class _Contents(NamedTuple):
    tags: Any  # all but the pixels
    frames: int
    keyword: str = ""  # of the element that holds the pixels
    kind: str = ""  # that element's value representation
    start: int = 0  # of its value in the file
    bounds: tuple[int, ...] = ()  # of compressed frames in the file: each one's start, and the last one's end


class DicomFile:
    """Its frames are its pages. A file with none, such as a report, has 0."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._contents = file, _contents(file.name, file_version(file.name))
        self.page_count = self._contents.frames

    @property
    def interval(self) -> float | None:
        return float(self._contents.tags.get("FrameTime") or 0) / 1000 or None

    def header(self, page: int) -> Header:
        tags = self._contents.tags
        return Header(checked_size(int(tags.Rows), int(tags.Columns)), spacing=_spacing(tags, page))

    def pixels(self, page: int, shrink: int, colour: bool) -> np.ndarray:
        from pydicom.pixels import apply_color_lut

        self.header(page)  # checks the size
        tags, pixels = self._contents.tags, self._decode(page)
        if tags.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, tags)
        elif tags.PhotometricInterpretation == "MONOCHROME1":
            pixels = inverted(pixels, tags.get("BitsStored", 0))
        return finished(pixels, 1, shrink, colour)

    def _decode(self, page: int) -> np.ndarray:
        from pydicom.pixels import as_pixel_options

        from torchaam.data.images.dicom_codecs import decoder_for

        tags, _, keyword, kind, start, bounds = self._contents
        syntax = tags.file_meta.TransferSyntaxUID
        options = as_pixel_options(tags, pixel_keyword=keyword, pixel_vr=kind)
        if syntax.is_encapsulated:
            if page + 1 >= len(bounds):
                raise InputError("the file ends early, or is damaged")
            self._file.seek(bounds[page])
            frame = _NO_OFFSETS + self._file.read(bounds[page + 1] - bounds[page])
            options |= {"number_of_frames": 1, "extended_offsets": None}
            return decoder_for(syntax).as_array(frame, index=0, **options)[0]
        if syntax.is_deflated:
            return decoder_for(syntax).as_array(tags.buffer.getvalue()[start:], index=page, **options)[0]
        self._file.seek(start)
        return decoder_for(syntax).as_array(self._file, index=page, **options)[0]


@lru_cache(maxsize=16)
def _contents(name: str, version: tuple[int, ...]) -> _Contents:
    """Remembered, since tags and fragments grow with the frames, and each frame is opened on its own."""
    from pydicom import dcmread, uid

    with open(name, "rb") as file:
        # pydicom takes a file with both the preamble and the mark "DICM", or with neither.
        skipped = 4 * file.peek(6).startswith(b"DICM\x02\0")
        source: Any = io.BytesIO(file.read()[skipped:]) if skipped else file
        tags = dcmread(source, stop_before_pixels=True, force=True)
        is_implicit, is_little = tags.original_encoding
        if not tags.file_meta.get("TransferSyntaxUID"):
            explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
            tags.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
        syntax = tags.file_meta.TransferSyntaxUID
        sop_class = tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID")
        if "Rows" not in tags and sop_class and "Image" not in sop_class.name:
            return _Contents(tags, 0)
        if syntax.is_deflated:
            source, skipped = tags.buffer, 0
        element = source.read(8)
        if len(element) < 8 or "Rows" not in tags:
            raise InputError("holds no pixels, or ends before them")
        _, number, kind = struct.unpack("<HH2s2x" if is_little else ">HH2s2x", element)
        is_explicit = kind in (b"OB", b"OW", b"OF", b"OD", b"UN") and not syntax.is_implicit_VR
        source.read(4 * is_explicit)  # the length, which is then not within the first 8 bytes
        count = checked_page_count(max(1, int(tags.get("NumberOfFrames") or 1)))
        start = file.seek(source.tell() + skipped)
        bounds = _frame_bounds(file, count) if syntax.is_encapsulated else ()
        return _Contents(tags, count, _PIXEL_KEYWORDS[number], "OW" if kind == b"OW" else "OB", start, bounds)


def _frame_bounds(file: BinaryIO, count: int) -> tuple[int, ...]:
    """A compressed frame is one or more fragments (DICOM PS3.5, A.4)."""
    from pydicom.encaps import parse_basic_offsets

    offsets = parse_basic_offsets(file)
    first = position = file.tell()
    fragments = []  # where each lies, and how its data begins
    while len(item := file.read(10)) == 10 and item.startswith(_NO_OFFSETS[:4]):
        fragments.append((position, item[8:]))
        position = file.seek(position + 8 + int.from_bytes(item[4:8], "little"))
    if count == 1:
        starts = [first]
    elif len(fragments) == count:
        starts = [start for start, _ in fragments]
    elif offsets:
        starts = [first + offset for offset in offsets if first + offset < position]
    else:  # every frame begins with the same marker
        starts = [start for start, marker in fragments if marker == fragments[0][1]]
    end = file.seek(0, 2)
    return tuple(bound for bound in (*starts, position) if bound <= end)


def _spacing(tags: Any, page: int) -> tuple[float, float] | None:
    """Millimetres per pixel across and down, if the file gives them."""
    try:
        down, across = map(float, _stored_spacing(tags, page))
    except (TypeError, ValueError, IndexError):  # a malformed tag must not make the pixels unreadable
        return None
    if math.isclose(down, across, rel_tol=_SQUARE):
        down = across = (down + across) / 2
    return (across, down) if 0 < across < math.inf and 0 < down < math.inf else None


def _stored_spacing(tags: Any, page: int) -> Any:
    """Between rows and between columns. What was measured in the patient goes before the detector's own."""
    for name, index in (("PerFrameFunctionalGroupsSequence", page), ("SharedFunctionalGroupsSequence", 0)):
        for measures in tags[name][index].get("PixelMeasuresSequence", []) if tags.get(name) else []:
            if spacing := measures.get("PixelSpacing"):
                return spacing
    if spacing := tags.get("PixelSpacing"):
        return spacing
    if spacing := tags.get("ImagerPixelSpacing") or tags.get("NominalScannedPixelSpacing"):
        magnification = tags.get("EstimatedRadiographicMagnificationFactor") or 1
        return [side / magnification for side in spacing]
    regions = {
        (10 * region.get("PhysicalDeltaY"), 10 * region.get("PhysicalDeltaX"))
        for region in tags.get("SequenceOfUltrasoundRegions", [])
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3  # centimetres
    }
    return regions.pop() if len(regions) == 1 else None
