"""An interrupted `predict` keeps its rows, and a resumed one gives what an unbroken one does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

import torchaam
from tests.cli.support import ROOT, contents_of, files_in, interrupt
from torchaam.cli import fitting
from torchaam.cli.results import journal
from torchaam.cli.results.journal import Journal, Step

PARTIAL = Path("out/predictions.partial.csv")
EVERYTHING = ["overlays=true", "morphometrics=true", "format=pts"]
# The command line, which dies with no clean-up just before its Nth flush or rename.
KILLED = """
import itertools, os, sys
from torchaam.cli import fitting
from torchaam.cli.results import journal
from torchaam.cli.main import main

fitting._CPU_BATCH_COST, journal._INTERVAL, calls = 8, 0, itertools.count(1)

def dying(function):
    return lambda *given: os._exit(9) if next(calls) == int(sys.argv[1]) else function(*given)

os.fsync, os.replace = dying(os.fsync), dying(os.replace)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(fitting, "_CPU_BATCH_COST", 8)
    monkeypatch.setattr(fitting, "_GPU_BATCH_COST", 8)
    monkeypatch.setattr(journal, "_INTERVAL", 0)


@pytest.fixture
def given(folder, boxes):
    """Twelve images: one is damaged, one has no box, and the others have two boxes each."""
    Path("in").mkdir()
    for path in sorted(folder.glob("*.png"))[:12]:
        shutil.copy(path, "in")
    os.truncate("in/test_0001.png", 999)
    header, *rows = boxes.read_text().splitlines()
    Path("boxes.csv").write_text("\n".join([header, *rows[:11] * 2]))
    return ["images=in", "boxes=boxes.csv", "threads=1"]


@pytest.fixture
def interrupted(predict, given, monkeypatch):
    def run(*more):
        with monkeypatch.context() as patch:
            interrupt(patch, Journal, "add", 3)
            assert predict(*given, *more) == 130

    return run


def test_the_rows_are_kept_and_not_fitted_again(predict, given, interrupted, monkeypatch, capsys):
    assert predict(*given, *EVERYTHING, "out=whole") == 3
    summary = capsys.readouterr().out
    interrupted(*EVERYTHING)
    assert "resume=true out=out" in capsys.readouterr().err
    assert PARTIAL.read_text().splitlines() == Path("whole/predictions.csv").read_text().splitlines()[:17]
    calls = interrupt(monkeypatch, torchaam.AAM, "fit", None)
    for _ in range(2):  # the second finds the run complete
        assert predict(*given, *EVERYTHING, "resume=true") == 3
        assert capsys.readouterr().out.endswith(summary.replace("whole", "out"))
    assert [len(images) for _, images, _ in calls] == [6]
    assert contents_of("out") == contents_of("whole")


@pytest.mark.parametrize("how", [["boxes=null"], ["boxes=null", "instances=all"], ["format=coco"]])
def test_other_ways_to_fit_and_write(predict, given, interrupted, how):
    assert predict(*given, *how, "out=whole") == 3
    interrupted(*how)
    assert predict(*given, *how, "resume=true") == 3
    assert contents_of("out") == contents_of("whole")


def test_a_run_that_is_killed_again_and_again(predict, given, checkpoint, device):
    assert predict(*given, *EVERYTHING, "out=whole") == 3
    arguments = ["predict", f"checkpoint={checkpoint}", f"device={device}", "out=out", "resume=true"]
    random = Random(0)
    for low, high in [(8, 13), (20, 30), (35, 45), (50, 58)]:  # among the rows; then in each later phase
        command = [sys.executable, "-c", KILLED, str(random.randint(low, high)), *arguments]
        done = subprocess.run([*command, *given, *EVERYTHING], env=os.environ | {"PYTHONPATH": str(ROOT)})
        assert done.returncode == 9 and PARTIAL.exists()
    assert predict(*given, *EVERYTHING, "resume=true") == 3
    assert contents_of("out") == contents_of("whole")


