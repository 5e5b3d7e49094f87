"""Anti-aliased painting and shading of a height field, for the demo set."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.interpolate import PchipInterpolator

Field = np.ndarray | float


@dataclass
class Canvas:
    """Coordinates are a row and a column, so that curves and Gaussians are evaluated in one dimension."""

    x: np.ndarray  # (1, W)
    y: np.ndarray  # (H, 1)
    pixel: float  # the step of x and y
    tone: np.ndarray  # (H, W), 0 to 1

    def around(self, points: np.ndarray, margin: float) -> "Canvas":
        """The part that holds `points` (P, 2). Painting on it paints on this canvas."""
        bounds = np.stack([points.min(0) - margin, points.max(0) + margin], 1)
        columns = slice(*np.searchsorted(self.x[0], bounds[0]))
        rows = slice(*np.searchsorted(self.y[:, 0], bounds[1]))
        return Canvas(self.x[:, columns], self.y[rows], self.pixel, self.tone[rows, columns])

    def inside(self, depth: np.ndarray, blur: float = 0) -> np.ndarray:
        """How much of each pixel a shape covers, from the pixel's signed depth inside it."""
        return (depth / float(self.pixel + blur) + 0.5).clip(0, 1)

    def paint(self, cover: Field, tone: Field) -> None:
        self.tone += cover * (tone - self.tone)

    def darken(self, amount: Field) -> None:
        self.tone *= 1 - amount

    def offsets(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.x - float(point[0]), self.y - float(point[1])

    def distance(self, point: np.ndarray, aspect: float = 1) -> np.ndarray:
        x, y = self.offsets(point)
        return np.sqrt(x**2 + (y / aspect) ** 2)

    def below(self, points: np.ndarray) -> np.ndarray:
        """How far each pixel lies below the curve through `points` (P, 2), which run left to right."""
        curve = PchipInterpolator(*points.T)
        return self.y - curve(self.x.clip(points[0, 0], points[-1, 0])).astype(np.float32)

    def between(self, points: np.ndarray, blur: float = 0) -> np.ndarray:
        """The cover of the columns from the first to the last of `points` (P, 2)."""
        return self.inside(np.minimum(self.x - float(points[0, 0]), float(points[-1, 0]) - self.x), blur)

    def blobs(self, *blobs: tuple[np.ndarray, float, float, float]) -> np.ndarray:
        """The sum of Gaussians, each given as centres (..., 2), sigma in x, sigma in y and peak."""
        rows = [(*centre, *rest) for centres, *rest in blobs for centre in centres.reshape(-1, 2)]
        x, y, width, height, peak = np.array(rows, np.float32).T
        across, down = _bell((self.x.T - x) / width), _bell((self.y - y) / height)
        return np.einsum("hk,kw->hw", down * peak, across.T.copy())  # `@` would start BLAS threads

    def noise(self, rng: np.random.Generator, grain: float) -> np.ndarray:
        """Smooth noise of about unit variance, with features `grain` wide."""
        cells = [int(side * self.pixel / grain) + 2 for side in self.tone.shape]
        coarse = Image.fromarray(rng.standard_normal(cells, np.float32))
        return np.asarray(coarse.resize(self.tone.shape[::-1], Image.Resampling.BICUBIC))

    def shading(self, height: np.ndarray, light: np.ndarray, ambient: float, gloss: float) -> np.ndarray:
        """Diffuse light, highlights and cast shadows on `height` (H, W); `light` (3,) points to the lamp."""
        down, across = np.gradient(height, self.pixel)
        length = np.sqrt(1 + across**2 + down**2)

        def facing(direction: np.ndarray) -> np.ndarray:
            x, y, z = (direction / np.linalg.norm(direction)).tolist()
            return ((z - x * across - y * down) / length).clip(0.01, 1)

        blocked = np.zeros_like(height)
        for reach in (0.07, 0.14, 0.25):
            x, y = np.rint(light[:2] * reach / self.pixel).astype(int)
            rise = float(light[2] * np.hypot(x, y) * self.pixel / np.hypot(*light[:2]))
            blocked += ((np.roll(height, (-y, -x), (0, 1)) - height - rise) * 8).clip(0, 0.3)
        direct = (1 - ambient) * facing(light) + gloss * facing(light + np.array([0, 0, 1])) ** 16
        return ambient * (0.65 + 0.35 / length) + direct * (1 - blocked)


def _bell(offset: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(offset**2, 40))  # capped, as denormal tails are slow
