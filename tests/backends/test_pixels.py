"""The compiled grey and shrunk pixels against Pillow and NumPy."""

import numpy as np
import pytest
import torch

from torchaam import InputError
from torchaam.backends.cpu.pixels import mixed, quick_pixels
from torchaam.data.images import to_pixels

RGBA = np.random.default_rng(0).integers(0, 256, (211, 307, 4), np.uint8)
RGBA[:70, :70] = 255
RGB = RGBA[..., :3].copy()
LAYOUTS = {
    "plain": RGB,
    "reversed channels": RGB[..., ::-1],
    "cut and mirrored": RGB[9:100:2, 200:3:-1],
    "grey": RGB[..., 1],
    "with alpha": RGBA,
    "alpha left out": RGBA[..., :3],
    "channels first": RGB.transpose(2, 0, 1).copy(),
    "tensor": torch.from_numpy(RGB).permute(2, 0, 1).contiguous(),
    "one channel": RGB[..., :1],
    "signed": RGB.view(np.int8),
    "mask": RGB > 99,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shrink", "colour"), [(1, False), (2, False), (8, False), (64, False), (1, True), (4, True)]
)
def test_the_pixels_are_the_very_same(layout, shrink, colour):
    found, expected = (read(LAYOUTS[layout], shrink, colour) for read in (quick_pixels, to_pixels))
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("shape", [(0, 5, 3), (5, 6, 7)])
def test_what_is_no_image_is_refused(shape):
    with pytest.raises(InputError):
        quick_pixels(np.zeros(shape, np.uint8))


def test_a_mix_is_the_weighted_sum():
    arrays, mix = [RGB, RGB[::-1, 5:, ::-1], RGB.astype(np.float32) / 3], [0.5, -1.25, 0.3]
    for found, array in zip(mixed(arrays, mix), arrays):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, array.astype(float) @ mix, atol=1e-4)
    assert mixed([grey := RGB[..., 0]], mix)[0] is grey
