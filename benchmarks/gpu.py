"""Check a GPU against the CPU, and time it. Fails unless 99 % of points agree to 0.05 px,
or if a kernel or a graph has to be given up.

The floor beside each time is what moving the unavoidable bytes takes at this machine's measured
bandwidth: each object's pixels, the model and the result once, plus the upload where there is one.
For files it is the time to decode them.
"""

# Not named cuda.py, which would hide the `cuda` package that torch imports from every script here.

import argparse
import logging.handlers
import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import torch
from common import SETS, fastest, header, load, row, timed, training_set
from PIL import Image
from torch import Tensor

import torchaam
from torchaam.data.dataset import Dataset
from torchaam.data.images import read_image
from torchaam.inference.host import MOST_OBJECTS
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.devices import resolve_device, rows_that_fit
from torchaam.ops.threads import parallel

TOLERANCE, SHARE = 0.05, 0.99
FROM_HOST, SEARCHED = 4096, 256  # objects, at most


def seconds(work: Callable[[], Any], device: torch.device, passes: int) -> float:
    """The best time, to the end of the device's work. Five passes leave time for a graph to be captured."""

    def finished() -> None:
        work()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)

    finished()
    return fastest(finished, passes=passes)[0]


def bandwidths(device: torch.device) -> tuple[float, float]:
    """Bytes a second within the device's memory, and from the host to it."""
    host = torch.ones(2**26 if device.type == "cpu" else 2**30, dtype=torch.uint8)
    host = host.pin_memory() if device.type == "cuda" else host
    source, target = host.to(device), torch.empty_like(host, device=device)
    within = 2 * len(host) / seconds(lambda: target.copy_(source), device, 3)
    return within, np.inf if device.type == "cpu" else len(host) / seconds(
        lambda: target.copy_(host), device, 3
    )


def object_bytes(aam: torchaam.AAM, points: Tensor) -> float:  # (N, P, 2)
    """What must be read of the objects: their areas, or a byte per sample of one stage if that is less."""
    most = max(stage.extractor.sampler.pixels for stage in aam.cascade.stages)
    return float(box_sizes(tight_boxes(points)).square().clamp(max=most).sum())


def stacked(images: list[np.ndarray]) -> np.ndarray:
    """(N, H, W), with each image's edges repeated to the right and below, as sampling does."""
    height, width = np.max([image.shape for image in images], 0)
    return np.stack(
        [np.pad(each, [(0, height - len(each)), (0, width - each.shape[1])], "edge") for each in images]
    )


def moved(aam: torchaam.AAM, device: str | torch.device) -> torchaam.AAM:
    """Through a file, since only `load` and `train` know auto."""
    with TemporaryDirectory() as folder:
        aam.save(path := Path(folder) / "model.safetensors")
        return torchaam.AAM.load(path, device)


def batches(
    aam: torchaam.AAM, test: Dataset, options: argparse.Namespace, speeds: tuple[float, float]
) -> float:
    """Time each way to fit many objects. Returns the least share of points that agree with the CPU's."""
    device, (within, upward), on_cpu = aam.device, speeds, moved(aam, "cpu")
    rows, distinct = torch.arange(options.batch) % len(test), stacked(test.pixels[: options.batch])
    unique = torch.from_numpy(distinct).to(device)
    images, boxes = unique[rows], test.boxes[rows]
    placed, listed = boxes.to(device), list(images)
    arrays = [distinct[index].copy() for index in rows[:FROM_HOST].tolist()]
    expected = on_cpu.fit(distinct[:, None], test.boxes[: len(distinct)]).points[rows]
    pixels, weights = object_bytes(aam, expected), sum(each.nbytes for each in aam.cascade.buffers())
    floor, shares = (pixels + weights + expected.nbytes) / within, []

    def check(job: str, work: Callable[[], Tensor], floor: float, expected: Tensor = expected) -> None:
        time = seconds(work, device, options.passes)
        shares.append(float(((work().cpu() - expected).norm(dim=2) < TOLERANCE).float().mean()))
        report(job, len(expected), time, floor, f"{shares[-1]:.2%}")

    check("fit, batch on the device", lambda: aam.fit(images, boxes).points, floor)
    for name, switch in (("without graphs", "TORCHAAM_GRAPHS"), ("by tensor ops", "TORCHAAM_KERNEL")):
        with mock.patch.dict(os.environ, {switch: "0"}):
            check(f"the same {name}", lambda: aam.fit(images, boxes).points, floor)
    check("fit, list on the device", lambda: aam.fit(listed, boxes).points, floor)
    check("fit, image_index", lambda: aam.fit(unique[:, None], boxes, image_index=rows).points, floor)

    some = slice(len(arrays))
    host_floor = (floor + pixels / upward) * len(arrays) / len(rows)
    check("fit, host arrays", lambda: aam.fit(arrays, boxes[some]).points, host_floor, expected[some])
    with TemporaryDirectory() as folder:
        files = [Path(folder) / f"{index}.png" for index in range(len(distinct))]
        for file, image in zip(files, distinct):
            Image.fromarray(image).save(file)
        files = [files[index] for index in rows[some].tolist()]
        decoding = fastest(lambda: list(parallel(read_image, files)), passes=options.passes)[0]
        check("fit, PNG files", lambda: aam.fit(files, boxes[some]).points, decoding, expected[some])

    whole, found = images[:SEARCHED].nbytes, on_cpu.fit(arrays[:SEARCHED]).points
    check("no boxes, host arrays", lambda: aam.fit(arrays[:SEARCHED]).points, whole / upward, found)
    check("no boxes, on the device", lambda: aam.fit(listed[:SEARCHED]).points, whole / within, found)

    few = slice(min(FROM_HOST, rows_that_fit(aam.cascade.pixels, device)))  # the module takes all at once
    modules = {"eager": aam.cascade} | (
        {"torch.compile": torch.compile(aam.cascade)} if options.compile else {}
    )
    for name, module in modules.items():
        share = len(rows[few]) / len(rows)
        check(
            f"aam.cascade, {name}", lambda: module(images[few], placed[few])[0], floor * share, expected[few]
        )
    return min(shares)


