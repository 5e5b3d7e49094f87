"""Mean test errors of the presets over three seeds, and how the default stands up to worse conditions."""

import argparse
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import SETS, errors, header, load, mean, row, training_set
from scipy import ndimage

import torchaam
from torchaam import AAM, Dataset
from torchaam.ops.boxes import box_centres, tight_boxes
from torchaam.ops.similarity import align, transform


def error(name: str, aam: AAM, data: Dataset) -> float:
    """On the test split or a changed copy. It is scored unturned, as a box's diagonal grows with a turn."""
    truth, points = load(name, "test").points, aam.fit(data.images, boxes=data.boxes).points.cpu()
    return errors(name, transform(points, align(data.points, truth)), truth).mean().item()


def reboxed(data: Dataset, shift: float = 0.0, scale: float = 1.0) -> Dataset:
    """Tight boxes, scaled, and shifted along both axes with the four pairs of signs in turn."""
    tight = tight_boxes(data.points)
    sides = tight[:, 2:] - tight[:, :2]
    signs = torch.tensor([[1, 1], [-1, 1], [1, -1], [-1, -1]])[torch.arange(len(data)) % 4]
    centres = box_centres(tight) + shift * signs * sides
    return replace(data, boxes=torch.cat([centres - scale * sides / 2, centres + scale * sides / 2], 1))


def turned(data: Dataset, degrees: float) -> Dataset:
    """Each image turned about its object, alternately either way, on a canvas that loses no corner."""
    images, points = [], []
    for index, (image, shape) in enumerate(zip(data.images, data.points.numpy())):
        angle = math.radians(degrees) * (-1) ** index
        matrix = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        side = int(math.hypot(*image.shape))
        offset = side / 2 - matrix @ shape.mean(0)
        inverse = (matrix.T[::-1, ::-1], (-matrix.T @ offset)[::-1])
        images.append(ndimage.affine_transform(image, *inverse, (side, side), order=1, mode="nearest"))
        points.append(shape @ matrix.T + offset)
    return reboxed(Dataset.from_arrays(images, np.stack(points)))


def half_pixel_response(aam: AAM, data: Dataset) -> float:
    moved = [ndimage.shift(image.astype(np.float32), 0.5, order=3, mode="nearest") for image in data.images]
    before, after = (aam.fit(images, boxes=data.boxes).points for images in (data.images, moved))
    return (after - before).mean().item()


def with_gaps(data: Dataset, seed: int) -> Dataset:
    gaps = torch.rand(data.points.shape[:2], generator=torch.Generator().manual_seed(seed)) < 0.2
    return replace(data, points=data.points.masked_fill(gaps[..., None], torch.nan))


def megabytes(aam: AAM) -> float:
    with tempfile.TemporaryDirectory() as folder:
        aam.save(Path(folder, "model.safetensors"))
        return Path(folder, "model.safetensors").stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--models", nargs="*", default=["fast", "accurate"], help="beside standard")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    seeds, tests = range(args.seeds), {name: load(name, "test") for name in args.sets}

    header("mean error, % (range over seeds)", *args.sets)
    trained = {}
    for model in ["standard", *args.models]:
        cells = []
        for name, test in tests.items():
            trained[model, name] = [torchaam.train(training_set(name), model, seed=seed) for seed in seeds]
            found = [error(name, aam, test) for aam in trained[model, name]]
            cells.append(f"{mean(found):.3g} ({min(found):.3g}–{max(found):.3g})")
        row(f"`{model}`", *cells)

    def standard(name: str, data: Dataset) -> float:
        return mean(error(name, aam, data) for aam in trained["standard", name])

    def gapped(name: str) -> float:
        models = (torchaam.train(with_gaps(training_set(name), seed), seed=seed) for seed in seeds)
        return mean(error(name, aam, tests[name]) for aam in models)

    header("`standard`: rise in mean error", *args.sets)
    tight = {name: standard(name, reboxed(test)) for name, test in tests.items()}
    for title, change in {
        "box shifted by 10 % in x and y": lambda data: reboxed(data, shift=0.1),
        "box scaled by 0.8": lambda data: reboxed(data, scale=0.8),
        "box scaled by 1.25": lambda data: reboxed(data, scale=1.25),
        "image turned by 20°": lambda data: turned(data, 20),
    }.items():
        row(
            title, *(f"{standard(name, change(test)) / tight[name] - 1:+.1%}" for name, test in tests.items())
        )
    row(
        "a fifth of the labels removed", *(f"{gapped(n) / standard(n, t) - 1:+.1%}" for n, t in tests.items())
    )

    header("`standard`", *args.sets)
    first = {name: trained["standard", name][0] for name in tests}
    row(
        "response to a shift of 0.5 px",
        *(f"{half_pixel_response(first[n], t):.2f}" for n, t in tests.items()),
    )
    row("file, MB", *(f"{megabytes(aam):.1f}" for aam in first.values()))


if __name__ == "__main__":
    main()
