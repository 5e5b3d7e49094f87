"""Packing users' image tensors on their device: of any type, and in a batch or a list of any sizes."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from torchaam.ops.devices import upload
from torchaam.ops.images import PackedImages, distinct
from torchaam.ops.pyramid import pack_pyramid


def pack_tensors(
    images: Tensor | Sequence[Tensor],  # one per object: a batch, or (H, W) and (C, H, W)
    levels: Tensor,  # (N,), on the CPU
    device: torch.device,
    colour: bool,
    mix: list[float] | None,
) -> PackedImages:
    """`pack_pyramid`, with its table made on the host. An image that several objects hold is shrunk once."""

    def pack(batch: Tensor, levels: Tensor, owners: Tensor | None = None) -> PackedImages:
        return pack_pyramid(upload(batch, device), levels, int(levels.max()), colour, mix, owners)

    if isinstance(images, Tensor):
        return pack(cleaned(images), levels).to(device)
    parts, start = [], 0
    table = torch.empty(len(images), 4, 4, dtype=torch.long)
    for rows in _alike(images):
        (group, owners), own = distinct([images[row] for row in rows]), levels[rows]
        batch = _padded(group)
        if not _is_clean(batch):  # the padding must not count in an image's mean
            batch = _padded([cleaned(each[None])[0] for each in group])
        parts.append(part := pack(batch, own, torch.tensor(owners)))
        sides = torch.tensor([each.shape[-2:] for each in group])[owners]
        part.table[..., 0] += start
        part.table[..., 1:3] = (sides >> own[:, None]).clamp(min=2)[:, None]
        table[rows], start = part.table, start + len(part.pixels)  # a grey plane serves as all four
    pixels = torch.cat([part.pixels for part in parts]) if len(parts) > 1 else parts[0].pixels
    planes = max(part.table.shape[1] for part in parts)
    return PackedImages(pixels, table[:, :planes].contiguous()).to(device)


def cleaned(batch: Tensor) -> Tensor:  # (N, ...)
    """As for an array on the host: NaN becomes its image's mean, and infinities become its extremes."""
    batch = batch.detach()
    if _is_clean(batch):
        return batch
    if batch.dtype == torch.bool:
        return batch.to(torch.uint8) * 255
    flat = batch.flatten(1).float()
    known = flat.nan_to_num(torch.nan, torch.nan, torch.nan)
    mean = known.nanmean(1, keepdim=True).nan_to_num()
    extremes = torch.where(known.isnan(), mean, known).aminmax(dim=1, keepdim=True)
    return torch.where(flat.isnan(), mean, flat).clamp(*extremes).view(batch.shape)


def _is_clean(batch: Tensor) -> bool:
    """For floats this waits for the device, which costs less than cleaning every batch would."""
    if batch.is_floating_point():
        return bool(batch.sum(dtype=torch.float32).isfinite())
    return batch.dtype != torch.bool


def _alike(images: Sequence[Tensor]) -> list[list[int]]:
    """The rows in groups of one kind, whose sides differ by under a factor of two."""
    groups = defaultdict(list)
    for row, image in enumerate(images):
        *channels, height, width = image.shape
        groups[*channels, height.bit_length(), width.bit_length(), image.dtype, image.device].append(row)
    return list(groups.values())


@torch.no_grad()
def _padded(images: Sequence[Tensor]) -> Tensor:
    """One batch, with zeros to the right of and below the smaller ones."""
    shapes = {image.shape for image in images}
    if len(shapes) == 1:
        return torch.stack(list(images))
    batch = images[0].new_zeros(len(images), *map(max, zip(*shapes)))
    for place, image in zip(batch, images):
        place[..., : image.shape[-2], : image.shape[-1]] = image
    return batch
