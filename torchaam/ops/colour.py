"""From colour to grey."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

# The weights of red, green and blue in ITU-R BT.601. Pillow's convert("L") uses the same.
LUMA = (0.299, 0.587, 0.114)
# As Pillow rounds them for bytes: in whole 65,536ths, so that their sums are exact in float32.
BYTE_LUMA = tuple(round(weight * 2**16) / 2**16 for weight in LUMA)


def to_grey(batch: "Tensor") -> "Tensor":  # (N, H, W) or (N, C, H, W) -> (N, H, W), uint8 or float32
    import torch  # here, since the image readers need LUMA and must load without torch

    if batch.ndim == 4 and batch.shape[1] > 1:
        from kornia.color import rgb_to_grayscale  # slow to import

        # Filled in on the device: kornia would upload its own weights, and wait for that.
        weights = torch.stack([torch.full((), weight, device=batch.device) for weight in LUMA])
        grey = rgb_to_grayscale(batch[:, :3].float(), weights)[:, 0]
        return grey.round().to(torch.uint8) if batch.dtype == torch.uint8 else grey
    grey = batch[:, 0] if batch.ndim == 4 else batch
    return grey if grey.dtype == torch.uint8 else grey.float()
