"""From frames to the journal's steps: the tracker's fits, as text, many frames at a time."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from torchaam.cli.fitting import NOTHING
from torchaam.cli.results.journal import Step
from torchaam.cli.results.predictions import LIKELIHOOD, csv_text, quality_columns
from torchaam.cli.tracking.table import FILLED, TRACK
from torchaam.data.formats.plain_csv import OBJECT_COLUMN
from torchaam.data.video import FrameRecord
from torchaam.inference.tracker import Tracker

# A step's text and state take as long as tracking a few frames, however many frames it has.
_LONGEST = 0.25  # seconds of work in a step, which an interruption loses
_SINGLE = 8  # first frames, which are a step each, so that a run keeps rows from its very start


class _Row(NamedTuple):
    """One object in one frame, without the frame's pixels."""

    number: int
    name: str
    time: float
    track: int | None
    problem: str
    points: np.ndarray  # (P, 2)
    confidence: float
    expected_error: np.ndarray  # (P,)
    likelihood: np.ndarray  # (P,)


class Stepper:
    """`start` is the box or the points for the first frame that can be read."""

    def __init__(self, tracker: Tracker, start: dict[str, Any], folder: str, titles: Sequence[str]) -> None:
        self._tracker, self._start, self._folder, self._titles = tracker, start, folder, titles

    def steps(self, frames: Iterable[FrameRecord], state: dict[str, Any] | None) -> Iterator[Step]:
        """From the beginning, or from the `state` of the step before these `frames`."""
        self._tracker.reset()
        if state is not None:
            self._tracker.load_state_dict(state["tracker"])
            self._start = state["start"]
        waiting, due = [], time.monotonic() + _LONGEST
        for frame in frames:
            waiting += self._rows(frame)
            if frame.number < _SINGLE or time.monotonic() > due:
                yield self._step(waiting)
                waiting, due = [], time.monotonic() + _LONGEST
        if waiting:
            yield self._step(waiting)

    def _rows(self, frame: FrameRecord) -> list[_Row]:
        """At least one, which is blank if there is no object."""
        tracker, labels = self._tracker, (frame.number, frame.name, frame.time)
        if frame.problem:
            tracker.skip()
        else:
            found, self._start = tracker.advance(frame.image, **self._start), {}
            if found:
                return [
                    _Row(*labels, track, "", own.points, own.confidence, own.expected_error, own.likelihood)
                    for track, own in found.items()
                ]
        track, count = 0 if tracker.instances == 1 else None, len(tracker.aam.names)
        unknown = np.full((count, 2), np.nan)
        return [_Row(*labels, track, frame.problem or NOTHING, unknown, 0.0, unknown[:, 0], np.zeros(count))]

    def _step(self, rows: list[_Row]) -> Step:
        numbers, names, times, tracks, problems, *values = zip(*rows)
        points, confidence, error, likelihood = (
            torch.from_numpy(np.array(own, np.float32)) for own in values
        )
        columns = {"frame": numbers, "time": times, **quality_columns(confidence, error), "problem": problems}
        last = {LIKELIHOOD: likelihood, TRACK: tracks, FILLED: [0] * len(tracks)}
        last[OBJECT_COLUMN] = [(track or 0) + 1 for track in tracks]
        text = csv_text(names, points, columns, self._folder, last, self._titles)
        state = {"tracker": self._tracker.state_dict(), "start": self._start}
        return Step(*text, numbers[-1] + 1, state=state)
