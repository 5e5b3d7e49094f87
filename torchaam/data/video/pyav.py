"""Opening video files with PyAV, which is an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torchaam.data.paths import PathLike
from torchaam.errors import InputError
from torchaam.extras import require_extra

USUAL_RATE = 25.0  # frames a second, where the source does not say


def import_av() -> Any:
    require_extra("a video file", "video")
    import av

    return av


def thread_count() -> int:
    import torch  # slow to import

    return torch.get_num_threads()


@contextmanager
def video_stream(path: PathLike) -> Iterator[Any]:
    av = import_av()
    try:
        # An absolute path, so that FFmpeg never takes a name with a colon for a URL. With "sortdts" it reads
        # an AVI by its index; otherwise it would pass over a damaged chunk and give later frames early times.
        file, options = Path(path).expanduser().absolute(), {"fflags": "+sortdts"}
        # A camera's tags need not be UTF-8. PyAV 19 always accepts that, and no longer takes this argument.
        lenient = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
        with av.open(file, container_options=options, **lenient) as container:
            stream = container.streams.best("video") if container.streams.video else None
            if stream is None:
                raise InputError(f"{path}: the file holds no video")
            if stream.codec_context is None:
                raise InputError(f"{path}: the video's codec is unknown")
            stream.codec_context.thread_count = thread_count()
            yield stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot read the video ({error.strerror})") from None


def stream_rate(stream: Any) -> float:
    if stream.container.format.name == "avi" and stream.guessed_rate:  # its average counts empty chunks too
        return float(stream.guessed_rate)
    return float(stream.average_rate or stream.guessed_rate or USUAL_RATE)
