import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from torchaam.data.dataset import Dataset
from torchaam.data.folds import assign_folds, count_units

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 60, 60), np.uint8)
POINTS = np.random.default_rng(1).uniform(5, 55, (12, 4, 2))


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{row}.bmp" for row in range(12)]  # all of one size
    for path, pixels in zip(paths, PIXELS):
        Image.fromarray(pixels).save(path)
    return paths


def test_folds_are_runs_of_whole_images_or_groups(files):
    assert assign_folds(Dataset.from_arrays(files, POINTS), 3).tolist() == [0] * 4 + [1] * 4 + [2] * 4
    shared = Dataset.from_arrays([files[row % 3] for row in range(12)], POINTS)
    assert assign_folds(shared, 3).tolist() == [0, 1, 2] * 4 and count_units(shared) == 3
    assert assign_folds(shared, 4).tolist() == [row // 3 for row in range(12)]
    grouped = Dataset.from_arrays(files, POINTS, groups="ab" * 6)
    assert assign_folds(grouped, 2).tolist() == [0, 1] * 6 and count_units(grouped) == 2
    assert assign_folds(grouped, 3).tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert assign_folds(grouped, 3, or_fewer=True).tolist() == [0, 1] * 6


@pytest.mark.parametrize("copy", [shutil.copy, os.symlink, os.link])
def test_copies_of_a_file_share_a_fold(files, copy):
    files[11].unlink()
    copy(files[0], files[11])
    data = Dataset.from_arrays(files, POINTS)
    folds = assign_folds(data, 3)
    assert folds[0] == folds[11] and count_units(data) == 11 and len(folds.unique()) == 3


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_copy_in_another_format_shares_the_fold(files, suffix):
    files[11] = files[11].with_suffix(suffix)
    Image.fromarray(PIXELS[0]).save(files[11], quality=95)
    assert count_units(Dataset.from_arrays(files, POINTS[[*range(10), 0, 0]])) == 11


@pytest.mark.parametrize("kind", [np.array, torch.tensor, Image.fromarray])
def test_copies_in_memory_share_a_fold(kind):
    nearly = PIXELS[1].copy()
    nearly[1, 1] ^= 1
    data = Dataset.from_arrays([kind(pixels) for pixels in (*PIXELS[:10], nearly, PIXELS[0])], POINTS)
    folds = assign_folds(data, 3)
    assert folds[0] == folds[11] != folds[10] and count_units(data) == 11


def test_a_copy_joins_its_groups(files):
    shutil.copy(files[0], files[11])
    data = Dataset.from_arrays(files, POINTS, groups="aaabbbcccddd")
    assert assign_folds(data, 3).tolist() == [0] * 3 + [1] * 3 + [2] * 3 + [0] * 3 and count_units(data) == 3


def test_copies_of_a_stack_are_matched_page_by_page(tmp_path):
    first, second = map(Image.fromarray, PIXELS[:2])
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    shutil.copy(tmp_path / "a.tif", tmp_path / "b.tif")
    pages = [tmp_path / f"{stack}#page{page}.tif" for stack in "ab" for page in (1, 2)]
    assert assign_folds(Dataset.from_arrays(pages, POINTS[:4]), 2).tolist() == [0, 1, 0, 1]
