import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from scipy.ndimage import uniform_filter

import torchaam
from tests.pictures.support import SHAPE, bent, brightness_at, dataset, dotted, photograph, turning
from torchaam import Aligner, InputError, Picture, morph, save_animation
from torchaam.pictures import animation


@pytest.fixture(scope="module")
def pictures():
    aligner = Aligner(dataset(*map(bent, range(3))))
    return [aligner.align(row) for row in range(3)]


def flat(value, dtype=np.uint8, shape=(40, 50)):
    return Picture(np.full(shape, value, dtype), torch.tensor(SHAPE / 4 + 20).float())


def test_a_morph_passes_through_its_pictures_and_carries_the_landmarks(pictures):
    frames = list(morph(iter(pictures), 5))
    assert len(frames) == 9
    for frame, picture in zip(frames[::4], pictures, strict=True):
        np.testing.assert_array_equal(frame.pixels, picture.pixels)
    torch.testing.assert_close(frames[1].points, pictures[0].points.lerp(pictures[1].points, 0.25))
    assert min(brightness_at(frame).min() for frame in frames) > 240


def test_landmarks_that_cross_or_are_missing_leave_the_ends_exact_and_make_no_jump():
    first, second = SHAPE + 80, SHAPE + 80
    second[6], first[0] = (118, 90), np.nan  # through the hull, so that triangles fold over
    image = photograph(turning(), side=160)[0][:, :160]
    pair = [Picture(image, torch.tensor(first)), Picture(dotted(second), torch.tensor(second))]
    frames = list(morph(pair, 30))
    np.testing.assert_array_equal(frames[0].pixels, image)
    np.testing.assert_array_equal(frames[-1].pixels[..., 1], pair[1].pixels)
    steps = np.abs(np.diff([frame.pixels.astype(float) for frame in frames], axis=0)).mean((1, 2, 3))
    assert steps.max() < 1.3 * np.median(steps)
    assert frames[9].points.isnan().any(1).tolist() == [True] + [False] * 6


def test_colours_fade_evenly_also_from_8_to_16_bits():
    assert [frame.pixels[9, 9] for frame in morph([flat(0), flat(200)], 5)] == [0, 50, 100, 150, 200]
    assert [frame.pixels[9, 9] for frame in morph([flat(255), flat(1, np.uint16)], 3)] == [65535, 32768, 1]


def test_mistakes_are_named(pictures, tmp_path, monkeypatch):
    for given, frames, message in (
        (pictures, 1, "frames=1"),
        (pictures[:1], 5, "two or more"),
        ([pictures[0], flat(0)], 5, "differ in size"),
        ([each.pixels for each in pictures], 5, "not ndarray"),
    ):
        with pytest.raises(InputError, match=message):
            list(morph(given, frames))
    monkeypatch.setattr(animation, "MOST_GIF_PIXELS", 5000)
    for name, frames, rate, message in (
        ("a.png", [flat(0)], 25, "must end in"),
        ("a.gif", [], 25, "no frames"),
        ("a.gif", [flat(0)], 60, "rate=60"),
        ("a.gif", [flat(0), flat(0, shape=(9, 9))], 25, "one size"),
        ("a.gif", [flat(0)] * 3, 25, "write an mp4"),
    ):
        with pytest.raises(InputError, match=message):
            save_animation(tmp_path / name, frames, rate)
    assert not list(tmp_path.iterdir())


def test_a_gif_has_the_colours_and_the_rate(tmp_path):
    frames = [flat(0)._replace(pixels=photograph(turning(1, 30 * n), side=64)[0]) for n in range(6)]
    save_animation(tmp_path / "a.gif", frames, rate=30)
    with Image.open(tmp_path / "a.gif") as gif:
        read = [
            (np.asarray(each.convert("RGB")), each.info["duration"]) for each in ImageSequence.Iterator(gif)
        ]
    assert sum(duration for _, duration in read) == 200
    for (pixels, _), frame in zip(read, frames, strict=True):
        error = uniform_filter(pixels.astype(float) - frame.pixels, (4, 4, 1))  # the eye averages dithering
        assert np.abs(error).mean() < 4


def test_a_video_of_deep_frames_keeps_their_order_of_brightness(tmp_path):
    pytest.importorskip("av")
    ramp = np.tile(np.linspace(1000, 3000, 51), (41, 1))
    frames = [flat(0)._replace(pixels=(ramp - 300 * n).astype(np.uint16)) for n in range(3)]
    save_animation(tmp_path / "a.mp4", frames)
    middles = [frame.image[20, 25, 0] for frame in torchaam.read_frames(tmp_path / "a.mp4")]
    np.testing.assert_allclose(middles, [128, 89, 51], atol=4)
