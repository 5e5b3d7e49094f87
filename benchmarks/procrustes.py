"""CPU seconds of a Procrustes analysis, on generated outlines: python benchmarks/procrustes.py [N,P ...]"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torchaam

SIZES = [(100, 12), (30_000, 12), (30_000, 100), (200, 1000)]


def outlines(count: int, landmarks: int) -> np.ndarray:
    """(N, P, 2): a tenth are mirrored, and a tenth lack a point."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, landmarks, endpoint=False)
    waves = np.exp(1j * np.outer([-2, -1, 2, 3, 4], angles))
    shapes = np.exp(1j * angles) + rng.normal([0, 0.3, 0.1, 0, 0], 0.02, (count, 5)) @ waves
    shapes[::10] = shapes[::10].conj()
    shapes = shapes * rng.uniform(300, 400, (count, 1)) * np.exp(1j * rng.normal(0, 0.3, (count, 1)))
    points = np.stack([shapes.real, shapes.imag], 2) + rng.normal(700, 0.2, (count, landmarks, 2))
    points[np.arange(1, count, 10), rng.integers(landmarks, size=len(points[1::10]))] = np.nan
    return points


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def seconds(count: int, landmarks: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        file, names = Path(folder, "a.csv"), [f"leaf_{row}.png" for row in range(count)]
        file.write_text(torchaam.csv_header(landmarks) + torchaam.csv_rows(names, outlines(count, landmarks)))
        data, loading = timed(lambda: torchaam.load_dataset(file, shapes_only=True))
        curves = np.array_split(np.arange(landmarks), 4)
        result, plain = timed(lambda: torchaam.procrustes(data))
        _, sliding = timed(lambda: torchaam.procrustes(data, curves=curves, slide=True))
        return [loading, plain, sliding, timed(lambda: torchaam.write_procrustes(folder, result))[1]]


def main() -> None:
    torch.set_num_threads(1)
    seconds(20, 12)  # for the imports
    print("| Specimens | Points | Load the CSV | Analyse | With sliding | Write |\n" + "|---" * 6 + "|")
    for count, landmarks in [tuple(map(int, each.split(","))) for each in sys.argv[1:]] or SIZES:
        print(f"| {count:,} | {landmarks:,} |", *(f"{each:.2f} |" for each in seconds(count, landmarks)))


if __name__ == "__main__":
    main()
