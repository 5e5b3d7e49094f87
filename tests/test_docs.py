"""The examples of the README and the docs run, in a folder that holds the files that they name."""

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
from torchaam.data.video import video_encoder
from torchaam.data.writing import write_dataset

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTRAS = {"tracking.md": "av", "deployment.md": "onnxruntime"}
NEED_REAL_SETS = "torchaam reproduce"
SAMPLES = 200  # in each training, in place of thousands: the examples must run, and need not be accurate


def examples(page):
    return re.findall(r"^```(python|sh|yaml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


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


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, files, faces, tmp_path, monkeypatch):
    if page.name in EXTRAS:
        pytest.importorskip(EXTRAS[page.name])
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setattr(import_module("torchaam.training.train"), "_sample_count", lambda *_: SAMPLES)
    if page.name == "deployment.md":  # each stage takes seconds to export
        aam = torchaam.AAM.load("faces.safetensors")
        del aam.cascade.stages[1:]
        aam.save("faces.safetensors")
    if page.name == "tracking.md":
        with video_encoder(Path("clip.mp4"), 25) as append:
            for shift in range(3):
                append(np.roll(faces.images[0], shift, 1)[..., None].repeat(3, 2))
    monkeypatch.setattr("torchaam.annotate.server.Server.run", lambda server: None)  # it would never return
    monkeypatch.setattr("webbrowser.open", lambda address: None)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]
