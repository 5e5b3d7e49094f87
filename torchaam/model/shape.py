"""The linear shape model, with a similarity pose."""

import torch
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops.linear import solve_positive
from torchaam.ops.similarity import align, transform, untransform

_POINT_NOISE = 0.005  # how exactly the modes can pass through a known point, in object sizes


class ShapeModel(Part):
    mean: Tensor  # (P, 2), centred, of size 1 and turned as the objects usually are
    modes: Tensor  # (K, 2P), orthonormal
    variances: Tensor  # (K,)

    def pose(self, points: Tensor) -> Tensor:  # (..., P, 2) -> (..., 4)
        """What `align` gives for the mean, which is centred and so needs a quarter of the ops."""
        (x, y), centre = self.mean.unbind(1), points.mean(-2, keepdim=True)
        axes = torch.stack([x, -y, y, x], 1).view(-1, 2) / self.mean.square().sum()
        return torch.cat([(points - centre).flatten(-2) @ axes, centre.squeeze(-2)], -1)

    def deviation(
        self,
        points: Tensor,  # (..., P, 2)
        pose: Tensor,  # (..., 4)
    ) -> Tensor:
        """(..., P, 2): how the points differ from the mean, with the pose taken out."""
        return untransform(points, pose) - self.mean

    def coefficients(self, points: Tensor) -> Tensor:  # (..., P, 2) -> (..., K)
        return self.deviation(points, self.pose(points)).flatten(-2) @ self.modes.T

    def instance(self, coefficients: Tensor) -> Tensor:  # (..., k <= K) -> (..., P, 2)
        return self.mean + (coefficients @ self.modes[: coefficients.shape[-1]]).unflatten(-1, (-1, 2))

    def pose_basis(self) -> Tensor:
        """(4, 2P) orthonormal changes of scale, rotation, x and y."""
        (x, y), one = self.mean.unbind(1), torch.ones_like(self.mean[:, 0])
        changes = [(x, y), (-y, x), (one, 0 * one), (0 * one, one)]
        basis = torch.stack([torch.stack(change, 1).flatten() for change in changes])
        return basis / basis.norm(dim=1, keepdim=True)

    def complete(self, points: Tensor) -> Tensor:  # (N, P, 2)
        """Fill in the points that are NaN, as the modes say that they lie given the others."""
        is_known = ~points.isnan()
        pose = align(self.mean, points.nan_to_num(), is_known[..., 0].to(points.dtype))
        gap = torch.where(is_known, self.deviation(points, pose), 0)
        basis = torch.cat([self.pose_basis() * 0.1, self.modes * self.variances.sqrt()[:, None]])
        seen = basis * is_known.flatten(1)[:, None]
        system = seen @ basis.T + _POINT_NOISE**2 * torch.eye(len(basis), device=basis.device)
        weights = solve_positive(system, seen @ gap.flatten(1)[..., None])
        filled = transform(self.mean + (weights.mT @ basis).reshape(points.shape), pose)
        return torch.where(is_known, points, filled)
