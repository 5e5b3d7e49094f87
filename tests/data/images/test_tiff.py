import itertools

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.data.images.support import largest_difference, noise, smooth, upright
from torchaam.data.images import image_size, read_image, to_pixels
from torchaam.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_every_way_of_storing_samples(path, dtype):
    rgb = noise(19, 34, 3, dtype=dtype)
    layouts = [
        (rgb[..., 0], rgb[..., 0], {}),
        (rgb, rgb, {"photometric": "rgb"}),
        (rgb.transpose(2, 0, 1), rgb, {"photometric": "rgb", "planarconfig": "separate"}),
    ]
    packings = [{}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16), "bigtiff": True}]
    for (stored, expected, layout), packing, order in itertools.product(layouts, packings, "<>"):
        tifffile.imwrite(path, stored, byteorder=order, **layout, **packing)
        assert np.array_equal(read_image(path, colour=True), to_pixels(expected, colour=True))
        assert np.array_equal(read_image(path), to_pixels(expected))


@pytest.mark.parametrize("dtype, white", [("u1", 255), ("u2", 65535), ("i2", -1), ("f4", 0)])
def test_white_is_zero(path, dtype, white):
    pixels = noise(9, 14, dtype=dtype)
    tifffile.imwrite(path, pixels, photometric="miniswhite")
    assert np.array_equal(read_image(path), white - pixels.astype(float))


@pytest.mark.parametrize("compression", ["raw", "group3", "group4", "packbits"])
def test_black_and_white(path, compression):
    pixels = noise(9, 14) > 127
    Image.fromarray(pixels).save(path, compression=compression)
    assert np.array_equal(read_image(path), 255 * pixels)


@pytest.mark.parametrize("mode", ["P", "CMYK", "LA", "RGBA", "YCbCr"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_colour_spaces(path, mode, compression):
    image = Image.fromarray(smooth()).convert(mode)
    image.save(path, compression=compression)
    expected = np.array(image.convert("L" if mode == "LA" else "RGB"))
    assert largest_difference(read_image(path, colour=True), expected) <= (2 if mode == "YCbCr" else 0)


def test_deep_cmyk_and_palette(path):
    inks = noise(9, 14, 4, dtype="u2")
    tifffile.imwrite(path, inks, photometric="separated")
    expected = (65535.0 - inks[..., :3]) * (1 - inks[..., 3:] / 65535)
    assert largest_difference(read_image(path, colour=True), expected) < 0.51
    palette = noise(3, 65536, dtype="u2")
    tifffile.imwrite(path, inks[..., 0], photometric="palette", colormap=palette)
    assert np.array_equal(read_image(path, colour=True), palette.T[inks[..., 0]])


def test_lab(path):
    image = Image.fromarray(smooth()).convert("LAB")
    image.save(path)
    assert np.array_equal(read_image(path), image.getchannel("L"))
    assert largest_difference(read_image(path, colour=True), np.array(image.convert("RGB"))) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", ["jpeg", None])
def test_turned_ycbcr(path, compression, orientation):
    stored = smooth() if compression else np.array(Image.fromarray(smooth()).convert("YCbCr"))
    options = {"compression": compression} if compression else {"photometric": "ycbcr", "subsampling": (1, 1)}
    tifffile.imwrite(path, stored, extratags=[(274, "H", 1, orientation)], **options)
    expected = upright(smooth(), orientation)
    assert image_size(path) == expected.shape[:2]
    assert largest_difference(read_image(path, colour=True), expected) < 8


@pytest.mark.parametrize("compression", [None, "jpeg", "zlib"])
def test_a_file_that_ends_early_is_named(path, compression):
    tifffile.imwrite(path, noise(90, 90), compression=compression)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.tif: the file ends early"):
        read_image(path)


def test_raw_files_do_not_give_their_preview(tmp_path):
    (tmp_path / "a.NEF").write_bytes(imagecodecs.tiff_encode(smooth()))
    with pytest.raises(InputError, match="raw file"):
        read_image(tmp_path / "a.NEF")


def test_a_pil_image_is_read_as_its_file_is(path):
    pixels = noise(2, 9, 14, dtype="u2")
    tifffile.imwrite(path, pixels, photometric="miniswhite")
    with Image.open(path) as image:
        image.seek(1)
        assert np.array_equal(to_pixels(image), 65535 - pixels[1])
