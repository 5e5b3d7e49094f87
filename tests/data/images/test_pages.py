import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from PIL import GifImagePlugin, Image

from tests.data.images.support import largest_difference, noise, smooth
from torchaam.data.images import as_image_list, find_images, image_file, image_size, read_image
from torchaam.errors import InputError

STACK = noise(5, 20, 30, dtype="u2")


def read_all(path):
    return np.array([read_image(page) for page in find_images(path)])


def animate(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zlib"},
        {"imagej": True},
        {"ome": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},  # as ImageJ saves over 4 GB
        {"truncate": True},
        {"planarconfig": "separate"},
        {"volumetric": True, "tile": (16, 16)},
    ],
    ids=str,
)
def test_every_page_of_a_tiff_is_an_image(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK, photometric="minisblack", **options)
    assert [page.name for page in find_images(tmp_path)] == [f"a#page{page}.tif" for page in range(1, 6)]
    assert np.array_equal(read_all(tmp_path / "a.tif"), STACK)


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_every_frame_of_an_animation_is_an_image(tmp_path, suffix):
    frames = noise(6, 20, 30)
    frames[3, 5:] = frames[2, 5:]  # so that only a part is stored
    animate(tmp_path / f"a{suffix}", frames, lossless=True)
    pages, order = find_images(tmp_path), [4, 0, 3, 5, 1, 2]
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(read_image, [pages[at] for at in order])), frames[order])


def test_a_heif_file_may_hold_pictures_of_several_sizes(tmp_path):
    heif = pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(smooth()))
    heif.add_from_pillow(Image.fromarray(smooth(64, 80)))
    heif.save(tmp_path / "a.heic", quality=95, primary_index=1)
    for page, size in zip(find_images(tmp_path), [(48, 64), (64, 80)], strict=True):
        assert image_size(page) == size
        assert largest_difference(read_image(page, colour=True), smooth(*size)) < 12


def test_previews_are_not_pages(tmp_path):
    large = noise(320, 480)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(large[::8, ::8], subfiletype=1)
        tiff.write(large, subifds=1)
        tiff.write(large[::2, ::2], subfiletype=1)
        tiff.write(large[::2, ::2], tile=(16, 16))  # a pyramid level and a thumbnail, not marked as such
        tiff.write(noise(64, 64, 3))
    animate(tmp_path / "b.jpg", [large, large[::2, ::2]], format="MPO")
    assert find_images(tmp_path) == [tmp_path / "a.tif", tmp_path / "b.jpg"]
    assert np.array_equal(read_image(tmp_path / "a.tif"), large)
    tifffile.imwrite(tmp_path / "a.tif", large[::2, ::2], append=True)
    assert [image_size(page) for page in find_images(tmp_path / "a.tif")] == [(320, 480), (160, 240)]


def test_a_stack_is_not_taken_for_its_first_page(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK)
    for read in (read_image, image_size):
        with pytest.raises(InputError, match=r"holds 5 pages.*a#page1\.tif to a#page5\.tif"):
            read(path)
    for page in (0, 6):
        with pytest.raises(InputError, match="from 1 to 5"):
            read_image(tmp_path / f"a#page{page}.tif")
    assert np.array_equal(list(map(read_image, as_image_list(path))), STACK)
    assert as_image_list(path, 1) == [path]


def test_a_file_with_a_pages_name_is_itself(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK)
    tifffile.imwrite(tmp_path / "a#page2.tif", STACK[4])
    assert np.array_equal(read_image(tmp_path / "a#page2.tif"), STACK[4])
    assert [image_file(tmp_path / f"a#page{page}.tif").name for page in (1, 2)] == ["a.tif", "a#page2.tif"]
    assert find_images(tmp_path / "a#page3.tif") == [tmp_path / "a#page3.tif"]


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"compression": "zlib"}], ids=str)
def test_a_stack_that_ends_early_says_so(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    pages = find_images(path)
    assert np.array_equal(read_image(pages[0]), STACK[0])
    with pytest.raises(InputError, match="ends early"):
        read_image(pages[-1])


def test_a_changed_file_is_read_afresh(tmp_path):
    for count in (2, 5):
        tifffile.imwrite(tmp_path / "a.tif", STACK[:count], compression="zlib")
        assert np.array_equal(read_all(tmp_path), STACK[:count])


@pytest.mark.parametrize(
    "suffix, owner, step",
    [(".tif", tifffile.TiffPage, "__init__"), (".gif", GifImagePlugin.GifImageFile, "_seek")],
)
def test_the_work_per_page_does_not_grow_with_the_stack(tmp_path, monkeypatch, suffix, owner, step):
    animate(tmp_path / f"a{suffix}", noise(200, 4, 6))
    calls, original = [], getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *args, **kwargs: calls.append(1) or original(*args, **kwargs))
    pages = find_images(tmp_path)
    random.Random(0).shuffle(pages)
    for page in pages:
        read_image(page)
    assert 200 <= len(calls) < 10 * 200  # starting afresh for each page would make 100 * 200
