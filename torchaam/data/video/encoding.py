"""Writing a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.paths import PathLike
from torchaam.data.video.pyav import import_av, thread_count
from torchaam.errors import InputError
from torchaam.files import atomic

CODECS = {".mp4": "h264", ".mov": "h264", ".mkv": "h264", ".avi": "h264", ".webm": "libvpx-vp9"}
_H264 = {"preset": "veryfast", "crf": "21"}  # as true to the frames as the default, in under half the time
_TICKS = 20  # to a frame, so that times at a variable rate are kept to a fortieth of one


@contextmanager
def video_encoder(path: PathLike, rate: float) -> Iterator[Callable[..., None]]:
    """Yield `append(pixels, time=None)`, which takes RGB uint8 (H, W, 3) and scales it to the first's size.

    `time` is in seconds. Without it, a frame follows the one before at `rate`.
    """
    av, codec = import_av(), CODECS.get(Path(path).suffix.lower())
    if codec is None:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(CODECS)}")
    if not 0.01 <= rate <= 10_000:
        raise InputError(f"{path}: the frame rate must be from 0.01 to 10,000, not {rate}")
    with atomic(path) as partial, av.open(partial.absolute(), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(rate).limit_denominator(1001))
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = "yuv420p", thread_count()
        encoder.options = _H264 if codec == "h264" else {}
        step = 1 if container.format.name == "avi" else _TICKS  # AVI stores a chunk for every tick
        tick = encoder.time_base = 1 / (encoder.framerate * step)
        last: int | None = None

        def write(frame: Any) -> None:
            for packet in stream.encode(frame):
                packet.duration = step  # or the last frame would last one tick
                container.mux(packet)

        def append(pixels: np.ndarray, time: float | None = None) -> None:
            nonlocal last
            # Players need even sides, since colour is stored at half the size.
            pixels = np.pad(pixels, [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge")
            if last is None:
                encoder.height, encoder.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            if time is None:
                last = 0 if last is None else last + step
            else:  # an encoder refuses times that do not rise
                last = max(round(time / tick), 0 if last is None else last + 1)
            frame.pts, frame.time_base = last, tick
            write(frame)

        yield append
        if last is None:
            raise InputError(f"{path}: no frames to write")
        write(None)
