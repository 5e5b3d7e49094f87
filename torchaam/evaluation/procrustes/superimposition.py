"""Laying shapes over their mean, without their position, size and turn."""

import torch
from torch import Tensor

_MOST_ROUNDS, _SETTLED = 200, 1e-11  # alike shapes take about five rounds
# A specimen has a clear hand if it prefers one at least half as strongly as the median specimen does. All
# but a few wings or hands do. Of worms whose bend to either side is normally distributed, only 74 % do.
_CLEAR, _MOST = 0.5, 0.85


def normalised(shapes: Tensor) -> tuple[Tensor, Tensor]:
    """`shapes` (..., P) about their centroids at a centroid size of 1, and their sizes (...,)."""
    centred = shapes - shapes.mean(-1, keepdim=True)
    sizes = norms(centred)
    return centred.div_(sizes[..., None]), sizes


def norms(shapes: Tensor) -> Tensor:  # (..., P) -> (...,)
    return torch.linalg.vector_norm(torch.view_as_real(shapes.resolve_conj()), dim=(-2, -1))


def turned_onto(shapes: Tensor, mean: Tensor) -> Tensor:  # centred (N, P), (P,) -> (N, P)
    return shapes * (shapes @ mean.conj()).sgn().conj()[:, None]


class Specimens:
    """Shapes (N, P) that may lack points, where they are NaN. Each is fitted by the points that it has."""

    def __init__(self, shapes: Tensor) -> None:
        self.present = ~shapes.isnan()
        self._weights = self.present.double()
        self._counts = self._weights.sum(1)
        # In place, since a copy of 30,000 shapes of 1,000 points takes half a gigabyte.
        self._shapes = shapes.where(self.present, 0)
        self._shapes.sub_((self._shapes.sum(1) / self._counts)[:, None]).masked_fill_(~self.present, 0)
        self.sizes = norms(self._shapes)
        self._shapes /= self.sizes[:, None]
        self.mirrored = torch.zeros(len(shapes), dtype=torch.bool)

    def mean(self, either_hand: bool = False) -> Tensor:
        """(P,): the shape to which the summed squared distances are least, turned as most specimens are."""
        mean = self._shapes[self._counts.argmax()]
        for _ in range(_MOST_ROUNDS):
            centres, sizes = self._parts_of(mean)
            own, other = self._products(mean)
            mirrored = (other.abs() > own.abs()) & either_hand
            total = (own.sgn() * sizes * ~mirrored) @ self._shapes
            total += ((other.sgn() * sizes * mirrored).conj() @ self._shapes).conj()
            total += torch.view_as_complex(self._weights.T @ torch.view_as_real(centres))
            before, (mean, _) = mean, normalised(total / self._weights.sum(0))
            if norms(mean - before) < _SETTLED:
                break
        # How a reflected specimen lies depends on the axis that was chosen, so it has no say.
        usual_turn = self._products(mean)[0][~self.mirrored].sgn().sum()
        return mean * usual_turn.sgn().conj() if usual_turn else mean

    def mirror_images(self) -> Tensor:
        """(N,): the specimens whose hand is not that of most, such as left wings among right ones."""
        mean = self.mean(either_hand=True)
        own, other = self._products(mean)
        preference = (own.abs() - other.abs()) / self._parts_of(mean)[1]  # for the hand of this mean
        is_clear = preference.abs() > _CLEAR * preference.abs().median() + _SETTLED
        if is_clear.double().mean() < _MOST:
            return torch.zeros_like(is_clear)
        return is_clear & (preference < 0 if preference.sign().sum() >= 0 else preference > 0)

    def reflect(self, mirrored: Tensor) -> None:  # (N,) bool
        self._shapes[mirrored] = self._shapes[mirrored].conj()
        self.mirrored ^= mirrored

    def laid_over(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        """The shapes (N, P), with the mean's points for missing ones, and (N,) pixels per unit of them."""
        centres, sizes = self._parts_of(mean)
        shapes = self._shapes * (self._products(mean)[0].sgn() * sizes)[:, None]
        return torch.where(self.present, shapes.add_(centres[:, None]), mean, out=shapes), self.sizes / sizes

    def _parts_of(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        """(N,) each: the centroid and the centroid size of those points of `mean` that a specimen has."""
        centres = torch.view_as_complex(self._weights @ torch.view_as_real(mean)) / self._counts
        squares = self._weights @ mean.abs().square() - self._counts * centres.abs().square()
        return centres, squares.clamp(min=_SETTLED).sqrt()

    def _products(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        """(N,) each, for the shapes and for their mirror images. The angle is the turn onto `mean`."""
        return (self._shapes @ mean.conj()).conj(), self._shapes @ mean
