"""The overlay video and the plot, both drawn from the finished table."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from torchaam.cli.tracking.table import Table
from torchaam.data.images import to_pixels
from torchaam.data.video import FrameRecord, video_encoder
from torchaam.inference.aam import AAM
from torchaam.model.overlay import overlay

_PLOTTED = 20_000  # frames at most, evenly spread: ten to a pixel of the time axis


def write_film(
    path: Path, rate: float, frames: Iterable[FrameRecord], table: Table, aam: AAM, is_several: bool
) -> None:
    """A frame that cannot be read is black, so that the others keep their places. One must be readable."""
    waiting: list[float] = []  # the times of unread frames, until a good one tells their size
    black = None
    with video_encoder(path, rate) as append:
        for frame, (first, rows) in zip(frames, table.frames()):
            if first.is_unread:
                waiting.append(frame.time)
            else:
                pixels = overlay(
                    frame.image,
                    np.reshape([row.points for row in rows], (-1, len(aam.names), 2)),
                    [row.ok for row in rows],
                    likelihood=np.reshape([row.likelihood for row in rows], (-1, len(aam.names))),
                    lines=aam.lines,
                    identities=[row.track for row in rows] if is_several else None,
                )
                black = np.zeros_like(pixels) if black is None else black
            while waiting and black is not None:
                append(black, waiting.pop(0))
            if not first.is_unread:
                append(pixels, frame.time)


def write_plot(path: Path, frames: Iterable[FrameRecord], table: Table, count: int, names: list[str]) -> None:
    """Of `count` frames, of which one must be readable: the first such is the plot's background."""
    from torchaam.viz.tracks import Trace, track_plot  # its colours and font take 0.1 s to import

    step, background = -(-count // _PLOTTED), None
    times: list[float] = []
    samples: dict[int, list[np.ndarray]] = defaultdict(list)
    frames = iter(frames)
    for first, rows in table.frames():
        if background is None:
            image = next(frames).image
            background = None if first.is_unread else to_pixels(image)
        if first.frame % step == 0:
            for row in rows:
                sample = [len(times), row.ok], row.points.mean(0), row.likelihood
                samples[row.track or 0].append(np.concatenate(sample, dtype=np.float32))
            times.append(first.time)
    traces = {}
    for track in sorted(samples):
        values = np.stack(samples[track])
        traces[track] = Trace(values[:, 0].astype(int), values[:, 1] > 0, values[:, 2:4], values[:, 4:])
    assert background is not None
    track_plot(background, np.array(times), traces, names).save(path, "png", compress_level=1)
