"""What the default does about cut objects, free limbs, colour, covers and specks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.testing import assert_close

import torchaam
from torchaam import Dataset
from torchaam.data.images import to_pixels
from torchaam.ops.boxes import tight_boxes
from torchaam.training import adaptation
from torchaam.training.colour import promising_mix
from torchaam.training.config import model_config
from torchaam.training.samples.cutting import Cutter
from torchaam.training.samples.degradation import degraded

KEPT = [0, 8, 16, 30, 36, 45, 48, 54]


def misses(aam, data):
    return (aam.fit(data.images, boxes=data.boxes).points.cpu() - data.points).norm(dim=2)


def test_a_cut_object_is_fitted_from_what_is_in_view(aam, test_faces):
    boxes = tight_boxes(test_faces.points)
    edges = (0.9 * boxes[:, 0] + 0.1 * boxes[:, 2]).long()
    shift = torch.stack([edges, 0 * edges], 1)
    images = [image[:, edge:].copy() for image, edge in zip(test_faces.images, edges)]
    cut = replace(
        test_faces, pixels=images, points=test_faces.points - shift[:, None], boxes=boxes - shift.repeat(1, 2)
    )
    in_view = cut.points[..., 0] >= 0
    assert (
        misses(aam, cut)[in_view].mean() < 1.3 * misses(aam, replace(test_faces, boxes=boxes))[in_view].mean()
    )


def creatures(count, seed):
    """A body with four paws, each anywhere within reach and each of its own shape, on a littered floor."""
    random, images, shapes = np.random.default_rng(seed), [], []
    body = np.array([[50.0, 70], [110, 70], [80, 60], [80, 80]])
    for _ in range(count):
        paws = np.array([[50, 30], [110, 30], [50, 110], [110, 110]]) + random.uniform(-1, 1, (4, 2)) * [
            25,
            20,
        ]
        points = np.concatenate([body, paws]) + random.uniform(0, 10, 2)
        image = Image.new("L", (680, 600), 200)
        draw, large = ImageDraw.Draw(image), 4 * points + 1.5
        for start, step in zip(random.uniform(0, 680, (15, 2)), random.normal(0, 30, (15, 2))):
            draw.line([*start, *(start + step)], 40, 6)
        draw.polygon([tuple(large[index]) for index in (0, 2, 1, 3)], 70)
        for sides, (x, y) in zip((3, 4, 6, 20), large[4:]):
            draw.regular_polygon((x, y, 16), sides, fill=40)
        images.append(np.array(image.reduce(4)) + random.normal(0, 3, (150, 170)))
        shapes.append(points)
    return Dataset.from_arrays(images, np.array(shapes), boxes=tight_boxes(torch.tensor(np.array(shapes))))


def test_free_limbs_turn_the_default_flexible_and_are_found(device):
    data, unseen = creatures(40, 0), creatures(30, 1)
    aam, rigid = (
        torchaam.train(data, device=device, perturbations=40, adapt=adapt) for adapt in (True, False)
    )
    assert (aam.config["name"], rigid.config["name"]) == ("flexible", "standard")
    assert aam.config["perturbations"] == 40
    paws, rigid_paws = (misses(each, unseen)[:, 4:] for each in (aam, rigid))
    assert paws.median() < 1.5  # from 0.7 to 1.2, by the seed
    assert paws.mean() < 0.75 * rigid_paws.mean()  # some litter is taken for a paw


def test_stages_that_a_user_changed_are_left_alone():
    standard = model_config("standard")
    changed = replace(
        standard, stages={**standard.stages, "s3": replace(standard.stages["s3"], iterations=2)}
    )
    assert adaptation.adapts(standard) and not adaptation.adapts(changed)
    many = adaptation.for_count(replace(standard, stretch=0.1), 5000, 68)
    assert many.stretch == 0.1 and many.reshape < standard.reshape and not adaptation.adapts(many)


def in_colour(data, seed):
    """The face shows in red against green, under much stronger blotches of light and shade."""
    random, images = np.random.default_rng(seed), []
    for image in data.images:
        shade = np.array(
            Image.fromarray(random.uniform(0, 120, (48, 48)).astype(np.float32)).resize((192, 192))
        )
        images.append((20 + shade[..., None] + image[..., None] * [0.42, 0.05, 0.2]).astype(np.uint8))
    return replace(
        data,
        pixels=images,
        points=data.points[:, KEPT],
        names=list("abcdefgh"),
        boxes=tight_boxes(data.points[:, KEPT]),
    )


@pytest.fixture(scope="module")
def grey_model(faces, device):
    return torchaam.train(in_colour(faces.subset(range(40)), 0), device=device, perturbations=30, adapt=False)


@pytest.fixture(scope="module")
def colour_model(faces, device):
    return torchaam.train(in_colour(faces.subset(range(40)), 0), device=device, perturbations=30)


def test_colour_is_used_where_it_helps(colour_model, grey_model, test_faces):
    data = in_colour(test_faces, 1)
    assert colour_model.cascade.mix is not None and grey_model.cascade.mix is None
    assert misses(colour_model, data).mean() < 0.5 * misses(grey_model, data).mean()


def test_a_colour_model_fits_grey_and_deep_copies(colour_model, grey_model, test_faces, tmp_path, device):
    data = in_colour(test_faces, 1)
    colour_model.save(tmp_path / "model.safetensors")
    aam, expected = (
        torchaam.AAM.load(tmp_path / "model.safetensors", device),
        colour_model.fit(data.images, data.boxes).points,
    )
    assert_close(
        aam.fit([image.astype(np.uint16) * 16 for image in data.images], data.boxes).points,
        expected,
        atol=0.02,
        rtol=0,
    )
    batch = torch.from_numpy(np.stack(data.images)).movedim(3, 1).to(device)
    assert (aam.cascade(batch, data.boxes.to(device))[0] - expected).norm(dim=2).quantile(0.99) < 0.05
    greys = [to_pixels(image) for image in data.images]
    as_colour = aam.fit([np.dstack([image] * 3) for image in greys], data.boxes).points
    gaps = (aam.fit(greys, data.boxes).points - as_colour).norm(dim=2)
    assert gaps.quantile(0.9) < 0.005 and gaps.max() < 0.2  # a poor fit magnifies rounding a thousandfold
    grey = replace(data, pixels=greys)
    assert misses(aam, grey).mean() < 1.3 * misses(grey_model, grey).mean()


def test_colour_that_says_nothing_is_not_tried(faces):
    tints = np.random.default_rng(0).uniform(0.6, 1, (len(faces), 3))
    tinted = [(image[..., None] * tint).astype(np.uint8) for image, tint in zip(faces.images, tints)]
    assert promising_mix(Cutter(faces)) is None
    assert promising_mix(Cutter(replace(faces, pixels=tinted))) is None


def test_harder_copies_keep_their_points_on_the_object():
    image, points = np.zeros((120, 160, 3), np.uint8), torch.tensor([[[40.0, 30], [120, 40], [80, 100]]])
    image[26:35, 36:45] = 255
    _, copies, shapes = degraded([image], points, 30, seed=0)
    assert len({copy.tobytes() for copy in copies}) > 15 and {copy.ndim for copy in copies} == {2, 3}
    for copy, shape in list(zip(copies, shapes)):
        weights = to_pixels(copy).astype(float)
        if weights.sum() > 0.6 * 81 * 255 and (
            weights.shape != (120, 160) or not np.isin(weights, (0, 255)).all()
        ):
            centre = [np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]]
            np.testing.assert_allclose(centre, shape[0], atol=0.3)


def test_of_two_objects_the_search_takes_the_one_of_the_usual_size(aam, test_faces):
    for usual, other in zip(test_faces.images[:6], test_faces.images[6:]):
        image = usual.copy()
        image[:56, :56] = np.array(Image.fromarray(other).resize((56, 56)))
        assert aam.fit(image).pose[0, 0] > 60


def test_the_held_out_error_foretells_the_true_one(aam, test_faces):
    sizes = aam.fit(test_faces.images, test_faces.boxes).pose[:, :1].cpu()
    assert 0.75 < aam.held_out_error.mean().cpu() / (misses(aam, test_faces) / sizes).mean() < 1.5
