"""The built-in set of generated faces, for trying the library without any data."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from torchaam.data.dataset import Dataset
from torchaam.data.synthetic.canvas import Canvas
from torchaam.data.synthetic.face import paint_portrait
from torchaam.data.synthetic.shape import NAMES, random_shape
from torchaam.errors import InputError

_COUNTS = {"train": 200, "test": 50}
_SIZE = 192
_CANVAS = 240  # covers the image at the largest roll


def demo_dataset(split: str = "train", count: int | None = None, seed: int = 0) -> Dataset:
    """Grey 192 x 192 portraits with the 68 iBUG landmarks: 200 for "train" and 50 for "test" by default.

    An image depends only on the split, the seed and its own index. "Left" in a name is the subject's.
    """
    if split not in _COUNTS:
        raise InputError(f"The demo set's split is 'train' or 'test', not {split!r}.")
    count = _COUNTS[split] if count is None else count
    if count < 1 or seed < 0:
        raise InputError(f"The demo set needs count >= 1 and seed >= 0, not count={count}, seed={seed}.")
    stream = list(_COUNTS).index(split)
    pixels, points, boxes = zip(*(_sample(np.random.default_rng([stream, i, seed])) for i in range(count)))
    return Dataset(
        paths=[Path(f"{split}_{index:04d}.png") for index in range(count)],
        points=torch.tensor(np.stack(points), dtype=torch.float32),
        names=list(NAMES),
        boxes=torch.tensor(np.stack(boxes), dtype=torch.float32),
        pixels=list(pixels),
    )


def _sample(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One image, its points (68, 2) and its box (4,). The scene is painted upright, then rolled."""
    shape = random_shape(rng)
    scale = rng.uniform(72, 116) / np.ptp(shape[:68, 0])
    roll = np.radians(rng.triangular(-15, 0, 15))
    rotation = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    points = scale * shape[:68] @ rotation.T
    room, forehead = _SIZE / 2 - 10, np.array([0, 0.7 * scale])
    least, most = forehead - room - points.min(0), room - points.max(0)
    shift = np.minimum(least + rng.random(2) * (most - least), most)

    steps = (np.arange(_CANVAS) - (_CANVAS - 1) / 2) / scale
    x, y = (steps - (shift @ rotation)[:, None] / scale).astype(np.float32)
    canvas = Canvas(x[None], y[:, None], float(1 / scale), np.zeros((_CANVAS, _CANVAS), np.float32))
    _paint_background(canvas, rng)
    paint_portrait(canvas, shape, rng)

    points += shift + (_SIZE - 1) / 2
    return _photograph(canvas.tone, rotation, rng), points, _detector_box(points, rng)


def _paint_background(canvas: Canvas, rng: np.random.Generator) -> None:
    """A mottled wall with boxes, posts and round things before it, more or less out of focus."""
    canvas.paint(1, rng.uniform(0.25, 0.8) + 0.1 * canvas.noise(rng, 1.5))
    blur = rng.uniform(0.02, 0.15)
    for _ in range(rng.integers(8, 16)):
        centre, half = rng.uniform(-2.6, 2.6, 2), np.exp(rng.uniform(-2.5, 0.6, 2))
        part = canvas.around(np.stack([centre - half, centre + half]), blur)
        x, y = part.offsets(centre)
        width, height = half.tolist()
        if rng.random() < 0.3:
            cover = part.inside(min(width, height) - part.distance(centre), blur)
        else:
            cover = part.inside(width - np.abs(x), blur) * part.inside(height - np.abs(y), blur)
        part.paint(
            0.8 * cover, rng.uniform(0.05, 0.95) + rng.normal(0, 0.05) * np.sin(x * rng.uniform(1, 20))
        )


def _photograph(scene: np.ndarray, rotation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn `scene` about its centre and crop it, with a camera's exposure and noise."""
    offset = _CANVAS / 2 - rotation.T @ np.full(2, _SIZE / 2)
    inverse = np.column_stack([rotation.T, offset]).ravel().tolist()
    image = Image.fromarray(scene).transform(
        (_SIZE, _SIZE), Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR
    )
    grey = rng.uniform(225, 270) * np.asarray(image).clip(1e-3) ** rng.uniform(0.8, 1.15)
    grey += rng.uniform(1, 3.5) * rng.standard_normal(grey.shape, np.float32)
    return grey.round().clip(0, 255).astype(np.uint8)


def _detector_box(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    low, high = points.min(0), points.max(0)
    centre = (low + high) / 2 + (high - low) * rng.normal(0, 0.05, 2)
    half = (high - low) / 2 * np.exp(rng.normal(0, 0.07))
    return np.concatenate([centre - half, centre + half])
