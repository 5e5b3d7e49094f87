"""Two gloo processes on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torchaam
from tests.cli.support import ROOT, TINY, files_in, points_of, rows_of
from torchaam.cli.main import main
from torchaam.evaluation.metrics import score

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments):
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "torchaam", *arguments]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_train_as_well_as_one(train_folder, aam):
    assert torchrun("train", f"data.path={train_folder}").count("Saved") == 1
    assert files_in("runs") == ["train-1/model.safetensors", "train-1/train.yaml"]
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
