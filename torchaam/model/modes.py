"""Pictures of a model's modes of shape and texture."""

import numpy as np
import torch

from torchaam.model.trained import TrainedModel
from torchaam.viz.panels import Panel
from torchaam.viz.style import GOOD, on_host

DEVIATIONS = 3  # how far a mode is shown to either side
_MODES = 3
_MODE_SIZE = 130  # pixels


def mode_panels(aam: TrainedModel) -> dict[str, list[Panel]]:
    """For "shape" and "texture": the mean, then each of the first modes to either side."""
    mean = aam.synthesise(size=_MODE_SIZE)
    rows: dict[str, list[Panel]] = {}
    for kind, variances in (("shape", aam.shape.variances), ("texture", aam.texture.variances)):
        instances = [("Mean " + kind, "", mean)]
        for mode in range(min(_MODES, len(variances))):
            share = f"{variances[mode] / variances.sum():.0%} of variance"
            for sign, side in (("−", -DEVIATIONS), ("+", DEVIATIONS)):
                weights = torch.zeros_like(variances)
                weights[mode] = side * variances[mode].sqrt()
                instance = aam.synthesise(**{kind: weights}, size=_MODE_SIZE)
                instances.append((f"Mode {mode + 1}, {sign}{DEVIATIONS} sd", share * (side < 0), instance))
        size = np.max([grey.shape for *_, (grey, _) in instances], 0) + 10
        rows[kind] = []
        for title, note, (grey, points) in instances:
            top, left = (size - grey.shape) // 2
            pixels = np.full(size, 255, np.uint8)
            # Textures have mean 0 and deviation 1.
            shades = (135 + 45 * on_host(grey)).clip(0, 245)
            pixels[top : top + len(grey), left : left + grey.shape[1]] = np.nan_to_num(shades, nan=255)
            marks = {GOOD: on_host(points) + np.array([left, top])} if kind == "shape" else {}
            rows[kind].append(Panel(pixels, marks, title, note, dots=1.8, lines=aam.lines))
    return rows
