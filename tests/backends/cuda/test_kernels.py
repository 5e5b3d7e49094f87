"""Triton's kernels against the tensor ops: on a GPU if there is one, and else in Triton's interpreter."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from torchaam.model.features import HOG
from torchaam.model.samplers import PatchSampler
from torchaam.model.shape import ShapeModel
from torchaam.ops.images import BlockGrid, PackedImages
from torchaam.ops.similarity import transform, turn

pytest.importorskip("triton")
from torchaam.backends.cuda import kernels

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy, on NaN
CPU, DEVICE = torch.device("cpu"), torch.device("cuda" if torch.cuda.is_available() else "cpu")
SIZES = (41, 23), (2, 2), (7, 60)


@pytest.fixture(autouse=True)
def seeded(interpreter):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def noise(dtype=np.uint8, sizes=SIZES, gain=255):
    return PackedImages.of([(gain * torch.rand(size)).numpy().astype(dtype) for size in sizes], CPU)


def blocks_in(images, count):
    """Turned and sheared; about half of them cross an edge."""
    sides = images.table[:, 0, 1:3].flip(1)[:, None]
    blocks = 0.4 * sides[:, None] * torch.randn(len(sides), count, 3, 2)
    blocks[:, :, 0] = sides * (1.2 * torch.rand(len(sides), count, 2) - 0.1)
    return blocks


def hog_of(samples, cells, count=None, floor=0.5):
    """With a `count` of blocks, cells beyond the edge take their usual values."""
    return HOG(samples, cells, floor, None if count is None else torch.rand(count, 8 * cells**2))


def check_hog(images, hog, blocks, given=None):
    expected = images.describe(hog, BlockGrid(blocks, hog.samples))
    grid = BlockGrid(blocks.to(DEVICE), hog.samples)
    found = kernels.describe(given or images.to(DEVICE), hog.to(DEVICE), grid).cpu()
    # Squared, since the root of a sum near 0 magnifies its rounding.
    assert_close(found * found.abs(), expected.square(), atol=2e-3, rtol=1e-3, equal_nan=True)
    return found


@pytest.mark.parametrize(
    ("samples", "cells", "count"),
    [
        (13, 3, 9),
        (3, 2, 1),
        (9, 8, 2),
        (10, 3, 8),
        (16, 5, 3),
        (17, 4, 5),
        (25, 6, 2),
        (33, 7, 3),
        (65, 8, 1),
    ],
)
@pytest.mark.parametrize("edges", [False, True])
def test_hog_of_every_size(samples, cells, count, edges):
    images = noise(np.float32 if edges == samples % 2 else np.uint8, SIZES[: 3 if samples < 15 else 1])
    found = check_hog(images, hog_of(samples, cells, count if edges else None), blocks_in(images, count))
    assert found[0].std() > 0.1


def test_hog_through_a_view_and_of_a_colour_image():
    images = noise(sizes=[(30, 41, 3), (25, 19)])
    views = torch.tensor([[[-1.0, 0.2], [0.1, 1.3]], [[0.0, 0.7], [1.0, 0.0]]])
    blocks = blocks_in(images, 5) @ views.inverse().mT[:, None]
    check_hog(images.viewed(views).select(torch.tensor([1, 0])), hog_of(9, 3, 5), blocks.flip(0))


def test_hog_of_a_scan_shares_its_blocks_among_programs():
    images = noise(sizes=SIZES[:1])
    check_hog(images, hog_of(4, 2, floor=0), blocks_in(images, 70))


@pytest.mark.parametrize("gain", [0, 1e-6, 1e12])
def test_hog_in_any_range(gain):
    images = noise(np.float32, SIZES[:1], gain)
    assert check_hog(images, hog_of(5, 2), blocks_in(images, 3)).any() == (gain > 0)


@pytest.mark.parametrize("edges", [False, True])
def test_hog_of_lost_blocks(edges):
    images = noise(sizes=SIZES[:1])
    blocks = blocks_in(images, 8)
    blocks[0, 0], blocks[0, 1, 0, 0], blocks[0, 2, 0], blocks[0, 3, 0, 1] = (
        torch.nan,
        torch.nan,
        1e30,
        -torch.inf,
    )
    blocks[0, 4, 1:] = 0
    assert check_hog(images, hog_of(5, 2, 8 if edges else None), blocks).isfinite().all()


def test_a_nan_pixel_spoils_only_its_own_object():
    images = noise(np.float32, [(9, 9)] * 2)
    images.pixels[40] = torch.nan
    blocks = torch.tensor([[4.0, 4], [6, 0], [0, 6]]).expand(2, 1, 3, 2)
    found = check_hog(images, hog_of(7, 2), blocks)
    assert found[0].isnan().all() and found[1].isfinite().all()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_offsets_past_32_bits(dtype):
    """Counted from an empty tensor, which lies at address 0, offsets are that large with no such memory."""
    images = noise(dtype, SIZES[:1])
    far = images.to(DEVICE)
    pixels, far = far.pixels, replace(far, pixels=far.pixels.new_empty(0), table=far.table.clone())
    far.table[..., 0] += (pixels.data_ptr() - far.pixels.data_ptr()) // pixels.itemsize
    assert far.table[0, 0, 0].abs() > 2**32
    check_hog(images, hog_of(5, 2), blocks_in(images, 2), far)
    positions = blocks_in(images, 9)[:, :, 0]
    assert_close(
        kernels.sample(far, positions.to(DEVICE), 0).cpu(), images.sample(positions), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("plane", [0, 2])
def test_samples(dtype, plane):
    images = noise(dtype, [(9, 14, 3), *SIZES])
    positions = blocks_in(images, 515)[:, :, 0]
    positions[:, :4] = torch.tensor([[torch.nan, 1], [torch.inf, -torch.inf], [13, 8], [1e30, 0]])
    for each in (images, images.viewed(torch.randn(4, 2, 2))):
        found = kernels.sample(each.to(DEVICE), positions.to(DEVICE), plane)
        assert_close(found.cpu(), each.sample(positions, plane), atol=5e-3, rtol=0)


def test_no_objects():
    images = noise().select(slice(0)).to(DEVICE)
    grid = BlockGrid(torch.zeros(0, 3, 3, 2, device=DEVICE), 5)
    assert kernels.describe(images, hog_of(5, 2).to(DEVICE), grid).shape == (0, 3, 32)


@pytest.mark.parametrize(
    ("count", "landmarks", "tiles"), [(2, [], 1), (68, [5, -1, 5], 0), (131, range(131), 4)]
)
def test_poses_and_blocks(count, landmarks, tiles):
    mean = torch.randn(count, 2)
    mean -= mean.mean(0)
    shape = ShapeModel(mean, torch.zeros(0, 2 * count), torch.zeros(0))
    sampler = PatchSampler(torch.tensor(landmarks, dtype=torch.long), torch.randn(tiles, 2), torch.rand(2), 5)
    poses = torch.tensor([[30.0, -20, 100, 50], [-40, 3, 9000, -7000], [torch.nan] * 4])
    points, step = transform(mean + 0.1 * torch.randn(3, count, 2), poses), torch.randn(3, 2, count).mT
    pose = shape.pose(points)
    expected = pose, shape.deviation(points, pose), sampler(points, pose).blocks, points + turn(step, pose)
    points, step, pose, mean = (each.to(DEVICE) for each in (points, step, pose, mean))
    found = *kernels.locate(points, mean, sampler.to(DEVICE)), kernels.move(points, step, pose)
    assert_close([each.cpu() for each in found], list(expected), atol=1e-4, rtol=1e-5, equal_nan=True)


def test_a_wrong_shape_is_an_error_and_not_a_stray_read():
    points, sampler = torch.zeros(1, 5, 2, device=DEVICE), PatchSampler.on(torch.arange(5), 0.1, 5).to(DEVICE)
    with pytest.raises(ValueError, match="shape"):
        kernels.locate(points, points[0, :4], sampler)
    with pytest.raises(ValueError, match="shape"):
        kernels.move(points, points[:, :4], points.new_zeros(1, 4))
