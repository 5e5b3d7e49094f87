"""How long pictures take, from small images and from photographs of 24 megapixels.

python benchmarks/pictures.py [threads]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import torchaam
from torchaam.data.images import read_image

SHARE = 0.6  # of a photograph's shorter side that its object spans


def photographs(folder: Path, width: int, height: int, count: int) -> torchaam.Dataset:
    """Colour JPEGs of generated faces, with a camera's noise so that they do not compress unduly."""
    faces, noise = torchaam.demo_dataset("test", count), np.random.default_rng(0)
    paths, points = [folder / f"{width}_{row}.jpg" for row in range(count)], []
    for path, pixels, shape in zip(paths, faces.images, faces.points.numpy()):
        scale, centre = SHARE * height / np.ptp(shape, axis=0).max(), (shape.min(0) + shape.max(0)) / 2
        corner = centre + 0.5 - np.array([width, height]) / (2 * scale)
        extent = (*corner, *(corner + np.array([width, height]) / scale))
        grey = Image.fromarray(pixels).transform((width, height), Image.Transform.EXTENT, extent, 2)
        colour = np.asarray(grey)[..., None] // 4 * 3 + noise.integers(0, 8, (height, width, 3), np.uint8)
        Image.fromarray(colour).save(path, quality=90)
        points.append((shape + 0.5 - corner) * scale - 0.5)
    return torchaam.Dataset.from_arrays(paths, np.stack(points))


def milliseconds(work: Callable[[], object], count: int, clock: Callable[[], float]) -> str:
    start = clock()
    work()
    return f"{1000 * (clock() - start) / count:.0f}"


def main() -> None:
    threads = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    torch.set_num_threads(threads)
    clock = time.process_time if threads == 1 else time.perf_counter
    print("| Image | Picture | Decode | Align | Warp | Average | Morph, a frame | Save PNG | Save JPEG |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for width, height, count in (320, 240, 40), (6000, 4000, 2):
            data = photographs(folder, width, height, count)
            for size in (None, 512) if width > 512 else (None,):
                aligner = torchaam.Aligner(data, size=size)
                pair = [aligner.warp(0), aligner.align(1)]  # this also imports what is needed
                pair[0].save(folder / "a.png")
                works = [
                    lambda: [read_image(path, colour=True) for path in data.paths],
                    lambda: list(aligner.each(aligner.align, aligner.rows)),
                    lambda: list(aligner.each(aligner.warp, aligner.rows)),
                    aligner.average,
                    lambda: list(torchaam.morph(pair, count)),
                    lambda: [pair[0].save(folder / "a.png") for _ in range(count)],
                    lambda: [pair[0].save(folder / "a.jpg") for _ in range(count)],
                ]
                times = " | ".join(milliseconds(work, count, clock) for work in works)
                print("| {}×{} | {}×{} | {} |".format(width, height, *aligner.size, times), flush=True)


if __name__ == "__main__":
    main()
