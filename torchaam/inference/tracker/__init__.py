"""Following objects through the frames of a video. `tracker.py` shows the steps of one frame."""

from torchaam.inference.tracker.result import TrackedFit
from torchaam.inference.tracker.smoothing import SMOOTHING
from torchaam.inference.tracker.tracker import Tracker

__all__ = ["SMOOTHING", "TrackedFit", "Tracker"]
