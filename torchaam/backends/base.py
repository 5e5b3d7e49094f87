"""The interface of a back end."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from torchaam.model.features import HOG
from torchaam.model.part import is_plain
from torchaam.ops.images import Images, PackedImages


class Trace(NamedTuple):
    """What a back end made of some stages, and of the confidence estimator if that came last."""

    steps: Tensor  # (N, 1 + stages, P, 2): the start, then the points after each stage
    confidence: tuple[Tensor, ...] | None  # (N,) log odds, and (N, P) expected errors and likelihoods


Columns = tuple[np.ndarray, ...]  # of a `Result`


class Single(Protocol):
    def __call__(
        self, image: np.ndarray, start: np.ndarray, first: int = 0, box: np.ndarray = ...
    ) -> Columns:
        """`Cascade.run` in NumPy, from one (P, 2) start in an image such as `pack_grey` takes.

        Given a float32 `box` (1, 4), the start is a template, which is placed in it.
        """


class Backend:
    """Stands in for the parts of a cascade that it can run faster. This one leaves all to tensor ops."""

    def serves(self, device: torch.device) -> bool:
        return True

    def pack(self, arrays: Sequence[np.ndarray], device: torch.device) -> Images:
        """Hold C-contiguous (H, W) and (H, W, 3) arrays, uint8 or float32 and at least 2×2."""
        return self.adopt(PackedImages.of(arrays, device))

    def reads_grey_of(self, colours: np.ndarray) -> bool:
        """Whether `pack_grey` and `single` take this uint8 (H, W, 3) array as it is, and see its grey."""
        return False

    def pack_grey(self, arrays: Sequence[np.ndarray], device: torch.device) -> Images:
        """`pack` for a model that reads no colour."""
        return self.pack(arrays, device)

    def adopt(self, images: PackedImages) -> Images:
        """Hold images that are on a GPU already."""
        return images

    def prepare(self, part: nn.Module) -> Any:
        """Whatever `run` needs for a stage or a confidence estimator, or None if it cannot run that.

        The result should share the part's tensors, not copy them, so that edits to them take effect.
        """
        return None

    def run(self, prepared: Sequence[Any], images: Images, points: Tensor) -> Trace:
        """Take `points` (N, P, 2) through consecutive parts, from `prepare`."""
        raise NotImplementedError

    def single(self, prepared: Sequence[Any]) -> Single | None:
        """A way through all of a cascade's parts with no tensor op, whose overhead one fit would feel."""
        return None


def is_plain_hog(feature: Any, blocks: int, samples: int) -> bool:
    is_hog = is_plain(feature, HOG) and feature.pooling.shape == (feature.cells, samples - 1)
    return is_hog and (feature.usual is None or feature.usual.shape == (blocks, feature.size))
