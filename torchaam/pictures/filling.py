"""What a picture shows where it has no image, or outside its object."""

import numpy as np

from torchaam.pictures.picture import as_depth
from torchaam.pictures.resampling import OPAQUE, Resampled, tiles

FILLS = ("black", "white", "edge")


def filled(image: Resampled, fill: str) -> np.ndarray:
    """The image's (H, W, C) pixels, changed in place."""
    value = image.darkest if fill == "black" else image.brightest
    for tile in [] if fill == "edge" else tiles(image.cover.shape):
        if image.cover[tile].min() < OPAQUE:
            share = image.cover[tile][..., None] / np.float32(OPAQUE)
            image.pixels[tile] = as_depth(
                image.pixels[tile] * share + value * (1 - share), image.pixels.dtype
            )
    return image.pixels


def within_hull(image: Resampled, points: np.ndarray) -> Resampled:  # (P, 2), NaN where missing
    """The image, covering only the convex hull of the points, with a smooth edge."""
    from scipy.spatial import ConvexHull  # slow to import

    # Repeated and jittered, even two points or a straight row of them have a hull.
    edges = ConvexHull(points[~np.isnan(points[:, 0])].repeat(2, 0), qhull_options="QJ").equations
    a, b, c = edges.astype(np.float32).T[..., None, None]
    cover = image.cover.copy()
    for rows, columns in tiles(cover.shape):
        y, x = (np.arange(at.start, at.stop, dtype=np.float32) for at in (rows, columns))
        outside = (a * x + (b * y[:, None] + c)).max(0)
        cover[rows, columns] = np.rint(cover[rows, columns] * (0.5 - outside).clip(0, 1))
    return image._replace(cover=cover)
