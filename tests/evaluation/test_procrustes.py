"""The analysis against slow references, scipy, and figures from R."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.interpolate import RBFInterpolator
from scipy.linalg import orthogonal_procrustes

from torchaam import Dataset, InputError, procrustes, write_procrustes
from torchaam.evaluation.procrustes.splines import Spline

RIM = [list(range(3, 11))]


def leaves(count=6):
    """(N, 11, 2): three landmarks and an uneven curve, at all sizes and turns."""
    n = np.arange(count)[:, None]
    along = np.r_[0, 0.3, 0.8, 1.2, 1.9, 2.3, 2.8, np.pi] + np.r_[0, [0.1] * 6, 0] * np.sin(
        3 * n + np.arange(8)
    )
    rim = (2 + 0.2 * np.sin(n)) * np.cos(along) + 1j * (1 + 0.15 * np.cos(2 * n)) * np.sin(along)
    shapes = np.concatenate([[-1.5 - 1j, 1 - 0.8j, 0.2j] + 0.1 * np.exp(1j * n * [1, 2, 5]), rim], 1)
    shapes = shapes * (30 + 4 * n) * np.exp(0.4j * n) + 200 + 210j
    return np.stack([shapes.real, shapes.imag], 2)


def unit(shape):
    centred = shape - shape.mean(0)
    return centred / np.linalg.norm(centred)


def turned(shape, onto):
    return unit(shape) @ orthogonal_procrustes(unit(shape), onto)[0]


def naive_gpa(shapes, mean):
    for _ in range(12):
        shapes = np.array([turned(shape, mean) for shape in shapes])
        mean = unit(shapes.mean(0))
    return shapes, mean


def naive_slide(shape, mean, curve):
    """Bookstein's formula, on the 2P coordinates: y - U (U' B U)^-1 U' B y."""
    count, apart = len(mean), np.linalg.norm(mean[:, None] - mean, axis=2)
    affine = np.c_[np.ones(count), mean]
    whole = np.block([[apart**2 * np.log(apart + np.eye(count)), affine], [affine.T, np.zeros((3, 3))]])
    energy = np.kron(np.linalg.inv(whole)[:count, :count], np.eye(2))
    tangents = np.zeros((count, 2, len(curve) - 2))
    for column, (before, at, after) in enumerate(zip(curve, curve[1:], curve[2:])):
        tangents[at, :, column] = shape[after] - shape[before]
    U = tangents.reshape(2 * count, -1)
    return shape - (U @ np.linalg.solve(U.T @ energy @ U, U.T @ energy @ shape.ravel())).reshape(-1, 2)


@pytest.mark.parametrize("slide", [False, True])
@pytest.mark.parametrize("count", [2, 40])
def test_coordinates_and_components_against_a_slow_reference(count, slide):
    points = leaves(count)
    result = procrustes(points, curves=RIM, slide=slide)
    shapes, mean = naive_gpa(points, unit(points[0]))
    for _ in range(3 * slide):
        shapes, mean = naive_gpa([naive_slide(shape, mean, RIM[0]) for shape in shapes], mean)
    shapes, mean = naive_gpa(shapes, turned(mean, result.mean.numpy()))
    np.testing.assert_allclose(result.coordinates, shapes, atol=2e-6)
    np.testing.assert_allclose(
        result.centroid_size, [np.linalg.norm(p - p.mean(0)) for p in points], rtol=1e-6
    )
    tangent = shapes.reshape(count, -1) @ (np.eye(22) - np.outer(mean, mean))
    left, spread, _ = np.linalg.svd(tangent - tangent.mean(0))
    most = min(count - 1, 3)
    np.testing.assert_allclose(
        result.scores[:, :most].abs(), np.abs(left[:, :most] * spread[:most]), atol=1e-5
    )
    rebuilt = torch.einsum("nk,kpa->npa", result.scores, result.components).flatten(1)
    np.testing.assert_allclose(rebuilt, tangent - tangent.mean(0), atol=1e-5)
    np.testing.assert_allclose(result.variances, result.scores.var(0), atol=1e-12)


@pytest.mark.parametrize(
    ("slide", "deviations", "distances"),
    [
        (False, [0.05831612, 0.03624907, 0.02293406, 0.01642597], [0.07155574, 0.09312209, 0.06139849]),
        (True, [0.04952321, 0.02498909, 0.01700520, 0.01305439], [0.04199848, 0.06590555, 0.06292035]),
    ],
)
def test_figures_from_r(slide, deviations, distances):
    """From these leaves as our .tps and sliders files, by procGPA of R's shapes 1.2.8 and by prcomp.

    They slid three times, by geomorph's functions tangents, Ltemplate and semilandmarks.slide.tangents.BE.
    """
    result = procrustes(leaves(), curves=RIM, slide=slide, scale=0.01)
    np.testing.assert_allclose(result.variances[:4].sqrt(), deviations, atol=1e-6)
    np.testing.assert_allclose(result.distance[:3], distances, atol=1e-6)
    np.testing.assert_allclose(result.centroid_size_mm[:3], [1.557402, 1.900535, 2.054190], atol=1e-5)


