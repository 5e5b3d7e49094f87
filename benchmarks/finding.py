"""Fitting with no box, detecting every face, and what confidence makes of poor boxes and covers."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import SETS, area_under_roc, errors, header, load, row, training_set
from PIL import Image

import torchaam
from torchaam import AAM, Dataset
from torchaam.ops.boxes import box_sizes, jittered_boxes, overlaps, tight_boxes


def pasted(data: Dataset) -> Dataset:
    """Each image at 0.7 to 1.4 times its size, anywhere on a grey canvas twice as large."""
    random, images, points = np.random.default_rng(0), [], []
    for image, shape in zip(data.images, data.points.numpy()):
        old = np.array(image.shape[::-1])
        new = (old * random.uniform(0.7, 1.4)).round().astype(int)
        corner = random.integers(0, 2 * old - new)
        canvas = Image.new("L", tuple(2 * old), int(image.mean()))
        canvas.paste(Image.fromarray(image).resize(tuple(new), Image.Resampling.BILINEAR), tuple(corner))
        images.append(np.array(canvas))
        points.append((shape + 0.5) * new / old - 0.5 + corner)
    return Dataset.from_arrays(images, np.stack(points))


def found_share(name: str, aam: AAM, data: Dataset, boxed: torch.Tensor) -> str:
    fit = aam.fit(data.images)
    found = errors(name, fit.points, data.points) <= torch.maximum(1.5 * boxed, 2 * boxed.median())
    return f"{found.float().mean():.1%} ({fit.ok.float().mean():.1%})"


def covered_rise(aam: AAM, data: Dataset) -> str:
    """Cover a square around one landmark, and see its expected error rise, against the uncovered ones'."""
    centres = data.points[torch.arange(len(data)), torch.arange(len(data)) * 7 % len(data.names)]
    reach, images = 0.15 * box_sizes(tight_boxes(data.points)), []
    for image, centre, half in zip(data.images, centres, reach):
        (left, top), (right, bottom) = (centre - half).clamp(min=0).long(), (centre + half).long()
        images.append(image.copy())
        images[-1][top:bottom, left:right] = image.mean()
    under = (data.points - centres[:, None]).abs().amax(2) < reach[:, None]
    before, after = (aam.fit(each, boxes=data.boxes).expected_error for each in (data.images, images))
    return " / ".join(f"{after[where].mean() / before[where].mean():.2f}" for where in (under, ~under))


def false_ok(aam: AAM, data: Dataset, other: Dataset) -> str:
    """On blank images, on noise, and on images of another kind of object."""
    random = np.random.default_rng(0)
    images = [np.full_like(image, index) for index, image in enumerate(data.images[:10])]
    images += [random.integers(0, 256, image.shape, np.uint8) for image in data.images[:10]]
    count = min(len(other), 20)
    fits = aam.fit(images, boxes=data.boxes[:10].repeat(2, 1)), aam.fit(images), aam.fit(other.images[:count])
    return f"{sum(int(fit.ok.sum()) for fit in fits)} of {sum(map(len, fits))}"


def separation(name: str, aam: AAM, data: Dataset) -> None:
    boxes = torch.cat([data.boxes, *(jittered_boxes(data.boxes, seed, 0.35, 0.35) for seed in range(2))])
    fit = aam.fit(data.images * 3, boxes=boxes)
    good = errors(name, fit.points, data.points.repeat(3, 1, 1)) <= 10
    header(f"{name}, a third of the boxes given and the rest displaced", "")
    row("fits with an error over 10 %", f"{(~good).float().mean():.0%}")
    row("AUROC of confidence", f"{area_under_roc(fit.confidence, good):.3f}")
    row("good fits that are `ok`", f"{fit.ok[good].float().mean():.1%}")


def every_face(aam: AAM, files: list[Path]) -> None:
    found = faces = false = images = 0
    for data in map(torchaam.load_dataset, files):
        for path in dict.fromkeys(data.paths):
            truth = tight_boxes(data.points[[each == path for each in data.paths]])
            hits = overlaps(aam.detect(path).boxes, truth) > 0.5
            found, faces = found + int(hits.any(0).sum()), faces + len(truth)
            false, images = false + int((~hits.any(1)).sum()), images + 1
    header("`detect` with the LFPW model", "")
    row("labelled faces found", f"{found} of {faces}")
    row("other finds per image", f"{false / images:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--faces", nargs="*", type=Path, default=[], help="dlib's example XML files")
    args = parser.parse_args()
    header(
        "set",
        "found with no box (`ok`)",
        "found on the canvas (`ok`)",
        "`ok` from boxes",
        "expected error rises, covered / not",
        "`ok` with no object",
    )
    for name in args.sets:
        aam, test = torchaam.train(training_set(name)), load(name, "test")
        fit = aam.fit(test.images, boxes=test.boxes)
        boxed = errors(name, fit.points, test.points)
        row(
            name,
            found_share(name, aam, replace(test, boxes=None), boxed),
            found_share(name, aam, pasted(test), boxed),
            f"{fit.ok.float().mean():.1%}",
            covered_rise(aam, test),
            false_ok(aam, test, load("chest" if name == "wings" else "wings", "test")),
        )
    if "lfpw" in args.sets:
        aam = torchaam.train(training_set("lfpw"))
        separation("lfpw", aam, load("lfpw", "test"))
        if args.faces:
            every_face(aam, args.faces)


if __name__ == "__main__":
    main()
