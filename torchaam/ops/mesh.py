"""Triangles and tiles, which turn landmarks into sampling positions."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_TOUCHING = 1e-6  # pixels; a pixel so near an edge belongs to both triangles, so that rounding leaves no gap


def triangulate(
    vertices: Tensor,  # (V, 2)
    pixels: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Lay a frame with about `pixels` pixels over the vertices' hull.

    Returns the (H, W) mask of the hull, and for each pixel in it the (G, 3) corners of its
    triangle and their (G, 3) weights.
    """
    from scipy.spatial import ConvexHull, Delaunay  # slow to import, and fitting does not need it

    points = vertices.double().numpy()
    step = math.sqrt(ConvexHull(points).volume / pixels)
    low, high = points.min(0), points.max(0)
    counts = np.ceil((high - low) / step).astype(int)
    axes = [(a + b) / 2 + (np.arange(n) - (n - 1) / 2) * step for a, b, n in zip(low, high, counts)]
    grid = np.stack(np.meshgrid(*axes), -1)
    mesh = Delaunay(points)
    triangles = mesh.find_simplex(grid)
    mask = triangles >= 0
    affine = mesh.transform[triangles[mask]]
    weights = np.einsum("gij,gj->gi", affine[:, :2], grid[mask] - affine[:, 2])
    weights = np.column_stack([weights, 1 - weights.sum(1)])
    corners = mesh.simplices[triangles[mask]]
    return torch.from_numpy(mask), torch.from_numpy(corners).long(), torch.from_numpy(weights).float()


def signed_areas(triangles: np.ndarray) -> np.ndarray:  # (T, 3, 2) -> (T,)
    """A triangle's sign changes when it is folded over."""
    return np.linalg.det(triangles[:, 1:] - triangles[:, :1]) / 2


def affine_maps(target: np.ndarray, source: np.ndarray) -> np.ndarray:  # (T, 3, 2), (T, 3, K) -> (T, K, 3)
    """The matrices that take (x, y, 1) at each corner of a `target` triangle to that corner's `source`."""
    return np.linalg.solve(np.concatenate([target, np.ones_like(target[..., :1])], 2), source).mT


def rasterise(triangles: np.ndarray, size: tuple[int, int]) -> np.ndarray:  # (T, 3, 2), height and width
    """(H, W): the last triangle that holds each pixel's centre, or -1. None may have an area of 0.

    Unlike scipy's search this takes triangles that overlap, and it fills whole rows at once.
    """
    lows = np.ceil(triangles.min(1) - _TOUCHING).clip(0, size[::-1]).astype(int)
    highs = np.floor(triangles.max(1) + _TOUCHING + 1).clip(0, size[::-1]).astype(int)
    edges = affine_maps(triangles, np.eye(3))  # each barycentric coordinate is 0 on one edge
    edges /= np.linalg.norm(edges[..., :2], axis=2, keepdims=True)
    # A span is what one triangle holds of one row of pixels.
    heights = highs[:, 1] - lows[:, 1]
    triangle = np.arange(len(triangles)).repeat(heights)
    y = np.arange(len(triangle)) + (highs[:, 1] - heights.cumsum())[triangle]
    a, b, c = edges.T.take(triangle, 2)  # (3, spans) each
    crossings = -(b * y + c + _TOUCHING) / np.where(a, a, 1)
    starts = np.ceil(np.where(a > 0, crossings, lows[triangle, 0]).max(0))
    stops = np.floor(np.where(a < 0, crossings + 1, highs[triangle, 0]).min(0))
    starts, stops = (np.clip([starts, stops], 0, size[1]).astype(int) + y * size[1]).tolist()
    owners = np.full(size[0] * size[1], -1, np.min_scalar_type(-1 - len(triangles)))
    for start, stop, index in zip(starts, stops, triangle.tolist()):
        owners[start:stop] = index
    return owners.reshape(size)


def tile(
    shape: Tensor,  # (P, 2)
    count: int,
    margin: float,
) -> tuple[Tensor, Tensor]:
    """At most `count` tiles over the shape's box and a margin: (rows, columns, 2) centres, (2,) sides."""
    low, sides = shape.amin(0) - margin, shape.amax(0) - shape.amin(0) + 2 * margin
    columns = min(max(round(math.sqrt(count * sides[0] / sides[1])), 1), count)
    rows = count // columns
    sides = sides / torch.tensor([columns, rows])
    steps = torch.stack(torch.meshgrid(torch.arange(columns), torch.arange(rows), indexing="xy"), -1)
    return low + (steps + 0.5) * sides, sides


def spread_out(points: Tensor, count: int, first: Sequence[int] = ()) -> Tensor:  # (P, 2) -> (count,)
    """Indices of points that lie far from one another, beginning with `first`."""
    distances = torch.cdist(points, points)
    chosen = [*first] or [int(distances.amax(1).argmax())]
    while len(chosen) < count:
        chosen.append(int(distances[chosen].amin(0).index_fill(0, torch.tensor(chosen), -1).argmax()))
    return torch.tensor(chosen)
