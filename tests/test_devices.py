"""What a GPU would show, checked without one."""

import copy
import json
import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

import torchaam
from tests.simulated_gpu import GPU, on_gpu, simulated_gpu
from torchaam.backends import backend_for, pack
from torchaam.backends.cuda import graphs, trials
from torchaam.backends.runner import Runner, run_stage
from torchaam.inference.search import best_windows
from torchaam.model.cascade import Cascade
from torchaam.model.stage import Stage
from torchaam.ops.devices import upload
from torchaam.ops.images import PackedImages
from torchaam.training.predictors.linear_boosting import rounds
from torchaam.training.predictors.piecewise_boosting import boost_piecewise
from torchaam.training.samples.initialiser import jitters

NEVER_WAIT = Cascade.forward, Cascade.from_starts, Runner.run, Stage.forward, best_windows
BOOSTING = rounds, boost_piecewise
SMALL = {"perturbations": 6, "parts": 2}
TILES_AND_PATCHES = [
    {"sampler": "tiles", "margin": 0.15, "samples": 9, "cells": 2},
    {"sampler": "landmarks", "size": 0.4, "samples": 9, "cells": 2},
    {"sampler": "patches", "samples": 7, "cells": 2, "probes": 3},
    {"sampler": "patches", "samples": 7, "cells": 2},
]
FEW = {"rounds": 2, "pool": 3}
EVERY_PREDICTOR = [
    {"pixels": 100, "modes": 2, "input": "residual", "iterations": 2, "predictor": predictor}
    for predictor in (
        {"name": "boost_nonlin", "candidates": 50, **FEW},
        {"name": "boost_pwlin", "candidates": 50, **FEW},
        {"name": "boost_lin", **FEW},
        "lin_jac",
        "lin_pcr",
        "lin_cca",
    )
]


def assert_same_points(found, expected, within=0.05):
    assert found.shape == expected.shape and len(found)
    assert (found.cpu() - expected.cpu()).norm(dim=-1).quantile(0.99) < within


def use_everything(aam, faces):
    """The points of each way to fit."""
    images, boxes, points = faces.pixels[:3], faces.boxes[:3].to(aam.device), faces.points[:3].clone()
    points[:, 5] = torch.nan
    points, batch = points.to(aam.device), torch.from_numpy(np.stack(images))[:, None].to(aam.device)
    large = F.interpolate(batch[:1].float(), scale_factor=8, mode="bilinear").byte()
    tracker = torchaam.Tracker(aam)
    fits = [
        aam.fit(images, boxes),
        aam.fit(batch, boxes),
        aam.fit(batch.expand(-1, 3, -1, -1), boxes),
        aam.fit(large, 8 * boxes[:1]),
        aam.fit(batch, boxes, image_index=torch.arange(3, device=aam.device)),
        aam.fit(images, points=points, pinned=torch.tensor([0, 30], device=aam.device)),
        aam.fit(batch[:2]),
        aam.detect(images[0], min_size=60, candidates=8),
        *(tracker.update(batch[0], box=box) for box in (boxes[0], None)),
    ]
    assert all(each.isfinite().all() for each in (fits[1].pose, fits[1].shape, fits[1].texture))
    assert aam.fit(["missing.png"], boxes[:1], skip_unreadable=True).points.isnan().all()
    assert aam.synthesise([0.1], [0.1], size=16)[1].isfinite().all()
    return [*(fit.points for fit in fits), aam.cascade(batch.expand(-1, 3, -1, -1), boxes)[0]]


@pytest.fixture(scope="module")
def host_model(aam):
    return copy.deepcopy(aam).cpu()


@pytest.fixture(scope="module")
def kernel_points(host_model, test_faces):
    return use_everything(host_model, test_faces)


@pytest.fixture(scope="module")
def few_faces():
    return torchaam.demo_dataset("train", 24)


@pytest.fixture(scope="module")
def kernel_trained(few_faces):
    return torchaam.train(few_faces, TILES_AND_PATCHES, device="cpu", **SMALL)


