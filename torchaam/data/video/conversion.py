"""From a decoder's frames to upright arrays."""

from typing import Any

import numpy as np

from torchaam.data.images.header import MAX_PIXELS, checked_size
from torchaam.data.video.pyav import import_av, thread_count

_NEUTRAL = 128  # the chroma of every grey
# Formats with a plane of 8-bit luma, and after it only planes of chroma.
_PLANAR = {"gray", *(f"yuv{full}{layout}p" for full in ("", "j") for layout in (411, 420, 422, 440, 444))}


class Converter:
    """Takes av.VideoFrames. `aspect` is a stored pixel's width over its height.

    With `grey_as_grey`, a frame that has no colour is (H, W). Most cameras for animals record such frames,
    and taking them to RGB and back can take longer than decoding them.
    """

    def __init__(self, aspect: float, grey_as_grey: bool) -> None:
        self._aspect, self._grey_as_grey = aspect, grey_as_grey
        self._scaler, self._threads = import_av().video.reformatter.VideoReformatter(), thread_count()
        self._tones: dict[tuple[Any, ...], bytes] = {}

    def __call__(self, frame: Any) -> np.ndarray:
        checked_size(frame.height, frame.width)
        width = round(frame.width * self._aspect)
        if not 2 <= width <= MAX_PIXELS // frame.height:  # the aspect is nonsense
            width = frame.width
        # FFmpeg has no quick way to RGB from chroma at full size. Three copies of the grey take half as long.
        is_grey_quicker = self._grey_as_grey or frame.format.name.endswith("444p")
        if is_grey_quicker and width == frame.width and _is_grey(frame):
            luma = _values(frame.planes[0])
            pixels = np.ndarray(luma.shape, np.uint8, bytearray(luma.data).translate(self._tones_of(frame)))
            pixels = pixels if self._grey_as_grey else np.stack([pixels] * 3, 2)
        else:
            is_deep = frame.format.components[0].bits > 8 and len(frame.format.components) == 1
            pixels = self._converted(frame, width, "gray16le" if is_deep else "rgb24")
        return _upright(pixels, frame)

    def _converted(self, frame: Any, width: int, form: str) -> np.ndarray:
        return self._scaler.reformat(frame, width, format=form, threads=self._threads).to_ndarray()

    def _tones_of(self, frame: Any) -> bytes:
        """The grey that each luma has in RGB, read off a ramp. FFmpeg's own grey rounds in another way."""
        key = frame.format.name, frame.color_range, frame.colorspace
        if key not in self._tones:
            ramp = import_av().VideoFrame(256, 4, frame.format.name)
            ramp.color_range, ramp.colorspace = key[1:]
            for index, plane in enumerate(ramp.planes):
                _values(plane)[:] = _NEUTRAL if index else np.arange(256)
            self._tones[key] = self._converted(ramp, 256, "rgb24")[0, :, 1].tobytes()
        return self._tones[key]


def _values(plane: Any) -> np.ndarray:
    """(H, W): the plane's bytes in place."""
    return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]


def _is_grey(frame: Any) -> bool:
    if frame.format.name not in _PLANAR:
        return False
    # As bytes: NumPy's comparisons give up the GIL, and the decoding thread would have to wait for it again.
    return all(
        each.data.tobytes() == bytes([_NEUTRAL]) * each.size for each in map(_values, frame.planes[1:])
    )


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """Phones store frames as the sensor lies, with a matrix that turns them for display."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5]  # shown x = a x + c y, and y = b x + d y
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)
