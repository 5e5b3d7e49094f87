"""Tracking on videos made from still images: accuracy in motion, shake when still, and recovery."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from common import SETS, cached_dlib, errors, fit_dlib, header, load, mean, row, training_set
from PIL import Image
from torch import Tensor

import torchaam
from torchaam.inference.tracker import SMOOTHING, Tracker
from torchaam.ops.boxes import box_centres, box_sizes, tight_boxes
from torchaam.ops.similarity import rotation, transform, untransform

FRAMES, HIDDEN = 40, slice(10, 20)
NOISE = 4.0  # grey levels


def film(image: np.ndarray, points: Tensor, pace: float, seed: int) -> tuple[list[np.ndarray], Tensor]:
    """Frames and their (T, P, 2) points. At pace 1 the object sways by 25 % of its size, 15° and 15 %."""
    rng, box = np.random.default_rng(seed), tight_boxes(points)
    waves = torch.sin(pace * torch.arange(FRAMES)[:, None] * torch.tensor(rng.uniform(0.1, 0.25, 4)).float())
    turns = rotation(math.radians(15) * waves[:, 0]) * (0.15 * waves[:, 1:2]).exp()
    centre = box_centres(box)
    poses = torch.cat([turns, centre + 0.25 * box_sizes(box) * waves[:, 2:]], 1)
    source, frames = Image.fromarray(image), []
    for pose in poses:
        # Pillow counts from the first pixel's corner.
        origin, across, down = untransform(torch.tensor([[0, 0], [1, 0], [0, 1]]) - 0.5, pose) + centre + 0.5
        matrix = torch.stack([across - origin, down - origin, origin], 1).flatten().tolist()
        moved = np.asarray(source.transform(source.size, Image.Transform.AFFINE, matrix, Image.BICUBIC))
        noisy = moved + NOISE * rng.standard_normal(moved.shape, np.float32)
        frames.append(noisy.round().clip(0, 255).astype(np.uint8))
    return frames, transform(points - centre, poses)


def hidden(frames: list[np.ndarray], truth: Tensor) -> Iterator[np.ndarray]:
    """The frames, with a grey card over the object for a while. It moves on behind the card."""
    for index, (frame, box) in enumerate(zip(frames, tight_boxes(truth))):
        if HIDDEN.start <= index < HIDDEN.stop:
            left, top, right, bottom = (box + 0.2 * box_sizes(box) * torch.tensor([-1, -1, 1, 1])).clamp(0)
            frame = frame.copy()
            frame[int(top) : int(bottom), int(left) : int(right)] = 128
        yield frame


def track(tracker: Tracker, frames: list[np.ndarray], box: Tensor) -> tuple[Tensor, Tensor]:
    """(T, P, 2) points and (T,) whether they are ok. Only the first frame has a box."""
    tracker.reset()
    fits = [tracker.update(frame, box=None if index else box) for index, frame in enumerate(frames)]
    return torch.cat([fit.points for fit in fits]), torch.cat([fit.ok for fit in fits])


def shake(name: str, points: Tensor, truth: Tensor) -> float:  # (T, P, 2) each
    """The mean step from frame to frame, in the unit of the set's error."""
    return mean(errors(name, truth[1:] + points.diff(dim=0), truth[1:]))


def measure(name: str, videos: int, smoothing: float, dlib_folder: Path | None) -> None:
    aam, test = torchaam.train(training_set(name), device="cpu"), load(name, "test")
    tracker, predictor = Tracker(aam, smoothing), cached_dlib(name, dlib_folder)
    figures, delays = [], []
    for index in torch.linspace(0, len(test) - 1, min(videos, len(test))).long().tolist():
        frames, truth = film(test.images[index], test.points[index], 1, index)
        boxes = tight_boxes(truth)
        tracked = errors(name, track(tracker, frames, boxes[0])[0], truth)
        boxed = errors(name, aam.fit(frames, boxes).points, truth)

        points, ok = track(tracker, list(hidden(frames, truth)), boxes[0])
        back = (errors(name, points, truth) < 1.5 * boxed.mean())[HIDDEN.stop :]
        delays.append(int(back.byte().argmax()) + 1 if back.any() else math.inf)

        frames, truth = film(test.images[index], test.points[index], 0, index)
        box = test.boxes[index]  # dlib is given the same box in every frame, so no detector shakes it
        still = track(tracker, frames, box)[0], fit_dlib(predictor, frames, box.expand(FRAMES, 4))
        shakes = [shake(name, each, truth) for each in still]
        figures.append([mean(tracked), mean(boxed), *shakes, 100 * mean(~ok[HIDDEN])])
    *measures, noticed = map(mean, zip(*figures))
    recovered = f"{sum(delay <= 3 for delay in delays)} of {len(delays)}"
    row(name, *(f"{value:.3f}" for value in measures), f"{noticed:.0f} %", recovered)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["bioid", "lfpw"], help=f"of {', '.join(SETS)}")
    parser.add_argument("--videos", type=int, default=20, help="per set, from evenly spread test images")
    parser.add_argument("--smoothing", type=float, default=SMOOTHING)
    parser.add_argument("--dlib", type=Path, metavar="FOLDER", help="where trained dlib models are kept")
    options = parser.parse_args()
    header(
        "Set",
        "Error, tracked",
        "Error, true boxes",
        "Shake",
        "Shake, dlib",
        "Hidden frames not ok",
        "Back within 3 frames",
    )
    for name in options.sets:
        measure(name, options.videos, options.smoothing, options.dlib)
