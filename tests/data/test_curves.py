"""Curves, from annotation files to semilandmarks and back."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data import other_tools as tools
from torchaam import Dataset, InputError, load_dataset, write_dataset
from torchaam.data.formats.curves import curves_of, sliders_of, trailing_lengths

LANDMARKS = [(10, 10), (60, 12), (40, 40)]
CORNER = [(10, 20), (11, 20), (30, 20), (30, 40)]  # 40 long
LINE = [(50, 10), (50, 11), (50, 40)]


def specimen(image, *curves):
    def rows(points):
        return "".join(f"{x} {50 - y}\n" if x >= 0 else "-1 -1\n" for x, y in points)

    text = "".join(f"POINTS={len(curve)}\n{rows(curve)}" for curve in curves)
    return f"LM=3\n{rows(LANDMARKS)}CURVES={len(curves)}\n{text}IMAGE={image}.png\n"


@pytest.fixture
def save(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    for name in "ab":
        Image.new("L", (100, 50)).save(tmp_path / f"{name}.png")
    return save


def test_curves_of_one_length_stay_as_they_are_unless_a_number_is_given(save):
    file = save("x.tps", specimen("a", CORNER, LINE) + specimen("b", CORNER, LINE))
    data = load_dataset(file, curves=True)
    np.testing.assert_array_equal(data.points[0], LANDMARKS + CORNER + LINE)
    assert data.curves == [[3, 4, 5, 6], [7, 8, 9]] and not data.notes
    assert data.lines == [[3, 4], [4, 5], [5, 6], [7, 8], [8, 9]]
    data = load_dataset(file, semilandmarks=[5, 4])
    even = [(10, 20), (20, 20), (30, 20), (30, 30), (30, 40), (50, 10), (50, 20), (50, 30), (50, 40)]
    np.testing.assert_allclose(data.points[1], LANDMARKS + even)
    assert data.curves == [[3, 4, 5, 6, 7], [8, 9, 10, 11]]
    assert load_dataset(file).curves == []


def test_curves_that_differ_in_length_are_spaced_evenly_though_their_points_add_up_alike(save):
    second = specimen("b", [CORNER[0], *CORNER[2:]], [*LINE[:2], (50, 20), LINE[2]])
    data = load_dataset(save("x.tps", specimen("a", CORNER, LINE) + second), curves=True)
    assert data.points.shape == (2, 43, 2) and "semilandmarks=" in data.notes[0]
    np.testing.assert_allclose(data.points[0], data.points[1], atol=1e-5)


def test_a_curve_with_a_gap_is_missing(save):
    text = specimen("a", CORNER, LINE) + specimen("b", [CORNER[0], (-1, -1), *CORNER[2:]], [])
    data = load_dataset(save("x.tps", text), semilandmarks=3)
    assert data.points[..., 0].isnan().tolist() == [[False] * 9, [False] * 3 + [True] * 6]


@pytest.mark.parametrize(
    ("count", "words"), [(2, "from 3"), (True, "from 3"), ([5], "2 curves"), (10**9, "limits are")]
)
def test_wrong_numbers_of_semilandmarks(save, count, words):
    with pytest.raises(InputError, match=words):
        load_dataset(save("x.tps", specimen("a", CORNER, LINE)), semilandmarks=count)


def test_each_number_goes_with_its_named_curve_where_a_file_lacks_one(save, tmp_path):
    save("a.txt", tools.stereomorph(curves={"edge": LINE}))
    save("b.txt", tools.stereomorph(curves={"rim": CORNER, "edge": LINE}))
    data = load_dataset(tmp_path, semilandmarks=[5, 4])
    assert data.curves in ([[4, 5, 6, 7, 8], [9, 10, 11, 12]], [[9, 10, 11, 12], [4, 5, 6, 7, 8]])
    assert data.points[0, 4:9].isnan().all() and data.points[0, 9:].equal(data.points[1, 9:])


def test_the_lines_of_a_tem_file_are_cut_where_they_meet(save):
    points = [(10, 10), (12, 10), (40, 10), (41, 10), (70, 10), (40, 15), (40, 40), (90, 45)]
    rows = "".join(f"{x}\t{y}\n" for x, y in points)
    file = save("a.tem", f"8\n{rows}2\n0\n5\n0 1 2 3 4\n0\n3\n2 5 6\n")
    assert load_dataset(file).curves == []
    assert load_dataset(file, curves=True).curves == [[0, 1, 2], [2, 3, 4], [2, 5, 6]]
    data = load_dataset(file, semilandmarks=4)
    fixed, even = [points[at] for at in (0, 2, 4, 6, 7)], [(20, 10), (30, 10), (50, 10), (60, 10)]
    np.testing.assert_allclose(data.points[0], [*fixed, *even, (40, 20), (40, 30)], atol=1e-4)
    assert data.curves == [[0, 5, 6, 1], [1, 7, 8, 2], [1, 9, 10, 3]] and len(data.lines) == 9
    (out,) = write_dataset(data, file.with_name("out.tps"), "tps")
    assert out.read_text().startswith("LM=5\n") and out.read_text().count("POINTS=2\n") == 3
    assert load_dataset(out, curves=True).curves == data.curves  # the sliders file knows their ends


def test_the_curves_of_a_labelling_project(save, tmp_path):
    data = Dataset.from_arrays([tmp_path / "a.png"], [LANDMARKS + LINE])
    (file,) = write_dataset(data, tmp_path / "labels.json", "coco")
    document = json.loads(file.read_text())
    document["info"]["torchaam_label"] = {"curves": [{"name": "edge", "landmarks": [3, 4, 5]}]}
    assert load_dataset(save("labels.json", json.dumps(document))).curves == [[3, 4, 5]]


@pytest.mark.parametrize("curves", [False, True])
def test_a_sliders_file_goes_beside_a_tps_file(save, tmp_path, curves, caplog):
    data = load_dataset(save("x.tps", specimen("a", CORNER, LINE)), curves=curves)
    caplog.clear()
    write_dataset(data, tmp_path / "out.tps", "tps")
    assert (tmp_path / "out.sliders.csv").read_text() == "before,slide,after\n4,5,6\n5,6,7\n8,9,10\n"
    assert not caplog.text
    (tmp_path / "x.tps").unlink()
    again = load_dataset(tmp_path, curves=curves)
    assert again.curves == data.curves and len(again.notes) == len(data.notes)


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.xml", "out.tps"])
def test_curves_among_the_landmarks_read_back_in_their_order(save, tmp_path, name):
    points = [[(x, 10 + x % 7) for x in range(10, 80, 10)]]
    data = Dataset.from_arrays([tmp_path / "a.png"], points, curves=[[5, 1, 3, 0]])
    format = {"json": "coco", "xml": "dlib"}.get(name[4:], name[4:])
    again = load_dataset(write_dataset(data, tmp_path / name, format))
    assert again.curves == data.curves and again.points.equal(data.points)


def test_a_sliders_file_of_other_curves_is_replaced_only_on_request(save, tmp_path, caplog):
    data = load_dataset(save("x.tps", specimen("a", LINE)), curves=True)
    own = save("out.sliders.csv", '"before","slide","after"\n1,2,3\n')
    with pytest.raises(InputError, match="overwrite=true"):
        write_dataset(data, tmp_path / "out.tps", "tps")
    write_dataset(replace(data, curves=[]), tmp_path / "out.csv", "csv")
    assert "1,2,3" in own.read_text() and "remove or rename it" in caplog.text
    write_dataset(data, tmp_path / "out.tps", "tps", overwrite=True)
    assert own.read_text().endswith("\n4,5,6\n")


@pytest.mark.parametrize(
    "text",
    [
        '"before","slide","after"\n5,6,7\n4,5,6\n',  # define.sliders
        '"","before","slide","after"\r\n"1",4,5,6\r\n"2",5,6,7\r\n',  # write.csv
        "My sliders\n\nSlide;Before;After\n5,0;4,0;6,0\n6,0;5,0;7,0\n",
    ],
)
def test_sliders_as_people_save_them(save, text):
    file, sliders = save("x.tps", specimen("a", CORNER, LINE)), save("mine.csv", text)
    assert load_dataset(file, curves=True, sliders=sliders).curves == [[3, 4, 5, 6]]
    with pytest.raises(InputError, match="names landmark 7, but the objects have 3; curves=true"):
        load_dataset(file, sliders=sliders)
    with pytest.raises(InputError, match=r"line 2: .* counted from 1"):
        load_dataset(file, sliders=save("mine.csv", "before,slide,after\n0,1,2\n"))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=7, unique=True), max_size=4), st.booleans())
def test_sliders_and_curves_say_the_same(curves, with_ring):
    sliders = sliders_of(curves + [[10, 11, 12, 13, 10, 11]] * with_ring)
    assert sorted(sliders_of(curves_of(sliders[::-1]))) == sorted(sliders)


@pytest.mark.parametrize(
    ("curves", "lengths"),
    [
        ([[6, 7, 8], [3, 4, 5]], [3, 3]),
        ([[0, 6, 7, 8, 2]], [3]),
        ([[5, 6, 7, 8, 5]], [4]),
        ([[3, 4, 5], [5, 6, 7, 8]], [2, 4]),
        ([[3, 4, 5]], []),
    ],
)
def test_curves_are_marked_in_a_tps_file_where_they_come_last(curves, lengths):
    assert trailing_lengths(curves, 9) == lengths


def test_curves_follow_a_selection_of_landmarks(faces):
    data, kept = replace(faces, curves=[list(range(17)), [30, 31, 32]]), [36, 16, 8, 4, 0]
    fewer = replace(data, points=data.points[:, kept], names=[data.names[at] for at in kept])
    assert fewer.curves == [[4, 3, 2, 1]] and fewer.subset([0]).curves == fewer.curves
