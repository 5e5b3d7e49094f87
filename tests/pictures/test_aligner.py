import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from tests.pictures.support import (
    SHAPE,
    bent,
    brightness_at,
    dataset,
    dotted,
    expected,
    photograph,
    places,
    turning,
)
from torchaam import Aligner, Dataset, InputError, Picture
from torchaam.data.images import read_image
from torchaam.ops.mesh import rasterise, signed_areas
from torchaam.pictures import aligner as module


@pytest.mark.parametrize(
    "linear", [turning(), turning(0.8, 25), turning(1.05, 180), turning(2.3, -100), turning(1.5, 40, True)]
)
def test_a_planted_transform_is_undone(linear):
    image, points = photograph(linear)
    aligner = Aligner(dataset((image, points)), SHAPE, size=90)
    for picture in aligner.align(0), aligner.warp(0), aligner.average():
        assert picture.pixels.dtype == np.uint8 and picture.pixels.shape == (*aligner.size[::-1], 3)
        torch.testing.assert_close(picture.points, aligner.mean, atol=1e-3, rtol=0)
        assert np.abs(picture.pixels - expected(picture)).max() < 3  # half a pixel off gives 10
    assert aligner.mirrored.tolist() == [np.linalg.det(linear) < 0]
    matrix = aligner.matrices[0].numpy()
    np.testing.assert_allclose(aligner.points[0].numpy() @ matrix[:, :2].T + matrix[:, 2], points, atol=1e-3)


def test_the_median_object_keeps_its_resolution_and_the_usual_turn():
    aligner = Aligner(dataset(*(photograph(turning(scale, 30)) for scale in (0.5, 1.5, 2))), margin=0)
    np.testing.assert_allclose(aligner.steps, [1 / 3, 1, 4 / 3], rtol=1e-5)
    shape = SHAPE @ turning(1.5, 30)
    np.testing.assert_allclose(aligner.mean - aligner.mean[0], shape - shape[0], atol=1e-3)
    np.testing.assert_allclose(aligner.size, np.ptp(shape, axis=0), atol=0.5)


@pytest.mark.parametrize(("size", "pixels"), [(100, (100, 84)), ([64, 64], (64, 64)), ((300, 40), (300, 40))])
def test_the_size_is_the_one_asked_for_and_holds_the_object(size, pixels):
    aligner = Aligner(dataset(photograph(turning())), size=size)
    assert aligner.align(0).pixels.shape[1::-1] == aligner.size == pixels
    low, high = aligner.mean.amin(0), aligner.mean.amax(0)
    assert (low > 5).all() and torch.allclose(low + high, torch.tensor(pixels) - 1.0)


def test_mirror_images_do_not_spoil_the_mean():
    data = dataset(*(photograph(turning(1, 10 * n, mirror=n in (0, 3))) for n in range(5)))
    aligner = Aligner(data)
    assert aligner.mirrored.tolist() == [True, False, False, True, False]
    torch.testing.assert_close(aligner.points, aligner.mean.expand(5, -1, -1), atol=1e-3, rtol=0)
    assert not Aligner(data, reflect=False).mirrored.any()
    assert not Aligner(dataset(*(bent(seed, 15) for seed in range(20)))).mirrored.any()


@pytest.mark.parametrize("step", [1.6, 3.3, 9.5])
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_stripes_that_are_too_fine_come_out_grey(step, suffix, tmp_path):
    side = round(130 * step)
    for period in {max(2.1, step * share) for share in (0.3, 0.55, 1.05, 1.3)}:
        stripes = 128 + 100 * np.sin(2 * np.pi * places(side, side)[..., 0] / period)
        Image.fromarray(stripes.round().astype(np.uint8)).save(tmp_path / f"a{suffix}", quality=98)
        data = Dataset.from_arrays([tmp_path / f"a{suffix}"], [SHAPE @ turning(step, 10) + side / 2])
        assert np.abs(Aligner(data, SHAPE, size=90).warp(0).pixels - 128.0).max() < 7, period


