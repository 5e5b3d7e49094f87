"""The Haar-like features that boosting may choose from, and the choice of a round's pool."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.ops import haar

_SHORTLIST = 8  # times the pool: so many of the best are searched for ones that are not near-copies


class Candidates:
    """The grid of channel × vertical profile × horizontal profile. A candidate is an index into it."""

    def __init__(self, canvas: Tensor) -> None:  # (C, H, W)
        channels, height, width = canvas.shape
        self.canvas = canvas
        self.profiles = haar.profiles(height).to(canvas.device), haar.profiles(width).to(canvas.device)
        self.vertical, self.horizontal = (
            haar.dense(self.profiles[0], height),
            haar.dense(self.profiles[1], width),
        )
        self.allowed = haar.allowed(*self.profiles).expand(channels, -1, -1).flatten()

    def unravel(self, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, columns = len(self.vertical), len(self.horizontal)
        return chosen // (rows * columns), chosen // columns % rows, chosen % columns

    def features(self, chosen: Tensor) -> Tensor:  # (...) -> (..., 7)
        channel, row, column = self.unravel(chosen)
        return torch.cat([channel[..., None], self.profiles[0][row], self.profiles[1][column]], -1)

    def responses(self, vectors: Tensor) -> Tensor:  # (..., F) -> (..., candidates)
        """Of the whole grid. As the features are separable, that is two matrix products."""
        return (self.vertical @ haar.to_canvas(vectors, self.canvas) @ self.horizontal.T).flatten(-3)

    def variances(self, covariance: Tensor) -> Tensor:  # (G, F, F) -> (G, candidates)
        """wᵀCw for every candidate w. A doubly integrated C would lose the small ones in float32."""
        vertical, horizontal = (
            (each[:, :, None] * each[:, None]).flatten(1) for each in (self.vertical, self.horizontal)
        )
        grids, width = [], self.canvas.shape[2]
        partners = self.canvas[:, :, None].expand(-1, -1, width, -1)
        for matrix in covariance:
            padded = F.pad(matrix, (0, 1, 0, 1))
            # One row of the canvas at a time against all rows, which stays in the cache.
            rows = (padded[row][:, None].expand(*partners.shape[:3], -1) for row in self.canvas.unbind(1))
            across = torch.cat([row.gather(3, partners).flatten(2) @ horizontal.T for row in rows], 1)
            grids.append((vertical @ across).flatten())
        return torch.stack(grids)

    def best(
        self,
        gains: Tensor,  # (..., A)
        pool: int,
        max_overlap: float,
        among: Tensor | None = None,  # (A,): the candidates that the gains belong to, if not all
    ) -> Tensor:
        """(..., K) places in `gains` of the best. One that overlaps a better one too much comes last."""
        if max_overlap >= 1 or pool == 1:
            return gains.topk(min(pool, gains.shape[-1])).indices
        places = gains.topk(min(_SHORTLIST * pool, gains.shape[-1])).indices
        channel, row, column = self.unravel(places if among is None else among[places])
        vertical, horizontal = (
            F.normalize(self.vertical, dim=1)[row],
            F.normalize(self.horizontal, dim=1)[column],
        )
        cosines = (vertical @ vertical.mT) * (horizontal @ horizontal.mT)
        copies = (cosines.abs() > max_overlap) & (channel[..., None] == channel[..., None, :])
        last = copies.triu(1).any(-2) | (gains.gather(-1, places) <= 0)
        return places.gather(-1, last.byte().argsort(stable=True)[..., :pool])
