"""Sampling and channels: the tensor ops and the fused kernel, each against the reference."""

import mmap
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import reference
from torchaam.backends import pack
from torchaam.backends.cpu.images import HostImages
from torchaam.data.images import to_pixels
from torchaam.model.features import HOG, Feature
from torchaam.ops import pyramid
from torchaam.ops.images import BlockGrid


@pytest.fixture(params=["0", "1"], ids=["tensor ops", "kernel"])
def packed(request, monkeypatch, device):
    monkeypatch.setenv("TORCHAAM_KERNEL", request.param)
    return lambda arrays: pack(arrays, device)


def noise(*shape, dtype=np.uint8):
    return (np.random.default_rng(sum(shape)).random(shape) * 255).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_sampling_anywhere_in_images_of_mixed_sizes(packed, device, dtype):
    arrays = [noise(2, 2), noise(9, 31, dtype=dtype), noise(17, 3, dtype=dtype)]
    positions = np.random.default_rng(0).uniform(-4, 33, (3, 53, 2)).astype(np.float32)
    positions[:, :4] = [[np.nan, 1], [-np.inf, np.inf], [-1e30, 1e30], [1, 1]]
    found = packed(arrays).sample(torch.tensor(positions, device=device))
    expected = [
        [reference.bilinear(array, *at) for at in where[2:]] for array, where in zip(arrays, positions)
    ]
    np.testing.assert_allclose(found[:, 2:].cpu(), expected, atol=1e-3)
    assert found.isfinite().all()


@pytest.mark.parametrize(
    ("samples", "cells", "count"),
    [(13, 3, 17), (9, 2, 3), (10, 3, 16), (7, 6, 2), (4, 2, 1), (8, 2, 20), (5, 3, 23)],
)
def test_block_features_through_a_view(packed, device, samples, cells, count):
    image, hog, view = (
        noise(40, 50),
        HOG.of(samples, cells, 0.3).to(device),
        np.array([[0.1, 1.0], [1.0, -0.2]]),
    )
    blocks = np.random.default_rng(1).uniform(-8, 8, (count, 3, 2)) + [[20, 20], [0, 0], [0, 0]]  # noqa: RUF005
    tensor = lambda values: torch.tensor(values, dtype=torch.float32, device=device)  # noqa: E731
    found = packed([image]).viewed(tensor(view[None])).describe(hog, BlockGrid(tensor(blocks[None]), samples))
    expected = reference.block_features(image, blocks @ view.T, samples, cells, 0.3)
    np.testing.assert_allclose(found[0].cpu() ** 2, expected**2, atol=2e-3)


def test_a_direction_with_no_gradient_is_exactly_zero(packed, device):
    slope = np.add.outer(np.arange(40) * 1.7, np.arange(50) * 0.3).astype(np.float32)
    blocks = torch.tensor([[[[25.0, 20], [17, 3], [-3, 17]]]], device=device)
    cells = packed([slope]).describe(HOG.of(13, 3).to(device), BlockGrid(blocks, 13)).view(9, 8)
    assert (cells > 0).sum(1).tolist() == [2] * 9


def test_cells_beyond_the_edge_take_their_usual_value(packed, device):
    image, plain = noise(40, 60), HOG.of(13, 3).to(device)
    hog = replace(plain, usual=torch.full((3, plain.size), 7.0, device=device))
    # Cells of 6 pixels. The second block's first column is centred on the edge, and the third is outside.
    blocks = torch.tensor([[[x, 20.0], [18, 0], [0, 18]] for x in (30, 6, -20)], device=device)[None]
    mirror = torch.tensor([[[-1.0, 0], [0, 1]]], device=device)
    found = packed([image]).describe(hog, BlockGrid(blocks, 13))[0].view(3, 3, 3, 8)
    assert (found[2] == 7).all() and (found[0] < 7).all() and (found[1, :, 1:] < 7).all()
    assert (found[1, :, 0] >= 7 * 0.25).all() and (found[1, :, 0] < 7 * 0.25 + 2.5).all()
    viewed = packed([image]).viewed(mirror).describe(hog, BlockGrid(blocks @ mirror, 13))
    torch.testing.assert_close(viewed.view_as(found), found, atol=1e-3, rtol=0)
    inside = BlockGrid(blocks[:, :1].repeat(1, 3, 1, 1), 13)
    torch.testing.assert_close(packed([image]).describe(hog, inside), packed([image]).describe(plain, inside))


