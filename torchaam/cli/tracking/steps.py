"""From frames to the journal's steps: the tracker's fits, as text, many frames at a time."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from torchaam.cli.fitting import NOTHING, Rows, blank_rows, fit_rows, merged
from torchaam.cli.results.journal import Step
from torchaam.cli.results.predictions import LIKELIHOOD, csv_text, quality_columns
from torchaam.cli.tracking.table import FILLED, TRACK
from torchaam.data.formats.plain_csv import OBJECT_COLUMN
from torchaam.data.video import FrameRecord
from torchaam.inference.tracker import Tracker

# A step's text and state take as long as tracking a few frames, however many frames it has.
_LONGEST = 0.25  # seconds of work in a step, which an interruption loses
_SINGLE = 8  # first frames, which are a step each, so that a run keeps rows from its very start


class _Tracked(NamedTuple):
    """One frame, without its pixels."""

    number: int
    name: str
    time: float
    rows: Rows
    tracks: Sequence[int | None]  # of the rows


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
            waiting.append(self._tracked(frame))
            if frame.number < _SINGLE or time.monotonic() > due:
                yield self._step(waiting)
                waiting, due = [], time.monotonic() + _LONGEST
        if waiting:
            yield self._step(waiting)

    def _tracked(self, frame: FrameRecord) -> _Tracked:
        tracker, (number, name, seconds, image, problem) = self._tracker, frame
        if problem:
            tracker.skip()
        else:
            fit, self._start = tracker.update(image, **self._start), {}
            if len(fit):
                return _Tracked(number, name, seconds, fit_rows([number] * len(fit), fit), fit.track.tolist())
        rows = blank_rows(tracker.aam, [number], problem or NOTHING)
        return _Tracked(number, name, seconds, rows, [0 if tracker.instances == 1 else None])

    def _step(self, frames: list[_Tracked]) -> Step:
        rows = merged([frame.rows for frame in frames])
        labels = [(frame.number, frame.name, frame.time, track) for frame in frames for track in frame.tracks]
        numbers, names, times, tracks = zip(*labels)
        quality = quality_columns(rows.confidence, rows.expected_error)
        columns = {"frame": numbers, "time": times, **quality, "problem": rows.problems}
        last = {LIKELIHOOD: rows.likelihood, TRACK: tracks, FILLED: [0] * len(tracks)}
        last[OBJECT_COLUMN] = [(track or 0) + 1 for track in tracks]
        text = csv_text(names, rows.points, columns, self._folder, last, self._titles)
        state = {"tracker": self._tracker.state_dict(), "start": self._start}
        return Step(*text, numbers[-1] + 1, state=state)
