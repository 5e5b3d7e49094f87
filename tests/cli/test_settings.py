import re
import subprocess
import sys
from random import Random

import pytest
import yaml

from tests.cli.support import ROOT, files_in
from torchaam.cli.main import COMMANDS, main
from torchaam.cli.settings import Configs, compose_settings
from torchaam.cli.sweeps import Sweep
from torchaam.configs import CONF
from torchaam.training.config import model_config

PRESETS = sorted(path.stem for path in (CONF / "model").glob("*.yaml"))


def sweep(*overrides):
    return Sweep(Configs("train"), overrides).planned_runs()


def recipe(*overrides):
    return model_config(compose_settings("train", overrides).model)


@pytest.mark.parametrize("name", PRESETS)
def test_hydra_and_python_read_a_preset_alike(name):
    assert recipe(f"model={name}") == model_config(name) == recipe(f"model={CONF / 'model' / name}.yaml")


def test_any_model_setting_goes_without_a_plus():
    got = recipe(
        "model=hybrid",
        "mirror=false",
        "rotation=180",
        "model.starts=2",
        "model.stages.s1.predictor.variance=0.5",
        "model.stages.s1.predictor=lin_pcr",
        "model.stages.s2.predictor.rounds=5",
        "predictor@model.stages.s3.predictor=lin_cca",
        "model.stages.s3={iterations:2}",
        "model.stages.s4=null",
        "model.stages.s10.sampler=patches",
        "+model.stages.s5={pixels:99,predictor:lin_jac}",
    )
    assert (got.mirror, got.rotation, got.starts) == (False, 180, 2)
    assert list(got.stages) == ["s1", "s2", "s3", "s5", "s10"]
    s1, s2, s3, s5, s10 = got.stages.values()
    assert (s1.predictor.name, s1.predictor.variance, s2.predictor.rounds) == ("lin_pcr", 0.5, 5)
    assert (s3.predictor.name, s3.iterations, s3.modes) == ("lin_cca", 2, 12)
    assert (s5.pixels, s5.predictor.name, s10.sampler) == (99, "lin_jac", "patches")


@pytest.mark.parametrize(
    "path", ["Flügel (1)", "a=b,c", "2024_01", "${x}", "it's", "C:\\a\\", "[1]*", "1e3", "#a b"]
)
def test_any_path_is_taken_as_it_is(path):
    overrides = [f"data.path={path}", f"out={path}"]
    (swept,) = sweep(*overrides)
    for settings in (swept, compose_settings("train", overrides)):
        assert settings.data["path"] == settings.out == path


def test_paths_of_random_signs_are_taken_as_they_are():
    random = Random(0)
    for _ in range(200):
        path = "a" + "".join(random.choices(["${", *"\\\\$'\"{}[](),:=#? \n\té\udcff"], k=6))
        assert compose_settings("export", [f"out={path}"]).out == path


def test_several_paths_in_brackets_are_a_list():
    assert compose_settings("train", ["data.path=[a b,c.tps]"]).data["path"] == ["a b", "c.tps"]


def test_a_path_may_be_quoted_for_hydra():
    assert compose_settings("train", ["out='a, b'"]).out == "a, b"


def test_hydras_run_folder_stands_in_for_out():
    assert compose_settings("train", ["hydra.run.dir=b"]).out == "b"
    assert compose_settings("train", ["out=a", "hydra.run.dir=b"]).out == "a"


