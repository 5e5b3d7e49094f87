"""Pictures as the frames of one file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from torchaam.data.video.encoding import CODECS, video_encoder
from torchaam.errors import InputError
from torchaam.files import atomic
from torchaam.pictures.picture import Picture
from torchaam.viz.style import stretched, tone_range

ANIMATIONS = (".gif", *CODECS)
MOST_GIF_PIXELS = 2**30  # in all frames, which Pillow keeps in memory at a byte each
FASTEST_GIF = 50  # frames a second; browsers play a faster one slowly
_WIDEST = 8192  # pixels a side, as in H.264's highest level


def save_animation(path: str | os.PathLike[str], frames: Iterable[Picture], rate: float = 25) -> None:
    """Write a .gif that loops, or a video such as .mp4, at `rate` frames a second."""
    suffix = Path(path).suffix.lower()
    if suffix not in ANIMATIONS:
        raise InputError(f"{path}: an animation's name must end in one of {', '.join(ANIMATIONS)}")
    if suffix != ".gif":
        with video_encoder(path, rate) as append:
            for pixels in _in_8_bits(frames):
                append(pixels if pixels.ndim == 3 else pixels[..., None].repeat(3, 2))
        return
    if not 0.01 <= rate <= FASTEST_GIF:
        raise InputError(f"rate={rate} must be from 0.01 to {FASTEST_GIF} for a GIF")
    images = []
    for count, pixels in enumerate(_in_8_bits(frames), 1):
        check_gif_size(pixels.shape[1::-1], count)
        image = Image.fromarray(pixels)
        images.append(image if pixels.ndim == 2 else _with_palette(image))
    if not images:
        raise InputError(f"{path}: no frames to write")
    # A GIF counts in hundredths of a second, so the times are rounded, and not each duration.
    durations = (10 * np.diff(np.rint(np.arange(len(images) + 1) * 100 / rate))).tolist()
    with atomic(path) as partial:
        images[0].save(partial, append_images=images[1:], duration=durations, loop=0, optimize=False)


def check_gif_size(size: tuple[int, ...], frames: int) -> None:
    if size[0] * size[1] * frames > MOST_GIF_PIXELS:
        raise InputError(
            f"{frames} frames of {size[0]}x{size[1]} are over the {MOST_GIF_PIXELS:,} pixels of a GIF; "
            "make them fewer or smaller, or write an mp4"
        )


def _in_8_bits(frames: Iterable[Picture]) -> Iterator[np.ndarray]:
    """Deeper frames are all stretched as the first of them is, so that the brightness does not flicker."""
    tones = size = None
    for pixels, _ in frames:
        size = size or pixels.shape[:2]
        if pixels.shape[:2] != size or max(size) > _WIDEST:
            raise InputError(f"an animation's frames must have one size, of at most {_WIDEST} pixels a side")
        if pixels.dtype != np.uint8:
            tones = tones or tone_range(pixels)
            pixels = stretched(pixels, tones)
        yield pixels


def _with_palette(image: Image.Image) -> Image.Image:
    """256 colours, chosen on a thumbnail for speed, and dithered so that smooth shades have no bands."""
    return image.quantize(palette=image.reduce(max(1, max(image.size) // 200)).quantize())
