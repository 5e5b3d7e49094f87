"""Draw the guide's picture: generated test faces, fitted by a model trained on the demo set."""

from pathlib import Path

import numpy as np
from PIL import Image

import torchaam
from torchaam.files import atomic
from torchaam.model.overlay import overlay
from torchaam.viz.panels import closeup
from torchaam.viz.style import GOOD

FACES, SIDE, GAP = 5, 300, 6


def main() -> None:
    aam, faces = torchaam.train(torchaam.demo_dataset("train")), torchaam.demo_dataset("test", FACES)
    fit = aam.fit(faces.images, boxes=faces.boxes)
    strip = Image.new("RGB", (FACES * (SIDE + GAP) - GAP, SIDE), "white")
    for row, image in enumerate(faces.images):
        panel = closeup(image, {GOOD: fit.points[row]}, "", "", 1, SIDE)
        grey = panel.pixels & np.uint8(0xF8)  # 32 shades keep the file small
        strip.paste(Image.fromarray(overlay(grey, panel.marks[GOOD], fit.ok[row])), (row * (SIDE + GAP), 0))
    with atomic(Path(__file__).with_name("demo.png")) as partial:
        strip.quantize(64, Image.Quantize.MAXCOVERAGE, kmeans=1).save(partial, optimize=True)


if __name__ == "__main__":
    main()
