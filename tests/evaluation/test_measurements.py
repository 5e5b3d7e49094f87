"""Measurements against values that are worked out by hand, and their errors against simulated ones."""

import copy
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from torchaam import Dataset, InputError, Measurements, score, write_report
from torchaam.evaluation.measurements.agreement import Agreement
from torchaam.model.pins import error_covariance
from torchaam.ops.similarity import align, turn

# A 3-4-5 triangle with its right angle at o, the fourth corner of its rectangle, and a point above it.
CORNERS = {"o": [10, 20], "x": [14, 20], "y": [10, 23], "far": [14, 23], "up": [12, 18]}
SLOPE = math.degrees(math.atan(3 / 4))
KNOWN = {
    "side_px": ({"distance": ["x", "y"]}, 5),
    "path_px": ({"distance": ["o", "x", "far", "o"]}, 12),
    "height_px": ({"distance": ["o", ["x", "y"]]}, 2.4),
    "beyond_px": ({"distance": ["far", ["y", "o"]]}, 4),
    "left_px": ({"signed_distance": ["up", ["o", "x"]]}, 2),
    "right_px": ({"signed_distance": ["y", ["o", "x"]]}, -3),
    "outside_px": ({"signed_distance": ["up", ["x", "o"]], "away_from": "y"}, 2),
    "along_px": ({"projection": [["x", "y"], ["o", "x"]]}, -4),
    "corner_deg": ({"angle": ["y", "o", "x"]}, 90),
    "lines_deg": ({"angle": [["o", "x"], ["x", "y"]]}, 180 - SLOPE),
    "turn_deg": ({"signed_angle": ["x", "o", "far"]}, SLOPE),
    "back_deg": ({"signed_angle": [["o", "far"], ["y", "far"]]}, -SLOPE),
    "away_deg": ({"signed_angle": ["x", "o", "far"], "away_from": "up"}, -SLOPE),
    "heading_deg": ({"direction": ["o", "up"]}, -45),
    "house_px2": ({"area": ["o", "y", "far", "x", "up"]}, 16),
    "dented_px2": ({"area": ["o", "centre", "x", "far", "y"]}, 9),
    "sides_ratio": ({"ratio": [["o", "y"], ["o", "x"]]}, 0.75),
    "named_ratio": ({"ratio": ["dented", "house"]}, 9 / 16),
    "rest_deg": ({"difference": ["corner", "turn"]}, 90 - SLOPE),
    "round_deg": ({"sum": ["lines", "corner", "turn"]}, -90),
}


def measuring(names, landmarks=None):
    definitions = {title.rpartition("_")[0]: entry for title, (entry, _) in KNOWN.items()}
    return Measurements({"landmarks": (landmarks or {}) | {"centre": ["o", "far"]}} | definitions, names)


def labelled(points, **more):
    points = torch.as_tensor(points, dtype=torch.float64)
    return Dataset([f"{row}.png" for row in range(len(points))], points, list(CORNERS), **more)


def values_of(points, **more):
    return measuring(list(CORNERS)).of_labels(labelled(points, **more))


def test_every_kind_gives_its_known_value():
    found = {title: value.item() for title, value in values_of([[*CORNERS.values()]]).items()}
    assert found == pytest.approx({title: value for title, (_, value) in KNOWN.items()})


