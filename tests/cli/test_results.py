"""With overwrite=true nothing of an earlier run stays, and nothing of the user's goes."""

import errno
import json
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.cli.support import files_in
from torchaam.cli.results.records import checksum


@pytest.fixture
def images(folder):
    Path("in/sub").mkdir(parents=True)
    for number, name in enumerate(["a.png", "b.png", "sub/c.png"]):
        shutil.copy(folder / f"test_000{number}.png", Path("in", name))
    return "images=in"


@pytest.mark.parametrize("format", ["pts", "tps", "dlib", "coco"])
def test_nothing_of_an_earlier_run_stays(predict, images, format):
    assert predict(images, "overlays=true", f"format={format}") == 0
    for more in (["images=in/a.png", "overlays=true", f"format={format}"], [images]):
        assert predict(*more, "overwrite=true") == predict(*more, "out=fresh") == 0
        assert sorted(Path("out").rglob("*")) == [
            Path("out", *p.parts[1:]) for p in sorted(Path("fresh").rglob("*"))
        ]
        shutil.rmtree("fresh")


def test_the_users_files_stay_and_are_named(predict, images, capsys):
    assert predict(images, "overlays=true", "format=tps") == 0
    Path("out/overlays/mine.png").write_text("mine")
    Path("out/predictions.tps").write_text("corrected by hand")
    assert predict(images, "overwrite=true") == 0
    assert files_in("out") == ["overlays/mine.png", "predictions.csv", "predictions.tps"]
    message = capsys.readouterr().out.split("Not from this run")[1]
    assert "mine.png" in message and "predictions.tps" in message


def test_an_earlier_result_that_is_the_input_stays(predict, images):
    assert predict(images, "overlays=true") == predict("images=out/overlays", "overwrite=true") == 0
    assert len(files_in("out/overlays")) == 3


def test_a_record_cannot_reach_outside_its_folder(predict, images):
    Path("out").mkdir()
    files = {name: checksum("in/a.png") for name in ("../in/a.png", os.path.abspath("in/a.png"))}
    Path("out/.torchaam-predictions.json").write_text(json.dumps({"files": files}))
    assert predict("images=in/b.png", "overwrite=true") == 0
    assert Path("in/a.png").exists()


def test_predict_and_evaluate_replace_each_other_but_no_model(train, predict, evaluate, images):
    assert train("out=out") == predict(images, "overlays=true") == evaluate("out=out", "overwrite=true") == 0
    assert not Path("out/overlays").exists()
    assert predict(images, "overwrite=true") == 0
    assert files_in("out") == ["model.safetensors", "predictions.csv", "train.yaml"]


def test_a_denied_folder_is_tried_once(train, monkeypatch, capsys):
    """On Windows, os.access calls every folder writable, and so `tempfile` goes on trying other names."""
    Path("denied").mkdir()
    real_open, tries = os.open, []

    def denying(path, *arguments, **options):
        if "denied" not in Path(path).parts:
            return real_open(path, *arguments, **options)
        tries.append(path)
        assert len(tries) == 1
        raise PermissionError(13, "Permission denied", os.fspath(path))

    monkeypatch.setattr(os, "open", denying)
    monkeypatch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert train("out=denied") == 2
    assert "denied: cannot write there (Permission denied)" in capsys.readouterr().err


def test_a_drive_without_locks_takes_results(predict, images, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert predict(images) == 0 and files_in("out") == ["predictions.csv"]