def test_a_jpeg_that_is_shrunk_as_it_is_decoded_stays_in_place(tmp_path):
    image, points = photograph(turning(9), side=1003)
    Image.fromarray(image).save(tmp_path / "a.jpg", quality=100, subsampling=0)
    picture = Aligner(Dataset.from_arrays([tmp_path / "a.jpg"], [points]), size=90).align(0)
    assert np.abs(picture.pixels - expected(picture)).max() < 3.5


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_turned_photograph_is_read_upright(orientation, tmp_path):
    image, points = photograph(turning())
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(image, {3: 2, 6: 1, 8: 3}[orientation])).save(tmp_path / "a.png", exif=exif)
    picture = Aligner(Dataset.from_arrays([tmp_path / "a.png"], [points])).align(0)
    assert np.abs(picture.pixels - expected(picture)).max() < 3


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("kind", ["uint16", "grey uint16", "int16", "float32"])
def test_deep_images_keep_their_depth_and_their_values(kind, scale, tmp_path):
    top, offset = (1, 0) if kind == "float32" else (4000, -1000 * (kind == "int16"))
    image, points = photograph(turning(scale, 20), top=top)
    channels = 0 if kind in ("grey uint16", "int16") else slice(None)
    image = (image.astype(float) + offset).astype(kind.split()[-1])[..., channels]
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb" if image.ndim == 3 else None)
    aligner = Aligner(Dataset.from_arrays([tmp_path / "a.tif"], [points]), size=90)
    for picture in aligner.align(0), aligner.average():
        assert picture.pixels.dtype == image.dtype and len(np.unique(picture.pixels)) > 1000
        assert np.abs(picture.pixels - offset - expected(picture, top)[..., channels]).max() < 0.01 * top
    for name in ["b.tif", "b.png"][: 1 + picture.fits_png]:
        picture.save(tmp_path / name)
        np.testing.assert_array_equal(read_image(tmp_path / name, colour=True), picture.pixels)
    picture.save(tmp_path / "b.jpg")
    assert np.ptp(read_image(tmp_path / "b.jpg", colour=True)) > 240
    if not picture.fits_png:
        with pytest.raises(InputError, match=r"save the picture as \.tif"):
            picture.save(tmp_path / "b.png")


def test_a_warp_brings_every_landmark_onto_the_mean():
    aligner = Aligner(dataset(*map(bent, range(4))))
    for row in range(4):
        warped, aligned = aligner.warp(row), aligner.align(row)
        assert torch.equal(warped.points, aligner.mean)
        assert brightness_at(warped).min() > 240 and brightness_at(aligned).min() > 240
        assert brightness_at(aligned._replace(points=aligner.mean)).min() < 150


def test_missing_landmarks_stay_missing_and_the_others_are_placed():
    points = np.stack([bent(seed)[1] for seed in range(4)])
    points[:, 6] = points[0, 0] = points[1, 2:4] = np.nan
    aligner = Aligner(dataset(*((dotted(each), each) for each in points)))
    for row in range(4):
        for picture in aligner.align(row), aligner.warp(row):
            assert picture.points.isnan().tolist() == np.isnan(points[row]).tolist()
            assert brightness_at(picture).min() > 240
    shares = np.array([3, 4, 3, 3, 4, 4]) / 4  # of the images that have a blob there
    np.testing.assert_allclose(brightness_at(aligner.average()), 255 * shares, atol=8)


def test_a_group_has_its_own_mean_shape_or_the_common_one():
    aligner = Aligner(dataset(*map(bent, range(6))))
    own, common = aligner.average([0, 1]), aligner.average(torch.arange(6) < 2, own_shape=False)
    torch.testing.assert_close(own.points, aligner.points[:2].mean(0))
    assert torch.equal(common.points, aligner.mean) and (own.points - common.points).abs().max() > 1
    assert brightness_at(own).min() > 240 and brightness_at(common).min() > 240
    mean = (aligner.warp(0).pixels.astype(float) + aligner.warp(1).pixels) / 2
    assert np.abs(common.pixels - mean).max() <= 0.51