def test_tensor_path_fits_as_the_kernel_does(aam, kernel_points, test_faces, monkeypatch):
    monkeypatch.setenv("TORCHAAM_KERNEL", "0")
    monkeypatch.setattr("torchaam.backends.cpu.images.HostImages.of", None)
    for found, expected in zip(use_everything(aam, test_faces), kernel_points, strict=True):
        assert_same_points(found, expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_fits_as_the_cpu_does(host_model, kernel_points, test_faces, caplog):
    model = copy.deepcopy(host_model).cuda()
    for _ in range(2 + graphs.EAGER_RUNS):  # the last time by graphs
        for found, expected in zip(use_everything(model, test_faces), kernel_points, strict=True):
            assert_same_points(found, expected)
    assert not caplog.records


def test_tensor_path_trains_as_the_kernel_does(kernel_trained, few_faces, test_faces, device, monkeypatch):
    expected = kernel_trained.fit(test_faces.pixels, test_faces.boxes).points
    monkeypatch.setenv("TORCHAAM_KERNEL", "0")
    monkeypatch.setattr("torchaam.backends.cpu.images.HostImages.of", None)
    trained = torchaam.train(few_faces, TILES_AND_PATCHES, device=device, **SMALL)
    assert_same_points(trained.fit(test_faces.pixels, test_faces.boxes).points, expected)


@pytest.mark.parametrize("kernels", ["stand-ins", None])
def test_fitting_stays_on_the_gpu_and_never_waits(
    kernels, host_model, kernel_points, test_faces, tmp_path, caplog
):
    host_model.save(tmp_path / "model.safetensors")
    with simulated_gpu(kernels) as gpu:
        results = use_everything(torchaam.AAM.load(tmp_path / "model.safetensors", GPU), test_faces)
    assert gpu.waits_inside(*NEVER_WAIT) == [] and len(caplog.records) == (kernels is None)
    for found, expected in zip(results, kernel_points, strict=True):
        assert on_gpu(found)
        assert_same_points(found, expected)


def test_host_images_go_up_without_waiting(host_model, test_faces):
    aam = copy.deepcopy(host_model)
    with simulated_gpu() as gpu:
        aam.to(GPU).fit(test_faces.pixels[:1], test_faces.boxes[:1])
        gpu.waits.clear()
        aam.fit(test_faces.pixels, test_faces.boxes)
    assert gpu.waits_inside(torchaam.AAM.fit) == []


@pytest.mark.parametrize(
    ("stages", "settings"),
    [(TILES_AND_PATCHES, {"starts": 2, "rotation": 90}), (EVERY_PREDICTOR, {"mirror": False})],
    ids=["channels", "every predictor"],
)
def test_training_stays_on_the_gpu(stages, settings, few_faces, test_faces, tmp_path, caplog, monkeypatch):
    data = copy.deepcopy(few_faces)
    data.points[::4, 7] = torch.nan
    with simulated_gpu() as gpu:
        aam = torchaam.train(data, stages, device=GPU, **SMALL, **settings)
        assert trials._passed  # it used the kernels
        eager = aam.fit(test_faces.pixels[:8], test_faces.boxes[:8])
        monkeypatch.setattr(graphs, "EAGER_RUNS", 0)
        assert_same_points(aam.fit(test_faces.pixels[:8], test_faces.boxes[:8]).points, eager.points)
        assert graphs._recorder(GPU).graphs and "cuda:0" not in caplog.text
        starts = eager.steps[:, 0]
        steps = aam.cascade.run(pack(test_faces.pixels[:8], GPU), starts).steps
        aam.save(tmp_path / "model.safetensors")
    assert all(map(on_gpu, aam.buffers()))
    assert gpu.waits_inside(*NEVER_WAIT, *BOOSTING) == []
    loaded = torchaam.AAM.load(tmp_path / "model.safetensors", "cpu")
    # So small a model magnifies any rounding from stage to stage, so each starts where the GPU's did.
    images, steps = pack(test_faces.pixels[:8], torch.device("cpu")), torch.from_numpy(steps.numpy())
    for number, stage in enumerate(loaded.cascade.stages):
        expected = run_stage(backend_for(loaded.device), stage, images, steps[:, number])
        assert (expected - steps[:, number]).norm(dim=2).mean() > 0.05  # the stage does move the points
        assert_same_points(steps[:, number + 1], expected, within=0.005)


def test_cascade_runs_on_the_meta_device(aam, hybrid, kernel_trained):
    """Meta tensors have no values, so this fails on any read, even one inside an operator."""
    images = torch.empty(5, 90, 70, dtype=torch.uint8, device="meta")
    several = copy.deepcopy(kernel_trained)
    several.cascade.jitters = jitters(3)
    for model in (aam, hybrid, several):
        points, _, _ = copy.deepcopy(model.cascade).to("meta")(images, torch.empty(5, 4, device="meta"))
        assert points.is_meta and points.shape == (5, 68, 2)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x, torch.ones(3)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.__setitem__(x.long(), torch.ones(3)),
        lambda x: x.numpy(),
        lambda x: np.unique(x),
        lambda x: x.pin_memory(),
        lambda x: x.double(),
    ],
)
def test_simulation_refuses_what_a_gpu_would(mistake):
    with simulated_gpu(), pytest.raises((RuntimeError, TypeError), match=r"mixes|NumPy|pinned|float64"):
        mistake(torch.ones(3, device=GPU))


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: bool(x.any()),
        lambda x: x[x > 0],
        lambda x: x[[0]],
        lambda x: x.cpu(),
        lambda x: torch.ones(1).to(x),
        lambda x: torch.tensor([1.0], device=x.device),
        lambda x: torch.linalg.inv(torch.eye(2, device=x.device)),
    ],
)
def test_a_wait_planted_in_the_cascade_is_seen(wait, kernel_trained):
    def hook(module, inputs):
        wait(inputs[0])

    cascade = copy.deepcopy(kernel_trained.cascade)
    cascade.stages[0].update.register_forward_pre_hook(hook)
    with simulated_gpu() as gpu:
        cascade.to(GPU)(torch.zeros(1, 9, 9, device=GPU), torch.arange(4, device=GPU)[None])
    assert len(gpu.waits_inside(*NEVER_WAIT)) == 1