def test_the_mean_lies_as_the_specimens_do():
    shape = torch.view_as_complex(torch.from_numpy(leaves(1)[0]))
    points = torch.view_as_real(shape * torch.exp(1j * torch.tensor([[0.5], [0], [-0.5]])))
    np.testing.assert_allclose(procrustes(points).mean, unit(leaves(1)[0]), atol=1e-6)


def test_the_spline_is_scipys():
    mean, target, places = unit(leaves()[0]), unit(leaves()[1]), np.random.default_rng(0).normal(size=(20, 2))
    mean_, target_, places_ = (torch.view_as_complex(torch.from_numpy(a)) for a in (mean, target, places))
    bent = torch.view_as_real(Spline(mean_)(target_, places_))
    np.testing.assert_allclose(bent, RBFInterpolator(mean, target)(places), atol=1e-9)


def test_a_curve_may_end_on_a_landmark():
    """Such twins differ only by noise, which must not drag the curve's next points about."""
    points = leaves(30)
    plain = procrustes(points, curves=RIM, slide=True).coordinates.numpy()
    for noise in (0, 0.3):
        twins = points[:, [3, 10]] + np.random.default_rng(0).normal(0, noise, (30, 2, 2))
        found = procrustes(np.concatenate([points, twins], 1), curves=RIM, slide=True).coordinates.numpy()
        assert max(np.abs(turned(a[:11], b) - b).max() for a, b in zip(found, plain)) < 0.01


def test_missing_points_are_put_where_a_spline_from_the_mean_puts_them():
    points = leaves(200)
    points[0, [2, 6]] = points[1, 4] = points[2, :3] = np.nan
    result = procrustes(points)
    assert result.left_out[:3] == ["", "", "too many missing points"] and result.scores[2].isnan().all()
    assert result.estimated.nonzero().tolist() == [[0, 2], [0, 6], [1, 4]]
    for row in (0, 1):
        known, mean = ~np.isnan(points[row, :, 0]), result.mean.numpy()
        whole = RBFInterpolator(mean[known], points[row, known])(mean)
        np.testing.assert_allclose(result.coordinates[row], turned(whole, mean), atol=1e-4)
        assert result.centroid_size[row] == pytest.approx(np.linalg.norm(whole - whole.mean(0)), rel=1e-4)
    assert procrustes(points, estimate=0).used.sum() == 197 and procrustes(points, estimate=0.3).used.all()


def test_no_specimen_need_be_whole_and_a_landmark_that_none_has_is_left_out():
    points = leaves(22)
    expected = procrustes(points).mean.numpy()
    points[np.arange(22), np.arange(22) % 11] = np.nan
    result = procrustes(np.concatenate([points, np.full((22, 5, 2), np.nan)], 1), curves=RIM)
    assert result.used.all() and result.estimated.sum() == 22 and result.coordinates[:, 11:].isnan().all()
    np.testing.assert_allclose(turned(result.mean[:11].numpy(), expected), expected, atol=0.005)


@pytest.mark.parametrize("rows", [[0], [3, 4, 9], [0, 1, 2, 3, 4]])
def test_mirror_images_are_reflected_to_the_hand_of_most(rows):
    points = leaves(12)
    plain = procrustes(points)
    points[rows, :, 0] *= -1
    result = procrustes(points)
    assert result.mirrored.nonzero()[:, 0].tolist() == rows
    np.testing.assert_allclose(result.distance, plain.distance, atol=1e-6)
    assert procrustes(points, reflect=False).distance[rows].min() > 0.4


@pytest.mark.parametrize("bend", [0, 0.3])
def test_a_body_that_bends_to_either_side_is_not_mirrored(bend):
    along, bends = np.linspace(-1, 1, 7), np.random.default_rng(0).normal(0, bend, (200, 1))
    result = procrustes(np.stack([along + 0 * bends, bends * along**2], 2), curves=[range(7)], slide=True)
    assert not result.mirrored.any() and result.coordinates.isfinite().all()


def test_outliers_are_judged_within_their_group():
    points = leaves(1) + np.random.default_rng(0).uniform(-0.3, 0.3, (60, 11, 2))
    points[50:, 0] += 20  # another species
    points[7, 2] += 9
    assert procrustes(points).outlier[50:].all()
    groups = ["a"] * 50 + ["b"] * 10
    result = procrustes(points, groups=groups)
    assert result.ranked_outliers()[0] == 7 and result.farthest[7] == 2 and result.outlier[50:].sum() < 2
    without = procrustes(points, groups=groups, keep_outliers=False)
    assert without.left_out[7] == "outlier" and without.outlier.equal(result.outlier)
    assert without.mean.equal(procrustes(points[~result.outlier.numpy()]).mean)