def flat(value, dtype=np.uint8, shape=(200, 200), shift=100):
    return np.full(shape, value, dtype), SHAPE + shift


def test_beyond_the_edge_is_filled_and_does_not_count_in_an_average():
    data = dataset(flat(100, shift=31), flat(200))
    corners = {fill: Aligner(data, fill=fill).align(0).pixels[0, 0] for fill in ("black", "white", "edge")}
    assert corners == {"black": 0, "white": 255, "edge": 100}
    average = Aligner(data).average().pixels
    assert (average[0, 0], average[-1, -1], average.min()) == (200, 150, 150)
    assert Aligner(data).average([0]).pixels[0, 0] == 0


def test_the_background_can_be_cut_away():
    from scipy.spatial import ConvexHull

    aligner = Aligner(dataset(flat(255)), background=False)
    pixels = aligner.align(0).pixels
    assert pixels.sum() / 255 == pytest.approx(ConvexHull(SHAPE).volume, rel=0.005)
    assert len(np.unique(pixels)) > 50  # the edge is smooth
    row = Dataset.from_arrays([flat(9)[0]], [[[50, 50], [60, 60], [90, 90]]])
    assert Aligner(row, background=False).warp(0).pixels[0, -1] == 0


@pytest.mark.parametrize("order", [1, -1])
def test_grey_and_colour_and_8_and_16_bits_are_averaged_alike(order):
    images = [flat(100), flat((10, 20, 30), shape=(200, 200, 3)), flat(257 * 40, np.uint16)]
    average = Aligner(dataset(*images[::order])).average().pixels
    assert average.dtype == np.uint16
    np.testing.assert_allclose(average[5, 5], 257 * np.array([150, 160, 170]) / 3, atol=0.51)
    with pytest.raises(InputError, match=r"8 bits and object . has float32"):
        Aligner(dataset(*[flat(1), flat(0.5, np.float32)][::order])).average()


def test_an_average_takes_no_more_memory_for_more_images(monkeypatch):
    monkeypatch.setattr(module, "_PIXELS_AT_ONCE", 1)
    aligner, peaks = Aligner(dataset(*[flat(65535, np.uint16)] * 40), size=150), []
    for count in 2, 2, 40:
        tracemalloc.start()
        assert (aligner.average(range(count)).pixels == 65535).all()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_objects_in_one_image_decode_it_once(monkeypatch, tmp_path):
    Image.fromarray(flat(7)[0]).save(tmp_path / "a.png")
    calls, decode = [], module.decode
    monkeypatch.setattr(module, "decode", lambda *given: calls.append(given) or decode(*given))
    aligner = Aligner(Dataset.from_arrays([tmp_path / "a.png"] * 3, [SHAPE + 60 + n for n in (0, 30, 60)]))
    assert [aligner.align(row).pixels.max() for row in range(3)] == [7] * 3 and len(calls) == 1


def test_an_unreadable_image_is_named(tmp_path):
    for name in "ab":
        Image.fromarray(flat(50)[0]).save(tmp_path / f"{name}.png")
    aligner = Aligner(Dataset.from_arrays([tmp_path / "a.png", tmp_path / "b.png"], [SHAPE + 100] * 2))
    (tmp_path / "a.png").write_bytes(b"broken")
    problems = {}
    assert (aligner.average(problems=problems).pixels == 50).all() and "a.png" in problems[0]
    for call in aligner.average, lambda: aligner.align(0), lambda: aligner.average([0], problems={}):
        with pytest.raises(InputError, match=r"a\.png"):
            call()