def test_sweeps_take_hydras_syntax(tmp_path):
    assert len(sweep("seed=range(3)", "model=hybrid,baseline", "normalise=[0,1]")) == 6
    assert len(sweep("model=glob(*)")) == len(PRESETS)
    assert len(sweep("predictor@model.stages.s1.predictor=glob(lin_c*)")) == 1
    assert [run.data["path"] for run in sweep(f"data.path={tmp_path},{ROOT}")] == [str(tmp_path), str(ROOT)]
    runs = sweep(f"model=fast,{CONF}/model/hybrid.yaml", "model.stages.s2.predictor=lin_pcr,lin_cca")
    models = [model_config(run.model) for run in runs]
    assert [(model.name, model.stages["s2"].predictor.name) for model in models] == [
        (name, predictor) for name in ("fast", "hybrid") for predictor in ("lin_pcr", "lin_cca")
    ]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("train sede=1", "did you mean seed"),
        ("train +sede=1", "sede"),
        ("train data.pth=x", "data.path"),
        ("evaluate boxes=x", "data.boxes"),
        ("train model=hybird", "hybrid"),
        ("train data=some/folder", "data.path="),
        ("train model.stages.s1.pixles=9", "model.stages.s1.pixles"),
        ("train model.stages.s1.predictor=nope", "nope"),
        ("train seed=1,2", "--multirun"),
        ("train hydra/launcher=joblib", "--multirun"),
        ("train -m hydra/launcher=nope", "nope"),
        ("train -m hydra.launcher.n_jobs=2", "n_jobs"),
        ("train -m seed=1,x", "seed=x"),
        ("train hydra.job.chdir=true", "hydra.job.chdir"),
        ("train --config-dir gone", "gone"),
        ("train --config-name gone", "gone.yaml"),
        ("train model=gone.yaml", "gone.yaml"),
        ("train data.splits=3", "group of settings"),
        ("predict checkpoint=null images=b", "checkpoint="),
        ("predict checkpoint=a images=b resume=true", "out="),
        ("train seed=(", "seed=("),
        ("train seed=${nope}", "nope"),
        ("train overwrite=no", "true or false"),
        ("train threads=0", "threads=0"),
        ("train device=abacus", "abacus"),
        ("train out=", "out= is empty"),
        ("train folder", "setting=value"),
        ("train data.path=gone", "gone"),
        ("train data.boxes=b.csv", "data.path"),
        ("train data=bioid", "data.path= must be given"),
        ("train data.count=3 normalise=me17", "me17"),
        ("convert format=csv", "data.path= must be given"),
        ("evaluate", "checkpoint="),
        ("evaluate checkpoint=gone", "gone"),
        ("evaluate start=here", "start=here"),
        ("predict", "checkpoint= and images="),
        ("predict checkpoint=a images=b model=hybrid", "model"),
        ("predict checkpoint=a images=b format=doc", "format=doc"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(arguments, named, capsys):
    assert main(arguments.split()) == 2
    message = capsys.readouterr().err
    assert named in message and message.count("\n") == 1
    assert files_in(".") == []


def test_cfg_job_prints_the_settings_and_runs_nothing(capsys, tmp_path):
    assert main(["train", "data=300w", "--cfg", "job", "seed=3"]) == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    assert (shown["seed"], shown["normalise"], shown["data"]["split"]) == (3, [36, 45], "train")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_the_settings(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "out:" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_neither_torch_nor_hydra(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "torchaam", *arguments],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert "train" in done.stdout and "argparse" in done.stderr
    assert not re.search(r"\b(torch|hydra|omegaconf)\b", done.stderr)


def test_the_named_sets_have_their_published_splits():
    def members(name, split, paths):
        pattern = compose_settings("train", [f"data={name}"]).data["splits"][split]
        return [row for row, path in enumerate(paths) if re.search(pattern, path, re.IGNORECASE)]

    bioid = [f"/d/BioID_{number:04}.pgm" for number in range(1521)]
    assert members("bioid", "train", bioid) == list(range(750))
    assert members("bioid", "test", bioid) == list(range(750, 1521))
    xm2vts = [f"/d/{subject:03}_{session}_2.ppm" for session in (1, 2) for subject in range(372)]
    assert members("xm2vts", "train", xm2vts) == list(range(164))
    assert members("xm2vts", "test", xm2vts) == list(range(164, 372))
    wild = [
        f"/afw/{part}/a.jpg" for part in ("afw", "helen/trainset", "lfpw/trainset", "lfpw/testset", "ibug")
    ]
    assert (members("300w", "train", wild), members("300w", "test", wild)) == ([0, 1, 2], [3, 4])


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"reproduce"}))
def test_the_manual_names_every_setting(command):
    settings, pages = vars(compose_settings(command, [])), (ROOT / "docs").glob("*.md")
    own = ("commands", {"label": "labelling", "procrustes": "morphometrics"}.get(command, command))
    manual = "".join(page.read_text("utf-8") for page in pages if page.stem in own)
    names = [*settings.keys() - {"command"}, *(f"data.{name}" for name in settings.get("data", ()))]
    assert [name for name in names if f"`{name}`" not in manual] == []