def test_only_a_direction_and_a_free_sign_depend_on_how_the_object_lies():
    points = torch.randn(20, 5, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 30
    turn = torch.tensor([[0.6, 0.8], [-0.8, 0.6]], dtype=torch.float64)
    plain, turned, mirrored = map(values_of, (points, points @ turn + 50, points.flip(2)))
    for title in plain.keys() - {"heading_deg"}:
        torch.testing.assert_close(turned[title], plain[title])
        sign = -1 if title in ("left_px", "right_px", "turn_deg", "back_deg") else 1
        if title not in ("rest_deg", "round_deg"):
            torch.testing.assert_close(mirrored[title], sign * plain[title])


def test_a_scale_gives_millimetres_and_unequal_spacing_the_true_angles():
    points, nothing = torch.tensor([[*CORNERS.values()]] * 3).double(), [math.nan] * 2
    points[1] /= torch.tensor([0.5, 0.25])
    scale, spacing = torch.tensor([2, *nothing]), torch.tensor([nothing, [0.5, 0.25], nothing])
    found = values_of(points, scale=scale, spacing=spacing)
    for title, (_, value) in KNOWN.items():
        power = {"px": 1, "px2": 2}.get(title.rpartition("_")[2], 0)
        expected = [value * 2**power, value, math.nan if power else value]
        assert found[title.replace("px", "mm")].tolist() == pytest.approx(expected, nan_ok=True)


def test_labels_in_another_order_are_refused():
    with pytest.raises(InputError, match="another order"):
        measuring(sorted(CORNERS)).of_labels(labelled([[*CORNERS.values()]]))


def test_a_missing_landmark_or_a_line_of_no_length_blanks_only_what_needs_it():
    found = values_of(
        [[*(CORNERS | change).values()] for change in ({"up": [math.nan] * 2}, {"x": CORNERS["o"]})]
    )
    blank = [{title.rpartition("_")[0] for title in found if found[title][row].isnan()} for row in range(2)]
    assert blank[0] == {"left", "outside", "away", "heading", "house", "named"}
    assert {"corner", "sides", "right"} <= blank[1] and not {"side", "house"} & blank[1]


@pytest.mark.parametrize("scale", [None, [[0.5, 0.2]]])
def test_expected_errors_are_those_of_simulated_fits(aam, test_faces, scale):
    """Landmarks are drawn many times, with the sizes, directions and correlations of the model's errors."""
    generator, count = torch.Generator().manual_seed(0), 20_000
    measurements = measuring(aam.names, dict(zip(CORNERS, [36, 37, 48, 11, 24])))
    points, expected = test_faces.points[:1].double(), 0.05 + 0.05 * torch.rand(1, 68, generator=generator)
    points = turn(points, torch.tensor([0.6, 0.8]))
    with torch.inference_mode():
        told = measurements.of_fits(aam, SimpleNamespace(points=points, expected_error=expected), scale)
    covariance = aam.cascade.error_covariance.among().cpu().double()
    noise = torch.linalg.cholesky(covariance) @ torch.randn(count, 68, 2, generator=generator).double()
    a, b = aam.cascade.error_covariance.elongation.cpu().double().T
    noise = (torch.stack([1 + a, b, b, 1 - a], 1).view(68, 2, 2) @ noise[..., None])[..., 0]
    noise = turn(noise, align(aam.shape.mean.cpu().double(), points[0]))
    noise *= (expected[0] / noise.norm(dim=2).mean(0))[:, None]
    spacing = None if scale is None else torch.tensor(scale).expand(count, 2)
    drawn = measurements.of_labels(Dataset([None] * count, points + noise, aam.names, spacing=spacing))
    for title, values in drawn.items():
        true = (values - told[title]).abs().mean().item()
        assert told[f"{title}_expected_error"].item() == pytest.approx(true, rel=0.03), title


def test_training_notices_that_a_landmark_errs_along_its_edge():
    errors = torch.randn(2000, 3, 2, generator=torch.Generator().manual_seed(0))
    errors[:, 1] = turn(errors[:, 1] * torch.tensor([1, 0.2]), torch.tensor([1.0, 1.0]))
    elongation = error_covariance(torch.eye(3, 2), errors, 2000).elongation
    assert elongation[[0, 2]].abs().max() < 0.05 and abs(elongation[1, 0]) < 0.05 < 0.35 < elongation[1, 1]


def test_errors_stay_sensible_on_a_line_far_off_and_with_no_fit(aam):
    points = torch.zeros(3, 68, 2).index_put_((torch.tensor(2),), torch.tensor(math.nan))
    points[..., 0] += torch.arange(68)
    fit = SimpleNamespace(
        points=points, expected_error=torch.tensor([[0.1], [500], [math.nan]]).expand(3, 68)
    )
    measurements = Measurements({"off": {"distance": [5, [0, 9]]}, "bend": {"angle": [5, 0, 9]}}, aam.names)
    found = measurements.of_fits(aam, fit)
    assert found["off_px"][0] == found["bend_deg"][0] == 0 and found["off_px_expected_error"][0] > 0.01
    assert found["bend_deg_expected_error"][1] == 90 and all(column[2].isnan() for column in found.values())
    assert all(len(column) == 0 for column in measurements.of_fits(aam, aam.fit([])).values())
    with pytest.raises(InputError, match="scale must be above 0"):
        measurements.of_fits(aam, fit, [1, 2])


def figures_of(labels, fits, **options):
    values = [torch.as_tensor(each, dtype=torch.float64) for each in (labels, fits, [1] * len(fits))]
    summary = Agreement("a", "deg", *values, **options).summary()
    return {name: figure["value"] for name, figure in summary.items()}


def test_agreement_is_that_of_an_analysis_of_variance():
    random = np.random.default_rng(0)
    table = random.normal(80, 4, (30, 1)) + random.normal([0, 1.5], 2, (30, 2))
    rows, columns = 2 * table.mean(1).var(ddof=1), 30 * table.mean(0).var(ddof=1)
    residual = ((table - table.mean(1, keepdims=True) - table.mean(0) + table.mean()) ** 2).sum() / 29
    gaps = table[:, 1] - table[:, 0]
    assert figures_of([*table[:, 0], math.nan, 3], [*table[:, 1], 3, math.nan]) == pytest.approx(
        {
            "bias": gaps.mean(),
            "mean_absolute_error": abs(gaps).mean(),
            "expected_error": 1,
            "lower_limit": gaps.mean() - 1.96 * gaps.std(ddof=1),
            "upper_limit": gaps.mean() + 1.96 * gaps.std(ddof=1),
            "icc": (rows - residual) / (rows + residual + 2 * (columns - residual) / 30),
            "compared": 30,
        }
    )


def test_directions_agree_across_the_half_turn():
    across = figures_of([179, -178, 170, -170], [-179, 178, 171, -173], is_circular=True)
    assert across == pytest.approx(figures_of([-1, 2, -10, 10], [1, -2, -9, 7]))


@pytest.mark.filterwarnings("error")
def test_too_few_objects_give_no_figures():
    one, none = figures_of([1], [3]), figures_of([math.nan], [3])
    assert (one["bias"], one["upper_limit"], one["icc"]) == (2, None, None)
    assert set(none.values()) == {None, 0}


def test_the_report_keeps_names_as_text_and_bears_missing_labels(aam, test_faces, tmp_path):
    data = test_faces.subset(range(3))
    data = replace(data, points=data.points.index_fill(1, torch.tensor([8]), math.nan))
    definitions = {"<b>$x^$": {"distance": [36, 45]}, "chin": {"angle": [7, 8, 9]}}
    fit, small = aam.fit(data.images, data.boxes), copy.deepcopy(aam)
    del small.cascade.stages[:]  # their pictures take long to draw
    agreement = Measurements(definitions, aam.names).agreement(aam, fit, data)
    page = write_report(tmp_path, small, data, fit, score(fit.points, data), agreement=agreement)[0]
    section = page.read_text("utf-8").partition('id="measurements"')[2].partition("</section>")[0]
    assert "<td>&lt;b&gt;$x^$</td>" in section and section.count("<img") == 2 and "– to –" in section
