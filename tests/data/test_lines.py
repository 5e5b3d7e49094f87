"""The lines between landmarks, and the marks of hidden points: read, kept right, and written back."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from torchaam import Dataset, InputError, load_dataset, write_dataset

POINTS = [[10, 20], [30, 5], [40, 45], [70, 30]]
NAMES = ["nose", "ear", "no", "tail"]
CHAIN = [[0, 1], [1, 2], [2, 3]]
DLC = "scorer" + ",s" * 8 + "\nbodyparts,nose,nose,ear,ear,no,no,tail,tail\ncoords" + ",x,y" * 4
DLC += "\nlabeled-data/v/a.png,10,20,30,5,40,45,70,30\n"


def coco(skeleton, order=(0, 1, 2, 3), image="a.png", hidden=()):
    keypoints = [value for index in order for value in (*POINTS[index], 1 if index in hidden else 2)]
    return {
        "images": [{"id": 1, "file_name": image}],
        "categories": [{"id": 1, "keypoints": [NAMES[index] for index in order], "skeleton": skeleton}],
        "annotations": [{"image_id": 1, "category_id": 1, "keypoints": keypoints}],
    }


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".png"):
            Image.new("L", (100, 50)).save(tmp_path / name)
        else:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    save("a.png", None)
    return save


YX = [point[::-1] for point in POINTS]
SHAPE = {"landmarks": {"points": YX, "connectivity": CHAIN}}
HALVES = [{"landmarks": [{"point": p} for p in half], "connectivity": [[0, 1]]} for half in (YX[:2], YX[2:])]
ASF = "4\n0 1 .1 .4 0 2 1\n0 1 .3 .1 1 0 2\n0 1 .4 .9 2 1 0\n1 4 .7 .6 3 3 3\na.png\n"


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("x.json", coco([[1, 2], [2, 3], [3, 4], [2, 1]]), CHAIN),
        ("x.json", coco(CHAIN), CHAIN),
        ("x.json", coco([["nose", "tail"]]), [[0, 3]]),
        ("x.json", coco(None), []),
        ("a.ljson", SHAPE, CHAIN),
        ("a.ljson", {"groups": {"mouse": SHAPE}}, CHAIN),
        ("a.ljson", {"groups": HALVES}, [[0, 1], [2, 3]]),
        ("a.asf", ASF, [[0, 1], [1, 2], [2, 0]]),
    ],
)
def test_each_format_gives_its_lines(save, name, content, lines):
    data = load_dataset(save(name, content))
    assert (data.lines, data.notes) == (lines, [])


@pytest.mark.parametrize("wrong", [[1, 5], [1, 2, 3], 3, [[1], 2], {"a": 1}, None, [1, -1]])
def test_a_wrong_line_is_noted_and_the_labels_load(save, wrong):
    data = load_dataset(save("x.json", coco([[1, 2], wrong])))
    assert data.lines == [[0, 1]] and "lines" in data.notes[0]


def test_a_deeplabcut_project_gives_its_skeleton(save, tmp_path):
    save("p/labeled-data/v/a.png", None)
    table = save("p/labeled-data/v/CollectedData_s.csv", DLC)
    save("p/config.yaml", "skeleton:\r\n- - nose\r\n  - no\r\n- [tail, ear]\r\nskeleton_color: black\r\n")
    assert load_dataset(tmp_path / "p").lines == load_dataset(table).lines == [[0, 2], [3, 1]]
    for text, note in (("skeleton: [[bodypart1, bodypart2]]", "skeleton"), ("a: [", "not valid YAML")):
        save("p/config.yaml", text)
        data = load_dataset(table)
        assert data.lines == [] and note in data.notes[0]


def test_files_that_order_their_landmarks_differently_are_joined(save):
    save("b.png", None)
    other = coco([[1, 3]], order=(3, 2, 0), image="b.png", hidden=[3])
    data = load_dataset([save("x.json", coco([[1, 2]], hidden=[1])), save("y.json", other)])
    assert data.lines == [[0, 1], [3, 0]]
    assert data.hidden.nonzero().tolist() == [[0, 1], [1, 3]]
    assert data.subset([1]).hidden.nonzero().tolist() == [[0, 3]]


def test_lines_may_be_given_by_name_or_index(save):
    path = save("x.json", coco([[1, 2]]))
    data = load_dataset(path, lines=[["nose", 3]])
    assert (
        data.lines == Dataset.from_arrays([path.with_name("a.png")], [POINTS], lines=np.array([[0, 3]])).lines
    )
    assert data.lines == [[0, 3]] and data.hidden is None
    for wrong in ([[0, 4]], [["nose", "paw"]], [0, 1], "nose"):
        with pytest.raises(InputError, match=r"lines: .* is not a pair"):
            load_dataset(path, lines=wrong)


def test_lines_and_hidden_marks_follow_landmarks_that_are_selected_or_renamed(save):
    data = load_dataset(save("x.json", coco(CHAIN, hidden=[2])))
    kept = data.points[:, [3, 2, 0]]
    for changes, lines, hidden in [
        ({"names": NAMES[::-1]}, CHAIN, [2]),
        ({"points": kept, "names": ["tail", "no", "nose"]}, [[1, 0]], [1]),
        ({"points": kept, "names": ["0", "1", "2"]}, [[1, 0]], [1]),
        ({"points": kept / 2, "names": ["tail", "no", "nose"]}, [[1, 0]], [1]),
        ({"points": kept / 2, "names": ["a", "b", "c"]}, [], []),
        ({"points": kept, "names": ["a", "b", "c"], "lines": [[0, 2]]}, [[0, 2]], [1]),
        ({"points": data.points / 2}, CHAIN, [2]),
    ]:
        changed = replace(data, **changes)
        assert (changed.lines, changed.hidden[0].nonzero()[:, 0].tolist()) == (lines, hidden)


def test_coco_holds_them_again_and_the_other_formats_say_that_they_do_not(save, tmp_path, caplog):
    data = load_dataset(save("x.json", coco([[1, 2]], hidden=[2])), lines=CHAIN)
    write_dataset(data, tmp_path / "out.json", "coco")
    assert not caplog.text
    written = json.loads((tmp_path / "out.json").read_text())
    assert written["categories"][0]["skeleton"] == [[1, 2], [2, 3], [3, 4]]
    assert written["annotations"][0]["keypoints"][2::3] == [2, 2, 1, 2]
    write_dataset(data, tmp_path / "out.tps", "tps")
    assert "holds no lines" in caplog.text and "as hidden" in caplog.text


def test_coco_holds_likelihoods_and_marks_the_unlikely_as_hidden(save, tmp_path):
    data = load_dataset(save("x.json", coco([])))
    columns = {"confidence": [0.9], "likelihood": torch.tensor([[0.9, 0.1, 0.5, 0.3]])}
    dataset, results = write_dataset(data, tmp_path / "out.json", "coco", columns)
    for entry in (json.loads(dataset.read_text())["annotations"][0], json.loads(results.read_text())[0]):
        assert (entry["likelihood"], entry["keypoints"][2::3]) == ([0.9, 0.1, 0.5, 0.3], [2, 1, 2, 1])
    again = load_dataset(dataset)
    assert torch.equal(again.points, data.points) and again.hidden.tolist() == [[False, True, False, True]]
