"""Cutting a dataset's objects out of their images, without decoding a file again for the same crop."""

import os
from collections.abc import Hashable
from typing import Any

from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.images.names import file_version, image_file
from torchaam.inference.crops import Crop, Cropper
from torchaam.ops.boxes import box_sizes
from torchaam.ops.pyramid import shrink_levels

CropCache = dict[Hashable, Crop]
_GRID = 8  # boxes are rounded to about this part of their size, so that a slightly moved one finds its crop
_KEPT_UNASKED = 16  # crops that are kept when the caller gives no cache: enough for those cut on trial


class Cutter:
    """Serves one call of `train`."""

    def __init__(self, data: Dataset, cache: CropCache | None = None) -> None:
        self.data, self._keeps_all = data, cache is not None
        self._cache: CropCache = {} if cache is None else cache
        self._used: set[Hashable] = set()

    def cut(
        self,
        rows: Tensor,  # (n,) of the dataset
        boxes: Tensor,  # (n, 4)
        cropper: Cropper,
        resolution: float,
    ) -> list[Crop]:
        sizes = box_sizes(boxes)
        levels, steps = shrink_levels(sizes, resolution), (sizes.clamp(min=1) / _GRID).log2().floor().exp2()
        boxes = (boxes / steps[:, None]).round() * steps[:, None]
        images = [self.data.images[row] for row in rows.tolist()]
        keys = [
            (_version(image), *box, level, cropper)
            for image, box, level in zip(images, boxes.tolist(), levels.tolist())
        ]
        self._used.update(keys)
        crops = {at: self._cache[key] for at, key in enumerate(keys) if key in self._cache}
        new = [at for at in range(len(keys)) if at not in crops]
        for at, crop in zip(new, cropper.crops([images[at] for at in new], boxes[new].numpy(), levels[new])):
            crops[at] = crop
            has_room = self._keeps_all or len(self._cache) < _KEPT_UNASKED
            if has_room and keys[at][0] is not None and not crop.problem:
                self._cache[keys[at]] = crop
        return [crops[at] for at in range(len(keys))]

    def forget_unused(self) -> None:
        """Keep the cache from growing as labels are corrected."""
        for key in self._cache.keys() - self._used:
            del self._cache[key]


def _version(image: Any) -> Hashable:
    """What changes when an image file does. None for pixels in memory, whose changes cannot be seen."""
    if not isinstance(image, str | os.PathLike):
        return None
    try:
        return os.fspath(image), file_version(os.fspath(image_file(image)))
    except OSError:  # decoding will name the cause
        return None
