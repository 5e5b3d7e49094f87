"""What the benchmarks share: the real sets, their error measures, dlib, and timing."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torchaam
from torchaam.data.dataset import Dataset
from torchaam.data.images import read_image
from torchaam.evaluation.metrics import score

MEASURES: dict[str, Any] = {
    "bioid": "me17",
    "lfpw": [36, 45],
    "chest": "diagonal",
    "hands": "diagonal",
    "wings": "diagonal",
}
SETS = list(MEASURES)
HARD_SETS = ["faces", "ceph", "trilobites", "treadmill"]
MEASURES |= {"faces": [36, 45], "trilobites": "diagonal", "treadmill": "diagonal"}
CEPH_MM_PER_PIXEL = 0.2
CLOCK = time.process_time if os.environ.get("TORCHAAM_CLOCK") == "cpu" else time.perf_counter


def root() -> Path:
    if "TORCHAAM_DATA" not in os.environ:
        sys.exit(f"Set TORCHAAM_DATA to the folder that holds {', '.join(SETS)}; see docs/benchmarks.md.")
    return Path(os.environ["TORCHAAM_DATA"])


@cache
def load(name: str, split: str) -> Dataset:
    """A split with its boxes and decoded images."""
    data = torchaam.load_dataset(root() / name / split, boxes=root() / name / f"{split}_boxes.csv")
    return replace(data, pixels=[read_image(path) for path in data.paths])


def training_set(name: str) -> Dataset:
    """torchaam is given no training boxes."""
    return replace(load(name, "train"), boxes=None)


def errors(name: str, predicted: Tensor, truth: Tensor) -> Tensor:
    """(N,) mean point error in per cent of the set's usual unit; for ceph, in millimetres."""
    if name == "ceph":
        return CEPH_MM_PER_PIXEL * (predicted - truth).norm(dim=2).mean(1)
    labels = Dataset([Path()] * len(truth), truth, [str(index) for index in range(truth.shape[1])])
    return score(predicted, labels, MEASURES[name]).mean_error


def area_under_roc(scores: Tensor, positive: Tensor) -> float:
    """The chance that a positive case scores higher than a negative one."""
    return float((scores[positive][:, None] - scores[~positive]).sign().mean() + 1) / 2


def rectangles(boxes: Tensor) -> list[Any]:
    import dlib

    return [dlib.rectangle(*box) for box in boxes.round().long().tolist()]


def train_dlib(data: Dataset) -> Any:
    """dlib's shape predictor with its default options, on all cores."""
    import dlib

    options = dlib.shape_predictor_training_options()
    options.num_threads = os.cpu_count()
    shapes = [[dlib.point(*point) for point in points] for points in data.points.round().long().tolist()]
    objects = [[dlib.full_object_detection(box, shape)] for box, shape in zip(rectangles(data.boxes), shapes)]
    return dlib.train_shape_predictor(data.pixels, objects, options)


def cached_dlib(name: str, folder: Path | None) -> Any:
    import dlib

    if folder and (folder / f"{name}.dat").exists():
        return dlib.shape_predictor(str(folder / f"{name}.dat"))
    predictor = train_dlib(load(name, "train"))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        predictor.save(str(folder / f"{name}.dat"))
    return predictor


def fit_dlib(predictor: Any, images: Sequence[np.ndarray], boxes: Tensor) -> Tensor:
    shapes = [predictor(image, box) for image, box in zip(images, rectangles(boxes))]
    return torch.tensor([[(point.x, point.y) for point in shape.parts()] for shape in shapes]).float()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = CLOCK()
    return work(), CLOCK() - start


def fastest(*works: Callable[[], Any], passes: int = 7) -> list[float]:
    """The best time of each. They take turns, so that a busy moment hits all alike."""
    return [min(times) for times in zip(*([timed(work)[1] for work in works] for _ in range(passes)))]


def row(*cells: Any) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def mean(values: Iterable[Any]) -> float:
    return float(np.mean([float(value) for value in values]))
