"""The files that the manual's walk-throughs begin with: labelled images, and new ones or a video."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from torchaam.data.dataset import Dataset
from torchaam.data.synthetic import animals, skulls, wings
from torchaam.data.video import video_encoder
from torchaam.data.writing import write_dataset
from torchaam.files import atomic_all

LABELLED, LABELS, NEW, VIDEO, TRUTH = "labelled", "labels.json", "new", "video.mp4", "truth.json"
_COUNT = 24  # of the labelled images, and of the new ones
_FRAMES, _RATE, _ARENA = 100, 25, (400, 300)


def write_wings(folder: Path) -> None:
    """The new images lie in a folder for each species."""
    random, species = np.random.default_rng(0), wings.SPECIES * _COUNT
    drawn = [wings.wing(random, name) for name in species]
    _write_stills(folder, drawn, wings.NAMES, [], wings.MM_PER_PIXEL, "wing", species)


def write_skulls(folder: Path) -> None:
    random = np.random.default_rng(0)
    drawn = [skulls.skull(random) for _ in range(2 * _COUNT)]
    _write_stills(folder, drawn, skulls.NAMES, skulls.LINES, skulls.MM_PER_PIXEL, "xray", [""] * len(drawn))


def mouse_video() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each grey frame of a mouse that walks a figure of eight, and its (1, P, 2) points."""
    time = np.linspace(0, 2 * np.pi, _FRAMES)
    x, y = _ARENA[0] * (0.5 + 0.3 * np.sin(time)), _ARENA[1] * (0.5 + 0.2 * np.sin(2 * time))
    poses = np.column_stack([x, y, np.arctan2(np.gradient(y), np.gradient(x))])
    return animals.animal_video(poses[:, None], _ARENA)


def write_mouse(folder: Path) -> None:
    with video_encoder(folder / VIDEO, _RATE) as append:
        for frame, _ in mouse_video():
            append(frame[..., None].repeat(3, 2))
    data = animals.animal_dataset(_COUNT)
    paths = [folder / LABELLED / path for path in data.paths]
    _write_images(paths, data.images)
    write_dataset(replace(data, paths=paths, pixels=None), folder / LABELS, "coco")


def _write_stills(
    folder: Path,
    drawn: Sequence[tuple[np.ndarray, np.ndarray]],  # each image and its (P, 2) points
    names: list[str],
    lines: list[list[int]],
    mm_per_pixel: float,
    stem: str,
    subfolders: Sequence[str],  # for each image, if it is among the new ones
) -> None:
    images, points = zip(*drawn)
    parents = [folder / LABELLED] * _COUNT + [folder / NEW / name for name in subfolders[_COUNT:]]
    paths = [parent / f"{stem}_{number:02d}.png" for number, parent in enumerate(parents)]
    _write_images(paths, images)
    scale = torch.full((len(paths),), mm_per_pixel)
    data = Dataset(paths, torch.tensor(np.stack(points)).float(), list(names), scale=scale, lines=lines)
    write_dataset(data.subset(range(_COUNT)), folder / LABELS, "coco")
    write_dataset(data.subset(range(_COUNT, len(data))), folder / TRUTH, "coco")


def _write_images(paths: Sequence[Path], images: Sequence[np.ndarray]) -> None:
    with atomic_all(paths) as partials:
        for partial, image in zip(partials, images):
            Image.fromarray(image).save(partial, compress_level=1)
