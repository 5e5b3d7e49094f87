import copy
import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor

from torchaam.model.overlay import overlay, save_overlay
from torchaam.viz.panels import closeup
from torchaam.viz.style import DOUBTFUL, GOOD, identity_colour

TRIANGLE = np.array([[60.0, 50], [240, 70], [150, 180]])


def centre_of(weights):
    rows, columns = np.indices(weights.shape)
    return np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)])


def test_overlay_colours_each_object_by_ok_and_leaves_the_image_alone(device):
    image = np.full((240, 320, 3), (10, 20, 90), np.uint8)
    points = torch.tensor(np.stack([TRIANGLE, TRIANGLE + 20, TRIANGLE * np.nan]), device=device)
    drawn = overlay(image, points, torch.tensor([True, False, False], device=device))
    assert tuple(drawn[50, 60]) == ImageColor.getrgb(GOOD)
    assert tuple(drawn[70, 80]) == ImageColor.getrgb(DOUBTFUL)
    assert tuple(drawn[0, 0]) == (10, 20, 90)
    assert (image == (10, 20, 90)).all()


def test_an_unlikely_landmark_is_a_ring_without_its_lines():
    image, points, green = np.full((960, 1280), 90, np.uint8), TRIANGLE * 4, ImageColor.getrgb(GOOD)
    drawn = overlay(image, points, likelihood=[0.9, 0.5, 0.4], lines=[[0, 1], [1, 2]])
    assert tuple(drawn[200, 240]) == green and tuple(drawn[720, 600]) == (90, 90, 90)
    assert (drawn[720, 601:630] == green).all(1).any() and (drawn[690:720, 600] == green).all(1).any()
    assert (drawn[200 + np.arange(80), 240 + 9 * np.arange(80)][3:] == green).all()  # along the first line
    assert (drawn[480:520, 760:800] == 90).all()  # where the second would be


@pytest.mark.parametrize("order", "CF")
def test_a_dot_that_the_edge_cuts_is_a_part_of_the_whole_dot(order):
    image = np.full((120, 140, 3), 90, np.uint8, order)  # so small that dots have their least size
    points = np.array([[20.25, 10.5], [119.5, 70], [70, 89.75]])
    part = overlay(image[10:90, 20:120], points - (20, 10), lines=[[0, 1]])
    assert (part != 90).any((0, 2))[[0, -1]].all() and (part != 90).any((1, 2))[[0, -1]].all()
    np.testing.assert_array_equal(part, overlay(image, points, lines=[[0, 1]])[10:90, 20:120])


def test_identities_colour_and_number_their_objects():
    image, points = np.zeros((240, 320), np.uint8), np.stack([TRIANGLE, TRIANGLE + np.array([20, -48])])
    drawn = overlay(image, points, [True, False], identities=[3, 4])
    assert tuple(drawn[50, 60]) == ImageColor.getrgb(identity_colour(3))
    assert tuple(drawn[2 + 20, 260]) == ImageColor.getrgb(DOUBTFUL)
    other = overlay(image, points, [True, False], identities=[10, 11])  # the same colours
    assert (drawn != other)[25:48, 45:75].any() and (drawn != other)[:16, 60:100].any()


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint16, 16), (np.float32, 1e-4), (np.int16, 100)])
def test_bit_depth_does_not_change_an_overlay(dtype, gain):
    ramp = np.tile(np.arange(256), (200, 1))
    drawn = overlay((ramp * gain).astype(dtype), TRIANGLE)
    assert np.abs(drawn.astype(int) - overlay(ramp.astype(np.uint8), TRIANGLE)).max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_pictures_of_a_colour_file_are_in_colour(tmp_path, suffix):
    path = tmp_path / f"red{suffix}"
    Image.new("RGB", (320, 240), (200, 30, 30)).save(path)
    np.testing.assert_allclose(overlay(path, TRIANGLE)[0, 0], (200, 30, 30), atol=3)
    red, green, _ = closeup(path, {GOOD: TRIANGLE}, "", "", 1.3).pixels[150, 200].tolist()
    assert red > green + 150


def test_a_large_photograph_is_shrunk_with_its_points(tmp_path):
    Image.new("RGB", (6000, 4000)).save(tmp_path / "large.jpg")
    save_overlay(tmp_path / "out.png", tmp_path / "large.jpg", [[[1000, 801], [5000, 3000], [1e30, 0]]])
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    assert drawn.shape == (1000, 1500, 3)
    np.testing.assert_allclose(centre_of(drawn[:500, :, 1]), [249.625, 199.875], atol=0.05)


@pytest.mark.parametrize("zoom", [1, 9])
def test_a_closeup_keeps_marks_on_their_pixels(zoom):
    image, points = np.zeros((240 * zoom, 320 * zoom), np.float32), TRIANGLE * zoom
    x, y = points[0].astype(int)
    image[y - 8 * zoom : y + 8 * zoom + 1, x - 8 * zoom : x + 8 * zoom + 1] = 1
    panel = closeup(image, {GOOD: points}, "", "", 1.3)
    np.testing.assert_allclose(centre_of(panel.pixels * (panel.pixels > 45)), panel.marks[GOOD][0], atol=0.3)


def test_a_fit_plots_its_first_objects_even_if_unreadable(aam, test_faces, tmp_path):
    images = [tmp_path / "$\\nope$ 翅.png", *test_faces.images[1:]]
    fit = aam.fit(images, boxes=test_faces.boxes, skip_unreadable=True)
    fit = replace(fit, likelihood=torch.ones_like(fit.likelihood))
    figure = fit.plot(most=7)
    assert [len(axes.lines) for axes in figure.axes] == [0] + [1] * 6
    assert figure.texts[0].get_text() == images[0].name
    assert Image.open(io.BytesIO(figure._repr_png_())).format == "PNG"
    assert replace(fit, confidence=fit.confidence * 0).plot(2).axes[1].lines[0].get_mfc() == DOUBTFUL
    assert not aam.fit([]).plot().axes


def test_a_fit_plots_its_lines_and_rings_also_after_pickling(aam, test_faces):
    aam = copy.deepcopy(aam)
    aam.lines = [[0, 1], [1, 2], [2, 3]]
    fit = aam.fit(test_faces.images[0], test_faces.boxes[:1])
    fit.likelihood[:] = torch.arange(68) != 3
    (axes,) = pickle.loads(pickle.dumps(fit)).plot().axes
    dots, *_, rings = axes.lines
    assert (np.isfinite(dots.get_xdata()).sum(), len(rings.get_xdata()), rings.get_mfc()) == (67, 1, "none")
    assert len(axes.collections[-1].get_segments()) == 2


def test_a_model_plots_different_modes(aam):
    pictures = {axes.images[0].get_array().tobytes() for axes in aam.plot().axes}
    assert len(pictures) >= 13  # the two means may be alike
