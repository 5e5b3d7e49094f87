"""Each reader on small files in the shapes that tools and people give them."""

import json

import numpy as np
import pytest
from PIL import Image

from torchaam.data.loading import load_dataset
from torchaam.errors import InputError

POINTS = [[10.5, 20], [30, 5], [40, 45]]  # in a.png, which is 100 wide and 50 high
GAPPED = [[10.5, 20], [np.nan, np.nan], [30, 5], [40, 45]]
PTS = "version: 1\nn_points:  3\n{\n11.5 21\n31 6\n41 46\n}"
TPS = "LM=3\n10.5 30.\n30. 45.\n40. 5.\nIMAGE=a.png\nID=0\n"
ASF = "# count\n3\n\n0 1 0.105 0.4 0 2 1\n0 1 0.3 0.1 1 0 2\n0 1 0.4 0.9 2 1 0\n# host image\na.png\n"
CSV = "image,x0,y0,x1,y1,x2,y2\na.png,10.5,20,30,5,40,45\n"
DLC = (
    "scorer,s,s,s,s,s,s\nbodyparts,n,n,e,e,t,t\ncoords,x,y,x,y,x,y\nlabeled-data/v/a.png,10.5,20,30,5,40,45\n"
)
XML = """<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images><image file='a.png'>
<box top='4' left='9' width='33' height='43'>
<part name='10' x='40' y='45'/><part name='1' x='10.5' y='20'/><part name='2' x='30' y='5'/>
</box></image></images></dataset>"""
YX = [point[::-1] for point in POINTS]


def coco(keypoints, **image):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "a.png", **image}],
            "categories": [{"id": 1, "keypoints": list("abcd")}],
            "annotations": [
                {"image_id": 7, "category_id": 1, "keypoints": keypoints, "bbox": [9, 4, 32, 42]}
            ],
        }
    )


KEYPOINTS = [10.5, 20, 2, 0, 0, 0, 30, 5, 1, 40, 45, 2]


