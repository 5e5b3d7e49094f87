"""Following one object through the frames of a video."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchaam.data.images import to_pixels
from torchaam.errors import InputError
from torchaam.inference import arguments
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.ops.similarity import align, transform

SMOOTHING = 0.5
_LEAST_GAIN = 0.1  # so that a still object's points settle on the mean of their fits


class Tracker:
    """Fits each frame from the last good one, and searches the whole frame when that fails.

    Args:
        smoothing: movements below about so many expected errors are damped as noise; 0 turns that off.
    """

    def __init__(self, aam: AAM, smoothing: float = SMOOTHING) -> None:
        if not (isinstance(smoothing, int | float) and 0 <= smoothing < math.inf):
            raise InputError(f"smoothing={smoothing} must be a number from 0")
        self.aam, self.smoothing = aam, smoothing
        self.reset()

    def reset(self) -> None:
        """Forget the object: the next frame is searched."""
        self._last: Tensor | None = None  # (1, P, 2); kept while the object is lost, which may return there
        self._in_sight = False

    def state_dict(self) -> dict[str, Any]:
        """What the tracker remembers of earlier frames, in values that JSON holds exactly."""
        return {"points": None if self._last is None else self._last.tolist(), "in_sight": self._in_sight}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from where `state_dict` was called."""
        self._last = None if state["points"] is None else torch.tensor(state["points"]).to(self.aam.device)
        self._in_sight = state["in_sight"]

    def update(self, frame: Any, points: Any = None, box: Any = None, pinned: Any = None) -> Fit:
        """The fit of the object in the next frame. It is not `ok` while the object is lost.

        Args:
            frame: one image, of any kind that `AAM.fit` takes.
            points: (P, 2) to start from, in place of the last frame's.
            box: (4,) to start from, in place of the last frame's points.
            pinned: landmarks to hold in this frame, as for `AAM.fit`. Indices or a mask without `points`
                hold them where they last were.
        """
        pixels = [to_pixels(frame, colour=self.aam.cascade.colour)]
        is_told = points is not None or box is not None
        if pinned is not None and points is None:
            last = None if self._last is None else self._last.cpu().numpy()
            pinned = arguments.checked_pins(pinned, last, 1, len(self.aam.names))
        fit = self.aam.fit(pixels, box, points if is_told else self._last, pinned=pinned)
        if len(fit) != 1:
            raise InputError(f"a tracker follows one object, and was given {len(fit)} objects")
        if self._last is not None and not is_told:
            if not fit.ok:
                fit = max(fit, self.aam.fit(pixels, pinned=pinned), key=lambda each: float(each.confidence))
            elif self._in_sight and self.smoothing and pinned is None:
                fit.points = smoothed(self._last, fit.points, self.smoothing * fit.expected_error)
                fit.steps[:, -1] = fit.points
        self._in_sight = bool(fit.ok)
        if self._in_sight or is_told:
            self._last = fit.points.clone()
        return replace(fit, images=[frame])


def smoothed(
    last: Tensor,  # (N, P, 2)
    points: Tensor,  # (N, P, 2)
    noise: Tensor,  # (N, P): the length of a step that is as likely noise as movement
) -> Tensor:
    """Follow long steps at once and short ones slowly, so that the lag is always under half of `noise`.

    The pose goes first: all landmarks vouch for it, and their own jitter is still damped while it moves.
    """
    carried = transform(last, align(last, points))
    shared = (carried - last).norm(dim=2).mean(1, keepdim=True) / noise.mean(1, keepdim=True)
    last = last.lerp(carried, _gain(shared))
    return last.lerp(points, _gain((points - last).norm(dim=2) / noise))


def _gain(steps: Tensor) -> Tensor:  # (...) in units of noise -> (..., 1)
    return 1 - (1 - _LEAST_GAIN) * torch.exp(-steps.square())[..., None]
