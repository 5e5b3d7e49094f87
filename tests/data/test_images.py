import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from torchaam.data.images import find_images, header, image_size, read_image, to_pixels
from torchaam.data.images.orientation import inverse, turn_points
from torchaam.errors import InputError


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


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


def png_48(pixels):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def tiff_48(pixels, deflate):
    data = pixels.astype("<u2").tobytes()
    data = zlib.compress(data) if deflate else data
    height, width, _ = pixels.shape
    tags = {
        256: width,
        257: height,
        258: 16,
        259: 8 if deflate else 1,
        262: 2,
        273: 8,
        277: 3,
        279: len(data),
    }
    data += b"\0" * (len(data) % 2)
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (
        b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


@pytest.mark.parametrize("encode", [png_48, lambda p: tiff_48(p, False), lambda p: tiff_48(p, True)])
def test_sixteen_bit_colour_keeps_its_low_bytes(tmp_path, encode):
    pixels = noise(9, 14, 3).astype(np.uint16) * 15
    (tmp_path / "a").write_bytes(encode(pixels))
    assert np.array_equal(read_image(tmp_path / "a"), to_pixels(pixels))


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
        upright = np.array(ImageOps.exif_transpose(image))
    path = save_turned(pixels, tmp_path / f"a{suffix}", orientation)
    assert np.array_equal(read_image(path), upright) and image_size(path) == upright.shape
    assert np.array_equal(read_image(path, 4), np.floor(block_means(upright, 4) + 0.5))
    with open(path, "rb") as file:
        image = Image.open(file)
        for _ in range(2):  # before and after Pillow has loaded it
            assert image_size(image) == upright.shape and np.array_equal(to_pixels(image), upright)
    turned = turn_points(np.array([[3, 2]]), pixels.shape, orientation)
    assert upright[turned[0, 1], turned[0, 0]] == pixels[2, 3]
    assert turn_points(turned, upright.shape, inverse(orientation)).tolist() == [[3, 2]]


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


@pytest.mark.parametrize("image", [np.zeros(5), np.zeros((1, 9)), np.zeros((5, 6, 7)), np.eye(3) * 1j, None])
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


@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
def test_dicom(tmp_path, kind):
    pydicom = pytest.importorskip("pydicom")
    pixels = noise(9, 14).astype(np.uint16) * 16
    tags = pydicom.Dataset()
    tags.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    tags.set_pixel_data(pixels, kind, 12)
    tags.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert image_size(tmp_path / "a.dcm") == (9, 14)
    assert np.array_equal(read_image(tmp_path / "a.dcm"), 4095 - pixels if kind == "MONOCHROME1" else pixels)


def test_find_images(tmp_path):
    folder = tmp_path / "set [1]"
    for name in ["a10.jpg", "A2.PNG", "._a2.png", ".hidden/b.jpg", "sub/c.tif", "a2.pts"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    assert [path.name for path in find_images(folder)] == ["A2.PNG", "a10.jpg", "c.tif"]
    assert find_images(tmp_path / "*" / "a*") == find_images(folder / "a10.jpg") == [folder / "a10.jpg"]
    with pytest.raises(InputError, match="no images"):
        find_images(tmp_path / "absent")


def test_images_and_readers_need_no_torch():
    code = "import sys, torchaam.data.boxes, torchaam.data.recognition; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
