"""`torchaam track`."""

import io
import os
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.cli.console import progress_bar, say
from torchaam.cli.fitting import blank_rows
from torchaam.cli.processes import own_device
from torchaam.cli.results.journal import Step
from torchaam.cli.results.predictions import (
    LIKELIHOOD,
    PREDICTIONS,
    SOME_FAILED,
    WrittenRow,
    csv_text,
    quality_columns,
    read_rows,
)
from torchaam.cli.results.resuming import ResumableRun, file_sizes, identity_of, prediction_folder
from torchaam.cli.settings import Settings
from torchaam.data.formats import FORMATS
from torchaam.data.paths import relative_names, some
from torchaam.data.video import FrameRecord, all_frames, frame_count, frame_files, frame_rate, video_encoder
from torchaam.data.writing import image_folder
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.tracker import Tracker
from torchaam.model.overlay import overlay

_VIDEO = "overlay.mp4"
_LISTED = 10  # frames that the closing message names
_SAMPLE = 2**20  # bytes at each end of a video, which tell it from another of the same size


def run(settings: Settings) -> int:
    with prediction_folder(settings, *[_VIDEO] * settings.overlays) as folder:
        job = _Job(settings, folder)
        with ResumableRun(folder, settings, job.identity()) as results:
            if results.summary is None:
                job.complete(results)
    lost, unread, count = (results.summary[key] for key in ("lost", "unread", "frames"))
    say(f"Followed the object in {count - len(lost) - len(unread)} of {count} frames: {folder / PREDICTIONS}")
    for what, names in (("Lost in", lost), ("Could not read", unread)):
        if names:
            say(f"{what} {some(names, _LISTED)}")
    return SOME_FAILED if unread else 0


class _Job:
    """A tracker and its video."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.aam = settings, AAM.load(settings.checkpoint, own_device(settings.device))
        self.tracker = Tracker(self.aam, *[settings.smoothing] * (settings.smoothing is not None))
        self.start: dict[str, Any] = {"box": settings.box}  # for the first frame that can be read
        if settings.points:
            spec = FORMATS["pts"]
            self.start["points"] = (spec.read(Path(settings.points))[0].points - spec.origin).tolist()
        self.count = frame_count(settings.video)
        self.files = frame_files(settings.video)
        self.image_folder = image_folder(self.files, folder) if self.files else ""

    def identity(self) -> dict[str, Any]:
        frames: list[Any] = [self.image_folder, relative_names(self.files), file_sizes(self.files)]
        if os.path.isfile(self.settings.video):
            with open(self.settings.video, "rb") as video:
                head, size = video.read(_SAMPLE), video.seek(0, os.SEEK_END)
                video.seek(max(0, size - _SAMPLE))
                frames += [size, zlib.crc32(head + video.read())]
        inputs = {"the video": frames, "the first points": self.start.get("points")}
        return identity_of(self.settings, self.aam.device, inputs, free=("video", "points"))

    def complete(self, results: ResumableRun) -> None:
        """Track the frames that have no row yet, and put the results in place."""
        journal, draws = results.journal, self.settings.overlays
        if journal.state is not None:
            self.tracker.load_state_dict(journal.state["tracker"])
            self.start = journal.state["start"]
        frames = all_frames(self.settings.video, 0 if draws else journal.done, self.settings.square_pixels)
        with progress_bar() as progress, ExitStack() as stack:
            film = _Film(results.work / _VIDEO, frame_rate(self.settings.video), stack) if draws else None
            if film and journal.done:  # half a video cannot be continued, so its frames are drawn again
                with results.open_rows() as lines:
                    for row, frame in zip(read_rows(lines, len(self.aam.names)), frames):
                        progress("redrawing", frame.number, journal.done)
                        film.add(frame, row)
            for frame in frames:
                progress("frames", frame.number, self.count)
                journal.add(step := self._step(frame))
                if film:  # from the text, as above, so that a resumed run draws the same pixels
                    lines = io.StringIO(step.header + step.rows, newline="")
                    film.add(frame, *read_rows(lines, len(self.aam.names)))
            journal.checkpoint()
        summary: dict[str, Any] = {"frames": journal.done, "lost": [], "unread": []}
        for kind, name in journal.notes:
            summary[kind].append(name)
        results.finish(summary, [_VIDEO] if film and film.black is not None else [])

    def _step(self, frame: FrameRecord) -> Step:
        problem, fit = frame.problem, None
        try:
            if not problem:
                fit, self.start = self.tracker.update(frame.image, **self.start), {}
        except InputError:
            problem = self.aam.fit([frame.image], skip_unreadable=True).problems.get(0, "")
            if not problem:  # the frame is fine, so the box or the points are wrong
                raise
        row = blank_rows(self.aam, [frame.number], problem) if fit is None else fit
        points, quality = row.points, quality_columns(row.confidence, row.expected_error)
        columns = {"frame": [frame.number], "time": [frame.time]} | quality | {"problem": [problem]}
        note = ["unread", frame.name] if problem else None if quality["ok"] else ["lost", frame.name]
        state = {"tracker": self.tracker.state_dict(), "start": self.start}
        return Step(
            *csv_text([frame.name], points, columns, self.image_folder, {LIKELIHOOD: row.likelihood}),
            frame.number + 1,
            note,
            state,
        )


class _Film:
    """The overlay video. A frame that cannot be read is black, so that the others keep their places."""

    def __init__(self, path: Path, rate: float, stack: ExitStack) -> None:
        self.encoder, self.stack = video_encoder(path, rate), stack
        self.black: np.ndarray | None = None
        self.waiting: list[float] = []  # the times of unread frames, until a good one tells their size

    def add(self, frame: FrameRecord, row: WrittenRow) -> None:
        pixels = None if row.problem else overlay(frame.image, row.points, [row.ok])
        if self.black is None and pixels is not None:
            self.append, self.black = self.stack.enter_context(self.encoder), np.zeros_like(pixels)
            for time in self.waiting:
                self.append(self.black, time)
        if self.black is None:
            self.waiting.append(frame.time)
        else:
            self.append(self.black if pixels is None else pixels, frame.time)
