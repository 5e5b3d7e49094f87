"""Two gloo processes on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torchaam
from tests.cli.support import ROOT, TINY, contents_of, files_in, interrupt, points_of, rows_of
from torchaam.cli.main import main
from torchaam.evaluation.metrics import score

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


# The command line, but each process lists the images whose pixels it reads.
WATCHED = """
import os
from PIL import ImageFile
from torchaam.cli.main import program

load, log = ImageFile.ImageFile.load, open(f"read-by-{os.environ['RANK']}", "w", buffering=1)

def watched(image):
    if image.tile:
        log.write(os.path.basename(image.filename or getattr(image.fp, "name", "")) + "\\n")
    return load(image)

ImageFile.ImageFile.load = watched
program()
"""


def read_by(rank):
    return {name for name in Path(f"read-by-{rank}").read_text().split() if name.endswith(".png")}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments):
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    Path("watched.py").write_text(WATCHED)
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "watched.py", *arguments]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_train_as_well_as_one(train_folder, aam):
    assert torchrun("train", f"data.path={train_folder}").count("Saved") == 1
    assert files_in("runs") == ["train-1/model.safetensors", "train-1/train.yaml"]
    # Both read the four images that tell whether there is colour, so that they decide alike.
    assert (len(read_by(0) & read_by(1)), len(read_by(0) | read_by(1))) == (4, 80)
    assert min(len(read_by(0)), len(read_by(1))) >= 40
    data = torchaam.demo_dataset("test", 60)
    one, two = (
        score(model.fit(data.images, data.boxes).points, data).mean_error.mean().item()
        for model in (aam, torchaam.AAM.load("runs/train-1/model.safetensors"))
    )
    assert two == pytest.approx(one, rel=0.03)


@pytest.mark.parametrize(("command", "source"), [("evaluate", "data.path"), ("predict", "images")])
def test_two_processes_give_the_same_rows(command, source, checkpoint, folder):
    arguments = [command, f"checkpoint={checkpoint}", f"{source}={folder}", "device=cpu"]
    torchrun(*arguments, "out=two")
    assert main([*arguments, "out=one"]) == 0
    one, two = rows_of("one"), rows_of("two")
    assert [row["image"] for row in one] == [row["image"] for row in two]
    torch.testing.assert_close(points_of(one), points_of(two), atol=0.01, rtol=0)
    # In an evaluation, each process fits the first image to warm up, and the first reads more for its report.
    assert 8 <= len(read_by(1) - {"test_0000.png"}) <= 16
    if command == "predict":
        assert len(read_by(0)) + len(read_by(1)) == 24


def test_two_processes_finish_the_run_of_one(checkpoint, folder, monkeypatch):
    arguments = ["predict", f"checkpoint={checkpoint}", f"images={folder}", "device=cpu", "threads=1"]
    assert main([*arguments, "out=whole"]) == 0
    interrupt(monkeypatch, torchaam.AAM, "fit", 2)
    assert main([*arguments, "out=cut"]) == 130
    torchrun(*arguments, "out=cut", "resume=true")
    assert contents_of("cut") == contents_of("whole")
    assert len(read_by(0)) + len(read_by(1)) == 16


def test_two_processes_run_a_sweep(checkpoint, folder):
    torchrun("predict", "-m", f"checkpoint={checkpoint}", f"images={folder}", "format=csv,tps", "out=a")
    assert files_in("a") == ["0/predictions.csv", "1/predictions.csv", "1/predictions.tps", "multirun.yaml"]


def test_a_process_that_dies_leaves_no_model(folder):
    dying = "import os, torchaam.training.train as t; t.learn_texture = lambda *_: os._exit(9); "
    group = ENVIRONMENT | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    code = "from torchaam.cli.main import program; program()"
    first, second = (
        subprocess.Popen(
            [sys.executable, "-c", dying * rank + code, "train", f"data.path={folder}", "out=a", *TINY],
            env=group | {"RANK": str(rank)},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in (0, 1)
    )
    try:
        message, _ = first.communicate(timeout=120)[1], second.communicate(timeout=120)
    finally:
        first.kill()
        second.kill()
    assert (first.returncode, second.returncode) == (1, 9)
    assert "lost another process" in message and "Traceback" not in message
    assert not Path("a").exists()
