"""Images that lie on a GPU already. They are shrunk and packed there, and no pixel goes to the host."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchaam.backends.cpu.pixels import quick_pixels
from torchaam.backends.runner import Runner
from torchaam.data.images import channels_first, image_size
from torchaam.errors import InputError
from torchaam.ops.pyramid import shrunk_planes
from torchaam.ops.tensors import cleaned


def on_device(images: Sequence[Any], device: torch.device) -> Tensor | list[Tensor] | None:
    """The images with their channels first, if all are on a GPU, as the model is.

    A faulty one sends all through the host, which reports it in its row.
    """
    if device.type == "cpu":
        return None
    if isinstance(images, Tensor):
        if not _is_usable(images[0]):
            return None
        return images.movedim(3, 1) if images.ndim == 4 and not channels_first(images[0]) else images
    planar: dict[int, Tensor] = {}  # objects of one image must go on holding the very same item
    for image in images:
        if id(image) not in planar:
            if not _is_usable(image):
                return None
            planar[id(image)] = (
                image.movedim(2, 0) if image.ndim == 3 and not channels_first(image) else image
            )
    return [planar[id(image)] for image in images]


def pixels_for(runner: Runner, image: Any, shrink: int) -> Any:
    """What `to_pixels` gives, for `runner.pack`. An image on a GPU stays a tensor there."""
    if (planar := on_device([image], runner.device)) is None:
        return quick_pixels(image, shrink, runner.colour)
    image = planar[0]
    if shrink > 1:
        image = shrunk_planes(cleaned(image[None]), shrink.bit_length() - 1, runner.colour)[0]
    return image if image.ndim == 2 else image[0] if len(image) == 1 else image[:3].movedim(0, 2)


def _is_usable(image: Any) -> bool:
    if not isinstance(image, Tensor) or image.is_cpu or image.is_complex():
        return False
    try:
        image_size(image)
    except InputError:
        return False
    return True
