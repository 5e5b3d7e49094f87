"""Check a GPU against the CPU, and time it. Fails unless 99 % of points agree to 0.05 px.

The floor beside each time is what moving the unavoidable bytes takes at this machine's measured
bandwidth: each object's pixels, the model and the result once, plus the upload where there is one.
"""

# Not named cuda.py, which would hide the `cuda` package that torch imports from every script here.

import argparse
import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from common import SETS, fastest, header, load, row, training_set
from torch import Tensor

import torchaam
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.devices import resolve_device

TOLERANCE, SHARE = 0.05, 0.99


def seconds(work: Callable[[], Any], device: torch.device, passes: int) -> float:
    """The best time, to the end of the device's work."""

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


def graphed(cascade: torch.nn.Module, images: Tensor, boxes: Tensor) -> Callable[[], Tensor]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # capture needs a warm-up off the default stream
        cascade(images, boxes)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        points = cascade(images, boxes)[0]

    def replay() -> Tensor:
        graph.replay()
        return points

    return replay


def main(options: argparse.Namespace) -> bool:
    device = resolve_device(options.device)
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

    def report(job: str, count: int, time: float, floor: float, agreement: str = "") -> None:
        row(job, count, f"{1e3 * time:.2f}", f"{1e3 * floor:.3f}", f"{count / time:,.0f}", agreement)

    models = []
    time = seconds(lambda: models.append(torchaam.train(train, options.model, device=device)), device, 1)
    aam = models[-1]
    pixels = object_bytes(aam, train.points)
    report("Training", len(train), time, pixels / upward + len(aam.cascade.stages) * pixels / within)

    rows = torch.arange(options.batch) % len(test)
    distinct = stacked(test.pixels[: options.batch])
    arrays, boxes = [distinct[index].copy() for index in rows.tolist()], test.boxes[rows]
    images, placed = torch.from_numpy(distinct).to(device)[rows], boxes.to(device)
    on_cpu = copy.deepcopy(aam).cpu()
    expected = on_cpu.fit(arrays, boxes).points
    searched = arrays[:64]
    pixels, weights = object_bytes(aam, expected), sum(each.nbytes for each in aam.cascade.buffers())
    floor = (pixels + weights + expected.nbytes) / within
    shares = []

    def check(job: str, work: Callable[[], Tensor], floor: float, expected: Tensor = expected) -> None:
        shares.append(float(((work().cpu() - expected).norm(dim=2) < TOLERANCE).float().mean()))
        report(job, len(expected), seconds(work, device, options.passes), floor, f"{shares[-1]:.2%}")

    check("fit, host arrays", lambda: aam.fit(arrays, boxes).points, floor + pixels / upward)
    whole = sum(each.nbytes for each in searched)
    search_floor = whole / upward + (whole + weights) / within
    check("fit, no boxes", lambda: aam.fit(searched).points, search_floor, on_cpu.fit(searched).points)
    check("fit, batch on the device", lambda: aam.fit(images, boxes).points, floor)
    check("aam.cascade, eager", lambda: aam.cascade(images, placed)[0], floor)
    if device.type == "cuda":
        check("aam.cascade, CUDA graph", graphed(aam.cascade, images, placed), floor)
    if options.compile:
        compiled = torch.compile(aam.cascade)
        check("aam.cascade, torch.compile", lambda: compiled(images, placed)[0], floor)
    return min(shares) >= SHARE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, help="a real set, in place of generated faces")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--model", default="standard")
    parser.add_argument("--train", type=int, default=800, help="how many faces to generate for training")
    parser.add_argument("--batch", type=int, default=2048)
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    try:
        if not main(parser.parse_args()):
            sys.exit(f"Under {SHARE:.0%} of the points are within {TOLERANCE} px of the CPU's.")
    except torchaam.InputError as error:
        sys.exit(str(error))
