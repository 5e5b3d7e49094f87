"""Reading frames from a video or a folder, and writing a video."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchaam.data.images import find_images
from torchaam.data.paths import PathLike, relative_names
from torchaam.errors import InputError
from torchaam.files import atomic

USUAL_RATE = 25.0  # frames a second, where the source does not say
_CODECS = {".mp4": "h264", ".mov": "h264", ".mkv": "h264", ".avi": "h264", ".webm": "libvpx-vp9"}


class Frame(NamedTuple):
    name: str  # the file's in a folder; in a video, the frame's number from 0
    time: float  # seconds from the first frame
    image: np.ndarray | Path  # upright; from a video, RGB (H, W, 3), or uint16 (H, W) for deep grey


class FrameRecord(NamedTuple):
    number: int
    name: str
    time: float
    image: np.ndarray | Path | None
    problem: str


def all_frames(path: PathLike, start: int = 0, square_pixels: bool = True) -> Iterator[FrameRecord]:
    for number, frame in enumerate(read_frames(path)):
        if number >= start:
            yield FrameRecord(number, *frame, "")


def frame_count(path: PathLike) -> int | None:
    if not _is_file(path):
        return len(find_images(path))
    with _video_stream(path) as stream:
        return stream.frames or None


def read_frames(path: PathLike) -> Iterator[Frame]:
    """One at a time, from a video file, or from a folder's or a glob's images in natural order."""
    if not _is_file(path):
        if Path(path).suffix.lower() in _CODECS and not os.path.isdir(path):
            raise InputError(f"{path}: no such file")
        files = find_images(path)
        for index, (name, file) in enumerate(zip(relative_names(files), files)):
            yield Frame(name, index / USUAL_RATE, file)
        return
    with _video_stream(path) as stream:
        rate, first, index = _rate(stream), None, -1
        for index, frame in enumerate(stream.container.decode(stream)):
            # AVI has no display times, and FFmpeg's guesses come out of order.
            is_timed = frame.time is not None and stream.container.format.name != "avi"
            time = frame.time if is_timed else index / rate
            first = time if first is None else first
            yield Frame(str(index), time - first, _upright(frame))
        if index < 0:
            raise InputError(f"{path}: the video has no frames")


def frame_rate(path: PathLike) -> float:
    """Frames a second."""
    if not _is_file(path):
        return USUAL_RATE
    with _video_stream(path) as stream:
        return _rate(stream)


@contextmanager
def video_encoder(path: PathLike, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB uint8 (H, W, 3) frame. All are scaled to the first one's size."""
    av, codec = _pyav(), _CODECS.get(Path(path).suffix.lower())
    if codec is None:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(_CODECS)}")
    if not 0.01 <= rate <= 10_000:
        raise InputError(f"{path}: the frame rate must be from 0.01 to 10,000, not {rate}")
    with atomic(path) as partial, av.open(partial.absolute(), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(rate).limit_denominator(1001))
        stream.pix_fmt, stream.thread_count, count = "yuv420p", _threads(), 0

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


def _is_file(path: PathLike) -> bool:
    return os.path.isfile(os.path.expanduser(path))


def _pyav() -> Any:
    try:
        import av
    except ImportError:
        raise InputError("video files need the extra torchaam[video]: pip install av") from None
    return av


def _threads() -> int:
    import torch  # slow to import

    return torch.get_num_threads()


@contextmanager
def _video_stream(path: PathLike) -> Iterator[Any]:
    av = _pyav()
    try:
        # An absolute path, so that FFmpeg never takes a name with a colon for a URL.
        with av.open(Path(path).expanduser().absolute(), metadata_errors="replace") as container:
            if not container.streams.video:
                raise InputError(f"{path}: the file holds no video")
            stream = container.streams.best("video")
            stream.thread_count = _threads()
            yield stream
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot read the video ({error.strerror})") from None


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or USUAL_RATE)


def _upright(frame: Any) -> np.ndarray:
    """Phones store frames as the sensor lies, with a matrix that turns them for display."""
    is_deep = frame.format.components[0].bits > 8 and len(frame.format.components) == 1
    pixels = frame.to_ndarray(format="gray16le" if is_deep else "rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5]  # shown x = a x + c y, and y = b x + d y
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)
