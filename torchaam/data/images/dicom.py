"""DICOM files, through pydicom."""

from typing import BinaryIO

import numpy as np

from torchaam.errors import InputError


class DicomFile:
    """One frame. The header is read at once, the pixels on demand."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            import pydicom
        except ImportError:
            raise InputError("DICOM needs the extra torchaam[dicom]: pip install pydicom") from None
        self._file = file
        self._tags = pydicom.dcmread(file, stop_before_pixels=True)
        self.size = int(self._tags.Rows), int(self._tags.Columns)
        if (frames := int(self._tags.get("NumberOfFrames") or 1)) > 1:
            raise InputError(f"holds {frames} frames; save the one to use as an image of its own")

    def pixels(self) -> np.ndarray:
        """(H, W) or (H, W, 3), larger where brighter."""
        from pydicom import dcmread
        from pydicom.pixels import apply_color_lut

        self._file.seek(0)
        pixels = dcmread(self._file).pixel_array
        kind = self._tags.PhotometricInterpretation
        if kind == "PALETTE COLOR":
            return apply_color_lut(pixels, self._tags)
        if kind == "MONOCHROME1":
            return 2**self._tags.BitsStored - 1 - pixels if pixels.dtype.kind == "u" else -1 - pixels
        return pixels
