"""Every command and Python call, at its usual size and at ten times that, on generated inputs.

With TORCHAAM_DATA, `track` is also timed on its two videos. On a busy machine, set TORCHAAM_CLOCK=cpu.
"""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from common import CLOCK, header, root, row, timed, training_set
from interfaces import Row, inputs
from interfaces.calls import CALLS
from interfaces.commands import COMMANDS, decoding_video

import torchaam
from torchaam.extras import has_extra

TIMES = 10
# Runs several command lines in one process, as `torchaam` does, so that only the first pays for start-up.
_CHILD = f"""
import gc, json, sys, time
start, seconds = time.{CLOCK.__name__}(), []
gc.set_threshold(200_000)
from torchaam.cli.main import main
for number, line in enumerate(sys.argv[1:]):
    assert main([*line.split(), "out=out/" + str(number)]) == 0, line
    seconds.append(time.{CLOCK.__name__}() - start - sum(seconds))
print(json.dumps(seconds))
"""
# A child's peak memory starts from its parent's, so a small process stands between.
_PARENT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Runs(NamedTuple):
    seconds: list[float]
    gigabytes: float  # at the peak of all


def run(*lines: str, checkout: Path = Path(torchaam.__file__).parents[1]) -> Runs:
    shutil.rmtree("out", ignore_errors=True)
    words = [sys.executable, "-c", _PARENT, sys.executable, "-c", _CHILD, *lines]
    environment = os.environ | {"PYTHONPATH": str(checkout), "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is not compiled at every start
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = done.stdout.splitlines()[-2:]
    return Runs(json.loads(seconds), int(peak) / (1e9 if sys.platform == "darwin" else 1e6))


def cells(each: Row, usual: float, large: float) -> list[str]:
    over = f"{large / timed(each.decoding(TIMES * each.usual))[1]:.1f}" if each.decoding else ""
    return [
        each.title,
        f"{each.usual:,} {each.unit}",
        f"{usual:.3g}",
        f"{large:.3g}",
        f"{large / usual:.1f}",
        over,
    ]


_TITLES = "Usual size", "s", "At ten times, s", "Growth", "Over decoding"


def commands(rows: list[Row]) -> None:
    header("Command", *_TITLES, "Start-up and the least input, s", "Peak GB")
    for each in rows:
        runs = run(*map(each.prepare, sorted({each.least, each.usual, TIMES * each.usual})))
        row(*cells(each, *runs.seconds[-2:]), f"{runs.seconds[0]:.1f}", f"{runs.gigabytes:.2f}")


def calls(rows: list[Row]) -> None:
    header("Call", *_TITLES)
    for each in rows:
        os.makedirs("out", exist_ok=True)
        _, usual, large = (timed(each.prepare(n))[1] for n in (each.least, each.usual, TIMES * each.usual))
        row(*cells(each, usual, large))
        shutil.rmtree("out")


def without_start_up(small: str, whole: str, **options: Path) -> float:
    """The seconds that `whole` takes beyond `small`, the same command on one image or frame."""
    _, least, seconds = run(small, small, whole, **options).seconds
    return seconds - least


def real_videos() -> None:
    import av

    def bare(path: Path) -> None:
        with av.open(path) as container:
            for _ in container.decode(video=0):
                pass

    header("Video", "`track`, s", "`read_frames`, s", "Ratio", "The codec alone, s", "Ratio")
    for name in "openfield", "treadmill":
        video, model = root() / name / "video.mp4", Path(f"{name}.safetensors")
        if not model.exists():
            torchaam.train(training_set(name), device="cpu").save(model)
        with torchaam.video_encoder("first.mp4", 25) as append:
            append(next(torchaam.read_frames(video)).image)
        seconds = without_start_up(
            *(f"track checkpoint={model} video={each}" for each in ("first.mp4", video))
        )
        floors = timed(decoding_video(video))[1], timed(lambda: bare(video))[1]
        row(name, f"{seconds:.2f}", *(f"{each:.2f}" for floor in floors for each in (floor, seconds / floor)))


def against(other: Path, count: int = 10_000) -> None:
    """Each checkout trains its own model, on the same files."""
    seconds = []
    for options in {}, {"checkout": other}:
        run(f"train data.path={inputs.labels(200)} data.images={inputs.images(200)}", **options)
        shutil.copy("out/0/model.safetensors", "own.safetensors")
        lines = (f"predict checkpoint=own.safetensors images={inputs.images(n)}" for n in (1, count))
        seconds.append(without_start_up(*lines, **options))
    header("`predict` with no box", "s", "The other checkout, s", "Ratio")
    row(f"{count:,} images", *(f"{each:.1f}" for each in seconds), f"{seconds[0] / seconds[1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help="commands, calls, videos, against, or words from rows' titles; by default all"
    )
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another copy of this repository")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="for the inputs, which a later run reuses"
    )
    options = parser.parse_args()
    other = options.against and options.against.absolute()
    logging.getLogger("torchaam").setLevel(logging.ERROR)

    def is_wanted(*names: str) -> bool:
        return not options.rows or any(word in name for word in options.rows for name in names)

    with tempfile.TemporaryDirectory() as temporary:
        os.makedirs(folder := options.keep or temporary, exist_ok=True)
        with chdir(folder):
            for table, rows in (commands, COMMANDS), (calls, CALLS):
                rows = [each for each in rows if is_wanted(table.__name__, each.title)]
                if rows := [each for each in rows if not each.extra or has_extra(each.extra)]:
                    table(rows)
            if is_wanted("videos") and "TORCHAAM_DATA" in os.environ:
                real_videos()
            if is_wanted("against") and other:
                against(other)


if __name__ == "__main__":
    main()
