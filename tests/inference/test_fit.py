"""`AAM.fit` and `AAM.detect`, as users call them."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torch.testing import assert_close

from torchaam import InputError
from torchaam.ops.boxes import overlaps, tight_boxes


def distances(fit, points):
    return (fit.points.cpu() - points).norm(dim=-1)


@pytest.fixture(scope="module")
def fit(aam, test_faces):
    return aam.fit(test_faces.images, boxes=test_faces.boxes)


def test_a_fit_is_accurate_and_holds_its_parameters_and_steps(fit, aam, test_faces):
    errors = (fit.steps.cpu() - test_faces.points[:, None]).norm(dim=-1).mean((0, 2))
    assert errors[0] > 5 and errors[-1] < 1
    assert len(errors) == 1 + len(aam.cascade.stages)
    assert fit.ok.all()
    assert 0.6 < fit.expected_error.mean() / errors[-1] < 1.6
    assert_close(fit.pose[:, 2:], fit.points.mean(1))
    assert fit.shape.shape == (24, len(aam.shape.modes))
    assert fit.texture.shape == (24, len(aam.texture.modes))


FORMS = {
    "array batch": np.stack,
    "tensor batch": lambda images: torch.tensor(np.stack(images))[:, None],
    "float colour batch": lambda images: torch.tensor(np.stack(images))[:, None].expand(-1, 3, -1, -1) / 255,
    "channels last": lambda images: np.stack(images)[..., None].repeat(3, 3),
    "pil": lambda images: [Image.fromarray(image).convert("RGB") for image in images],
    "uint16": lambda images: [image.astype(np.uint16) * 16 + 999 for image in images],
    "strided": lambda images: [np.asfortranarray(image) for image in images],
    "mixed": lambda images: [images[0], torch.tensor(images[1]), images[2] / 7 - 5],
    "generator": iter,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_images_does_not_matter(aam, test_faces, fit, form):
    found = aam.fit(FORMS[form](test_faces.images[:3]), boxes=test_faces.boxes[:3].tolist())
    assert_close(found.points, fit.points[:3], atol=0.02, rtol=0)


def test_one_image_alone_none_at_all_and_shared_images(aam, test_faces, fit):
    images, boxes = test_faces.images, test_faces.boxes
    assert_close(aam.fit(images[0], boxes=boxes[0]).points, fit.points[:1], atol=0.02, rtol=0)
    assert aam.fit([], boxes=[]).points.shape == aam.fit([]).points.shape == (0, 68, 2)
    assert_close(aam.fit(images[0], boxes=boxes[[0, 0]]).points, fit.points[[0, 0]], atol=0.02, rtol=0)
    shared = aam.fit(images[:2], boxes=boxes[[1, 0, 1]], image_index=[1, 0, 1])
    assert_close(shared.points, fit.points[[1, 0, 1]], atol=0.02, rtol=0)


@pytest.mark.parametrize("suffix", [None, ".png", ".jpg"])
def test_a_huge_object_off_centre_is_fitted_as_a_small_one(aam, test_faces, fit, tmp_path, suffix):
    canvas = Image.new("L", (4500, 3100))
    canvas.paste(
        Image.fromarray(test_faces.images[0]).resize((3072, 3072), Image.Resampling.BICUBIC), (1301, 3)
    )
    if suffix:
        canvas.save(tmp_path / f"large{suffix}", compress_level=1)
    image = tmp_path / f"large{suffix}" if suffix else np.array(canvas)
    shift = torch.tensor([1301 + 7.5, 3 + 7.5])
    for found in aam.fit(image, boxes=test_faces.boxes[0] * 16 + shift.repeat(2)), aam.fit(image):
        offsets = (found.points.cpu() - shift) / 16 - fit.points[0].cpu()
        assert offsets.norm(dim=-1).mean() < 0.3 and offsets.mean(1).abs().max() < 0.1
        assert 0.6 < found.expected_error.mean() / 16 / fit.expected_error[0].mean() < 1.6


def test_half_a_pixel_moves_the_fit_by_that(aam, test_faces, fit):
    moved = [
        ndimage.shift(image.astype(np.float32), (0.5, -0.5), mode="nearest") for image in test_faces.images
    ]
    change = (aam.fit(moved, boxes=test_faces.boxes).points - fit.points).mean((0, 1))
    assert_close(change.cpu(), torch.tensor([-0.5, 0.5]), atol=0.1, rtol=0)


@pytest.mark.parametrize("kind", ["aam", "hybrid"])
def test_fitting_again_from_the_points_does_not_drift(aam, hybrid, kind, test_faces):
    model = aam if kind == "aam" else hybrid
    again = first = model.fit(test_faces.images, boxes=test_faces.boxes)
    for _ in range(30):
        before, again = again, model.fit(test_faces.images, points=again.points)
    assert again.steps[:, 0].equal(before.points)
    assert distances(again, test_faces.points).mean() < 1.05 * distances(first, test_faces.points).mean()


def test_a_few_points_are_enough_to_start_from(aam, test_faces):
    few = torch.full_like(test_faces.points, torch.nan)
    few[:, [36, 45, 8]] = test_faces.points[:, [36, 45, 8]]
    assert distances(aam.fit(test_faces.images, points=few), test_faces.points).mean() < 1


def test_pinned_landmarks_hold_and_their_neighbours_follow(aam, test_faces, fit):
    points = fit.points.cpu().clone()
    points[:, 8, 1] += 4
    by_index = aam.fit(test_faces.images, points=points, pinned=[8])
    assert by_index.points[:, 8].cpu().equal(points[:, 8])
    change = (by_index.points - fit.points).mean(0)
    assert change[7, 1] > 1 > change[36].norm()
    mask = torch.arange(68) == 8
    assert aam.fit(test_faces.images, points=points, pinned=mask).points.equal(by_index.points)
    places = points.masked_fill(~mask[:, None], torch.nan)
    assert (
        aam.fit(test_faces.images, boxes=test_faces.boxes, pinned=places)
        .points[:, 8]
        .cpu()
        .equal(points[:, 8])
    )


def test_threads_may_share_a_model(aam, test_faces, fit):
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: aam.fit(test_faces.images, boxes=test_faces.boxes), range(12)):
            assert found.points.equal(fit.points)


@pytest.mark.parametrize("boxed", [True, False])
def test_an_unreadable_image_is_an_error_or_a_reported_row(aam, test_faces, tmp_path, boxed):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    images = [test_faces.images[0], tmp_path / "cut.png", test_faces.images[2]]
    boxes = test_faces.boxes[:3] if boxed else None
    with pytest.raises(InputError, match=r"cut\.png"):
        aam.fit(images, boxes=boxes)
    found = aam.fit(images, boxes=boxes, skip_unreadable=True)
    assert list(found.problems) == [1] and found.points[1].isnan().all()
    assert found.ok.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes": [[0, 0, 9]]}, r"shape \(N, 4\)"),
        ({"boxes": [[9, 0, 1, 9]]}, "box 0"),
        ({"boxes": [[0, 0, np.nan, 9]]}, "box 0"),
        ({"boxes": []}, "1 images for 0 objects"),
        ({"boxes": [[0, 0, 9, 9]], "image_index": [1]}, "image_index"),
        ({"points": np.zeros((1, 5, 2))}, r"\(N, 68, 2\)"),
        ({"points": np.zeros((1, 68, 2))}, "points 0"),
        ({"points": np.eye(68, 2), "pinned": [68]}, "below 68"),
        ({"points": np.eye(68, 2), "boxes": [0, 0, 9, 9]}, "not both"),
    ],
)
def test_wrong_arguments_are_named(aam, test_faces, arguments, message):
    with pytest.raises(InputError, match=message):
        aam.fit(test_faces.images[:1], **arguments)


def test_with_no_box_the_object_is_found_at_any_place_and_size(aam, test_faces):
    images, points = [], []
    for index, (image, shape) in enumerate(zip(test_faces.images[:8], test_faces.points)):
        side, corner = 100 + 25 * index, torch.tensor([30 * index, 100 - 10 * index])
        canvas = Image.new("L", (500, 330 + 30 * index), 90)
        canvas.paste(Image.fromarray(image).resize((side, side)), tuple(corner.tolist()))
        images.append(canvas)
        points.append((shape + 0.5) * side / 192 - 0.5 + corner)
    found = aam.fit(images)
    assert found.ok.all() and distances(found, torch.stack(points)).mean(1).max() < 2


def test_detect_finds_each_face_once(aam, test_faces):
    sheet = np.block([test_faces.images[:3], test_faces.images[3:6]])
    corners = 192 * torch.cartesian_prod(torch.arange(2), torch.arange(3)).flip(1)
    found = aam.detect(sheet)
    hits = overlaps(found.boxes.cpu(), tight_boxes(test_faces.points[:6] + corners[:, None])) > 0.8
    assert len(found) == 6 and hits.any(0).all()


def test_nothing_is_ok_where_there_is_no_object(aam, hybrid, test_faces):
    random = np.random.default_rng(0)
    images = [np.full((150, 200), 200, np.uint8), np.zeros((2, 2)), *random.normal(size=(6, 200, 200))]
    beside = [np.pad(image, ((0, 0), (0, 300)), "edge") for image in test_faces.images]
    for model in aam, hybrid:
        assert not model.fit(images).ok.any()
        assert not model.fit(images, boxes=test_faces.boxes[:8]).ok.any()
        assert not model.fit(beside, boxes=test_faces.boxes + torch.tensor([200, 0, 200, 0])).ok.any()
        assert len(model.detect(images[0])) == len(model.detect(images[2])) == 0


def test_covering_the_mouth_raises_the_expected_error_there(aam, test_faces, fit):
    images = [image.copy() for image in test_faces.images]
    for image, (left, top, right, bottom) in zip(images, tight_boxes(test_faces.points[:, 48:]).long()):
        image[top - 4 : bottom + 4, left - 4 : right + 4] = 128
    rise = aam.fit(images, boxes=test_faces.boxes).expected_error / fit.expected_error
    assert rise[:, 48:].mean() > 1.3 * rise[:, 36:48].mean()


@pytest.mark.parametrize("count", [3, 4])
def test_a_few_stacked_grey_arrays_are_not_one_colour_image(aam, test_faces, fit, count):
    stack = np.stack(test_faces.images[:count])
    assert distances(aam.fit(stack), fit.points[:count].cpu()).mean() < 0.3
    shared = aam.fit(stack, boxes=test_faces.boxes[[1, 1]], image_index=[1, 1])
    assert_close(shared.points, fit.points[[1, 1]], atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (0, 0)])
@pytest.mark.parametrize("boxed", [True, False])
def test_an_array_too_small_to_be_an_image_can_be_skipped(aam, test_faces, shape, boxed):
    images, boxes = [np.zeros(shape, np.uint8), test_faces.images[1]], test_faces.boxes[:2] if boxed else None
    found = aam.fit(images, boxes=boxes, skip_unreadable=True)
    assert list(found.problems) == [0] and found.ok.tolist() == [False, True]


def test_detect_finds_hundreds_of_objects_with_small_scans(aam, test_faces, monkeypatch):
    rows, columns, scans = 14, 20, []
    small = [np.array(Image.fromarray(image).reduce(2)) for image in test_faces.images]
    sheet = np.block(
        [[small[(row * columns + column) % 24] for column in range(columns)] for row in range(rows)]
    )
    corners = 96 * torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
    truth = (test_faces.points[torch.arange(len(corners)) % 24] - 0.5) / 2 + corners[:, None]
    hook = aam.detector.register_forward_pre_hook(lambda _, inputs: scans.append(len(inputs[1].poses)))
    try:
        found = aam.detect(sheet, min_size=32)
    finally:
        hook.remove()
    hits = overlaps(found.boxes.cpu(), tight_boxes(truth)) > 0.7
    assert hits.any(0).all() and len(found) == len(truth)
    assert max(scans) < 100_000  # one scan of all sizes would have ten times as many windows


def test_a_pickled_fit_is_whole_without_its_model(fit, aam, test_faces):
    one = aam.fit(test_faces.images[:1], boxes=test_faces.boxes[:1])
    content = pickle.dumps(one)
    assert len(content) < test_faces.images[0].nbytes + 20_000
    for name in "points", "steps", "pose", "shape", "texture":
        assert_close(getattr(pickle.loads(content), name), getattr(fit, name)[:1], atol=0.01, rtol=0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_search_ends_in_a_forked_pool(aam, tmp_path):
    aam.save(tmp_path / "model.safetensors")
    script = """
import multiprocessing, sys, torch, torchaam
torch.set_num_threads(2)
aam, images = torchaam.AAM.load(sys.argv[1], "cpu"), torchaam.demo_dataset("test", 8).images
def search(_):
    return bool(aam.fit(images).ok.all())
search(0)  # starts the threads that a child lacks
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(search, [0]).get(60) == [True]
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.safetensors"], check=True)
