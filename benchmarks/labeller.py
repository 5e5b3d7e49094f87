"""Learning from few labels: first images, pins, the ranking, training time, and a simulated labeller."""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from common import HARD_SETS, SETS, errors, header, mean, root, row
from PIL import Image
from torch import Tensor

import torchaam
from torchaam import AAM, Dataset
from torchaam.data.images import read_image
from torchaam.inference.ranking import LOOK_SIZE, rank_looks

LABELLED_SETS = ["wings", "hands", "ceph", "bioid", "faces", "treadmill"]
IMAGES, TOLERANCE = 30, 0.015  # that the labeller goes through; and what it accepts, of the box's diagonal
MOST_TESTED = 200  # images of a test split


@cache
def split(name: str, which: str) -> Dataset:
    """Only the test split has boxes, and a large one is thinned."""
    if which == "train":
        return torchaam.load_dataset(root() / name / which)
    data = torchaam.load_dataset(root() / name / which, boxes=root() / name / "test_boxes.csv")
    return spread(data, MOST_TESTED)


def spread(data: Dataset, count: int, offset: int = 0) -> Dataset:
    """So many objects, evenly spread, since neighbours often show one subject."""
    count = min(count, len(data))
    return data.subset((torch.arange(count) * len(data) // count + offset) % len(data))


def misses(points: Tensor, truth: Tensor) -> Tensor:  # (..., P, 2) each
    """(..., P) in diagonals of the truth's box."""
    return (points - truth).norm(dim=-1) / (truth.amax(-2) - truth.amin(-2)).norm(dim=-1, keepdim=True)


def first_images(args: argparse.Namespace) -> None:
    header("set", "model", "labels", "median error with no box, for each choice of labels")
    for name, model, count in (("wings", "standard", 1), ("trilobites", "deep", 5)):
        test, medians = split(name, "test"), []
        for draw in range(args.draws):
            aam = torchaam.train(spread(split(name, "train"), count, 5 * draw), model)
            medians.append(errors(name, aam.fit(test.paths).points, test.points).median())
        row(name, f"`{model}`", count, ", ".join(f"{median:.3g}" for median in medians))


def pin_ratios(aam: AAM, test: Dataset) -> list[Tensor]:
    """The others' mean error once the two worst landmarks are pinned, over that before, in three ways."""
    fit = aam.fit(test.paths, test.boxes)
    before = misses(fit.points, test.points)
    held = torch.zeros_like(before, dtype=torch.bool).scatter(1, before.topk(2).indices, True)
    pinned = test.points.masked_fill(~held[..., None], torch.nan)
    after = (
        aam.fit(test.paths, points=torch.where(held[..., None], pinned, fit.points), pinned=held).points,
        aam.fit(test.paths, test.boxes, pinned=pinned).points,
        aam.follow(fit.points, pinned, fit.expected_error),
    )
    return [misses(each, test.points)[~held].mean() / before[~held].mean() for each in after]


def pins(args: argparse.Namespace) -> None:
    header("set", "others' error after / before: from the corrected points", "from the box", "`follow` alone")
    for name in args.sets or [*SETS, *HARD_SETS, "openfield"]:
        choices = [spread(split(name, "train"), 10, draw) for draw in range(args.draws)]
        ratios = [pin_ratios(torchaam.train(data, args.model), split(name, "test")) for data in choices]
        row(name, *(", ".join(f"{ratio:.3f}" for ratio in way) for way in zip(*ratios)))


def ranking(args: argparse.Namespace) -> None:
    header("set", "error from 10 labels: in order", "evenly spread", "ranked")
    for name in args.sets or [*LABELLED_SETS, "trilobites"]:
        pool, test = split(name, "train"), split(name, "test")
        chosen = torchaam.rank(pool.paths)[:2]
        for more in (3, 5):
            aam = torchaam.train(pool.subset(sorted(chosen)), args.model)
            chosen += torchaam.rank(pool.paths, aam, labelled=chosen)[:more]
        choices = pool.subset(range(10)), spread(pool, 10), pool.subset(sorted(chosen))
        fits = [torchaam.train(data, args.model).fit(test.paths, test.boxes) for data in choices]
        row(name, *(f"{errors(name, fit.points, test.points).mean():.3g}" for fit in fits))
    start = time.process_time()
    rank_looks(torch.randn(20_000, LOOK_SIZE), range(30), torch.rand(20_000))
    print(
        f"\nOrdering 20,000 images that have been read and fitted: {time.process_time() - start:.2f} s of CPU"
    )


def training(args: argparse.Namespace) -> None:
    header("30 generated faces", "first training, s of CPU", "with its cache, s of CPU", "s on the clock")
    faces = replace(torchaam.demo_dataset(count=IMAGES), boxes=None)
    torchaam.train(faces.subset([0]), args.model)  # loads the kernel
    dense = F.interpolate(faces.points.mT, 200, mode="linear", align_corners=True).mT
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(IMAGES)]
        for image, path in zip(faces.images, paths):
            Image.fromarray(image).resize((4992, 4992), Image.Resampling.BILINEAR).convert("RGB").save(path)
        cases = {
            "12 landmarks": Dataset.from_arrays(faces.images, faces.points[:, ::6]),
            "68 landmarks": faces,
            "200 landmarks": Dataset.from_arrays(faces.images, dense),
            "68 landmarks, 25 megapixels": Dataset.from_arrays(paths, (faces.points + 0.5) * 26 - 0.5),
        }
        for title, data in cases.items():
            crops: dict = {}
            times = []
            for _ in range(2):
                cpu, clock = time.process_time(), time.perf_counter()
                torchaam.train(data, args.model, cache=crops)
                times.append(time.process_time() - cpu)
            row(title, *(f"{seconds:.1f}" for seconds in (*times, time.perf_counter() - clock)))


def corrections(aam: AAM, path: Path, truth: Tensor, after: str) -> int:  # (P, 2)
    """How many points a person places, who moves the worst one until all are within the tolerance."""
    image, pinned = read_image(path, colour=aam.cascade.colour), torch.full_like(truth, torch.nan)
    fit = aam.fit([image])
    points = fit.points[0]
    while (gaps := misses(points, truth)).max() > TOLERANCE:
        pinned[gaps.argmax()] = truth[gaps.argmax()]
        if after == "nothing":
            points = torch.where(pinned.isnan(), points, pinned)
            continue
        points = aam.follow(points, pinned, fit.expected_error)[0]
        if after == "refit":
            fit = aam.fit([image], points=points, pinned=pinned)
            points = fit.points[0]
    return int(pinned[:, 0].isfinite().sum())


def labeller(args: argparse.Namespace) -> None:
    header("set", "model", *(f"% of points placed: {after}" for after in args.after))
    for name in args.sets or LABELLED_SETS:
        data, trained = spread(split(name, "train"), IMAGES), 0
        crops: dict = {}
        placed = {after: [len(data.names)] for after in args.after}  # the first image is all by hand
        for done in range(1, len(data)):
            if done >= trained * args.growth:
                aam, trained = torchaam.train(data.subset(range(done)), args.model, cache=crops), done
            for after, counts in placed.items():
                counts.append(corrections(aam, data.paths[done], data.points[done], after))
        row(
            name,
            f"`{args.model}`",
            *(f"{100 * mean(each) / len(data.names):.1f}" for each in placed.values()),
        )


def main() -> None:
    parts = {part.__name__: part for part in (first_images, pins, ranking, training, labeller)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--model", default="standard")
    parser.add_argument(
        "--draws", type=int, default=3, help="choices of the labels, for first_images and pins"
    )
    parser.add_argument(
        "--growth", type=float, default=1.0, help="retrain when the labels have grown so much"
    )
    after = ["nothing", "follow", "refit"]
    parser.add_argument("--after", nargs="+", default=after, choices=after, help="each correction")
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
