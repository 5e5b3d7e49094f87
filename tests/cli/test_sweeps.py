import os
import subprocess
import sys
from pathlib import Path

import pytest

import torchaam
from tests.cli.support import ROOT, TINY, contents_of, files_in, interrupt, metrics_of
from torchaam.cli.main import main
from torchaam.cli.sweeps import Outcome


def with_joblib(*arguments):
    """In a process of its own, so that joblib's workers end with it."""
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    launcher = ["--multirun", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    command = [sys.executable, "-m", "torchaam", *arguments, *launcher]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)


def test_each_run_gets_its_own_folder(train):
    out = Path("Flügel (1), a=b ${c}")
    assert train("--multirun", "seed=3,4", f"out={out}", "rotation=5") == 0
    models = [torchaam.AAM.load(out / f"{number}/model.safetensors") for number in (0, 1)]
    assert [(aam.seed, aam.config["rotation"]) for aam in models] == [(3, 5), (4, 5)]
    assert os.listdir() == [out.name]
    assert train("--multirun", "seed=3,4", f"out={out}") == 2


def test_joblib_trains_the_same_models(folder):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text("defaults: [baseline, _self_]\nrotation: 7")
    arguments = ["train", "-cd", "conf", f"data.path={folder}", "device=cpu", *TINY, "model=mine", "seed=3,4"]
    done = with_joblib(*arguments, "out=a")
    assert done.returncode == 0, done.stderr
    assert "JoblibLauncher" in Path("a/multirun.yaml").read_text()
    assert main([*arguments, "--multirun", "out=b"]) == 0
    for number in (0, 1):
        one, other = (torchaam.AAM.load(f"{out}/{number}/model.safetensors") for out in "ab")
        assert (one.seed, one.config["rotation"]) == (3 + number, 7)
        assert one.cascade.stages[0].predictor.R.allclose(other.cascade.stages[0].predictor.R, atol=1e-4)


def test_an_error_in_another_process_is_reported_as_ours(folder):
    done = with_joblib("convert", f"data.path={folder}", "format=doc,xls", "out=a")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    # The two runs go at once, and whichever fails first ends the sweep.
    assert any(f"torchaam convert: format={each} must be" in done.stderr for each in ("doc", "xls"))
    assert not Path("a").exists()


def test_the_first_error_ends_the_sweep(folder):
    assert main(["convert", "-m", f"data.path={folder}", "format=tps,doc,csv", "out=a"]) == 2
    assert sorted(os.listdir("a")) == ["0", "multirun.yaml"]


def test_the_status_is_the_worst_of_the_runs(predict, folder):
    Path("bad.png").write_text("no image")
    assert predict("-m", f"images=bad.png,{folder / 'test_0000.png'}") == 3


def test_a_shorter_sweep_leaves_none_of_the_longer_one(folder):
    def convert(formats):
        return main(["convert", "-m", f"data.path={folder}", f"format={formats}", "out=a", "overwrite=true"])

    assert convert("tps,csv,pts,dlib") == 0
    Path("a/3/notes.txt").write_text("mine")
    before = files_in("a")
    assert convert("doc") == 2 and files_in("a") == before
    assert convert("tps,dlib") == 0
    assert files_in("a") == ["0/annotations.tps", "1/annotations.xml", "3/notes.txt", "multirun.yaml"]
    assert not Path("a/2").exists()


def test_a_sweep_is_resumed(predict, boxes, monkeypatch, capsys):
    given = ["-m", f"boxes={boxes}", "format=csv,tps,dlib"]
    assert predict(*given, "out=whole") == 0
    calls = interrupt(monkeypatch, torchaam.AAM, "fit", 4)  # each run has two batches
    assert predict(*given) == 130
    assert "resume=true out=out\n" in capsys.readouterr().err
    assert predict(*given, "resume=true") == 0 and len(calls) == 7
    assert all(contents_of(f"out/{number}") == contents_of(f"whole/{number}") for number in range(3))


def test_an_optimising_sweeper_is_given_the_error(evaluate):
    assert evaluate("out=a") == 0
    assert float(Outcome(0, Path("a"))) == metrics_of("a")["mean_error"]["value"]
