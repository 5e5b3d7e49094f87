"""Generated animals seen from above, as labelled images and as videos whose truth is known."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from torchaam.data.dataset import Dataset
from torchaam.data.synthetic.canvas import Canvas

NAMES = ["snout", "left_ear", "right_ear", "back", "left_hip", "right_hip", "tail_base"]
LINES = [[0, 1], [0, 2], [1, 3], [2, 3], [3, 4], [3, 5], [4, 6], [5, 6]]
LENGTH = 64  # pixels from the snout to the tail's base
# In lengths: each landmark's place along the spine, and to its right.
_LANDMARKS = np.array([[0.5, 0], [0.24, -0.15], [0.24, 0.15], [0, 0], [-0.2, -0.19], [-0.2, 0.19], [-0.5, 0]])
# The body's half width at places along the spine, from the tail's tip to the snout.
_OUTLINE = [-0.85, -0.5, -0.42, -0.2, 0.1, 0.3, 0.46, 0.5], [0.008, 0.03, 0.12, 0.19, 0.14, 0.115, 0.035, 0]
_SIDE = 200  # of a labelled image
_NOISE = 3.0  # grey levels


def animal_dataset(count: int = 40, seed: int = 0) -> Dataset:
    """Grey images of one animal each, turned any way, each in a coat of its own."""
    random, pixels, points = np.random.default_rng(seed), [], []
    for index in range(count):
        pose = [*random.uniform(0.3, 0.7, 2) * _SIDE, random.uniform(-np.pi, np.pi)]
        video = animal_video(np.array([[pose]]), (_SIDE, _SIDE), [100 + index], seed=[seed, index])
        image, truth = next(video)
        pixels.append(image)
        points.append(truth[0])
    paths = [Path(f"animal_{index:04d}.png") for index in range(count)]
    return Dataset(paths, torch.tensor(np.stack(points)).float(), list(NAMES), pixels=pixels, lines=LINES)


def animal_video(
    poses: np.ndarray,  # (T, N, 3): x, y and heading in radians; NaN where the animal is not there
    sides: tuple[int, int] = (480, 360),  # width and height
    coats: Sequence[int] | None = None,  # animals with the same number look alike; by default all do
    seed: int | Sequence[int] = 0,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each grey frame, and its (N, P, 2) points. Later animals cover earlier ones."""
    random = np.random.default_rng(seed)
    x, y = (np.arange(side, dtype=np.float32) for side in sides)
    floor = Canvas(x[None], y[:, None], 1.0, np.zeros(sides[::-1], np.float32))
    floor.paint(1, 0.72 + 0.05 * floor.noise(random, 2 * LENGTH) + 0.02 * floor.noise(random, LENGTH / 6))
    phases = random.uniform(0, 2 * np.pi, poses.shape[1])
    for number, places in enumerate(poses):
        canvas = Canvas(floor.x, floor.y, 1.0, floor.tone.copy())
        animals = zip(places, 0.6 * np.sin(phases + number / 5), coats or [0] * len(places))
        points = np.stack([_paint_animal(canvas, *animal) for animal in animals])
        grey = 255 * canvas.tone + _NOISE * random.standard_normal(canvas.tone.shape, np.float32)
        yield grey.round().clip(0, 255).astype(np.uint8), points


def wanderings(
    animals: int, frames: int, sides: tuple[int, int] = (480, 360), pace: float = 4.0, seed: int = 0
) -> np.ndarray:
    """(T, N, 3) poses of animals that walk about `pace` pixels a frame, and turn back once out of sight."""
    random, centre = np.random.default_rng(seed), np.array(sides) / 2
    around = 2 * np.pi * np.arange(animals) / animals
    places = centre * (1 + 0.6 * np.stack([np.cos(around), np.sin(around)], 1))
    heading, (turning, haste) = random.uniform(-np.pi, np.pi, animals), np.zeros((2, animals))
    poses = []
    for _ in range(frames):
        poses.append(np.column_stack([places, heading]))
        turning = 0.9 * turning + 0.005 * pace * random.standard_normal(animals)
        haste = 0.95 * haste + 0.12 * random.standard_normal(animals)
        home = np.arctan2(*(centre - places).T[::-1])
        is_out = (np.abs(places - centre) > centre + LENGTH).any(1)
        heading = heading + np.where(is_out, 0.04 * pace * np.sign(np.sin(home - heading)), turning)
        places = places + (pace * np.exp(haste) * np.stack([np.cos(heading), np.sin(heading)])).T
    return np.stack(poses)


def _paint_animal(canvas: Canvas, pose: np.ndarray, bend: float, coat: int) -> np.ndarray:
    """Returns its (P, 2) points. The spine is a parabola."""
    cos, sin = np.cos(pose[2]).item(), np.sin(pose[2]).item()
    along, aside = _LANDMARKS.T
    aside = aside + bend * along**2 / 2
    points = pose[:2] + LENGTH * np.stack([cos * along - sin * aside, sin * along + cos * aside], 1)
    part = canvas.around(pose[None, :2], 0.9 * LENGTH)
    if not part.tone.size:
        return points
    x, y = part.offsets(pose[:2])
    along = (cos * x + sin * y) / LENGTH
    aside = (cos * y - sin * x) / LENGTH - bend * along**2 / 2

    def disc(place: Sequence[float], radius: float) -> np.ndarray:
        return part.inside(LENGTH * (radius - np.hypot(along - place[0], aside - place[1])))

    body = part.inside(LENGTH * (np.interp(along, *_OUTLINE, left=-1, right=-1) - np.abs(aside)))
    random = np.random.default_rng(coat)
    part.paint(body, random.uniform(0.15, 0.25) + 0.12 * np.exp(-((aside / 0.05) ** 2)))
    for spot in random.uniform([-0.35, -0.12], [0.15, 0.12], (3, 2)):
        part.paint(body * disc(spot, 0.05), 0.42)
    for ear in _LANDMARKS[1:3].tolist():
        part.paint(disc(ear, 0.06), 0.35)
        part.paint(disc([0.37, ear[1] / 3.5], 0.02), 0.9)
    return points