def test_autocast_does_not_move_points(aam, test_faces, device, monkeypatch):
    monkeypatch.setenv("TORCHAAM_KERNEL", "0")
    images, boxes = torch.from_numpy(np.stack(test_faces.pixels[:2])).to(device), test_faces.boxes[:2]

    def points():
        fits = aam.fit(images, boxes), aam.fit(images[0])
        return torch.cat([aam.cascade(images, boxes.to(device))[0], *(fit.points for fit in fits)])

    expected = points()
    with torch.autocast(device.type, torch.bfloat16):
        assert_same_points(points(), expected, within=1e-3)


def test_only_pinned_memory_is_uploaded_without_waiting():
    """Other memory may be freed before the copy has read it."""
    calls = []

    class Watched(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func.__name__ != "to":
                return func(*args, **(kwargs or {}))
            calls.append((kwargs or {}).get("non_blocking", False))
            return args[0]

    with Watched():
        PackedImages.of([np.zeros((4, 4), np.uint8)], torch.device("mps"))
    assert calls == [False, False]


def test_an_upload_leaves_other_gpus_alone(monkeypatch):
    """`torch.cuda.stream` ends by selecting the device from before, which takes memory on that one."""
    devices, selected = [GPU], []

    @contextmanager
    def on_device(device):
        devices.append(device)
        yield
        devices.pop()

    with simulated_gpu(), monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "device", on_device)
        patch.setattr(torch.cuda, "stream", lambda stream: nullcontext(selected.append(devices[-1])))
        upload(torch.zeros(2**20), torch.device("cuda:1"))
    assert selected == [torch.device("cuda:1")]


def test_searches_on_two_streams_share_their_lattice(kernel_trained):
    with simulated_gpu():
        detector = copy.deepcopy(kernel_trained.detector).to(GPU)
        with torch.cuda.stream(torch.cuda.Stream()):
            first = detector.lattice((1, 1), 0.5, 0.5)
        second = detector.lattice((1, 1), 0.5, 0.5)
        assert second is first and all(each.isfinite().all() for each in second)


def test_no_pooling_takes_more_pixels_than_32_bits_can_index(kernel_trained):
    sizes = []

    class Watched(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if func.__name__ in ("pad", "avg_pool2d"):
                sizes.extend([args[0].numel(), result.numel()])
            return result

    images = torch.empty(3000, 1080, 1920, dtype=torch.uint8, device="meta")
    with Watched():
        copy.deepcopy(kernel_trained.cascade).to("meta")(images, torch.empty(3000, 4, device="meta"))
    assert images.numel() > 2**32 and 0 < max(sizes) < 2**31


def test_gpu_benchmark_runs(tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps({"stages": TILES_AND_PATCHES, **SMALL}))
    script = Path(__file__).parents[1] / "benchmarks" / "gpu.py"
    options = [
        "--device=cpu",
        f"--model={tmp_path}/tiny.yaml",
        "--train=16",
        "--batch=2",
        "--passes=1",
    ]
    command, env = (
        [sys.executable, script, *options],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert "| Training |" in run.stdout and "| aam.cascade, eager |" in run.stdout
