"""A stage that finds landmarks anywhere in the crop: linear heatmaps, weighed against the shape model."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.model.part import Part
from torchaam.model.predictors import LinearPredictor
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import Images
from torchaam.ops.linear import invert_2x2, invert_positive
from torchaam.ops.maps import MappedImages
from torchaam.ops.precision import convolve
from torchaam.ops.similarity import align, transform, turn

# All are tuned, and none is critical. Lengths are in the crop's coordinates, in which it is 2 wide.
_ROUNDS = 4
_LEAST_SPREAD = 0.02  # of a heatmap, about half a cell
_FREEDOM = 10.0  # of the Student's t that the shape model stands for: its long tails leave limbs free
_MEDIAN_STEPS, _MEDIAN_SOFTNESS = 6, 0.07
_FAINTEST = -30.0  # log probability; less would give denormal numbers, which are slow


class HeatmapStage(Part):
    """It reads the maps alone, so its start only says where the crop is."""

    shape: ShapeModel
    landmarks: Tensor  # (L,) that have a heatmap; the others follow by the shape model
    predictor: LinearPredictor  # R (1, F, L) is a convolution over each map in turn, as (k, k, C)
    kernels: list[int]  # k for each map
    prior: Tensor  # (L, G, G): the log probability of each place in the crop
    covariance: Tensor  # (P, 2, L, 2) of all landmarks with those L, in the mean shape's frame

    @property
    def pixels(self) -> int:
        """As many sampled pixels would take as much memory as one object's heatmaps and maps."""
        return self.prior.numel() // 2

    def forward(self, images: Images, points: Tensor) -> Tensor:  # (N, P, 2) -> (N, P, 2)
        assert isinstance(images, MappedImages)
        logits = heatmaps(images.own_maps(), self.predictor.R[0], self.kernels, self.prior.shape[1])
        return self.locate(images, logits + self.prior.flatten(1))

    def locate(self, images: MappedImages, logits: Tensor) -> Tensor:  # (N, L, G × G) -> (N, P, 2)
        """Multiply each heatmap, a few times over, by where the shape model and all the others put it.

        This is expectation propagation (Minka, UAI 2001), with each heatmap summed up as a Gaussian.
        """
        count, places = len(self.landmarks), cell_centres(self.prior.shape[1], logits.device)
        products = (places[:, :, None] * places[:, None]).flatten(1)
        monomials = torch.cat([places, products, torch.ones_like(places[:, :1])], 1)
        chances = probabilities(logits)
        mean, covariance = self._shape_prior(images, chances @ places)
        own_mean, own = mean[:, self.landmarks], covariance[:, self.landmarks].flatten(3).flatten(1, 2)
        same = torch.eye(count, device=logits.device)[:, None, :, None]  # picks each landmark's own block
        for round_ in range(_ROUNDS + 1):
            moments = chances @ monomials
            centres, spreads = moments[..., :2], moments[..., 2:6].unflatten(2, (2, 2))
            spreads = spreads - centres[..., None] * centres[..., None, :]
            spreads = spreads + _LEAST_SPREAD**2 * torch.eye(2, device=logits.device)
            centres = centres if round_ < _ROUNDS else _geometric_median(chances, places, centres)
            precision = invert_positive(own + (spreads[:, :, :, None] * same).flatten(3).flatten(1, 2))
            pulls = precision @ (centres - own_mean).flatten(1)[..., None]
            if round_ < _ROUNDS:
                # Each landmark's Gaussian given all the others, from its block of the precision.
                blocks = invert_2x2((precision.view(-1, count, 2, count, 2) * same).sum(3))
                expected = centres[..., None] - blocks @ pulls.view(-1, count, 2, 1)
                sharpness = invert_2x2(blocks - spreads)
                slopes = sharpness @ expected
                terms = [-2 * slopes[..., 0], sharpness.flatten(2), (expected * slopes).sum(2)]
                distances = (torch.cat(terms, 2) @ monomials.T).clamp(min=0)
                chances = probabilities(logits - (_FREEDOM + 2) / 2 * (distances / _FREEDOM).log1p())
        followed = mean + (covariance.flatten(3).flatten(1, 2) @ pulls).view(-1, mean.shape[1], 2)
        return images.from_crop(followed.index_copy(1, self.landmarks, centres))

    def _shape_prior(self, images: MappedImages, centres: Tensor) -> tuple[Tensor, Tensor]:  # (N, L, 2)
        """The mean (N, P, 2) and the covariance (N, P, 2, L, 2) in the crop, at the pose of `centres`."""
        pose = align(self.shape.mean[self.landmarks], images.from_crop(centres))
        axes = turn(torch.eye(2, device=pose.device), pose) @ invert_2x2(images.frames[:, 1:])
        covariance = torch.einsum("nia,piqj,njb->npaqb", axes, self.covariance, axes)
        return images.to_crop(transform(self.shape.mean, pose)), covariance


def heatmaps(maps: list[Tensor], R: Tensor, kernels: list[int], side: int) -> Tensor:
    """(N, L, side × side) logits, from `maps` (N, C, H, W) and `R` (F, L)."""
    filters = R.split([kernel**2 * each.shape[1] for kernel, each in zip(kernels, maps)])
    total = None
    for each, kernel, weights in sorted(zip(maps, kernels, filters), key=lambda level: level[0].shape[2]):
        weights = weights.T.reshape(-1, kernel, kernel, each.shape[1]).permute(0, 3, 1, 2)
        logits = convolve(each, weights, None, 1, kernel // 2)
        total = logits if total is None else logits + _resized(total, each.shape[2])
    assert total is not None
    return _resized(total, side).flatten(2)


def cell_centres(side: int, device: torch.device) -> Tensor:
    """(side × side, 2) in the crop's coordinates, row by row."""
    steps = (torch.arange(side, device=device) + 0.5) * (2 / side) - 1
    return torch.stack([steps.expand(side, side), steps[:, None].expand(side, side)], 2).flatten(0, 1)


def squared_distances(points: Tensor, places: Tensor) -> Tensor:  # (..., 2), (M, 2) -> (..., M)
    return (places[:, 0] - points[..., :1]).square() + (places[:, 1] - points[..., 1:]).square()


def probabilities(logits: Tensor) -> Tensor:  # (..., cells)
    return (logits - logits.amax(-1, keepdim=True)).clamp(min=_FAINTEST).softmax(-1)


def _resized(maps: Tensor, side: int) -> Tensor:  # (N, L, H, H) -> (N, L, side, side)
    """Bilinear, as two matrix products, whose gradient is far quicker than that of `interpolate`."""
    if maps.shape[2] == side:
        return maps
    weights = F.interpolate(torch.eye(maps.shape[2], device=maps.device)[None], side, mode="linear")[0]
    return weights.T @ (maps.contiguous() @ weights)


def _geometric_median(
    chances: Tensor, places: Tensor, centres: Tensor
) -> Tensor:  # (N, L, M), (M, 2), (N, L, 2)
    """By Weiszfeld's steps. Unlike the mean it is not drawn to a second, weaker peak."""
    for _ in range(_MEDIAN_STEPS):
        weights = chances * (squared_distances(centres, places) + _MEDIAN_SOFTNESS**2).rsqrt()
        centres = weights @ places / weights.sum(2, keepdim=True)
    return centres
