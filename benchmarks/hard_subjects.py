"""`standard` and `deep` on the test splits: from boxes, with no box, and with a tenth cut off."""

import argparse
import time
from dataclasses import replace

import torch
from common import HARD_SETS, errors, header, root, row

import torchaam
from torchaam import AAM, Dataset
from torchaam.data.images import to_pixels
from torchaam.ops.boxes import box_sizes, tight_boxes

MODELS = {
    "standard": ("standard", {}),
    "deep": ("deep", {}),
    "small": ("deep", {"backbone": "microsoft/resnet-18"}),
}
MOST_SLOW_FITS = 50  # images of a set that `deep` searches, or fits cut


def cut_ratio(aam: AAM, data: Dataset) -> float:
    """The error of the landmarks left in view over that in the whole image. Left and top are cut in turn."""
    tight, axes = tight_boxes(data.points), torch.arange(len(data)) % 2
    cuts = (0.9 * tight[:, :2] + 0.1 * tight[:, 2:]).clamp(min=0).long() * torch.eye(2).long()[axes]
    whole = [to_pixels(path, colour=aam.cascade.colour) for path in data.paths]
    images = [image[y:, x:].copy() for image, (x, y) in zip(whole, cuts.tolist())]
    before = aam.fit(whole, data.boxes).points
    after = aam.fit(images, data.boxes - cuts.repeat(1, 2)).points + cuts[:, None]
    in_view, sizes = (data.points >= cuts[:, None]).all(2), box_sizes(tight)[:, None]
    misses = [((points - data.points).norm(dim=2) / sizes)[in_view].mean() for points in (after, before)]
    return float(misses[0] / misses[1])


def measure(name: str, model: str) -> None:
    training = replace(torchaam.load_dataset(root() / name / "train"), boxes=None)
    test = torchaam.load_dataset(root() / name / "test", boxes=root() / name / "test_boxes.csv")
    preset, settings = MODELS[model]
    start = time.process_time()
    aam = torchaam.train(training, preset, device="cpu", **settings)
    trained = time.process_time()
    boxed = errors(name, aam.fit(test.paths, test.boxes).points, test.points)
    each = (time.process_time() - trained) / len(test)
    some = test if preset == "standard" else test.subset(range(min(len(test), MOST_SLOW_FITS)))
    found = errors(name, aam.fit(some.paths).points, some.points)
    figures = (
        f"{boxed.mean():.3g}",
        f"{found.mean():.3g} ({found.median():.3g})",
        f"{cut_ratio(aam, some):.2f}",
    )
    row(name, f"`{model}`", *figures, f"{trained - start:.0f}", f"{1e3 * each:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=HARD_SETS)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    args = parser.parse_args()
    torch.set_num_threads(1)
    header("set", "model", "from boxes", "no box (median)", "cut / whole", "training, s", "a fit, ms")
    for name in args.sets:
        for model in args.models:
            measure(name, model)


if __name__ == "__main__":
    main()
