"""Time and memory of the calls and the commands, on few, many and large images and on 5 to 500 landmarks."""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import fastest, header, row, timed
from PIL import Image

import torchaam
from torchaam import AAM, Dataset
from torchaam.data.images import read_image
from torchaam.data.writing import write_dataset
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.threads import parallel, spans

# Run from a small process of its own: a child's peak memory starts from its parent's.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def python(*arguments: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of a process."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, *arguments]
    peak, seconds = timed(lambda: int(subprocess.check_output(line)))
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)


def command(name: str, passes: int = 1, **settings: object) -> tuple[float, float]:
    overrides = [f"{key.replace('_', '.')}={value}" for key, value in settings.items()]
    return min(
        python("-m", "torchaam", name, *overrides, "overwrite=true", "device=cpu") for _ in range(passes)
    )


def write_set(folder: Path, faces: Dataset, count: int, size: tuple[int, int], zoom: float) -> Dataset:
    """`count` JPEGs with .pts files and boxes.csv. Beyond the faces at hand, they link to earlier ones."""
    folder.mkdir()
    paths, rows = [folder / f"{index:05}.jpg" for index in range(count)], torch.arange(count) % len(faces)
    for index, path in enumerate(paths):
        if index >= len(faces):
            os.link(paths[index % len(faces)], path)
            continue
        canvas, side = Image.effect_noise(size, 8), round(192 * zoom)
        canvas.paste(Image.fromarray(faces.images[index]).resize((side, side)))
        (canvas.convert("RGB") if zoom > 2 else canvas).save(path, quality=90)
    data = Dataset(paths, faces.points[rows] * zoom + (zoom - 1) / 2, faces.names, faces.boxes[rows] * zoom)
    write_dataset(replace(data, names=[str(index) for index in range(68)]), folder, "pts")
    lines = [",".join([path.name, *map(str, box)]) for path, box in zip(paths, data.boxes.tolist())]
    (folder / "boxes.csv").write_text("\n".join(["image,left,top,right,bottom", *lines]))
    return data


def commands(root: Path, faces: Dataset, aam: AAM) -> None:
    model, out = root / "model.safetensors", root / "out"
    aam.save(model)
    header(
        "images",
        "`train`",
        "`evaluate`",
        "`predict`",
        "`predict`, no boxes",
        "`predict` over decoding plus fit",
    )
    start_up = 0.0
    for count, size, zoom in [
        *((n, (384, 288), 1.5) for n in (1, 100, 1000, 10_000)),
        (200, (6000, 4000), 20),
    ]:
        folder = root / f"{count}"
        data = write_set(folder, faces.subset(range(20)) if zoom > 2 else faces, count, size, zoom)
        boxes = folder / "boxes.csv"
        runs = [
            command("train", data_path=folder, out=out) if count > 1 else None,
            command("evaluate", checkpoint=model, data_path=folder, data_boxes=boxes, out=out),
            command("predict", 3, checkpoint=model, images=folder, boxes=boxes, out=out),
            command("predict", checkpoint=model, images=folder, out=out),
        ]
        start_up = start_up or runs[2][0]
        ratio = (
            f"{(runs[2][0] - start_up) / decode_and_fit(aam, data):.2f}×" if count > 1000 or zoom > 2 else ""
        )
        cells = [f"{run[0]:.1f} s, {run[1]:.2f} GB" if run else "" for run in runs]
        row(f"{count:,} of {size[0]}×{size[1]}", *cells, ratio)
    header("start-up", "s")
    for title, arguments in {
        "`import torch`": ("-c", "import torch"),
        "`torchaam --help`": ("-m", "torchaam", "--help"),
    }.items():
        row(title, f"{min(python(*arguments)[0] for _ in range(3)):.2f}")
    row("`predict` on one image", f"{start_up:.2f}")


def decode_and_fit(aam: AAM, data: Dataset) -> float:
    """Seconds to decode the whole images on all threads, plus those to fit them in batches."""
    seconds = 0.0
    for rows in spans(len(data), 1000 if len(data) > 1000 else 20):
        paths = data.paths[rows]
        work = lambda part: [read_image(path) for path in paths[part]]  # noqa: E731
        parts, decoding = timed(lambda: list(parallel(work, spans(len(paths), len(paths) // 20))))
        images = [image for part in parts for image in part]
        seconds += decoding + timed(lambda: aam.fit(images, boxes=data.boxes[rows]))[1]
    return seconds


def with_landmarks(data: Dataset, count: int) -> Dataset:
    """Fewer landmarks, or more along the lines between them."""
    if count == 5:
        return Dataset.from_arrays(data.images, data.points[:, [36, 45, 30, 48, 54]])
    place = torch.linspace(0, 67, count)
    low = place.long().clamp(max=66)
    points = data.points[:, low].lerp(data.points[:, low + 1], (place - low)[:, None])
    return Dataset.from_arrays(data.images, points)


def calls(faces: Dataset) -> None:
    header("landmarks", "model", "train on 200, s", "µs an image: 1 a call", "100", "10,000")
    for count, model in [(5, "standard"), (68, "standard"), (500, "standard"), (68, "hybrid")]:
        data = with_landmarks(faces, count)
        aam, seconds = timed(lambda: torchaam.train(data, model, device="cpu"))
        cells = []
        for size in (1, 100, 10_000):
            rows = np.arange(size) % len(data)
            images, boxes = [data.images[index] for index in rows], tight_boxes(data.points).numpy()[rows]
            (best,) = fastest(lambda: aam.fit(images, boxes=boxes), passes=max(2, 200 // size))
            cells.append(f"{best / size * 1e6:.0f}")
        row(count, f"`{model}`", f"{seconds:.1f}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "commands"])
    only, faces = parser.parse_args().only, torchaam.demo_dataset()
    aam = torchaam.train(faces, device="cpu")
    if only != "commands":
        calls(faces)
    if only != "calls":
        with tempfile.TemporaryDirectory() as root:
            commands(Path(root), faces, aam)


if __name__ == "__main__":
    main()
