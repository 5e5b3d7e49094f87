"""Tracking one video into one folder of results."""

import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from torchaam.cli.console import progress_bar, say
from torchaam.cli.results.measuring import Measuring
from torchaam.cli.results.predictions import PREDICTIONS
from torchaam.cli.results.resuming import ResumableRun, file_sizes, identity_of
from torchaam.cli.settings import Settings
from torchaam.cli.tracking.pictures import write_film, write_plot
from torchaam.cli.tracking.steps import Stepper
from torchaam.cli.tracking.table import FILLED, Batch, Table, filled, written
from torchaam.data.formats import FORMATS
from torchaam.data.formats.text import write_text
from torchaam.data.paths import common_folder, relative_names
from torchaam.data.video import FrameRecord, all_frames, decoded_frames, frame_count, frame_files, frame_rate
from torchaam.data.video.frames import some_frames
from torchaam.data.writing import image_folder
from torchaam.data.writing.deeplabcut import table_lines
from torchaam.inference.tracker import Tracker

FILM, PLOT, DEEPLABCUT = "overlay.mp4", "tracks.png", "predictions.deeplabcut.csv"
LISTED = 10  # videos, or runs of frames, that the closing message names
_SAMPLE = 2**20  # bytes at each end of a video, which tell it from another of the same size

Progress = Callable[[str, int, int | None], None]


def further_results(settings: Settings) -> list[str]:
    """What is written beside predictions.csv."""
    wanted = {FILM: settings.overlays, PLOT: settings.plot, DEEPLABCUT: settings.format == "deeplabcut"}
    return [name for name, is_wanted in wanted.items() if is_wanted]


class Job:
    """A tracker and its video."""

    def __init__(self, settings: Settings, folder: Path, tracker: Tracker, measuring: Measuring) -> None:
        self.settings, self.tracker, self.aam = settings, tracker, tracker.aam
        self.is_several, self.measuring = tracker.instances != 1, measuring
        self.start: dict[str, Any] = {"box": settings.box}  # for the first frame that can be read
        if settings.points:
            spec = FORMATS["pts"]
            self.start["points"] = (spec.read(Path(settings.points))[0].points - spec.origin).tolist()
        self.count = frame_count(settings.video)
        self.files = frame_files(settings.video)
        self.image_folder = image_folder(self.files, folder) if self.files else ""
        self.further = further_results(settings)
        is_folder = self.files and not os.path.isfile(os.path.expanduser(settings.video))
        if is_folder and settings.plot and folder.absolute().is_relative_to(common_folder(self.files)):
            say(f"No {PLOT} is drawn, since in {folder} it would pass for one of the frames")
            self.further.remove(PLOT)

    def identity(self) -> dict[str, Any]:
        frames: list[Any] = [self.image_folder, relative_names(self.files), file_sizes(self.files)]
        if os.path.isfile(self.settings.video):
            with open(self.settings.video, "rb") as video:
                head, size = video.read(_SAMPLE), video.seek(0, os.SEEK_END)
                video.seek(max(0, size - _SAMPLE))
                frames += [size, zlib.crc32(head + video.read())]
        inputs = {"the video": frames, "the first points": self.start.get("points")}
        inputs |= self.measuring.identity()
        return identity_of(
            self.settings, self.aam.device, inputs, free=("video", "points", *Measuring.SETTINGS)
        )

    def complete(self, results: ResumableRun) -> None:
        """Track the frames that have no row yet, and put the results in place."""
        journal, titles = results.journal, self.aam.names if self.settings.columns == "names" else ()
        stepper = Stepper(self.tracker, self.start, self.image_folder, titles)
        with progress_bar() as progress:
            frames = decoded_frames(self.settings.video, journal.done, self.settings.square_pixels)
            for step in stepper.steps(frames, journal.state):
                journal.add(step)
                progress("tracking", step.done, self.count)
            summary = self._write_table(results)
            staged = self._write_further(results.work, summary, progress)
        results.finish(summary, staged, rows=results.work / PREDICTIONS)

    def _frames(self, progress: Progress, what: str) -> Iterator[FrameRecord]:
        for frame in all_frames(self.settings.video, square_pixels=self.settings.square_pixels):
            progress(what, frame.number, self.count)
            yield frame

    def _write_table(self, results: ResumableRun) -> dict[str, Any]:
        """The journal's rows with their gaps filled, as predictions.csv in the work folder, and a summary."""
        tracks, seen, doubtful, unread, count = set(), set(), {}, {}, 0
        with results.open_rows() as lines, _opened(results.work / PREDICTIONS, "w") as file:
            table, measured = Table(lines, len(self.aam.names)), self._measured if self.measuring else None
            for row in written(filled(table.rows(), self.settings.fill), table, file, measured):
                tracks.add(row.track)
                count += row[FILLED] == "1"
                if row.is_unread:
                    unread[row.frame] = row["image"]
                elif row.ok:
                    seen.add(row.frame)
                else:
                    doubtful[row.frame] = row["image"]
        lost = {frame: name for frame, name in doubtful.items() if frame not in seen}
        return {
            "frames": results.journal.done,
            "tracks": sorted(track for track in tracks if track is not None),
            "followed": len(seen),
            "has_pictures": bool(seen or lost),
            "lost": some_frames(lost, LISTED),
            "unread": some_frames(unread, LISTED),
            "filled": count,
        }

    def _measured(self, batch: Batch) -> dict[str, Tensor]:
        """These columns come last, so that they are of the filled points, and cost no time per frame."""
        images = batch.frames if self.files else 0 * batch.frames  # a video file has one scale
        return self.measuring.scales(images) | self.measuring.measured(images, batch)

    def _write_further(self, work: Path, summary: dict[str, Any], progress: Progress) -> list[str]:
        """Returns the names of the files."""
        aam = self.aam
        names = [name for name in self.further if summary["has_pictures"] or name == DEEPLABCUT]
        for name in names:
            with _opened(work / PREDICTIONS) as lines:
                table, frames = Table(lines, len(aam.names)), self._frames(progress, f"drawing {name}")
                if name == FILM:
                    write_film(
                        work / name, frame_rate(self.settings.video), frames, table, aam, self.is_several
                    )
                elif name == PLOT:
                    write_plot(work / name, frames, table, summary["frames"], aam.names)
                else:
                    animals = (
                        {row.track or 0: np.column_stack([row.points, row.likelihood]) for row in rows}
                        for _, rows in table.frames()
                    )
                    tracks = summary["tracks"] if self.is_several else None
                    write_text(work / name, table_lines(aam.names, tracks, animals))
        return names


def _opened(path: Path, mode: str = "r") -> Any:
    return open(path, mode, encoding="utf-8", errors="surrogateescape", newline="")
