"""The few tensor ops that torchaam writes itself although kornia has them: are they still worth it?"""

import kornia
import torch
import torch.nn.functional as F
from common import fastest, header, row

from torchaam.ops import haar
from torchaam.ops.images import PackedImages


def main() -> None:
    torch.set_num_threads(1)
    images = torch.randint(256, (64, 1, 480, 640), dtype=torch.uint8)
    patches, canvases = torch.rand(64 * 68, 1, 13, 13), torch.rand(500, 1, 40, 40)
    positions = 200 + 100 * torch.rand(64, 68 * 13, 13, 2)
    packed = PackedImages.of(list(images[:, 0].numpy()), torch.device("cpu"))
    roberts = torch.tensor([[[-1.0, 0], [0, 1]], [[0, 1], [-1, 0]]])
    pairs = {
        "sampling 8-bit images (`remap`)": (
            lambda: packed.sample(positions.flatten(1, 2)),
            lambda: kornia.geometry.remap(images.float(), *positions.unbind(3), align_corners=True),
        ),
        "gradients of patches (`filter2d`)": (
            lambda: (
                patches[..., 1:, 1:] - patches[..., :-1, :-1],
                patches[..., :-1, 1:] - patches[..., 1:, :-1],
            ),
            lambda: [kornia.filters.filter2d(patches, kernel[None], padding="valid") for kernel in roberts],
        ),
        "halving images (`pyrdown`)": (
            lambda: F.avg_pool2d(images.float(), 2),
            lambda: kornia.geometry.pyrdown(images.float()),
        ),
        "integral images (`integral_image`)": (
            lambda: haar.integral_image(canvases),
            lambda: F.pad(kornia.enhance.integral_image(canvases), (1, 0, 1, 0)),
        ),
    }
    header(f"op (kornia {kornia.__version__})", "kornia's time over ours")
    for name, works in pairs.items():
        ours, theirs = fastest(*works, passes=3)
        row(name, f"{theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
