"""The examples of the README and the docs run, in a folder that holds the files that they name."""

import csv
import json
import re
import shlex
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import torchaam
from torchaam.cli.main import main
from torchaam.data.synthetic import animals
from torchaam.data.synthetic.examples import mouse_video
from torchaam.data.video import video_encoder
from torchaam.data.writing import write_dataset

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTRAS = {"tracking.md": ["av"], "migrating.md": ["av", "sleap_io"]}
RUN_ELSEWHERE = "deployment.md"  # by tests/model/test_export.py, since exporting takes long
NEED_REAL_SETS = "torchaam reproduce"
SAMPLES = 200  # in each training, in place of thousands: the examples must run, and need not be accurate


def examples(page):
    return re.findall(r"^```(python|sh|yaml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


WITH_EXAMPLES = [
    page
    for page in PAGES
    if examples(page) and page.name != RUN_ELSEWHERE and not page.name.startswith("walkthrough")
]


@pytest.fixture(scope="module")
def files(tmp_path_factory, aam, faces):
    root, kept = tmp_path_factory.mktemp("docs"), [8, 30, 36, 45, 48, 54]
    data = replace(faces.subset(range(12)), points=faces.points[:12, kept], names=list("abcdef"), pixels=None)
    for name in ("wings/train", "wings/test", "photos"):
        (root / name).mkdir(parents=True)
        data = replace(data, paths=[root / name / f"{row // 2}_{row}.png" for row in range(12)])
        for path, image in zip(data.paths, faces.images):
            Image.fromarray(image).save(path)
        if name != "photos":
            write_dataset(data, root / name, "pts")
    write_dataset(data, root / "wings.tps", "tps")
    write_dataset(data, root / "training.xml", "dlib")
    Image.fromarray(faces.images[0]).save(root / "face.jpg")
    aam.save(root / "faces.safetensors")
    return root


def write_projects(data):
    """The labels as a SLEAP file and as a DeepLabCut project."""
    write_dataset(data, "labels.slp", "sleap")
    folder = shutil.copytree("photos", Path("dlc-project/labeled-data/clip"))
    parts = [name for name in [*"abcde", "obstacle"] for _ in "xy"]
    rows = [["scorer", *["me"] * 12], ["bodyparts", *parts], ["coords", *"xy" * 6]]
    for path, points in zip(data.paths, data.points):
        rows.append([f"labeled-data/clip/{path.name}", *points.flatten().tolist()])
    (folder / "CollectedData_me.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))


@pytest.fixture(autouse=True)
def no_browser(monkeypatch):
    monkeypatch.setattr("torchaam.annotate.server.Server.run", lambda server: None)  # it would never return
    monkeypatch.setattr("webbrowser.open", lambda address: None)


def follow(page):
    """Do in the working folder what the page says."""
    names = {}
    for language, code in examples(page):
        if language == "yaml" and (named := re.match(r"# (\S+\.yaml)\n", code)):
            Path(named[1]).write_text(code, "utf-8")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.split(r"\n|&& ", code) if language == "sh" else []:
            line = re.sub(r"^\.venv/bin/python (train|evaluate)\.py", r"torchaam \1", line)
            line = line.removeprefix(".venv/bin/")
            if line.startswith("torchaam ") and not line.startswith(NEED_REAL_SETS):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, files, faces, tmp_path, monkeypatch):
    for package in EXTRAS.get(page.name, ()):
        pytest.importorskip(package)
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setattr(import_module("torchaam.training.train"), "_sample_count", lambda *_: SAMPLES)
    if page.name == "migrating.md":
        write_projects(torchaam.load_dataset("wings.tps"))
    if page.name in ("tracking.md", "migrating.md"):
        with video_encoder(Path("clip.mp4"), 25) as append:
            for shift in range(3):
                append(np.roll(faces.images[0], shift, 1)[..., None].repeat(3, 2))
    if page.name == "README.md":  # in place of the reader's work in the browser
        write_dataset(torchaam.load_dataset("wings.tps"), "photos.json", "coco")
    follow(page)


@pytest.fixture
def walk_through(tmp_path, monkeypatch):
    """As a reader does it: in an empty folder, and with no short cut in training."""
    monkeypatch.chdir(tmp_path)
    return lambda name: follow(ROOT / "docs" / f"walkthrough-{name}.md")


def columns(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return {title: np.array(cells) for title, *cells in zip(*csv.reader(file))}


def true_points(file, names):
    """(N, P) complex points of the images with these names."""
    data = torchaam.load_dataset(file)
    rows = {path.name: row for row, path in enumerate(data.paths)}
    return data.points[[rows[Path(name).name] for name in names]].numpy() @ [1, 1j]


def test_the_specimens_walk_through_tells_the_species_apart(walk_through):
    walk_through("specimens")
    table = columns("runs/shapes/specimens.csv")
    upland, pc1 = table["group"] == "upland", table["pc1"].astype(float)
    assert upland.sum() == (table["group"] == "lowland").sum() == 12
    assert pc1[upland].min() > pc1[~upland].max() or pc1[upland].max() < pc1[~upland].min()

    truth = true_points("wings/truth.json", table["image"])
    sizes = table["centroid_size_mm"].astype(float)
    assert sizes == pytest.approx(0.01 * np.linalg.norm(truth - truth.mean(1)[:, None], axis=1), rel=0.01)
    assert sizes[upland].mean() / sizes[~upland].mean() == pytest.approx(1.1, abs=0.03)
    cross_vein = table["procrustes_x8"].astype(float)
    assert cross_vein[upland].mean() > cross_vein[~upland].mean() + 0.03
    assert {path.stem for path in Path("runs/shapes/average").glob("*.png")} == {"lowland", "upland"}
    assert "upland" in Path("runs/shapes/procrustes.html").read_text("utf-8")


def test_the_xray_walk_through_measures_in_millimetres(walk_through):
    walk_through("xrays")
    table = columns("runs/patients/predictions.csv")
    points = 0.5 * true_points("skulls/truth.json", table["image"])
    sella, nasion, orbitale, porion, a, upper, lower, b, _, menton, gonion = points.T
    truth = {
        "SNA_deg": np.angle((sella - nasion) / (a - nasion), deg=True),
        "ANB_deg": np.angle((b - nasion) / (a - nasion), deg=True),
        "mandible_mm": abs(menton - gonion),
        "overjet_mm": ((upper - lower) / (orbitale - porion)).real * abs(orbitale - porion),
    }
    metrics = json.loads(Path("runs/accuracy/metrics.json").read_text("utf-8"))
    assert list(table["ok"]) == ["1"] * 24 and list(table)[-8::2] == list(truth)
    assert metrics["mean_error_mm"]["value"] < 0.5 and metrics["within_2_mm"]["value"] > 98
    for name, values in truth.items():
        error = abs(table[name].astype(float) - values).mean()
        assert error < values.std() / 3, name  # guessing the mean would give 0.8 of it
        assert metrics[f"{name}_mean_absolute_error"]["value"] == pytest.approx(error, rel=0.1), name
        assert 1 / 3 < error / table[f"{name}_expected_error"].astype(float).mean() < 3, name


def test_the_video_walk_through_gives_each_frames_pose(walk_through):
    pytest.importorskip("av")
    walk_through("video")
    truth = np.concatenate([points for _, points in mouse_video()]) @ [1, 1j]
    file = Path("runs/track/predictions.deeplabcut.csv")
    assert file.read_text("utf-8").splitlines()[1].split(",")[1::3] == animals.NAMES
    cells = np.loadtxt(file, delimiter=",", skiprows=3)
    assert cells[:, 0].tolist() == list(range(len(truth))) and (cells[:, 3::3] > 0.5).mean() > 0.98
    assert abs(cells[:, 1::3] + 1j * cells[:, 2::3] - truth).mean() < 0.5

    table = columns("runs/track/predictions.csv")
    snout, back, tail = truth[:, [0, 3, 6]].T
    length, heading, bend = (table[name].astype(float) for name in ("length_mm", "heading_deg", "bend_deg"))
    assert length == pytest.approx(1.25 * (abs(snout - back) + abs(back - tail)), abs=2)
    assert np.angle(np.exp(1j * np.radians(heading)) / (snout - tail), deg=True) == pytest.approx(0, abs=2)
    assert abs(bend - np.angle((snout - back) / (back - tail), deg=True)).mean() < 2


def test_demo_replaces_nothing_unasked(tmp_path, capsys):
    (tmp_path / "labels.json").write_text("mine")
    assert main(["demo", "subject=wings", f"out={tmp_path}"]) == 2
    assert "overwrite=true" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]
