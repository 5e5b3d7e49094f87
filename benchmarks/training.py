"""How training grows with the landmarks and the images, and how its threads fare beside other work."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from common import fastest, header, row, timed
from interfaces import inputs

import torchaam

# A user sets none of these, and each would hide what is measured here.
_USUAL = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "MKL_"))}
_USUAL["PYTHONPATH"] = str(Path(torchaam.__file__).parents[1])
# "spinning" asks for OpenMP's own default, which training then leaves as it is.
_THREADS = {"one": {"OMP_NUM_THREADS": "1"}, "all": {}, "spinning": {"GOMP_SPINCOUNT": "300000"}}
_FEW_IMAGES = 60


def measure(images: int, landmarks: int) -> dict[str, float]:
    """Train on generated faces, which are repeated beyond 200."""
    faces = inputs.faces(images, landmarks)
    data, some = replace(faces, boxes=None), faces.subset(range(min(images, 30)))
    torchaam.train(data.subset(range(2)), [{"sampler": "patches"}], perturbations=4)  # loads the kernel
    aam, seconds = timed(lambda: torchaam.train(data, device="cpu"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    (fit,) = fastest(lambda: aam.fit(some.images, some.boxes), passes=2)
    with tempfile.TemporaryDirectory() as folder:
        aam.save(file := Path(folder) / "model.safetensors")
        return {"s": seconds, "GB": peak, "MB": file.stat().st_size / 1e6, "fit ms": fit / len(some) * 1e3}


def python(*arguments: object, threads: str = "all") -> bytes:
    return subprocess.check_output([sys.executable, *map(str, arguments)], env=_USUAL | _THREADS[threads])


def measured(images: int, landmarks: int = 68, threads: str = "all") -> dict[str, float]:
    """`measure` in a new process, which imports torch before torchaam."""
    return json.loads(python(__file__, "--measure", images, landmarks, threads=threads))


def landmarks() -> None:
    header("landmarks, on 200 images", "train, s", "ms a landmark", "peak GB", "file, MB", "fit, ms")
    for count in 250, 500, 1000:
        seconds, peak, size, fit = measured(200, count).values()
        row(
            count,
            f"{seconds:.1f}",
            f"{seconds / count * 1e3:.0f}",
            f"{peak:.2f}",
            f"{size:.1f}",
            f"{fit:.1f}",
        )


def images() -> None:
    header("images, with 68 landmarks", "train, s", "peak GB")
    for count in 3, 30, 800, 8000:
        found = measured(count)
        row(count, f"{found['s']:.1f}", f"{found['GB']:.2f}")


@contextmanager
def busy_cores() -> Iterator[None]:
    others = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count() or 1)
    ]
    try:
        yield
    finally:
        for process in others:
            process.kill()
            process.wait()


def threads() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        command = (
            f"-m torchaam train data.path={inputs.labels(_FEW_IMAGES)} out=out overwrite=true device=cpu"
        )
        ways = {
            "`torchaam.train`": lambda threads: measured(_FEW_IMAGES, threads=threads)["s"],
            "`torchaam train`": lambda threads: timed(lambda: python(*command.split(), threads=threads))[1],
        }
        header(
            f"{_FEW_IMAGES} images",
            "other work",
            "one thread, s",
            "all, s",
            "all over one",
            "all, spinning, s",
        )
        for name, seconds in ways.items():
            one, every, spinning = map(seconds, _THREADS)
            row(name, "none", f"{one:.1f}", f"{every:.1f}", f"{every / one:.2f}", f"{spinning:.1f}")
            with busy_cores():
                one, every = seconds("one"), seconds("all")
            row(name, "on every core", f"{one:.1f}", f"{every:.1f}", f"{every / one:.2f}", "")


def main() -> None:
    parts = {"landmarks": landmarks, "threads": threads, "images": images}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts), nargs="+", default=list(parts))
    parser.add_argument(
        "--measure", type=int, nargs=2, metavar=("IMAGES", "LANDMARKS"), help="one run, as JSON"
    )
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(*arguments.measure)))
        return
    for name in arguments.only:
        parts[name]()


if __name__ == "__main__":
    main()
