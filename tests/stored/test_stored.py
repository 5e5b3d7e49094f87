"""Files that releases have saved keep opening. They hold every kind of part, trained on generated faces."""

from pathlib import Path

import pytest
import torch

from torchaam import AAM, Measurements
from torchaam.model.file.schema import VERSION

HERE = Path(__file__).parent
BOX = [54, 47, 133, 123]
POINTS = [[73.751, 56.266], [124.078, 66.553], [95.903, 79.585], [76.659, 92.87], [108.203, 99.234]]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_model_opens_and_fits_as_it_did(version, device):
    aam = AAM.load(HERE / f"format{version}.safetensors", device=device)
    fit = aam.fit(HERE / "face.png", boxes=BOX)
    torch.testing.assert_close(fit.points[0].cpu(), torch.tensor(POINTS), atol=0.05, rtol=0)
    assert fit.confidence.item() == pytest.approx(0.9997, abs=0.01)
    assert fit.expected_error.mean().item() == pytest.approx(0.470, rel=0.05)
    assert fit.likelihood.min() > 0.9 and aam.lines == []
    assert fit.texture[0].tolist() == pytest.approx([-7.34, -0.11, 0.69], abs=0.1)
    assert (aam.fit(HERE / "face.png").points - fit.points).abs().max() < 1
    assert aam.names == [
        "right_eye_outer",
        "left_eye_outer",
        "nose_tip",
        "right_mouth_corner",
        "left_mouth_corner",
    ]


@pytest.mark.parametrize(
    ("name", "points", "expected_error"),
    [
        ("deep", [[73.85, 56.46], [124, 66], [96.34, 79.48], [76.42, 93.24], [108.42, 99.21]], 0.4645),
        ("flexible", [[73, 56.58], [123.43, 66.38], [94.98, 79.33], [76.4, 93.61], [108.01, 99.06]], 1.161),
    ],
)
def test_the_parts_that_came_with_format_2(name, points, expected_error, device):
    """The first has a tiny, random backbone of each kind; the second, probes and a colour mix."""
    fit = AAM.load(HERE / f"format2-{name}.safetensors", device).fit(HERE / "face.png", [74, 56, 124, 99])
    torch.testing.assert_close(fit.points[0].cpu(), torch.tensor(points), atol=0.05, rtol=0)
    assert fit.ok.all() and fit.expected_error.mean().item() == pytest.approx(expected_error, rel=0.05)


def test_the_parts_that_came_with_format_3(device):
    """Lines, a learnt likelihood, and a patch stage whose votes are gated."""
    aam = AAM.load(HERE / "format3.safetensors", device)
    fit = aam.fit(HERE / "face.png", [74, 56, 124, 99])
    points = [[73.79, 56.48], [124.83, 66.52], [96.13, 79.66], [76.93, 93.35], [108.27, 99.63]]
    torch.testing.assert_close(fit.points[0].cpu(), torch.tensor(points), atol=0.05, rtol=0)
    assert fit.likelihood[0].logit().tolist() == pytest.approx([3.87, 3.8, 5.83, 7.63, 8.91], abs=0.2)
    assert fit.ok.all() and fit.expected_error.mean().item() == pytest.approx(0.857, rel=0.05)
    assert aam.lines == [[0, 1], [3, 4]]


def test_the_parts_that_came_with_format_4(device):
    """A curve, low-rank predictors, the errors' factors and directions, and the prior on tones."""
    aam = AAM.load(HERE / "format4.safetensors", device)
    fit = aam.fit(HERE / "face.png")
    points = [[73.33, 56.78], [122.81, 66.22], [94.18, 79.29], [76.54, 92.57], [108.44, 98.35]]
    torch.testing.assert_close(fit.points[0].cpu(), torch.tensor(points), atol=0.05, rtol=0)
    assert fit.likelihood[0].logit().tolist() == pytest.approx([3.54, 3.76, 5.92, 7.71, 7.49], abs=0.2)
    span = Measurements({"span": {"distance": [0, 1]}}, aam.names).of_fits(aam, fit)
    assert span["span_px_expected_error"].item() == pytest.approx(1.083, rel=0.02)
    assert aam.detector.tone_prior[0].tolist() == pytest.approx([0.374, -0.225], abs=0.001)
    assert aam.curves == [[0, 2, 1]]


def test_every_format_has_a_stored_file():
    assert all((HERE / f"format{version}.safetensors").exists() for version in range(1, VERSION + 1))