def test_a_disk_that_fills_at_any_moment(predict, given, monkeypatch):
    with monkeypatch.context() as patch:
        calls = interrupt(patch, os, "fsync", None)
        assert predict(*given, "format=tps", "out=whole") == 3
    whole = contents_of("whole")
    for call in range(1, len(calls) + 1):
        with monkeypatch.context() as patch:
            interrupt(patch, os, "fsync", call, OSError(28, "No space left on device"))
            assert predict(*given, "format=tps") in (2, 3)  # a folder that cannot be flushed is no error
        rows = PARTIAL.read_bytes() if PARTIAL.exists() else b""
        assert whole["predictions.csv"].startswith(rows) and rows[-1:] in (b"", b"\n")
        assert predict(*given, "format=tps", "resume=true") == 3
        assert contents_of("out") == whole
        shutil.rmtree("out")


def test_files_that_are_torn_anywhere_go_back_to_a_checkpoint():
    steps = [Step("title\n", f"{n},é\n" * (1 + n % 3), n + 1, note=n, state=[n]) for n in range(6)]
    random, rows, path = Random(0), Path("rows"), Path("journal")
    for _ in range(60):
        first, second = Journal(rows, path), Journal(rows, path)
        first.begin({})
        for step in steps:
            first.add(step)
        whole, torn = rows.read_bytes(), random.choice([rows, path])
        os.truncate(torn, random.randint(3, torn.stat().st_size))
        with open(torn, "ab") as file:
            file.write(random.choice([b"", b"\0"]))
        second.restore()
        assert second.state == ([second.done - 1] if second.done else None)
        for step in steps[second.done :]:
            second.add(step)
        assert rows.read_bytes() == whole and second.notes == list(range(6))
        rows.unlink()
        path.unlink()


def another_model():
    model = torchaam.AAM.load("model.safetensors")
    model.cascade.stages[0].predictor.R.mul_(1.01)
    model.save("model.safetensors")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (another_model, "the model"),
        (lambda: os.remove("in/test_0011.png"), "the images"),
        (lambda: shutil.copy("in/test_0000.png", "in/test_0002.png"), "the images"),
        (lambda: Path("boxes.csv").write_text(Path("boxes.csv").read_text() + "1"), "the boxes"),
        (lambda: PARTIAL.write_text(PARTIAL.read_text().replace("test_0000", "test_000x")), "changed"),
        (lambda: shutil.rmtree("out/.predictions.partial"), "without its folder"),
        ("boxes=null", "the boxes"),
        ("morphometrics=true", "morphometrics=false (now true)"),
        ("resume=false", "resume=true"),
    ],
)
def test_another_run_is_not_mixed_in(predict, given, interrupted, aam, change, named, capsys):
    Path("boxes.csv").write_text(Path("boxes.csv").read_text().rpartition(".")[0])
    aam.save("model.safetensors")
    interrupted("checkpoint=model.safetensors")
    more = [change] if isinstance(change, str) else []
    if not more:
        change()
    before, _ = contents_of("out"), capsys.readouterr()
    assert predict(*given, "checkpoint=model.safetensors", "resume=true", *more) == 2
    assert named in capsys.readouterr().err and contents_of("out") == before


def test_a_complete_run_of_other_settings_is_not_taken_for_this_one(predict, given):
    assert predict(*given) == 3
    assert predict(*given, "resume=true", "morphometrics=true") == 2
    assert predict(*given, "resume=true", "morphometrics=true", "overwrite=true") == 3
    assert "centroid_size" in Path("out/predictions.csv").read_text()


def test_earlier_results_stay_until_the_run_is_complete(predict, given, interrupted, capsys):
    assert predict(*given, "boxes=null", "overlays=true") == 3
    before = contents_of("out")
    interrupted("overlays=true", "overwrite=true")
    assert before.items() < contents_of("out").items()
    assert predict(*given, "overwrite=true") == 3
    assert "discards" in capsys.readouterr().out and files_in("out") == ["predictions.csv"]


def test_a_second_run_in_the_folder_is_refused(predict, given, monkeypatch, capsys):
    fit, statuses = torchaam.AAM.fit, []

    def meanwhile(*arguments, **options):
        monkeypatch.setattr(torchaam.AAM, "fit", fit)
        statuses.extend(predict(*given, setting) for setting in ("resume=true", "overwrite=true"))
        return fit(*arguments, **options)

    monkeypatch.setattr(torchaam.AAM, "fit", meanwhile)
    assert predict(*given) == predict(*given, "out=whole") == 3
    assert statuses == [2, 2] and capsys.readouterr().err.count("another run") == 2
    assert contents_of("out") == contents_of("whole")
