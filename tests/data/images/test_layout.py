import numpy as np
import pytest
import torch

from tests.data.images.support import noise
from torchaam.data.images import as_image_list, image_size, to_pixels
from torchaam.errors import InputError
from torchaam.ops.colour import to_grey


def made(library, shape):
    return noise(*shape) if library == "numpy" else torch.from_numpy(noise(*shape))


@pytest.mark.parametrize(
    "library, shape, count, length",
    [
        ("numpy", (3, 9, 14), None, 3),
        ("numpy", (4, 9, 14), 4, 4),
        ("numpy", (9, 14, 3), 9, 1),
        ("numpy", (9, 14, 1), None, 1),
        ("numpy", (1, 9, 14), 2, 1),
        ("numpy", (2, 3, 9, 14), None, 2),
        ("numpy", (3, 9, 14, 3), None, 3),
        ("torch", (3, 9, 14), None, 1),
        ("torch", (4, 9, 14), 2, 1),
        ("torch", (9, 14, 3), None, 1),
        ("torch", (5, 9, 14), None, 5),
        ("torch", (3, 1, 9, 14), 3, 3),
        ("torch", (2, 9, 14, 3), None, 2),
    ],
)
def test_each_library_keeps_its_convention(library, shape, count, length):
    images = as_image_list(made(library, shape), count)
    assert [image_size(image) for image in images] == [(9, 14)] * length


@pytest.mark.parametrize("library, count", [("numpy", 1), ("numpy", 2), ("torch", 3)])
def test_what_the_boxes_leave_open_is_refused(library, count):
    images = made(library, (3, 9, 14))
    with pytest.raises(InputError, match=r"one colour image or 3 grey ones.*pass \[image\]"):
        as_image_list(images, count)
    assert to_pixels(as_image_list([images], count)[0], colour=True).shape == (9, 14, 3)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("count", [1, 3])
def test_an_exact_count_decides(library, count):
    assert len(as_image_list(made(library, (3, 9, 14)), count, exact=True)) == count


def test_the_library_decides_where_both_ends_could_be_channels():
    assert image_size(noise(3, 9, 4)) == (3, 9) and image_size(made("torch", (3, 9, 4))) == (9, 4)
    assert image_size(as_image_list(made("torch", (2, 3, 9, 4)))[0]) == (9, 4)


def test_lists_and_batches_on_a_device_pass_unchanged():
    for images in ([noise(3, 9, 14)], torch.empty(2, 3, 9, 14, dtype=torch.uint8, device="meta")):
        assert as_image_list(images) is images
    assert as_image_list(np.array(["a.png", "b.png"])) == ["a.png", "b.png"]


@pytest.mark.parametrize("images", [None, 3, np.zeros((2, 2, 3, 9, 14))])
def test_other_things_are_refused(images):
    with pytest.raises(InputError):
        as_image_list(images)


def test_tensors_and_arrays_give_one_grey(device):
    batch = noise(2, 9, 14, 3)
    for pixels, tolerance in ((batch, 1), (batch.astype(np.float32), 1e-4)):  # halves may round either way
        grey = to_grey(torch.from_numpy(pixels).permute(0, 3, 1, 2).to(device)).cpu().numpy()
        assert np.abs(grey.astype(float) - [to_pixels(image) for image in pixels]).max() <= tolerance