def test_features_ignore_gain_and_offset_and_are_zero_on_a_blank(packed, device):
    image = noise(30, 30)
    images = packed([image, image * np.float32(1e-4) + np.float32(0.01), np.full((30, 30), 77, np.uint8)])
    blocks = torch.tensor([[15.0, 15], [9, 1], [-1, 9]], device=device).expand(3, 1, 3, 2)
    plain, faint, blank = images.describe(HOG.of(9, 2).to(device), BlockGrid(blocks, 9))
    torch.testing.assert_close(plain, faint, atol=1e-3, rtol=0)
    assert not blank.any()


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    coordinates=st.lists(st.floats(width=32), min_size=6, max_size=6),
    width=st.sampled_from([2, 4, 64]),
    kind=st.sampled_from(["bytes", "floats", "rgb", "bgr"]),
)
def test_the_kernel_never_reads_outside_the_image(coordinates, width, kind):
    """The image fills three pages between two that cannot be read, so a stray read would end the run."""
    import ctypes

    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 5 * page), np.uint8)
    for guard in (0, 4 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    image = memory[page : 4 * page].view(np.float32 if kind == "floats" else np.uint8)
    image = image.reshape(-1, width, 3) if kind in ("rgb", "bgr") else image.reshape(-1, width)
    image[:] = 9
    images = HostImages.of([image[..., ::-1] if kind == "bgr" else image], as_grey=True)
    corners = [-1.0, -1.0, 1e9, 1e9]
    assert images.sample(torch.tensor(coordinates + corners).view(1, 5, 2)).eq(9).all()
    assert not images.describe(HOG.of(5, 2), BlockGrid(torch.tensor(coordinates).view(1, 1, 3, 2), 5)).any()


class Pixels(Feature):
    colour = True

    def forward(self, pixels):
        return pixels


def test_a_colour_feature_sees_colour_and_a_grey_image_thrice(packed, device):
    colour, grey = noise(9, 12, 3), noise(8, 7)
    positions = torch.tensor([[3.0, 4], [2, 5]], device=device).view(2, 1, 1, 1, 2)
    images = packed([colour, grey])
    assert images.describe(Pixels(), positions).flatten(1).tolist() == [[*colour[4, 3]], [grey[5, 2]] * 3]
    assert images.sample(positions[:, 0, 0])[0, 0] == to_pixels(colour)[4, 3]
    assert packed([grey]).describe(Pixels(), positions[1:]).flatten().tolist() == [grey[5, 2]] * 3


@pytest.mark.parametrize("most", [2**30, 20_000], ids=["at once", "in parts"])
def test_the_pyramid_shrinks_as_decoding_does(device, monkeypatch, most):
    monkeypatch.setattr(pyramid, "_MOST_PIXELS", most)
    batch, levels = noise(3, 37, 50, 3), [2, 0, 1]
    tensors = torch.tensor(batch, device=device).movedim(3, 1), torch.tensor(levels, device=device)
    found = pyramid.pack_pyramid(*tensors, 3, colour=True)
    positions = torch.rand(3, 200, 2, generator=torch.Generator().manual_seed(0)).to(device) * 30
    shrunk = pack([to_pixels(image, 2**level, True) for image, level in zip(batch, levels)], device)
    for plane in 1, 2, 3:
        torch.testing.assert_close(
            found.sample(positions, plane), shrunk.sample(positions, plane), atol=1e-3, rtol=0
        )
    grey = pack([to_pixels(image, 2**level) for image, level in zip(batch, levels)], device)
    torch.testing.assert_close(found.sample(positions), grey.sample(positions), atol=1e-3, rtol=0)
