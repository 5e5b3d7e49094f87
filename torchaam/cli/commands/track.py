"""`torchaam track`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

from torch import Tensor

from torchaam.cli.console import say
from torchaam.cli.processes import own_device
from torchaam.cli.results import claimed_folder
from torchaam.cli.results.measuring import Measuring, measurements_of
from torchaam.cli.results.predictions import COLUMNS, PREDICTIONS, SOME_FAILED
from torchaam.cli.results.resuming import ResumableRun, check_has_out, check_results, prediction_folder
from torchaam.cli.settings import Settings, check_number, check_word
from torchaam.cli.tracking.job import FILM, LISTED, PLOT, Job, further_results
from torchaam.data.paths import relative_names, some
from torchaam.data.scales import dicom_spacings, spacings
from torchaam.data.video import frame_files
from torchaam.data.video.finding import find_videos
from torchaam.data.video.pyav import import_av
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.tracker import SMOOTHING, Tracker
from torchaam.ops.threads import without_spinning


@without_spinning()  # after a scan, torch's threads would keep a core from decoding
def run(settings: Settings) -> int:
    check_word("format", settings.format, ["csv", "deeplabcut"])
    check_word("columns", settings.columns, COLUMNS)
    check_number("fill", settings.fill, 0, 10_000, whole=True)
    videos = find_videos(settings.video, ignored=(FILM, PLOT))
    if videos or settings.overlays:
        import_av()  # so that a missing extra is named once, and before the work
    if len(videos) > 1 and (settings.box or settings.points):
        raise InputError(f"box= and points= are for one video, and {settings.video} has {len(videos)}")
    aam = AAM.load(settings.checkpoint, own_device(settings.device))
    smoothing = SMOOTHING if settings.smoothing is None else settings.smoothing
    tracker = Tracker(aam, smoothing, instances=settings.instances)
    measurements = measurements_of(settings, aam.names)
    if not videos:
        return _track(settings, tracker, Measuring(aam, _spacing_of_frames(settings), measurements))
    each = [Measuring(aam, spacing, measurements) for spacing in _spacing_of_videos(settings, videos)]
    return _track_each(settings, tracker, dict(zip(videos, each)))


def _spacing_of_frames(settings: Settings) -> Tensor | None:
    """(N, 2) for the frames of a stack or a folder, and (1, 2) for a video file."""
    source, files = Path(settings.video).expanduser(), frame_files(settings.video)
    return spacings(
        settings.mm_per_pixel, files or [source], dicom_spacings(files) if files else None, source
    )


def _spacing_of_videos(settings: Settings, videos: list[Path]) -> list[Tensor | None]:
    """(1, 2) each. All are matched at once, so that none takes the scale of a namesake in another folder."""
    known = spacings(settings.mm_per_pixel, videos)
    return (
        [None] * len(videos) if known is None else [None if own.isnan().any() else own[None] for own in known]
    )


def _track_each(settings: Settings, tracker: Tracker, videos: dict[Path, Measuring]) -> int:
    """Each video into a folder of its own. One that fails does not stop the others."""
    check_has_out(settings)
    failed, status = [], 0
    with claimed_folder(settings, "videos") as folder:
        runs = [
            Settings(
                **vars(settings)
                | {"video": str(video), "out": folder / name, "sweep": settings.sweep or str(folder)}
            )
            for video, name in zip(videos, _folder_names(list(videos)))
        ]
        for own in runs:  # earlier results are refused now, and not hours later
            check_results(Path(own.out), own, further_results(own))
        for number, (own, measuring) in enumerate(zip(runs, videos.values()), 1):
            say(f"{own.video} ({number} of {len(runs)})")
            try:
                status = max(status, _track(own, tracker, measuring))
            except InputError as error:
                print(f"torchaam track: {error}", file=sys.stderr)
                failed.append(own.video)
    if len(failed) == len(videos):
        raise InputError(f"none of the videos of {settings.video} could be tracked")
    say(f"Tracked {len(videos) - len(failed)} of {len(videos)} videos: {folder}")
    if failed:
        say(f"Could not track {some(failed, LISTED)}")
    return SOME_FAILED if failed else status


def _folder_names(videos: list[Path]) -> list[str]:
    """Each video's name without its extension, unless another has the same."""
    names = relative_names(videos)
    stems = [name.rpartition(".")[0] for name in names]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else "_".join(name.rsplit(".", 1))
        for stem, name in zip(stems, names)
    ]


def _track(settings: Settings, tracker: Tracker, measuring: Measuring) -> int:
    with prediction_folder(settings, *further_results(settings)) as folder:
        job = Job(settings, folder, tracker, measuring)
        with ResumableRun(folder, settings, job.identity()) as results:
            if results.summary is None:
                job.complete(results)
    _say_summary(results.summary, tracker.instances, folder)
    return SOME_FAILED if results.summary["unread"] else 0


def _say_summary(summary: dict[str, Any], instances: int | str, folder: Path) -> None:
    followed, count, tracks = (summary[key] for key in ("followed", "frames", "tracks"))
    what = "the object" if instances == 1 else f"{len(tracks)} track{'s' * (len(tracks) != 1)}"
    say(f"Followed {what} in {followed} of {count} frames: {folder / PREDICTIONS}")
    if isinstance(instances, int) and len(tracks) > instances:
        say(f"Over {instances} tracks: an object that returns gets a new one if it is in doubt who it is")
    if summary["filled"]:
        say(f"Filled {summary['filled']} rows from the frames on both sides")
    if summary["lost"]:
        say(f"No fit is ok in the frames {summary['lost']}")
    if summary["unread"]:
        say(f"Could not read the frames {summary['unread']}")
