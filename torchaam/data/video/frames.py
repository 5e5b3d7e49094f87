"""The frames of a video, a stack of pages or a folder of images."""

import os
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchaam.data.images import find_images, image_file, page_interval, read_image
from torchaam.data.images.finding import is_image_file
from torchaam.data.paths import PathLike, relative_names, suffix_of
from torchaam.data.video.conversion import Converter
from torchaam.data.video.demuxing import demuxer_of
from torchaam.data.video.encoding import CODECS
from torchaam.data.video.pyav import USUAL_RATE, stream_rate, thread_count, video_stream
from torchaam.data.video.timeline import timeline
from torchaam.errors import InputError

# Frames that are decoded ahead: enough to keep the decoder busy while a tracker searches for a tenth of a
# second, as far as so many bytes allow. The least number bridges a slow key frame.
_LEAST_AHEAD, _MOST_AHEAD, _BYTES_AHEAD = 4, 128, 50_000_000


class Frame(NamedTuple):
    name: str  # the file's in a folder, the page's in a stack, and in a video the number from 0
    time: float  # seconds from the first frame
    image: np.ndarray | Path  # upright: RGB (H, W, 3), or (H, W) for deep grey and for a grey stack


class FrameRecord(NamedTuple):
    number: int  # from 0; damaged and missing frames count too
    name: str
    time: float
    image: np.ndarray | Path | None  # None if there is a problem
    problem: str = ""


def read_frames(path: PathLike, square_pixels: bool = True) -> Iterator[Frame]:
    """The good frames, one at a time. If any were damaged or missing, an `InputError` then names them."""
    bad: dict[str, dict[int, str]] = {}
    for record in all_frames(path, square_pixels=square_pixels):
        if record.image is None:
            bad.setdefault(record.problem, {})[record.number] = str(record.number)
        else:
            yield Frame(record.name, record.time, record.image)
    if bad:
        reasons = "; ".join(f"{some_frames(names)}: {problem}" for problem, names in bad.items())
        count = sum(map(len, bad.values()))
        raise InputError(f"{path}: {count} of {record.number + 1} frames could not be read ({reasons})")


def all_frames(path: PathLike, start: int = 0, square_pixels: bool = True) -> Iterator[FrameRecord]:
    """A record for every frame from number `start` on, whether it is good, damaged or missing.

    Frames whose pixels are not square are stretched in width as a player does, unless not `square_pixels`.
    """
    if _is_video(path):
        yield from _ahead(_video_frames(path, start, square_pixels, grey_as_grey=False))
    else:
        yield from map(_decoded, _files(path, start)) if _is_file(path) else _files(path, start)


def decoded_frames(path: PathLike, start: int = 0, square_pixels: bool = True) -> Iterator[FrameRecord]:
    """As `all_frames`, but quickest to fit: a folder's images are arrays too, and grey frames are (H, W)."""
    from torchaam.ops.threads import parallel  # it imports torch, which is slow

    if _is_video(path):
        yield from _ahead(_video_frames(path, start, square_pixels, grey_as_grey=True))
    else:
        yield from parallel(_decoded, _files(path, start))


def frame_rate(path: PathLike) -> float:
    """Frames a second."""
    if _is_video(path):
        with video_stream(path) as stream:
            return stream_rate(stream)
    interval = page_interval(os.path.expanduser(path)) if _is_file(path) else None
    return 1 / interval if interval else USUAL_RATE


def frame_count(path: PathLike) -> int | None:
    """As the file declares it, for a progress bar; None if it does not."""
    if not _is_video(path):
        return len(_images(path, quiet=True))
    with video_stream(path) as stream:
        return demuxer_of(stream).declared_count()


def frame_files(path: PathLike) -> list[Path]:
    """The images of a folder or the pages of a stack. A video's frames have no paths."""
    return [] if _is_video(path) else _images(path, quiet=True)


def some_frames(names: Mapping[int, str], limit: int = 5) -> str:
    """For a message, from frames' names by their rising numbers: "3 to 5, 9 and 20 more" has two runs."""
    firsts = [number for number in names if number - 1 not in names]
    runs = list(zip(firsts, (number for number in names if number + 1 not in names)))
    shown = (
        f"{names[first]} to {names[last]}" if last > first else names[first] for first, last in runs[:limit]
    )
    rest = sum(last + 1 - first for first, last in runs[limit:])
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


def _is_file(path: PathLike) -> bool:
    return os.path.isfile(os.path.expanduser(path))


def _is_video(path: PathLike) -> bool:
    """A GIF counts as one, since its frames have times of their own."""
    return _is_file(path) and (suffix_of(path) == ".gif" or not is_image_file(os.path.expanduser(path)))


def _images(path: PathLike, quiet: bool = False) -> list[Path]:
    if suffix_of(path) in CODECS and not os.path.isdir(path):
        raise InputError(f"{path}: no such file")
    return find_images(path, quiet)


def _files(path: PathLike, start: int) -> list[FrameRecord]:
    """The images of a folder or the pages of a stack, not yet decoded."""
    files, rate = _images(path), frame_rate(path)
    names = relative_names(files)
    return [FrameRecord(at, names[at], at / rate, files[at]) for at in range(start, len(files))]


def _decoded(record: FrameRecord) -> FrameRecord:
    assert isinstance(record.image, Path)
    try:
        return record._replace(image=read_image(record.image, colour=True))
    except InputError as error:
        is_page = image_file(record.image) != record.image  # a stack is named once, by `read_frames`
        return record._replace(image=None, problem=str(error).removeprefix(f"{record.image}: " * is_page))


def _video_frames(
    path: PathLike, start: int, square_pixels: bool, grey_as_grey: bool
) -> Generator[FrameRecord, None, None]:
    """Frames before `start` are decoded too: a seek could not tell the numbers that an unbroken run gives."""
    number = -1
    with video_stream(path) as stream:
        convert = Converter(float(stream.sample_aspect_ratio or 1) if square_pixels else 1, grey_as_grey)
        for number, (time, frame, problem) in enumerate(timeline(stream)):
            if number < start:
                continue
            try:
                pixels = None if problem else convert(frame)
            except InputError as error:
                pixels, problem = None, str(error)
            yield FrameRecord(number, str(number), time, pixels, problem)
    if number < 0:
        raise InputError(f"{path}: the video has no frames")


def _ahead(records: Generator[FrameRecord, None, None]) -> Iterator[FrameRecord]:
    """The same, decoded on another thread while the caller works on those before."""
    if thread_count() == 1:
        yield from records
        return
    thread = ThreadPoolExecutor(1)
    try:
        coming = deque([thread.submit(next, records, None)])
        while (record := coming.popleft().result()) is not None:
            room = _BYTES_AHEAD // getattr(record.image, "nbytes", _BYTES_AHEAD)
            wanted = min(max(room, _LEAST_AHEAD), _MOST_AHEAD)
            if len(coming) <= wanted * 3 // 4:  # several at once, so that the thread is woken less often
                coming += [thread.submit(next, records, None) for _ in range(wanted - len(coming))]
            yield record
    finally:
        thread.shutdown(cancel_futures=True)
        records.close()
