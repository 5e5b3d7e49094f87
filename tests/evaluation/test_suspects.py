from dataclasses import replace
from itertools import combinations

import pytest
import torch

import torchaam
from torchaam.evaluation.suspects import rank_suspects


def swapped(data, pairs):
    points = data.points.clone()
    for row, (first, second) in pairs.items():
        points[row, [first, second]] = points[row, [second, first]]
    return replace(data, points=points)


def assert_found(data, predicted, pairs):
    assert {each.row: each.landmarks for each in rank_suspects(data, predicted)[: len(pairs)]} == pairs


@pytest.fixture(scope="module")
def predicted(aam, test_faces):
    return aam.fit(test_faces.images, boxes=test_faces.boxes).points


def test_swaps_rank_first_after_training_on_them(faces, device):
    pairs = {4: (36, 45), 17: (48, 49), 33: (7, 8)}
    data = swapped(faces, pairs)
    assert_found(data, torchaam.cross_validate(data, "fast", folds=2, device=device).points, pairs)


def test_swaps_in_wings_rank_first(real_sets, device):
    wings = torchaam.load_dataset(real_sets / "wings" / "train")
    nearest = dict.fromkeys((2, 19, 31), (8, 9))
    data = swapped(wings, nearest)
    fits = torchaam.cross_validate(data, folds=3, start="perturbed", device=device).points
    assert_found(data, fits, nearest)
    for pair in combinations(range(12), 2):
        pairs = dict.fromkeys((0, 11, 25), pair)
        assert_found(swapped(wings, pairs), fits, pairs)


def test_each_kind_of_mistake_is_named(test_faces, predicted):
    data, fits = swapped(test_faces, {1: (30, 57)}), predicted.clone()
    data.points[2, :, 1] = 191 - data.points[2, :, 1]
    data.points[3, :, 0] = 191 - data.points[3, :, 0]
    data.points[4, 30, 0] += 25
    data.points[5] += 20
    data.points[[1, 2, 7], 10:14] = torch.nan
    fits[6] = torch.nan
    suspects = rank_suspects(data, fits)
    reasons = {each.row: each.reason for each in suspects}
    words = {1: "swapped", 2: "y axis", 3: "left and right", 4: data.names[30], 5: "most labels", 6: "no fit"}
    for row, word in words.items():
        assert word in reasons[row]
    assert 7 not in reasons
    assert {each.row for each in suspects[:3]} == {1, 2, 3}


def test_right_labels_are_not_accused(test_faces, predicted):
    assert all(each.score < 1 for each in rank_suspects(test_faces, predicted))
    assert rank_suspects(test_faces, test_faces.points) == []