def test_doubtful_fits_are_left_out(aam, test_faces):
    fit = aam.fit(test_faces.images[:5], boxes=test_faces.boxes[:5])
    fit.confidence = torch.tensor([1, 0.1, 1, 1, 1])
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        result = procrustes(each)
        assert result.left_out == ["", "doubtful fit", "", "", ""]
        assert result.mean.equal(procrustes(fit.points[[0, 2, 3, 4]]).mean)
    assert procrustes(fit, keep_doubtful=True).used.all()


@pytest.mark.parametrize(
    ("points", "options", "words"),
    [
        (leaves()[0], {}, r"\(N, P, 2\)"),
        (leaves()[:0], {}, "there are 0"),
        (leaves(1), {}, "there are 1$"),
        (leaves(2) * [[[1]], [[0]]], {}, "there are 1; no shape: 1"),
        (leaves(), {"slide": True}, "no curves"),
        (leaves(), {"groups": ["a"]}, "each of 6"),
        (leaves(), {"scale": -1}, "above 0"),
        (leaves(), {"curves": [[0, 1, 99]]}, "0 to 10"),
        (leaves(), {"estimate": 2}, "from 0 to 1"),
    ],
)
def test_bad_arguments(points, options, words):
    with pytest.raises(InputError, match=words):
        procrustes(points, **options)


def test_the_tables_hold_the_result_and_names_stay_text(tmp_path):
    points = leaves(24)
    points[5, 1] += 90
    points[6] = np.nan
    names, groups = [f"=<i>nan{row}" for row in range(24)], ["$\\x$ <i>", "_b"] * 12
    data = Dataset(list(map(Path, names)), torch.from_numpy(points), [f"<i>{n}" for n in range(11)])
    result = procrustes(data, groups=groups, scale=0.5)
    page, *tables, _, _ = write_procrustes(tmp_path, result)
    assert "<i>" not in page.read_text() and "1. =&lt;i&gt;nan5" in page.read_text()
    specimens, components, means, outliers = (
        list(csv.DictReader(t.read_text().splitlines())) for t in tables
    )
    assert [row["image"] for row in specimens] == [f"'{name}" for name in names]
    for title, expected in (
        ("procrustes_y4", result.coordinates[:, 4, 1]),
        ("pc2", result.scores[:, 1]),
        ("centroid_size_mm", result.centroid_size / 2),
    ):
        np.testing.assert_allclose([float(row[title] or "nan") for row in specimens], expected, rtol=1e-6)
    assert specimens[6]["left_out"] == "no shape" and float(components[-1]["cumulative"]) == pytest.approx(1)
    assert [row["specimens"] for row in means] == ["23", "11", "12"]
    assert float(means[0]["procrustes_x3"]) == pytest.approx(result.mean[3, 0].item(), rel=1e-6)
    assert (outliers[0]["row"], outliers[0]["farthest"]) == ("5", "<i>1")


def test_specimens_of_one_shape(tmp_path):
    result = procrustes(leaves(1)[:, :3].repeat(3, 0))
    assert not len(result.variances) and not result.outlier.any()
    assert all(file.stat().st_size for file in write_procrustes(tmp_path, result))


@pytest.mark.parametrize("axis", [(-1, 1), (1, -1)])
def test_the_mean_lies_as_the_specimens_that_are_not_reflected(axis):
    shapes = leaves(1) + np.random.default_rng(0).normal(0, 1, (6, 11, 2))
    shapes[3:] *= axis  # as many left wings as right ones
    result = procrustes(shapes)
    assert result.mirrored.tolist() == [False] * 3 + [True] * 3
    np.testing.assert_allclose(result.mean, unit(leaves(1)[0]), atol=0.01)


def test_leaving_out_outliers_does_not_change_which_hand_is_reflected():
    shapes = leaves(1) + np.random.default_rng(0).normal(0, 0.5, (15, 11, 2))
    shapes[:2, 0] += 12  # without these two, the other hand is the more common
    shapes[8:] *= (-1, 1)
    result = procrustes(shapes, keep_outliers=False)
    assert result.outlier[:2].all() and result.mirrored.tolist() == [False] * 8 + [True] * 7


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_points_keep_their_double_precision(kind):
    far = procrustes(kind(leaves() + 1e7))  # as in a map's coordinates
    np.testing.assert_allclose(far.coordinates, procrustes(leaves()).coordinates, atol=1e-8)