def small_calls(aam: torchaam.AAM, test: Dataset, options: argparse.Namespace) -> None:
    """From host arrays to points on the host. Where the GPU overtakes the CPU, auto should too."""
    models = [moved(aam, "cpu"), moved(aam, "auto"), aam]
    header("Objects in a call", "cpu, ms", "auto, ms", f"{aam.device}, ms")
    for count in (count for count in (1, 8, MOST_OBJECTS, 128, 512) if count <= options.batch):
        rows = torch.arange(count) % len(test)
        arrays, boxes = [test.pixels[index].copy() for index in rows.tolist()], test.boxes[rows].numpy()
        calls = [lambda model=model: model.fit(arrays, boxes).points.cpu() for model in models]
        row(count, *(f"{1e3 * time:.3f}" for time in fastest(*calls, passes=4 * options.passes)))


def report(job: str, count: int, time: float, floor: float, agreement: str = "") -> None:
    row(job, count, f"{1e3 * time:.2f}", f"{1e3 * floor:.3f}", f"{count / time:,.0f}", agreement)


def main(options: argparse.Namespace) -> str | None:
    """What is wrong, if anything is."""
    device, fallbacks = resolve_device(options.device), logging.handlers.BufferingHandler(100)
    fallbacks.addFilter(lambda record: "cuda" in record.getMessage())
    logging.getLogger("torchaam").addHandler(fallbacks)
    if options.set:
        train, test = training_set(options.set), load(options.set, "test")
    else:
        train = torchaam.demo_dataset("train", options.train)
        test = torchaam.demo_dataset("test", min(options.batch, 200))
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    within, upward = bandwidths(device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"{name}, torch {torch.__version__}: {within / 1e9:.0f} GB/s in memory, {upward / 1e9:.0f} GB/s up")
    header("Job", "Objects", "Time, ms", "Floor, ms", "Objects a second", f"Points within {TOLERANCE} px")
    for job in ("Training, the first in a process", "Training"):
        aam, time = timed(lambda: torchaam.train(train, options.model, device=device))
        pixels = object_bytes(aam, train.points)
        report(job, len(train), time, pixels / upward + len(aam.cascade.stages) * pixels / within)
    share = batches(aam, test, options, (within, upward))
    small_calls(aam, test, options)
    if fallbacks.buffer:
        return fallbacks.buffer[0].getMessage()
    return (
        None if share >= SHARE else f"Under {SHARE:.0%} of the points are within {TOLERANCE} px of the CPU's."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, help="a real set, in place of generated faces")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--model", default="standard")
    parser.add_argument("--train", type=int, default=800, help="how many faces to generate for training")
    parser.add_argument("--batch", type=int, default=8192)
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="time torch.compile too, which takes minutes")
    try:
        sys.exit(main(parser.parse_args()))
    except torchaam.InputError as error:
        sys.exit(str(error))
