"""Fits of labelled objects: where they start, how found objects meet their labels, and the learning curve."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from torchaam import Dataset, InputError
from torchaam.evaluation.fits import fit_labelled, in_order
from torchaam.evaluation.learning import LearningCurve
from torchaam.ops.boxes import tight_boxes
from torchaam.training import learning
from torchaam.training.starts import chosen_start


def test_boxes_that_only_enclose_the_labels_count_as_none(test_faces):
    starts = [
        chosen_start(replace(test_faces, boxes=boxes), "auto")
        for boxes in (test_faces.boxes, None, tight_boxes(test_faces.points).round())
    ]
    assert starts == ["boxes", "search", "search"]


def test_each_label_of_a_crowded_image_gets_its_own_object_or_none(aam, test_faces):
    first, second, third = test_faces.pixels[:3]
    blank, points = np.full_like(first, 128), test_faces.points
    crowd, step = np.hstack([first, second, blank]), torch.tensor([first.shape[1], 0])
    labels = torch.stack([points[1] + step, points[2], points[3] + 2 * step, points[0], *points[[3, 2]]])
    labels[0, :30] = torch.nan
    names = ["crowd", "alone", "crowd", "crowd", "empty", "empty"]
    data = Dataset(names, labels, test_faces.names, pixels=[crowd, third, crowd, crowd, blank, blank])
    fits = fit_labelled(aam, data, None)
    errors = (fits.points - labels).norm(dim=2).nanmean(1)
    assert (errors[[0, 1, 3]] < 3).all() and fits.points[[2, 4, 5]].isnan().all()
    assert (fits.confidence > 0).tolist() == [True, True, False, True, False, False]


def test_folds_whose_models_have_different_numbers_of_stages_are_joined(aam, test_faces):
    first, second = (fit_labelled(aam, test_faces.subset([n]), test_faces.boxes[[n]]) for n in (0, 1))
    joined = in_order([([1], second._replace(steps=second.steps[:, :-1])), ([0], first)])
    assert torch.equal(joined.points, torch.cat([first.points, second.points]))
    assert torch.equal(joined.steps[1, -1], second.steps[0, -2]) and torch.equal(
        joined.steps[0], first.steps[0]
    )


@pytest.mark.parametrize(
    ("kept", "noise", "words"), [(0.8, 0.05, "should help"), (0.98, 0.05, "help little"), (0.9, 2, "to tell")]
)
def test_a_planted_gain_is_recovered_and_judged(test_faces, kept, noise, words):
    luck = (noise * torch.randn(3, 24, generator=torch.Generator().manual_seed(0))).exp()
    misses = kept ** torch.tensor([0, 1, 3])[:, None] * luck
    curve = LearningCurve([10, 20, 80], test_faces, test_faces.points + misses[..., None, None])
    gain, least, most = curve.gain()
    assert least < 100 * (1 - kept) < most and least < gain < most
    assert words in curve.verdict()


@pytest.fixture
def trained_on(aam, monkeypatch):
    """The groups of each training, which returns the shared model unless it has only one group."""
    calls = []

    def train(data):
        if len(set(data.groups)) == 1:
            raise InputError("too few")
        calls.append(set(data.groups))
        return aam

    monkeypatch.setattr(learning, "train", train)
    return calls


def test_the_smaller_models_never_see_a_group_that_they_are_tested_on(faces, trained_on):
    data = replace(faces, groups=[f"person {row % 20}" for row in range(80)])
    curve = learning.learning_curve(data, 64, data, data.points, data.boxes)
    assert curve.counts == [16, 32, 64] and len(curve.data) == 48
    assert trained_on[0] < trained_on[1] and trained_on[1].isdisjoint(curve.data.groups)
    assert torch.equal(curve.points[-1], curve.data.points)
    assert (curve.points[0] - curve.data.points).norm(dim=2).mean() < 2


@pytest.mark.parametrize(("people", "count"), [(2, 12), (3, 16)])
def test_too_few_groups_give_no_curve(test_faces, trained_on, people, count):
    data = replace(test_faces, groups=[f"person {row % people}" for row in range(24)])
    assert learning.learning_curve(data, count, data, data.points, data.boxes) is None
