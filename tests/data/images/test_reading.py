import subprocess
import sys
import warnings

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps, PngImagePlugin

from tests.data.images.support import largest_difference, noise, smooth, upright, xmp
from torchaam.data.images import find_images, header, image_size, read_image, to_pixels
from torchaam.data.images.orientation import inverse, turn_points
from torchaam.errors import InputError


def block_means(pixels, shrink):
    height, width = (side // shrink for side in pixels.shape)
    return pixels[: height * shrink, : width * shrink].reshape(height, shrink, width, shrink).mean((1, 3))


def save_turned(pixels, path, orientation, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif, **options)
    return path


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".pgm"])
def test_eight_bit_files_are_read_exactly(tmp_path, suffix):
    pixels = noise(9, 14)
    Image.fromarray(pixels).save(tmp_path / f"a{suffix}")
    grey = read_image(tmp_path / f"a{suffix}")
    assert grey.dtype == np.uint8 and grey.flags.c_contiguous and grey.flags.writeable
    assert np.array_equal(grey, pixels)


@pytest.mark.parametrize(
    "name, dtype",
    [("a.png", "u2"), ("a.tif", "u2"), ("a.tif", ">u2"), ("a.pgm", "u2"), ("a.tif", "i4"), ("a.tif", "f4")],
)
def test_deep_files_keep_their_values(tmp_path, name, dtype):
    pixels = (noise(9, 14).astype(int) * 201).astype(dtype)
    Image.fromarray(pixels).save(tmp_path / name)
    grey = read_image(tmp_path / name)
    assert grey.dtype == np.float32 and np.array_equal(grey, pixels)


@pytest.mark.parametrize(
    "mode, name",
    [("RGB", "a.jpg"), ("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg"), ("1", "a.bmp")],
)
def test_every_form_of_a_colour_image_gives_one_grey(tmp_path, device, mode, name):
    Image.fromarray(noise(9, 14, 3)).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        rgb = np.array(image.convert("RGB"))
        forms = [str(tmp_path / name), image, rgb, torch.from_numpy(rgb).permute(2, 0, 1).to(device)]
        grey = read_image(tmp_path / name)
        assert all(np.array_equal(to_pixels(form), grey) for form in forms)
    assert np.abs(to_pixels(rgb.astype(float)) - grey).max() <= 0.51


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_pixels_and_points_turn_as_pillow_turns_them(tmp_path, orientation, suffix):
    pixels = noise(10, 15)
    with Image.open(save_turned(pixels, tmp_path / "reference.png", orientation)) as image:
        expected = np.array(ImageOps.exif_transpose(image))
    path = save_turned(pixels, tmp_path / f"a{suffix}", orientation)
    assert np.array_equal(read_image(path), expected) and image_size(path) == expected.shape
    assert np.array_equal(read_image(path, 4), np.floor(block_means(expected, 4) + 0.5))
    with open(path, "rb") as file:
        image = Image.open(file)
        for _ in range(2):  # before and after Pillow has loaded it
            assert image_size(image) == expected.shape and np.array_equal(to_pixels(image), expected)
    turned = turn_points(np.array([[3, 2]]), pixels.shape, orientation)
    assert expected[turned[0, 1], turned[0, 0]] == pixels[2, 3]
    assert turn_points(turned, expected.shape, inverse(orientation)).tolist() == [[3, 2]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(64, 80), (67, 85), (68, 82)])
def test_shrunk_jpeg_blocks_start_at_the_upright_corner(tmp_path, orientation, size):
    y, x = np.indices(size)
    pixels = (127 + 60 * np.sin(x / 7) + 60 * np.sin(y / 6)).astype(np.uint8)
    path = save_turned(pixels, tmp_path / "a.jpg", orientation, quality=98)
    for shrink in (2, 4, 8, 16):
        small, expected = read_image(path, shrink), block_means(read_image(path), shrink)
        assert small.shape == expected.shape and small.flags.c_contiguous
        assert np.abs(small - expected).max() < 2.5  # one pixel of shift would give 8


