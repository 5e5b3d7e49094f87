"""The user's own configs are composed alike in Python and on the command line."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra

from tests.cli.support import ROOT
from torchaam import InputError
from torchaam.cli.main import main
from torchaam.cli.settings import Configs, compose_settings
from torchaam.cli.sweeps import Sweep
from torchaam.configs import read_preset
from torchaam.training.config import model_config

EXTENDED = "defaults: [hybrid, _self_]\nstages: {s2: {modes: 9}}"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding)
    return path


def both(path):
    config = model_config(path)
    assert config == model_config(compose_settings("train", [f"model={path}"]).model)
    return config


def hybrid_with(**changes):
    config = model_config("hybrid")
    return replace(config, stages=config.stages | {"s2": replace(config.stages["s2"], **changes)})


@pytest.mark.parametrize("name", ["mine.yaml", "hybrid.yaml", "a b/v1.2 @${x},y.yml", "MINE.YAML"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_extends_a_preset(name, encoding):
    assert both(write(name, EXTENDED, encoding)) == hybrid_with(modes=9)


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [hybrid, _self_, {override /predictor@stages.s2.predictor: few}]",
        "defaults: [hybrid]\nstages: {s2: {predictor: few}}",
        "defaults: [base]",
    ],
)
@pytest.mark.parametrize("folder", ["conf", "conf/model"])
def test_a_file_names_its_neighbours_and_own_predictors(text, folder):
    write("conf/predictor/few.yaml", "defaults: [lin_pcr, _self_]\nvariance: 0.5")
    write(f"{folder}/base.yaml", "defaults: [hybrid]\nstages: {s2: {predictor: few}}")
    predictor = model_config([{"predictor": {"name": "lin_pcr", "variance": 0.5}}]).stages["s1"].predictor
    assert both(write(f"{folder}/mine.yaml", text)) == hybrid_with(predictor=predictor)


def test_overrides_reach_a_list_of_stages_and_interpolations():
    write("mine.yaml", "shift: 0.1\nscale: ${.shift}\nstages: [{predictor: boost_lin}, {modes: 3}]")
    overrides = ["model=mine.yaml", "model.shift=0.2", "model.stages.s1.predictor.rounds=4"]
    config = model_config(compose_settings("train", overrides).model)
    assert (config.scale, config.stages["s1"].predictor.rounds, config.stages["s2"].modes) == (0.2, 4, 3)
    assert both("mine.yaml").scale == 0.1


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("defaults: [hybird]", "hybird"),
        ("defaults: hybrid", "must be a list"),
        ("defaults: [other]", "includes itself"),
        ("stages: [{predictor: nope}]", "nope is unknown"),
        ("rotation: ${nope}", "nope"),
        ("rotation: 1\nrotation: 2", "duplicate"),
        ("- a", "mine.yaml"),
        ("3", "mine.yaml"),
        ("a: [", "mine.yaml"),
        ("# @package _global_\nrotation: 3", "rotation"),
    ],
)
def test_a_mistake_is_named(text, named, capsys):
    write("other.yaml", "defaults: [other]")
    with pytest.raises(InputError, match=named):
        read_preset(write("mine.yaml", text))
    assert main(["train", "model=mine.yaml"]) == 2
    assert named in capsys.readouterr().err


def test_a_folder_of_own_configs():
    write("conf/model/mine.yaml", EXTENDED)
    write("conf/model/fast.yaml", "stages: [{}]\nname: my fast")
    write("conf/data/wings.yaml", "path: wings\nthreshold: 3")
    write("conf/predictor/few.yaml", "defaults: [boost_lin, _self_]\nrounds: 2")
    write("conf/train.yaml", "seed: 5")  # as a run saves it; only --config-name chooses it
    overrides = ["model=mine", "data=wings", "model.stages.s2.predictor=few"]
    settings = compose_settings("train", overrides, folder="conf")
    predictor = replace(model_config("hybrid").stages["s2"].predictor, rounds=2)
    assert model_config(settings.model) == hybrid_with(modes=9, predictor=predictor)
    assert (settings.data["path"], settings.data["curves"], settings.threshold) == ("wings", False, 3)
    assert settings.seed == 0
    assert compose_settings("train", ["model=fast"], folder="conf").model["name"] == "my fast"
    write("conf/data/wings.yaml", "pth: wings")
    with pytest.raises(InputError, match=r"did you mean data\.path"):
        compose_settings("train", overrides, folder="conf")


def test_a_file_of_settings_may_choose_a_model_and_a_sweep():
    text = "defaults: [train, _self_, {override model: hybrid}]\nhydra: {sweeper: {params: {seed: '1,2'}}}"
    write("conf/train.yaml", text + "\nfolds: 3")
    settings = compose_settings("train", ["rotation=3"], folder="conf", name="train")
    assert (settings.folds, settings.model["name"], settings.model["rotation"]) == (3, "hybrid", 3)
    assert [run.seed for run in Sweep(Configs("train", name="conf/train.yaml"), []).planned_runs()] == [1, 2]


def test_the_saved_settings_repeat_a_run(train):
    assert train("out=a", "seed=4") == main(["train", "--config-name", "a/train.yaml", "out=b"]) == 0
    assert Path("a/train.yaml").read_text() == Path("b/train.yaml").read_text().replace("out: b", "out: a")


def test_a_callers_hydra_is_left_alone_and_has_no_say(monkeypatch):
    expected, store = hybrid_with(modes=9), ConfigStore.instance()
    monkeypatch.setitem(store.repo, "model", {})
    store.store("hybrid", {"layers": 50}, "model")
    theirs = Path(write("theirs/model/hybrid.yaml", "layers: 18")).parents[1].absolute()
    files = [write(f"{number}/mine.yaml", EXTENDED) for number in range(16)]
    with hydra.initialize_config_dir(str(theirs), version_base="1.3"), ThreadPoolExecutor(4) as pool:
        before = GlobalHydra.instance().hydra
        assert list(pool.map(model_config, files)) == [expected] * 16
        assert GlobalHydra.instance().hydra is before
    assert model_config(files[0]) == expected and not GlobalHydra.instance().is_initialized()


def test_a_preset_can_be_changed_and_a_file_edited():
    read_preset("hybrid")["stages"].clear()
    assert both(write("mine.yaml", EXTENDED)) == hybrid_with(modes=9)
    assert both(write("mine.yaml", EXTENDED.replace("9", "8"))) == hybrid_with(modes=8)


def test_fitting_a_saved_model_imports_no_hydra(checkpoint, folder):
    code = "import sys, torchaam; torchaam.AAM.load(sys.argv[1]).fit(sys.argv[2]); print(*sys.modules)"
    command = [sys.executable, "-c", code, checkpoint, folder / "test_0000.png"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    assert not {"hydra", "omegaconf"} & set(done.stdout.split())
