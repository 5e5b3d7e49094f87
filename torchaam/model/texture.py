"""The linear texture model."""

import numpy as np
import torch
from torch import Tensor

from torchaam.model.part import Part


class TextureModel(Part):
    mean: Tensor  # (G,)
    modes: Tensor  # (K, G), orthonormal
    variances: Tensor  # (K,)

    def coefficients(self, textures: Tensor) -> Tensor:  # (..., G) -> (..., K)
        return (textures - self.mean) @ self.modes.T

    def instance(self, coefficients: Tensor) -> Tensor:  # (..., k <= K) -> (..., G)
        return self.mean + coefficients @ self.modes[: coefficients.shape[-1]]

    def residual(self, textures: Tensor) -> Tensor:  # (..., G)
        """What is left when the model is projected out."""
        return textures - self.instance(self.coefficients(textures))


def paint(
    texture: Tensor,  # (G,)
    positions: Tensor,  # (G, 2): where its pixels lie in the image
    size: tuple[int, int],
) -> Tensor:
    """The (height, width) image that shows a shape-free texture in a shape. NaN lies outside it."""
    from scipy.interpolate import griddata  # slow to import, and fitting does not need it

    pixels = np.stack(np.meshgrid(np.arange(size[1]), np.arange(size[0])), -1)
    return torch.from_numpy(griddata(positions.cpu().numpy(), texture.cpu().numpy(), pixels)).to(texture)
