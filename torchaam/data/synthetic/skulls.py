"""Generated X-rays of a head that faces right. The drawing's unit is a millimetre, from the sella."""

import numpy as np

from torchaam.data.synthetic.sketch import Sketch

MM_PER_PIXEL = 0.5
_CRANIUM = {"sella": (0, 0), "nasion": (68, -8), "orbitale": (55, 20), "porion": (-24, 21)}
_UPPER_JAW = {"A": (66, 51), "upper_incisor": (72, 74)}
_LOWER_JAW = {
    "lower_incisor": (67, 72),
    "B": (60, 92),
    "pogonion": (62, 106),
    "menton": (54, 113),
    "gonion": (-4, 80),
}
NAMES = [*_CRANIUM, *_UPPER_JAW, *_LOWER_JAW]
LINES = [[0, 1], [2, 3], [1, 4], [4, 5], [6, 7], [7, 8], [8, 9], [9, 10]]

# Outlines pass through the landmarks above.
_SKIN = [(62, -75), (75, -24), (74, -6), (94, 34), (81, 46), (84, 64), (77, 73), (80, 81), (71, 93)]
_SKIN += [(72, 110), (58, 122), (22, 124), (8, 175), (-70, 175), (-70, 75), (-115, 0), (-60, -100)]
_VAULT = [(76, 11), (68, -8), (70, -22), (56, -66), (-5, -95), (-85, -70), (-106, 0), (-72, 42), (-38, 44)]
_BASE = [(68, -8), (48, -13), (22, -6), (7, -4)], [(-7, -4), (-12, 10), (-26, 42)]
_SADDLE = [(5, -4), (4, 3), (0, 5), (-4, 3), (-5, -4)]
_ORBIT = [(60, -12), (50, -2), (48, 12), (55, 20), (61, 18)]
_MAXILLA = [(18, 45), (45, 42), (72, 44), (66, 51), (68, 61), (50, 62), (26, 60)]
_UPPER_TOOTH = [(62, 51), (70, 63), (72, 74), (65, 65)]
_MANDIBLE = [(-13, 25), (-5, 24), (4, 38), (16, 32), (19, 62), (30, 76), (56, 80), (63, 81), (60, 92)]
_MANDIBLE += [(62, 106), (54, 113), (28, 98), (-4, 80), (-9, 55)]
_LOWER_TOOTH = [(55, 93), (60, 80), (67, 72), (64, 83)]
_CIRCLE = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


def skull(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A grey image and its (P, 2) points. Each jaw lies further forward or back, as it does in patients."""
    upper, lower = random.normal(0, [[1.5, 0.7], [2.5, 1.5]])
    sketch = Sketch(random, (360, 400), (140, 120), random.normal(1, 0.04) / MM_PER_PIXEL, size=140)
    canvas = sketch.canvas
    canvas.paint(1, 0.06)
    canvas.paint(0.2 * sketch.area(_SKIN, blur=2), 1)

    # X-rays add up what they pass through, so each part brightens those behind it.
    grain = 1 + 0.12 * canvas.noise(random, 7) + 0.2 * canvas.noise(random, 50)
    spine = [(-28 - 2 * row, 58 + 20 * row) + _CIRCLE * (11, 8) for row in range(4)]
    molars = [(x, 64 + 0.1 * x) + _CIRCLE * (4.5, 9) + upper for x in (30, 40, 50)]
    for outline in (_VAULT, _MAXILLA + upper, _MANDIBLE + lower, *spine):
        canvas.paint(0.2 * grain * sketch.area(outline, blur=1), 1)
    for outline in (_UPPER_TOOTH + upper, _LOWER_TOOTH + lower, *molars):
        canvas.paint(0.45 * sketch.area(outline), 1)
    canvas.paint(0.4 * grain * sketch.strokes([_VAULT, *_BASE, _SADDLE, _ORBIT], 3, blur=1), 1)
    canvas.darken(0.45 * sketch.area(np.add(_CRANIUM["porion"], (0, 4)) + 4 * _CIRCLE, blur=1))

    jaws = list(_UPPER_JAW.values()) + upper, list(_LOWER_JAW.values()) + lower
    return sketch.photograph(noise=5), sketch.pixels(np.concatenate([list(_CRANIUM.values()), *jaws]))
