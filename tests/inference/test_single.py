"""The quick way for one image and one start, against the general way."""

import copy

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import torchaam
from torchaam import InputError
from torchaam.data.images import to_pixels


def tinted(grey):
    return np.stack([grey, grey // 2, grey // 3 + 40], 2)


def enlarged(grey, times):
    return grey.repeat(times, 0).repeat(times, 1)


# How an image is given, and how many times larger it is then.
KINDS = {
    "grey": (lambda grey: grey, 1),
    "colour": (tinted, 1),
    "float": (lambda grey: grey / 255, 1),
    "tensor": (lambda grey: torch.from_numpy(tinted(grey)).permute(2, 0, 1), 1),
    "pillow": (lambda grey: Image.fromarray(tinted(grey)), 1),
    "cut": (lambda grey: tinted(np.pad(grey, ((0, 400), (0, 400))))[:, :-1], 1),
    "shrunk": (lambda grey: tinted(enlarged(grey, 10))[..., ::-1], 10),
}


@pytest.mark.parametrize(
    ("model", "kind", "mix"),
    [*(("aam", kind, None) for kind in KINDS), ("hybrid", "grey", None), ("aam", "shrunk", [0.2, 0.1, 0.6])],
)
def test_one_image_and_start_give_what_a_batch_does(
    request, model, kind, mix, test_faces, device, monkeypatch
):
    aam, (convert, times) = copy.deepcopy(request.getfixturevalue(model)).cpu(), KINDS[kind]
    aam.cascade.mix = mix
    images, boxes = [convert(each) for each in test_faces.images[:3]], test_faces.boxes[:3] * times
    starts = test_faces.points[:3] * times + 1
    from_boxes, from_points = aam.fit(images, boxes), aam.fit(images, points=starts)
    monkeypatch.setattr(torchaam.inference.aam, "checked_request", None)  # the general way is closed
    for row, (image, box, start) in enumerate(zip(images, boxes, starts)):
        one = aam.fit([image], [box.tolist()]) if row or kind == "tensor" else aam.fit(image, box)
        again = aam.fit([image], points=start[None] if row else start.numpy())
        for name in ("points", "steps", "expected_error", "likelihood"):
            assert getattr(one, name).equal(getattr(from_boxes, name)[row : row + 1])
            assert_close(
                getattr(again, name), getattr(from_points, name)[row : row + 1], atol=0.02, rtol=0.01
            )
        assert_close(one.confidence, from_boxes.confidence[row : row + 1])
        assert one.images[0] is image


@pytest.mark.parametrize("order", [1, -1])
def test_colour_arrays_give_just_what_their_grey_does(aam, test_faces, order):
    noise = np.random.default_rng(0).integers(0, 30, (*test_faces.images[0].shape, 3), np.uint8)
    colours = [(tinted(each) // 2 + noise)[..., ::order] for each in test_faces.images[:3]]
    greys, boxes = [to_pixels(each) for each in colours], test_faces.boxes[:3] + 30  # partly outside
    expected, found = aam.fit(greys, boxes), aam.fit([*colours[:2], greys[2]], boxes)
    assert found.steps.equal(expected.steps) and found.texture.equal(expected.texture)
    assert aam.fit(colours[0], boxes[0]).steps.equal(aam.fit(greys[0], boxes[0]).steps)


def test_an_iterator_of_one_image_is_read_once(aam, test_faces):
    image, box = tinted(test_faces.images[0]), test_faces.boxes[:1]
    assert aam.fit(iter([image]), box).points.equal(aam.fit([image], box).points)


def test_an_unreadable_image_is_named(aam, test_faces, tmp_path):
    (path := tmp_path / "torn.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"torn\.png"):
        aam.fit(path, test_faces.boxes[0])
    assert "torn.png" in aam.fit(path, test_faces.boxes[0], skip_unreadable=True).problems[0]
