"""Keeping some of the landmarks: all that refers to them follows."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from torchaam import Dataset, InputError, Measurements, load_dataset, write_dataset
from torchaam.cli.datasets import in_model_order
from torchaam.cli.main import main
from torchaam.evaluation.metrics import score
from torchaam.training.samples.symmetry import given_order

NAMES = ["toy", "left", "right", "nose", "back", "tail"]
POINTS = np.array([[90, 90], [10, 20], [30, 20], [20, 5], [21, 40], [23, 70]], float)


@pytest.fixture
def labels(tmp_path):
    """Two objects. The second has only its first three landmarks."""
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path in paths:
        Image.new("L", (100, 100)).save(path)
    points = np.array([POINTS, POINTS])
    points[1, 3:] = np.nan
    data = Dataset.from_arrays(paths, points, NAMES, lines=[(0, 1), (1, 3), (2, 3)])
    vars(data)["hidden"] = torch.tensor([[False] * 5 + [True]] * 2)
    write_dataset(data, tmp_path / "named.json", "coco")
    write_dataset(data, tmp_path / "numbered.tps", "tps")
    return tmp_path / "named.json"


@pytest.mark.parametrize(
    "choice",
    [
        {"drop_landmarks": "toy"},
        {"drop_landmarks": [0]},
        {"landmarks": ["tail", 1, "right", 3, 4]},
        {"landmarks": range(6), "drop_landmarks": np.array([0])},
    ],
)
def test_names_lines_and_hidden_points_follow(labels, choice):
    data = load_dataset(labels, **choice)
    assert data.names == NAMES[1:] and data.points.tolist() == [POINTS[1:].tolist()]
    assert data.lines == [[0, 2], [1, 2]] and data.hidden.tolist() == [[False] * 4 + [True]]
    assert any("fewer than 3 of the kept" in note for note in data.notes)


def test_settings_count_all_landmarks_of_the_labels(labels):
    data = load_dataset(labels, drop_landmarks=[0, 4], sliders=[[1, 3, 4, 5]]).subset([0])
    assert data.curves == [[0, 2, 3]] and data.lines == [[0, 2], [1, 2], [2, 3]]
    assert load_dataset(labels, drop_landmarks=[0], lines=[(0, 1), (4, 5)]).lines == [[3, 4]]
    assert given_order([[1, 2], [0, 4]], data.all_names, data.names).tolist() == [1, 0, 2, 3]
    with pytest.raises(InputError, match="pairs left with toy, which is not kept"):
        given_order([[0, 1]], data.all_names, data.names)
    assert score(data.points + torch.tensor([1, 0]), data, [1, 2]).mean_error.item() == pytest.approx(5)
    with pytest.raises(InputError, match="'toy' is no landmark"):
        score(data.points, data, [0, 1])


def test_landmarks_without_names_keep_their_numbers(labels):
    data = load_dataset(labels.with_name("numbered.tps"), drop_landmarks=[0])
    assert data.names == ["1", "2", "3", "4", "5"]
    assert Measurements({"width": {"distance": [1, 2]}}, data.names).of_labels(data)["width_px"].item() == 20


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"drop_landmarks": ["toi", 6]}, "drop_landmarks: .* no landmark 'toi', 6. .* 0 to 5, .*: toy, left"),
        ({"landmarks": [[0, 1], True]}, r"landmarks: .* no landmark \[0, 1\], True"),
        ({"landmarks": ["nose", "tail"]}, "2 of 6 landmarks are kept"),
    ],
)
def test_a_wrong_choice_is_named(labels, choice, words):
    with pytest.raises(InputError, match=words):
        load_dataset(labels, **choice)


def test_the_commands_take_the_choice(labels):
    out = labels.with_name("kept.json")
    choice = "data.landmarks=[0,left,right,nose]", "data.drop_landmarks=toy"
    assert main(["convert", f"data.path={labels}", *choice, "format=coco", f"out={out}"]) == 0
    (category,) = json.loads(out.read_text())["categories"]
    assert category["keypoints"] == NAMES[1:4] and category["skeleton"] == [[1, 3], [2, 3]]


def test_labels_are_never_scored_against_other_landmarks_of_a_model(labels):
    data, settings = load_dataset(labels), SimpleNamespace(checkpoint="model", data={"path": "labels"})

    def ordered(*names):
        return in_model_order(data, SimpleNamespace(names=list(names)), settings).names

    assert ordered(*"012345") == ordered("ball", *NAMES[1:]) == NAMES
    assert ordered(*(name.title() for name in NAMES[::-1])) == NAMES[::-1]
    with pytest.raises(InputError, match="left, right, nose, back, tail in another place"):
        ordered(*NAMES[1:], "tip")
    with pytest.raises(InputError, match=r"has 5 landmarks, but labels has 6; data\.landmarks"):
        ordered(*NAMES[1:])
