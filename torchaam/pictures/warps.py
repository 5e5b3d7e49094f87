"""Where in an image each pixel of a picture comes from."""

from typing import NamedTuple

import numpy as np

from torchaam.ops.mesh import affine_maps, rasterise, signed_areas

_ANCHORS_PER_SIDE = 4
# Anchors keep this many object sizes from the landmarks. Nearer ones would shear the background.
_CLEARANCE = 0.25
_LEAST_AREA = 1e-6  # square pixels; a thinner triangle holds no pixel, and its map cannot be solved


class Warp(NamedTuple):
    """A piecewise affine map."""

    size: tuple[int, int]  # the picture's height and width
    maps: np.ndarray  # (T, 2, 3): from (x, y, 1) in the picture to the image
    owners: np.ndarray | None  # (H, W): which map each pixel takes; None if there is only one
    reach: np.ndarray  # (V, 2): points of the image whose box holds all that is read

    @classmethod
    def identity(cls, size: tuple[int, int]) -> "Warp":
        return cls(size, np.eye(2, 3)[None], None, _ring(np.zeros(2), np.array(size[::-1]) - 1))

    def followed_by(self, matrix: np.ndarray) -> "Warp":  # (2, 3)
        maps = matrix[:, :2] @ self.maps
        maps[..., 2] += matrix[:, 2]
        return self._replace(maps=maps, reach=self.reach @ matrix[:, :2].T + matrix[:, 2])

    def positions(self, rows: slice, columns: slice) -> list[np.ndarray]:
        """The float32 x and y, each (h, w), for a part of the picture."""
        y, x = (np.arange(at.start, at.stop, dtype=np.float32) for at in (rows, columns))
        owners = 0 if self.owners is None else self.owners[rows, columns].astype(np.intp)
        maps = np.ascontiguousarray(self.maps.transpose(1, 2, 0), np.float32)
        return [a.take(owners) * x + (b.take(owners) * y[:, None] + c.take(owners)) for a, b, c in maps]


class Mesh(NamedTuple):
    """Triangles between some of the landmarks, and fixed anchors around the picture."""

    size: tuple[int, int]
    landmarks: np.ndarray  # (P,) bool: those that are vertices
    anchors: np.ndarray  # (A, 2)
    triangles: np.ndarray  # (T, 3): indices into those landmarks, then the anchors

    @classmethod
    def of(cls, shapes: np.ndarray, size: tuple[int, int]) -> "Mesh":  # (S, P, 2), NaN where missing
        """The Delaunay triangles of the mean of `shapes`, between the landmarks that all of them have."""
        from scipy.spatial import Delaunay  # slow to import

        landmarks = ~np.isnan(shapes).any((0, 2))
        points, corner = shapes[:, landmarks], np.array(size[::-1], float)
        if not landmarks.any():
            anchors = _ring(np.full(2, -1.0), corner)
        else:
            low, high = points.min((0, 1)), points.max((0, 1))
            clearance = _CLEARANCE * np.sqrt(np.square(high - low).mean())
            anchors = _ring(np.minimum(low - clearance, -1), np.maximum(high + clearance, corner))
        return cls(size, landmarks, anchors, Delaunay(np.concatenate([points.mean(0), anchors])).simplices)

    def vertices(self, shape: np.ndarray) -> np.ndarray:  # (P, 2) -> (V, 2)
        return np.concatenate([shape[self.landmarks], self.anchors])

    def drawn(self, shape: np.ndarray) -> "DrawnMesh":  # (P, 2)
        """The mesh with its landmarks at `shape`. Triangles that fold over are hidden behind the others."""
        corners = self.vertices(shape)[self.triangles]
        areas = signed_areas(corners)  # scipy gives them all a positive one
        order = np.concatenate([np.flatnonzero(areas < -_LEAST_AREA), np.flatnonzero(areas > _LEAST_AREA)])
        mesh = self._replace(triangles=self.triangles[order])
        return DrawnMesh(mesh, corners[order], rasterise(corners[order], self.size))


class DrawnMesh(NamedTuple):
    mesh: Mesh
    corners: np.ndarray  # (T, 3, 2)
    owners: np.ndarray  # (H, W)

    def warp_from(self, shape: np.ndarray) -> Warp:  # (P, 2)
        """The warp that brings the landmarks of an image, at `shape`, onto this mesh's."""
        vertices = self.mesh.vertices(shape)
        maps = affine_maps(self.corners, vertices[self.mesh.triangles])
        return Warp(self.mesh.size, maps, self.owners, vertices)


def _ring(low: np.ndarray, high: np.ndarray) -> np.ndarray:  # (2,), (2,) -> (A, 2)
    """Points along the sides of a box."""
    steps = np.linspace(0, 1, _ANCHORS_PER_SIDE + 1)
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    return low + grid[((grid == 0) | (grid == 1)).any(1)] * (high - low)
