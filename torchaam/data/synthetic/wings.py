"""Generated fly wings of two species, as under a microscope. The drawing's unit is a wing's length."""

import numpy as np

from torchaam.data.synthetic.sketch import Sketch

MM_PER_PIXEL = 0.01
SPECIES = ("lowland", "upland")
_LANDMARKS = {
    "fork": (0.18, -0.03),
    "tip_1": (0.30, -0.15),
    "tip_2": (0.80, -0.16),
    "tip_3": (1.00, 0.00),
    "tip_4": (0.97, 0.09),
    "tip_5": (0.66, 0.25),
    "inner_cross_front": (0.38, -0.02),
    "inner_cross_back": (0.38, 0.04),
    "outer_cross_front": (0.58, 0.06),
    "outer_cross_back": (0.55, 0.17),
}
NAMES = list(_LANDMARKS)
_HINGE = (0.0, 0.0)


def wing(random: np.random.Generator, species: str) -> tuple[np.ndarray, np.ndarray]:
    """A grey image and its (P, 2) points. Upland wings are larger, with the outer cross-vein further out."""
    points, is_upland = np.array(list(_LANDMARKS.values())), species == "upland"
    points[8:] += random.normal(0.06 * is_upland, 0.008) * np.array([[1, 0.1], [1, 0.5]])
    fork, tip_1, tip_2, tip_3, tip_4, tip_5, inner_front, inner_back, outer_front, outer_back = points
    sketch = Sketch(random, (320, 200), (45, 92), random.normal(225 if is_upland else 205, 6), size=1)
    canvas = sketch.canvas
    canvas.paint(1, 0.9 + 0.025 * canvas.noise(random, 120))

    front = [(0, -0.03), (0.15, -0.11), tip_1, (0.55, -0.19), tip_2, (0.94, -0.09), tip_3, tip_4]
    back = [(0.85, 0.19), tip_5, (0.42, 0.26), (0.22, 0.19), (0.12, 0.09), (0, 0.04)]
    canvas.darken(
        sketch.area([*front, *back]) * (random.uniform(0.12, 0.2) + 0.02 * canvas.noise(random, 15))
    )
    veins = [
        front,
        [_HINGE, (0.16, -0.07), tip_1],
        [fork, (0.5, -0.1), tip_2],
        [_HINGE, fork, inner_front, tip_3],
        [_HINGE, inner_back, outer_front, tip_4],
        [_HINGE, (0.3, 0.1), outer_back, tip_5],
        [inner_front, inner_back],
        [outer_front, outer_back],
    ]
    canvas.darken(random.uniform(0.5, 0.7) * sketch.strokes(veins, random.uniform(1.6, 2.4)))
    dust = random.uniform(0, 1, (6, 2)) * (320, 200)
    canvas.darken(canvas.blobs((dust, 1.5, 1.5, 0.5), (sketch.pixels([_HINGE]), 7, 6, 0.6)))
    return sketch.photograph(noise=3), sketch.pixels(points)