@pytest.fixture
def load(tmp_path):
    Image.new("L", (100, 50)).save(tmp_path / "a.png")

    def load(name, text, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_dataset(tmp_path / name, **options)

    return load


SAME_POINTS = [
    ("a.pts", PTS),
    ("A.PTS", PTS.replace(" 21", "\t21").replace("11.5", "11,5").upper()),
    ("a.png.pts", "11.5,21\n31,6\n41,46\n"),
    ("x.tps", TPS),
    ("x.TPS", "Wings, 2020\n" + TPS.lower().replace("=", " = ").replace("10.5", "10,5") + "SCALE=\n"),
    ("x.tps", TPS.replace("a.png", r"C:\My Documents\A.JPG")),
    ("x.tps", TPS.replace("IMAGE=a.png\nID=0", "ID=a")),
    ("x.asf", ASF),
    ("a.asf", ASF.replace("a.png\n", "")),
    ("x.xml", XML),
    ("a.ljson", json.dumps({"version": 1, "groups": [{"landmarks": [{"point": p} for p in YX]}]})),
    ("a.ljson", json.dumps({"version": 2, "landmarks": {"points": YX}})),
    ("a.ljson", json.dumps({"version": 3, "groups": {"g": {"landmarks": {"points": YX}}}})),
    ("x.csv", CSV),
    ("x.csv", "My wings;;\n;;\n" + CSV.replace(",", ";").replace("10.5", "10,5").upper()),
    ("x.csv", "sep=\t\n" + CSV.replace(",", "\t")),
    ("x.csv", CSV.replace(",", ", ").replace("\n", ",,\n")),
    ("x.csv", "x0,x1,x2,y0,y1,y2,File name,pose_x,pose_y\n10.5,30,40,20,5,45,a.png,1,1\n"),
    ("x.csv", "photo,index,nose_x,nose_y,eye_x,eye_y,tail_x,tail_y\na,0,10.5,20,30,5,40,45\n"),
    ("x.csv", "id,X1,Y1,X2,Y2,X3,Y3\na.png,10.5,30,30,45,40,5\n"),
    ("x.csv", DLC),
    ("x.csv", DLC.replace("r,s", "r,,,s").replace("s,n", "s,,,n").replace("s,x", "s,,,x").replace("/", ",")),
]


@pytest.mark.parametrize("name, text", SAME_POINTS)
@pytest.mark.parametrize("line_end, start", [("\n", ""), ("\r\n", "\ufeff"), ("\r", "\n")])
def test_every_spelling_gives_the_same_points(load, name, text, line_end, start):
    data = load(name, (start + text).replace("\n", line_end))
    np.testing.assert_allclose(data.points[0], POINTS, atol=1e-5)
    assert [path.name for path in data.paths] == ["a.png"]


@pytest.mark.parametrize(
    "name, text",
    [
        ("x.tps", TPS.replace("LM=3", "LM=4").replace("30.\n30.", "30.\n-1.0 -1.0\n30.")),
        ("x.tps", TPS.replace("LM=3", "LM=4").replace("30.\n30.", "30.\nNA NA\n30.")),
        ("x.json", coco(KEYPOINTS)),
        ("x.csv", "image,x0,y0,x1,y1,x2,y2,x3,y3\na.png,10.5,20,,NA,30,5,40,45\n"),
        ("a.ljson", json.dumps({"landmarks": {"points": [YX[0], [None, None], *YX[1:]]}})),
    ],
)
def test_missing_points(load, name, text):
    np.testing.assert_allclose(load(name, text).points[0], GAPPED)


def test_names_and_boxes(load):
    from_coco, from_dlib = load("x.json", coco(KEYPOINTS)), load("x.xml", XML)
    assert from_coco.boxes.tolist() == from_dlib.boxes.tolist() == [[9, 4, 41, 46]]
    assert (from_coco.names, from_dlib.names) == (list("abcd"), ["1", "2", "10"])
    assert load("x.csv", DLC).names == list("net")


def test_deeplabcut_individuals_become_objects(load):
    rows = [
        ["scorer"] + ["s"] * 18,
        ["individuals"] + ["one"] * 6 + ["two"] * 6 + ["absent"] * 6,
        ["bodyparts"] + list("nneett") * 3,
        ["coords"] + list("xy") * 9,
        ["a.png", *np.ravel(POINTS), *(np.ravel(POINTS) + 1)] + [""] * 6,
    ]
    data = load("x.csv", "\n".join(",".join(map(str, row)) for row in rows))
    np.testing.assert_allclose(data.points, [POINTS, np.add(POINTS, 1)])


def test_tps_scale_and_curves(load):
    text = TPS.replace("IMAGE", "CURVES=1\nPOINTS=2\n1 2\n3 4\nIMAGE") + "SCALE=0,25\n"
    data = load("x.tps", text)
    assert data.scale.tolist() == [0.25] and "curve points are left out" in data.notes[0]
    assert load("x.tps", text, curves=True).points[0].tolist() == [*POINTS, [1, 48], [3, 46]]


def test_origin_and_y_axis_settings(load):
    assert load("a.pts", PTS, origin=0).points[0, 0].tolist() == [11.5, 21]
    assert load("x.csv", CSV, y_axis="up").points[0, 0].tolist() == [10.5, 30]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.pts", PTS[:-5], "cut short"),
        ("a.pts", PTS.replace(":  3", ": 4"), "n_points is 4"),
        ("a.pts", PTS.replace("31 6", "31 six"), "line 5: 'six'"),
        ("a.pts", "", "no points"),
        ("a.pts", b"\x89PNG\r\n\x1a\n\0\0", "not text"),
        ("x.tps", TPS.replace("LM=3", "LM=4"), "LM=4, but 3"),
        ("x.tps", TPS.replace("LM=3", "LM3=3"), "3D"),
        ("x.tps", TPS + TPS[5:], "LM= missing"),
        ("x.asf", ASF.replace("3\n", "4\n"), "declares 4"),
        ("x.xml", XML[:-9], "not valid XML"),
        ("x.xml", XML.replace("'10'", "'01'"), "twice"),
        ("x.json", "[1]", "not a COCO"),
        ("x.json", coco(KEYPOINTS[:-3]), "9 numbers"),
        ("x.json", coco(KEYPOINTS, width=200, height=100), "labelled on an image of 200x100"),
        ("x.csv", CSV.split("\n")[1], "no header"),
        ("x.csv", CSV.replace(",45", ""), "6 cells"),
        ("x.csv", CSV.replace("10.5", '"1,234"'), "thousands"),
        ("x.csv", "ID,x1,y1,x2,y2,x3,y3\na.png,10.5,30,30,45,40,5\n", "y_axis"),
        ("x.csv", "image,x0,y0,x1,y1,x2,y2,x3,y3\na.png,10.5,20,7,,30,5,40,45\n", "only one of x and y"),
        ("x.csv", CSV.replace("y2", "y2,note").replace("45", '45,"open') + CSV[24:], "quote left open"),
        ("x.csv", "image,x0,y0,z0,x1,y1,z1,x2,y2,z2\n", "only 2D"),
        ("x.txt", CSV, "format="),
    ],
)
def test_bad_files_are_refused_with_the_cause(load, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(name, text)


@pytest.mark.parametrize(
    "sample, objects, landmarks",
    [
        ("bioid", 4, 20),
        ("tps/landmark-examples/tps-example.tps", 58, 12),
        ("tps/landmark-examples/csv-example.csv", 58, 12),
        ("asf/cardiac", 2, 66),
        ("asf/frontal", 2, 73),
        ("dlib_xml/training_with_face_landmarks.xml", 18, 68),
        ("menpo", 2, 68),
        ("coco/cofw", 2, 29),
        ("coco/fly", 2, 32),
        ("deeplabcut", 8, 17),
    ],
)
def test_real_samples(real_sets, sample, objects, landmarks):
    path = real_sets.parent / "formats" / sample
    if not path.exists():
        pytest.skip("no format samples beside the real sets")
    data = load_dataset(path)
    assert data.points.shape == (objects, landmarks, 2)
    if sample.startswith("tps"):
        wings = load_dataset(real_sets / "wings" / "train")
        rows = [[path.name for path in data.paths].index(path.name) for path in wings.paths]
        assert data.points[rows].equal(wings.points)