def test_fits_take_the_models_mean_and_doubtful_ones_are_left_out(aam, test_faces):
    images = [*test_faces.images[:3], np.zeros((200, 200), np.uint8), "gone.png"]
    fit = aam.fit(images, test_faces.boxes[:5], skip_unreadable=True)
    aligner = Aligner(fit, size=64)
    assert aligner.rows == [0, 1, 2] and "not ok" in aligner.left_out[3] and "gone.png" in aligner.left_out[4]
    assert Aligner(fit, keep_doubtful=True).rows == [0, 1, 2, 3]
    assert torch.equal(aligner.mean, Aligner(test_faces, aam.shape.mean, size=64).mean)
    np.testing.assert_array_equal(aligner.average().pixels, aligner.average([0, 1, 2]).pixels)
    assert Aligner(pickle.loads(pickle.dumps(fit))).rows == [0, 1, 2]
    with pytest.raises(InputError, match=r"object 4: gone\.png"):
        aligner.align(4)
    with pytest.raises(InputError, match="none of the 5 objects can be used; the fit is not ok"):
        Aligner(replace(fit, confidence=0 * fit.confidence))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1}, "size=1 must be"),
        ({"size": 1.5}, "size=1.5 must be"),
        ({"size": [3, 4, 5]}, "must be the longer side"),
        ({"size": 10**6}, "over 170,000,000 pixels"),
        ({"margin": -1}, "margin=-1"),
        ({"margin": float("nan")}, "margin=nan"),
        ({"fill": "red"}, "fill=red"),
        ({"fill": "edge", "background": False}, "needs fill=black"),
        ({"mean": SHAPE[:3]}, r"mean must be \(7, 2\)"),
        ({"mean": 0 * SHAPE}, "more than one place"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Aligner(dataset(flat(0)), **options)


def test_rows_are_checked():
    aligner = Aligner(dataset(flat(0), flat(9)))
    assert aligner.align(-1).pixels.max() == aligner.warp(torch.tensor(1)).pixels.max() == 9
    for row in 2, 0.5, [0]:
        with pytest.raises(InputError, match="not the index"):
            aligner.align(row)
    with pytest.raises(InputError, match="at least one"):
        aligner.average([])


@pytest.mark.parametrize("seed", range(6))
def test_rasterising_agrees_with_a_search_and_leaves_no_gap(seed):
    from scipy.spatial import Delaunay

    inner = np.random.default_rng(seed).uniform(0, 40, (25, 2))
    points = np.r_[inner.round() if seed % 2 else inner, [[-1, -1], [-1, 45], [45, -1], [45, 45]]]
    mesh = Delaunay(points)
    assert (signed_areas(points[mesh.simplices]) > 0).all()
    owners, pixels = rasterise(points[mesh.simplices], (30, 40)), places(30, 40)
    affine = mesh.transform[owners]
    weights = np.einsum("hwij,hwj->hwi", affine[:, :, :2], pixels - affine[:, :, 2])
    assert owners.min() >= 0 and weights.min() > -1e-5 and weights.sum(2).max() < 1 + 1e-5


@pytest.mark.parametrize("degrees", [0, 180])
def test_pictures_lie_as_the_objects_that_are_not_turned_over(degrees):
    turns = [turning(1, 3), turning(1, -3), turning(1, degrees + 9, True), turning(1, degrees + 2, True)]
    mean = Aligner(dataset(*map(photograph, turns))).mean.numpy()
    np.testing.assert_allclose(mean - mean.mean(0), SHAPE - SHAPE.mean(0), atol=0.01)


@pytest.mark.parametrize(("suffix", "width"), [("webp", 16_384), ("jpg", 65_501)])
def test_a_picture_too_wide_for_its_file_type_is_refused(tmp_path, suffix, width):
    with pytest.raises(InputError, match=f"{width - 1:,} pixels a side"):
        Picture(np.zeros((2, width), np.uint8), torch.zeros(3, 2)).save(tmp_path / f"a.{suffix}")
    assert not list(tmp_path.iterdir())