@pytest.mark.parametrize("shrink", [2, 4, 8, 16, 32])
def test_shrinking_rounds_block_means(shrink):
    pixels = noise(131, 203)
    assert np.array_equal(to_pixels(pixels, shrink), np.floor(block_means(pixels, shrink) + 0.5))
    assert np.allclose(to_pixels(pixels / 255, shrink), block_means(pixels / 255, shrink), atol=1e-5)


def test_a_shrunk_image_keeps_two_rows():
    assert to_pixels(np.full((3, 40), 7, np.uint8), 8).tolist() == [[7] * 5] * 2


def test_a_large_colour_array_gives_pillows_grey():
    rgb = noise(700, 900, 3)
    assert np.array_equal(to_pixels(rgb), Image.fromarray(rgb).convert("L"))


def test_plain_grey_arrays_are_not_copied():
    pixels = noise(9, 14)
    assert to_pixels(pixels) is pixels
    assert to_pixels(pixels.T).flags.c_contiguous


def test_other_array_types(device):
    assert to_pixels(np.eye(2, dtype=bool)).tolist() == [[255, 0], [0, 255]]
    assert to_pixels(np.eye(2, dtype=np.int64) * -900).tolist() == [[-900, 0], [0, -900]]
    tensor = torch.ones(1, 5, 3, dtype=torch.bfloat16, device=device, requires_grad=True)
    assert to_pixels(tensor).shape == (5, 3)
    spoilt = np.array([[1, 3, np.nan], [np.inf, -np.inf, 2]])
    assert to_pixels(spoilt).tolist() == [[1, 3, 2], [3, 1, 2]] and np.isnan(spoilt[0, 2])


@pytest.mark.parametrize(
    "image",
    [
        np.zeros(5),
        np.zeros((1, 1), np.uint8),
        np.zeros((1, 1, 3)),
        torch.zeros(3, 1, 1),
        Image.new("L", (1, 1)),
        np.zeros((1, 9)),
        np.zeros((5, 6, 7)),
        np.eye(3) * 1j,
        None,
    ],
)
def test_bad_arrays_are_refused(image):
    with pytest.raises(InputError):
        to_pixels(image)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".pgm"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_truncated_files_are_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(noise(90, 90)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_image(path)


def test_limits(tmp_path, monkeypatch):
    Image.fromarray(noise(9, 14)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="power of two"):
        read_image(tmp_path / "a.png", 3)
    monkeypatch.setattr(header, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match=r"a\.png.*14x9"):
        read_image(tmp_path / "a.png")


def test_images_and_readers_need_no_torch():
    code = "import sys, torchaam.data.images, torchaam.data.formats; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def netpbm(pixels, plain=False):
    kind = (2 if plain else 5) + (pixels.ndim == 3)
    data = " ".join(map(str, pixels.ravel())).encode() if plain else pixels.astype(">u2").tobytes()
    return b"P%d\n# a camera\n%d %d\n4095\n" % (kind, pixels.shape[1], pixels.shape[0]) + data


@pytest.mark.parametrize("shape", [(9, 14), (9, 14, 3)])
@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        lambda pixels: imagecodecs.png_encode(np.dstack([pixels, np.full((9, 14), 65535, np.uint16)])),
        lambda pixels: imagecodecs.jpeg2k_encode(pixels, bitspersample=12, reversible=True),
        netpbm,
        lambda pixels: netpbm(pixels, plain=True),
    ],
    ids=["png", "png with alpha", "jp2", "ppm", "plain ppm"],
)
def test_twelve_bit_samples_keep_their_values(tmp_path, encode, shape):
    pixels = noise(*shape, dtype=np.uint16) >> 4
    (tmp_path / "a").write_bytes(encode(pixels))
    assert np.array_equal(read_image(tmp_path / "a", colour=True), pixels)
    assert np.array_equal(read_image(tmp_path / "a"), to_pixels(pixels))


