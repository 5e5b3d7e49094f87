"""Draw smooth outlines and strokes through points, on a sheet that is bent anew for each individual."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter

from torchaam.data.synthetic.canvas import Canvas

_FINE = 3  # Pillow draws without anti-aliasing, so shapes are drawn this many times larger
_STEPS = 8  # straight pieces between two points of a curve
_WAVES = 6  # that add up to one bend


class Sketch:
    """Points are given in the drawing's own unit, of which `size` spans the object."""

    def __init__(
        self,
        random: np.random.Generator,
        sides: tuple[int, int],  # the image's width and height
        origin: tuple[float, float],  # the pixel at which the drawing's (0, 0) lies, on average
        zoom: float,  # pixels to a unit
        size: float,
    ) -> None:
        x, y = (np.arange(side, dtype=np.float32) for side in sides)
        self.canvas = Canvas(x[None], y[:, None], 1.0, np.zeros(sides[::-1], np.float32))
        self._random, self._sides, self._zoom = random, sides, zoom
        self._origin = origin + random.uniform(-0.04, 0.04, 2) * size * zoom
        turn = np.radians(random.uniform(-8, 8))
        self._rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        self._frequencies = random.normal(0, 4 / size, (2, _WAVES))
        self._phases = random.uniform(0, 2 * np.pi, _WAVES)
        self._amplitudes = random.normal(0, 0.004 * size, (_WAVES, 2))

    def pixels(self, points: ArrayLike) -> np.ndarray:
        """Where (P, 2) points of the drawing lie in the image."""
        flat = np.asarray(points, float)
        bent = flat + np.sin(flat @ self._frequencies + self._phases) @ self._amplitudes
        return self._origin + self._zoom * bent @ self._rotation

    def area(self, points: ArrayLike, blur: float = 0.6) -> np.ndarray:
        """How much of each pixel the closed curve through (P, 2) points covers. `blur` is in pixels."""
        sheet = self._sheet()
        ImageDraw.Draw(sheet).polygon(self._curve(points, closed=True), fill=255)
        return _cover(sheet, blur)

    def strokes(self, curves: Sequence[ArrayLike], width: float, blur: float = 0.6) -> np.ndarray:
        """The same for lines, `width` pixels wide, along open curves."""
        sheet = self._sheet()
        for points in curves:
            ImageDraw.Draw(sheet).line(self._curve(points, closed=False), 255, round(_FINE * width), "curve")
        return _cover(sheet, blur)

    def photograph(self, noise: float) -> np.ndarray:
        """The grey image, with a camera's exposure and `noise` in grey levels."""
        tone = self.canvas.tone
        grey = self._random.uniform(230, 260) * tone + noise * self._random.standard_normal(tone.shape)
        return grey.round().clip(0, 255).astype(np.uint8)

    def _sheet(self) -> Image.Image:
        return Image.new("L", (_FINE * self._sides[0], _FINE * self._sides[1]))

    def _curve(self, points: ArrayLike, closed: bool) -> list[float]:
        knots = np.asarray(points, float)
        knots = np.concatenate([knots, knots[:1]]) if closed else knots
        # Knots that are spaced by the root of their distance keep the curve from looping at corners.
        times = np.append(0, np.sqrt(np.linalg.norm(np.diff(knots, axis=0), axis=1)).cumsum())
        spline = CubicSpline(times, knots, bc_type="periodic" if closed else "natural")
        curve = self.pixels(spline(np.linspace(0, times[-1], _STEPS * len(knots))))
        return (_FINE * (curve + 0.5)).ravel().tolist()


def _cover(sheet: Image.Image, blur: float) -> np.ndarray:
    return gaussian_filter(np.asarray(sheet.reduce(_FINE), np.float32) / 255, blur)
