"""Giving every frame of a video its time, those that are missing from the file too."""

from collections import deque
from collections.abc import Iterator
from statistics import median
from typing import Any

from torchaam.data.images.header import MAX_PAGES
from torchaam.data.video.decoding import Decoder
from torchaam.data.video.demuxing import demuxer_of
from torchaam.data.video.pyav import stream_rate


def timeline(stream: Any) -> Iterator[tuple[float, Any, str]]:
    """Seconds from the first frame, then an av.VideoFrame and "", or None and the problem."""
    demuxer = demuxer_of(stream)
    clock, filled = _Clock(stream, demuxer.has_display_times), 0
    for picture in Decoder(demuxer).pictures():
        if picture.near_loss and picture.time is not None and demuxer.has_display_times:
            if picture.problem and clock.was_guessed(picture.time):  # it came late, and already has a row
                continue
            for time in clock.skipped(picture.time, demuxer.origin):
                filled += demuxer.is_cut
                yield clock.advance(time, is_guess=True), None, "the frame is missing from the file"
        yield clock.advance(picture.time), picture.frame, picture.problem
    if demuxer.is_cut and clock.last is not None:
        missing = demuxer.missing_count(clock.last, clock.step, filled)
        for _ in range(1 if missing > MAX_PAGES else missing):  # so many means a damaged header
            yield clock.advance(None), None, "the file ends early"


class _Clock:
    def __init__(self, stream: Any, may_vary: bool) -> None:
        self._usual: Any = median if may_vary else min  # at a fixed rate, only dropped frames lengthen a step
        self._nominal, self._tick = 1 / stream_rate(stream), float(stream.time_base)
        self._steps: deque[float] = deque(maxlen=15)  # enough for a median that a few gaps do not move
        self._first = 0.0
        self._guesses: deque[float] = deque(maxlen=16)  # as many frames as may come out of order
        self.last: float | None = None

    @property
    def step(self) -> float:
        """From frame to frame, of late. The declared rate is more exact than rounded times, if it agrees."""
        usual = self._usual(self._steps) if self._steps else self._nominal
        is_nominal = abs(usual - self._nominal) <= min(1.01 * self._tick, usual / 4)
        return self._nominal if is_nominal else usual

    def advance(self, time: float | None, is_guess: bool = False) -> float:
        """Go on to the frame at `time`, or by one step if that is unknown. Returns it from the first."""
        if self.last is None:
            time = self._first = time or 0.0
        elif time is None:
            time = self.last + self.step
        elif is_guess:
            self._guesses.append(time)
        elif time > self.last:
            self._steps.append(time - self.last)
        self.last = time
        return time - self._first

    def was_guessed(self, time: float) -> bool:
        return any(abs(time - guess) < self.step / 2 for guess in self._guesses)

    def skipped(self, time: float, origin: float | None) -> list[float]:
        """The times of the frames that would fill the gap before `time`. The first frame was at `origin`."""
        start = self.last if self.last is not None else (time if origin is None else origin) - self.step
        count = round((time - start) / self.step)
        return [] if count > MAX_PAGES else [start + (time - start) * at / count for at in range(1, count)]