@pytest.mark.parametrize(
    "suffix", [".jfif", ".JPE", ".gif", ".jp2", ".j2k", ".avif", ".webp", ".tga", ".qoi"]
)
def test_further_formats_are_found_and_read(tmp_path, suffix):
    Image.fromarray(smooth()).save(tmp_path / f"a{suffix}", quality=95)
    [path] = find_images(tmp_path)
    assert largest_difference(read_image(path, colour=True), smooth()) < 16
    assert largest_difference(read_image(path), to_pixels(smooth())) < 10


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_phone_photographs_are_turned_once(tmp_path, suffix, orientation):
    if suffix == ".heic":
        exif = Image.Exif()
        exif[0x0112] = orientation
        heif = pytest.importorskip("pillow_heif").from_bytes("RGB", (64, 48), smooth().tobytes())
        heif.save(tmp_path / "a.heic", exif=exif.tobytes(), quality=95)
    else:
        save_turned(smooth(), tmp_path / "a.avif", orientation, quality=95)
    [path], expected = find_images(tmp_path), upright(smooth(), orientation)
    assert image_size(path) == expected.shape[:2]
    assert largest_difference(read_image(path, colour=True), expected) < 12


@pytest.mark.parametrize("as_attribute", [True, False])
@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".png", ".tif"])
def test_orientation_in_xmp(tmp_path, suffix, as_attribute):
    packet, text, path = xmp(6, as_attribute), PngImagePlugin.PngInfo(), tmp_path / f"a{suffix}"
    text.add_itxt("XML:com.adobe.xmp", packet.decode())
    options = {".png": {"pnginfo": text}, ".tif": {"tiffinfo": {700: packet}}}
    Image.fromarray(smooth()).save(path, **options.get(suffix, {"xmp": packet, "quality": 95}))
    with Image.open(path) as image:
        for source in (path, image):
            assert image_size(source) == (64, 48)
            assert largest_difference(to_pixels(source, colour=True), upright(smooth(), 6)) < 12


def test_exif_goes_before_xmp(tmp_path):
    assert image_size(save_turned(smooth(), tmp_path / "a.jpg", 1, xmp=xmp(6))) == (48, 64)


@pytest.mark.parametrize("orientation", [1, 2, 6])
@pytest.mark.parametrize("shrink", [1, 2, 8])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_colour_is_turned_and_shrunk_as_grey_is(tmp_path, suffix, shrink, orientation):
    path = save_turned(smooth(67, 88), tmp_path / f"a{suffix}", orientation)
    rgb = read_image(path, shrink, colour=True)
    assert rgb.dtype == np.uint8 and rgb.shape[2] == 3 and rgb.flags.c_contiguous and rgb.flags.writeable
    assert largest_difference(to_pixels(rgb), read_image(path, shrink)) <= 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
def test_colour_arrays_keep_their_channels(dtype):
    rgba = noise(9, 14, 4, dtype=dtype)
    expected = np.dstack([to_pixels(rgba[..., channel], 2) for channel in range(3)])
    planes = rgba.transpose(2, 0, 1)
    for form in (rgba, planes, torch.from_numpy(planes)):
        rgb = to_pixels(form, 2, colour=True)
        assert np.array_equal(rgb, expected) and rgb.dtype == expected.dtype and rgb.flags.c_contiguous


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".gif"])
def test_grey_files_stay_grey(tmp_path, suffix):
    Image.fromarray(noise(9, 14)).save(tmp_path / f"a{suffix}")
    assert read_image(tmp_path / f"a{suffix}", colour=True).shape == (9, 14)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_large_photograph_is_no_bomb(tmp_path, suffix, monkeypatch):
    # The 126 pixels below are to this limit as 108 million are to Pillow's own.
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    Image.fromarray(noise(9, 14)).save(tmp_path / f"a{suffix}")
    with warnings.catch_warnings(action="error"):
        if suffix == ".jpg":  # from Pillow 13.1 on, its JPEG reader itself warns, and then reads on
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        assert read_image(tmp_path / f"a{suffix}").shape == (9, 14)
    with pytest.warns(Image.DecompressionBombWarning):  # the caller's own guard still stands
        Image.open(tmp_path / f"a{suffix}").close()
