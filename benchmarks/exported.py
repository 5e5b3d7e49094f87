"""The exported search against `aam.fit(image)`, on test images and on images of other subjects.

python benchmarks/exported.py [set ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from common import root
from PIL import Image

import torchaam
from torchaam.ops.boxes import box_sizes, tight_boxes

SETS = ["wings", "faces", "ceph", "hands"]  # openfield, with its eight angles, takes many minutes
TRAINED, TESTED, OTHERS = 200, 60, 3  # images at most; the last from each of the other sets
SAME, WRONG = 0.001, 0.1  # mean distances, in object sizes


def spread(name: str, split: str, most: int) -> torchaam.Dataset:
    data = torchaam.load_dataset(root() / name / split)
    return data.subset(np.unique(np.linspace(0, len(data) - 1, most).astype(int)).tolist())


def compare(name: str, folder: Path) -> str:
    aam, test = torchaam.train(spread(name, "train", TRAINED), device="cpu"), spread(name, "test", TESTED)
    start = time.process_time()
    torchaam.export_search(aam, folder / "model.onnx")
    exporting = time.process_time() - start
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)

    paths = test.paths + [
        path for other in SETS if other != name for path in spread(other, "test", OTHERS).paths
    ]
    results, times, own = [], [], slice(len(test))
    for path in paths:
        image, start = np.asarray(Image.open(path).convert("RGB")), time.process_time()
        results.append(session.run(["points", "confidence"], {"image": image}))
        times.append(time.process_time() - start)
    points, confidence = (torch.tensor(np.stack(column)) for column in zip(*results))
    fit, sizes = aam.fit(paths), box_sizes(tight_boxes(test.points))

    def both(figure: str, of: object) -> str:
        return " / ".join(
            figure.format(of(*each)) for each in ((fit.points, fit.ok), (points, confidence >= 0.5))
        )

    def distances(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return (first[own] - second[own]).norm(dim=2).nanmean(1) / sizes

    cells = [
        f"{name} ({len(test)})",
        f"{(distances(points, fit.points) < SAME).sum()}",
        f"{(confidence - fit.confidence).abs().max():.3f}",
        both("{:.2f}", lambda found, _: 100 * distances(found, test.points).mean()),
        both("{}", lambda _, ok: ok[own].sum()),
        both("{}", lambda found, ok: (ok[own] & (distances(found, test.points) > WRONG)).sum()),
        both("{}", lambda _, ok: ok[len(test) :].sum()),
        f"{1000 * np.median(times[own]):.0f} / {1000 * np.median(times[len(test) :]):.0f}",
        f"{exporting:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Pairs are fit / file.")
    print(
        "| Set | Same points | Confidence, most off | Error, % | ok | Wrong, yet ok | Other subjects ok ",
        end="",
    )
    print("| Median ms, own / other subjects | Export, s |")
    for name in sys.argv[1:] or SETS:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(name, Path(folder)), flush=True)
