"""Training and fitting against dlib's shape predictor, as ratios within one run."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import dlib
import numba
import numpy as np
import torch
from common import (
    cached_dlib,
    errors,
    fastest,
    fit_dlib,
    header,
    load,
    rectangles,
    root,
    row,
    timed,
    train_dlib,
)

import torchaam
from torchaam import AAM, Dataset
from torchaam.backends.cpu.images import HostImages
from torchaam.backends.cpu.memory import data
from torchaam.backends.cpu.predictors import joint_product
from torchaam.backends.cpu.records import LINEAR_RECORD
from torchaam.backends.cpu.sampling import interpolate

REPEATS = 1000


def versus(ours: float, theirs: float, unit: str, per: float = 1.0) -> str:
    times = " against ".join(f"{float(f'{seconds * per:.3g}'):g}" for seconds in (ours, theirs))
    return f"{theirs / ours:.1f}× ({times} {unit})"


def training(name: str, folder: Path | None) -> tuple[Any, dict[str, str]]:
    if folder:
        return cached_dlib(name, folder), {}
    path, decoded = root() / name / "train", load(name, "train")
    predictor, theirs = timed(lambda: train_dlib(decoded))
    (ours,) = fastest(lambda: torchaam.train(torchaam.load_dataset(path), device="cpu"), passes=2)
    rows = {"training, all cores, our decoding included": versus(ours, theirs, "s")}
    for model in "standard", "hybrid":
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "torchaam", "train", f"data.path={path}", f"model={model}"]
            command += [f"out={out}", "device=cpu"]
            _, ours = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        rows[f"the `train` command, `{model}`"] = versus(ours, theirs, "s")
    return predictor, rows


def first_run() -> None:
    """The `train` command on a few generated faces: while the kernel is compiled, and once it has been."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "torchaam",
            "train",
            "data.count=10",
            "overwrite=true",
            f"out={folder}/out",
        ]
        settings = os.environ | {"NUMBA_CACHE_DIR": folder}
        first, *later = (
            timed(lambda: subprocess.run(command, check=True, capture_output=True, env=settings))[1]
            for _ in range(3)
        )
    print(f"\nThe first run takes {first - min(later):.1f} s more than later ones.")


@numba.njit
def only_sample(image: np.ndarray, positions: np.ndarray, work: np.ndarray) -> None:
    for _ in range(REPEATS):
        for i in range(positions.shape[1]):
            work[0, i], work[1, i] = positions[0, i], positions[1, i]
        interpolate(data(image), data(work[0]), data(work[1]), positions.shape[1], data(work[2]))


@numba.njit
def only_multiply(inputs: np.ndarray, linear: np.ndarray, out: np.ndarray) -> None:
    for _ in range(REPEATS):
        joint_product(data(inputs), 0, linear[0], data(out))


def floor(aam: AAM, test: Dataset) -> str:
    """The fit's time over that of only sampling as many pixels and passing once over each matrix."""
    stages, estimator = aam.cascade.stages, aam.cascade.confidence
    pixels = sum(each.pixels * each.iterations for each in stages) + estimator.pixels
    weights = sum((each.predictor.R.numel() + each.update.R.numel()) * each.iterations for each in stages)
    weights += estimator.predictor.R.numel() + estimator.links.R.numel()
    # Both loops are the kernel's own, on data that is already in the cache.
    image, box, work = (
        HostImages.of(test.images[:1]).table[0, 0],
        test.boxes[0],
        np.empty((3, 2048), np.float32),
    )
    xs = (box[:2] + (box[2:] - box[:2]) * torch.rand(2048, 2)).T.contiguous().numpy()
    matrix = np.ones((2048, 32), np.float32)
    linear = np.array([(*matrix.shape, matrix.ctypes.data, matrix.ctypes.data)], LINEAR_RECORD)
    fit, sampling, multiplying = fastest(
        lambda: aam.fit(test.images, boxes=test.boxes),
        lambda: only_sample(image, xs, work),
        lambda: only_multiply(xs[0], linear, work[2]),
    )
    least = (sampling * pixels / xs.shape[1] + multiplying * weights / matrix.size) / REPEATS
    return f"{fit / len(test) / least:.1f}× ({pixels:,} px, {weights:,} weights: {least * 1e6:.0f} µs)"


def fitting(name: str, predictor: Any) -> dict[str, str]:
    test, rows, cores = load(name, "test"), {}, torch.get_num_threads()
    labelled = torchaam.load_dataset(root() / name / "train")
    models = {
        model: torchaam.train(labelled, model, device="cpu")
        for model in ("standard", "fast", "accurate", "hybrid")
    }
    images, boxes, theirs_boxes, per = (
        test.images,
        test.boxes.numpy(),
        rectangles(test.boxes),
        1e6 / len(test),
    )
    torch.set_num_threads(1)
    for model, aam in models.items():
        batch, single, theirs = fastest(
            lambda: aam.fit(images, boxes=boxes),
            lambda: [aam.fit([image], boxes=box[None]) for image, box in zip(images, boxes)],
            lambda: [predictor(image, box) for image, box in zip(images, theirs_boxes)],
        )
        rows[f"`{model}`: a batch, one thread"] = versus(batch, theirs, "µs", per)
        rows[f"`{model}`: one image a call, one thread"] = versus(single, theirs, "µs", per)

    colours = [np.stack([image] * 3, 2) for image in images]
    single, theirs = fastest(
        lambda: [models["standard"].fit(image, box) for image, box in zip(colours, boxes)],
        lambda: [predictor(image, box) for image, box in zip(colours, theirs_boxes)],
    )
    rows["`standard`: one RGB image a call, one thread"] = versus(single, theirs, "µs", per)

    aam, detector, some = models["standard"], dlib.get_frontal_face_detector(), images[:200]
    ours, single, boxed, theirs = fastest(
        lambda: aam.fit(some),
        lambda: [aam.fit(image) for image in some],
        lambda: aam.fit(some, boxes[: len(some)]),
        lambda: [[predictor(image, box) for box in detector(image)] for image in some],
        passes=3,
    )
    rows["`standard` with no box, against dlib's face detector and predictor"] = versus(
        ours, theirs, "ms", 1e3 / len(some)
    )
    rows["The same, one image a call"] = versus(single, theirs, "ms", 1e3 / len(some))
    rows["`standard`: a search, in fits from a box"] = f"{ours / boxed:.1f}"
    rows["`standard`: a batch, over its floor"] = floor(aam, test)

    def on_threads(count: int) -> None:
        torch.set_num_threads(count)
        aam.fit(images * 4, boxes=np.tile(boxes, (4, 1)))

    one, two = fastest(lambda: on_threads(1), lambda: on_threads(2))
    rows["`standard`: two threads over one"] = f"{one / two:.2f}×"
    rows["dlib's mean error, %"] = (
        f"{errors(name, fit_dlib(predictor, images, test.boxes), test.points).mean():.2f}"
    )
    torch.set_num_threads(cores)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=["bioid", "lfpw"])
    parser.add_argument("--dlib", type=Path, help="keep dlib's models in this folder, and time no training")
    args = parser.parse_args()
    columns = []
    for name in args.sets:
        predictor, rows = training(name, args.dlib)
        columns.append(rows | fitting(name, predictor))
    header(f"times as fast as dlib {dlib.__version__}, {os.cpu_count()} cores", *args.sets)
    for title in columns[0]:
        row(title, *(column[title] for column in columns))
    first_run()


if __name__ == "__main__":
    main()
