"""Pixels as a PNG file."""

from pathlib import Path

import numpy as np


def write_png(path: Path, pixels: np.ndarray) -> None:  # (H, W) or (H, W, 3), uint8 or uint16
    """Pillow tries each of PNG's filters on every row, which doubles the time and saves only 3 %."""
    from imagecodecs import PNG, png_encode

    path.write_bytes(png_encode(np.ascontiguousarray(pixels), level=1, filter=PNG.FILTER.UP))
