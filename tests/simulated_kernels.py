"""Tensor ops that stand in for Triton's kernels, where its interpreter would take too long."""

import ctypes

import torch

from torchaam.ops.images import BlockGrid, PackedImages
from torchaam.ops.similarity import align, turn, untransform


class StandIns:
    """Like the kernels, they are one launch each, and find pixels by their address."""

    def __init__(self, launch):
        self._launch = launch

    def sample(self, images, positions, plane):
        def work(pixels, table, views, positions):
            return _by_address(pixels, table, views).sample(positions, plane)

        return self._launch(work, images.pixels, images.table, images.views, positions)

    def describe(self, images, hog, grid):
        def work(pixels, table, views, blocks):
            return _by_address(pixels, table, views).describe(hog, BlockGrid(blocks, grid.samples))

        return self._launch(work, images.pixels, images.table, images.views, grid.blocks)

    def locate(self, points, mean, sampler):
        def work(points, mean):
            pose = align(mean, points)
            return pose, untransform(points, pose) - mean, sampler(points, pose).blocks

        return self._launch(work, points, mean)

    def move(self, points, step, pose):
        return self._launch(lambda points, step, pose: points + turn(step, pose), points, step, pose)


def _by_address(pixels, table, views):
    offset, height, width, stride = table.unbind(2)
    first, stop, size = (
        int(offset.min()),
        int((offset + (height - 1) * stride + width).max()),
        pixels.itemsize,
    )
    memory = (ctypes.c_char * ((stop - first) * size)).from_address(pixels.data_ptr() + first * size)
    return PackedImages(
        torch.frombuffer(memory, dtype=pixels.dtype), table - torch.tensor([first, 0, 0, 0]), views
    )
