"""What a Procrustes analysis gives."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.paths import natural_key


@dataclass(frozen=True, repr=False, eq=False)
class Procrustes:
    """N specimens of P points, in the order given, and K principal components. Tensors are on the CPU.

    The rows of a specimen that was left out are NaN, as are the columns of a landmark that none has.
    """

    data: Dataset  # the specimens as they were given
    coordinates: Tensor  # (N, P, 2): centred, of centroid size 1, and turned onto `mean`; y points down
    mean: Tensor  # (P, 2)
    centroid_size: Tensor  # (N,) in pixels, before any sliding
    components: Tensor  # (K, P, 2), each of length 1
    variances: Tensor  # (K,)
    scores: Tensor  # (N, K)
    distance: Tensor  # (N,) from the mean of the specimen's group, or of all where the group is small
    farthest: Tensor  # (N,) the landmark that adds most to that distance
    outlier: Tensor  # (N,) bool
    mirrored: Tensor  # (N,) bool: it was a mirror image of the others, and has been reflected
    estimated: Tensor  # (N, P) bool: the point was missing
    left_out: list[str]  # per specimen: why, or ""
    slid: int  # the number of semilandmarks that slid

    def __repr__(self) -> str:
        used, outliers = int(self.used.sum()), int(self.outlier.sum())
        return f"Procrustes({used} of {len(self.data)} specimens, {outliers} outliers)"

    @property
    def used(self) -> Tensor:  # (N,) bool
        return torch.tensor([not reason for reason in self.left_out])

    @property
    def centroid_size_mm(self) -> Tensor | None:  # (N,); NaN where a specimen has no scale
        pixel = self.data.pixel_size
        return None if pixel is None else self.centroid_size * pixel[:, 0].cpu()

    @property
    def shares(self) -> Tensor:  # (K,) of the whole variance
        return self.variances / self.variances.sum()

    def ranked_outliers(self) -> list[int]:
        """Their rows, the furthest first."""
        rows = self.outlier.nonzero()[:, 0]
        return rows[self.distance[rows].argsort(descending=True, stable=True)].tolist()

    def rows_by_group(self) -> dict[str, Tensor]:
        """The rows that were used, by group in natural order; empty if there are no groups."""
        rows: dict[str, list[int]] = {}
        for row, (group, reason) in enumerate(zip(self.data.groups or (), self.left_out)):
            if not reason:
                rows.setdefault(group, []).append(row)
        return {group: torch.tensor(rows[group]) for group in sorted(rows, key=natural_key)}

    def mean_of(self, rows: Tensor) -> Tensor:
        """(P, 2): the mean shape of some specimens, at a centroid size of 1."""
        mean = self.coordinates[rows].mean(0)
        return mean / mean.nan_to_num().norm()
