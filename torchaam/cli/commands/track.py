"""`torchaam track`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from torchaam.cli.console import progress_bar, say
from torchaam.cli.predictions import PREDICTIONS, SOME_FAILED, prediction_writer, quality_columns
from torchaam.cli.processes import own_device
from torchaam.cli.results import result_folder
from torchaam.cli.settings import Settings
from torchaam.data.formats import FORMATS
from torchaam.data.paths import some
from torchaam.data.video import Frame, frame_rate, read_frames, video_encoder
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.inference.tracker import Tracker
from torchaam.model.overlay import overlay

_VIDEO = "overlay.mp4"


def run(settings: Settings) -> int:
    lost, unread, count = [], [], 0
    with result_folder(settings, PREDICTIONS, *[_VIDEO] * settings.overlays) as folder, ExitStack() as stack:
        aam = AAM.load(settings.checkpoint, own_device(settings.device))
        tracker = Tracker(aam) if settings.smoothing is None else Tracker(aam, settings.smoothing)
        append, progress = stack.enter_context(prediction_writer(folder)), stack.enter_context(progress_bar())
        if settings.overlays:
            encode = stack.enter_context(video_encoder(folder / _VIDEO, frame_rate(settings.video)))
        for count, (frame, fit) in enumerate(_followed(tracker, settings), 1):
            progress("frames", count, None)
            problem = fit.problems.get(0, "")
            columns = {"frame": [count - 1], "time": [frame.time]}
            quality = quality_columns(fit.confidence, fit.expected_error)
            append([frame.name], fit.points, columns | quality | {"problem": [problem]})
            if problem:
                unread.append(frame.name)
            elif not fit.ok:
                lost.append(frame.name)
            if settings.overlays and not problem:
                encode(overlay(frame.image, fit.points, fit.ok))
    say(f"Followed the object in {count - len(lost) - len(unread)} of {count} frames: {folder / PREDICTIONS}")
    for what, names in (("Lost in", lost), ("Could not read", unread)):
        if names:
            say(f"{what} {some(names, 10)}")
    return SOME_FAILED if unread else 0


def _followed(tracker: Tracker, settings: Settings) -> Iterator[tuple[Frame, Fit]]:
    start: dict[str, Any] = {"box": settings.box}
    if settings.points:
        spec = FORMATS["pts"]
        start["points"] = torch.from_numpy(spec.read(Path(settings.points))[0].points - spec.origin)
    for number, frame in enumerate(read_frames(settings.video)):
        try:
            fit = tracker.update(frame.image, **(start if number == 0 else {}))
        except InputError:
            if number == 0 and (settings.box is not None or settings.points):
                raise
            fit = tracker.aam.fit([frame.image], skip_unreadable=True)  # a row that says what is wrong
        yield frame, fit
