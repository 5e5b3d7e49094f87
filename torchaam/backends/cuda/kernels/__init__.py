"""Triton kernels, each with the function that launches it. Importing this imports Triton, which is slow.

Triton would compile a kernel again for a size of 1 or an unaligned tensor. That is turned off, so that the
binary that passed its trial is the one that runs.
"""

from torchaam.backends.cuda.kernels.hog import describe
from torchaam.backends.cuda.kernels.poses import locate, move
from torchaam.backends.cuda.kernels.sampling import sample

__all__ = ["describe", "locate", "move", "sample"]
