"""Writing a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from torchaam.data.paths import PathLike
from torchaam.data.video.pyav import import_av, thread_count
from torchaam.errors import InputError
from torchaam.files import atomic

CODECS = {".mp4": "h264", ".mov": "h264", ".mkv": "h264", ".avi": "h264", ".webm": "libvpx-vp9"}


@contextmanager
def video_encoder(path: PathLike, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB uint8 (H, W, 3) frame. All are scaled to the first one's size."""
    av, codec = import_av(), CODECS.get(Path(path).suffix.lower())
    if codec is None:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(CODECS)}")
    if not 0.01 <= rate <= 10_000:
        raise InputError(f"{path}: the frame rate must be from 0.01 to 10,000, not {rate}")
    with atomic(path) as partial, av.open(partial.absolute(), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(rate).limit_denominator(1001))
        stream.pix_fmt, stream.thread_count, count = "yuv420p", thread_count(), 0

        def append(pixels: np.ndarray) -> None:
            nonlocal count
            # Players need even sides, since colour is stored at half the size.
            pixels = np.pad(pixels, [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge")
            if not count:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, count = count, count + 1
            container.mux(stream.encode(frame))

        yield append
        if not count:
            raise InputError(f"{path}: no frames to write")
        container.mux(stream.encode())
