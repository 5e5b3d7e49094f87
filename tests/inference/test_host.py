"""With device=auto on a GPU, small calls run on the CPU and their results lie on the GPU."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import torchaam
from tests.backends.test_runner import STILL
from tests.simulated_gpu import GPU, on_gpu, simulated_gpu
from torchaam.cli.processes import own_device
from torchaam.inference.host import is_small


@pytest.fixture(scope="module")
def file(aam, tmp_path_factory):
    model = copy.deepcopy(aam)
    del model.cascade.stages[2:-1]
    model.save(path := tmp_path_factory.mktemp("host") / "model.safetensors")
    return path


@pytest.fixture
def gpu(monkeypatch):
    with simulated_gpu() as gpu:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        yield gpu


def launches(gpu, call):
    call()
    gpu.launches = []
    result = call()
    return result, gpu.launches


def test_small_calls_launch_only_the_upload_of_their_results(gpu, file, test_faces):
    auto, on_cpu = torchaam.AAM.load(file, own_device("auto")), torchaam.AAM.load(file, "cpu")
    image, box, points = test_faces.pixels[0], test_faces.boxes[0], test_faces.points[0]
    for call in (
        lambda aam: aam.fit(image, box),
        lambda aam: aam.fit([image], points=points, pinned=[3]),
        lambda aam: aam.fit(image),
        lambda aam: aam.detect(image, min_size=60, candidates=8),
        lambda aam: aam.fit(["missing.png"], box, skip_unreadable=True),
    ):
        (found, names), expected = launches(gpu, lambda call=call: call(auto)), call(on_cpu)
        assert names == ["to"] and found.model is auto and found.problems == expected.problems
        for name in ("points", "confidence", "expected_error", "likelihood", "steps"):
            assert on_gpu(getattr(found, name))
            assert_close(getattr(found, name).cpu(), getattr(expected, name), atol=0, rtol=0, equal_nan=True)
    assert on_gpu(auto.fit(image, box).texture)
    moved, names = launches(gpu, lambda: auto.follow(points, points + 1))
    assert on_gpu(moved) and names == ["to"]
    tracker = torchaam.Tracker(auto)
    tracked, names = launches(gpu, lambda: tracker.update(image))
    assert on_gpu(tracked.points) and set(names) == {"to"}


def test_other_calls_run_on_the_gpu(gpu, file, test_faces):
    auto, told = torchaam.AAM.load(file), torchaam.AAM.load(file, "cuda")
    image, box = test_faces.pixels[0], test_faces.boxes[:1]
    with torch.inference_mode():
        unversioned = torchaam.AAM.load(file)
    for model, *arguments in (
        (told, image, box),
        (unversioned, image, box),
        (auto, torch.from_numpy(image).to(GPU), box),
        (auto, image, box.expand(33, -1)),
    ):
        gpu.launches = []
        assert on_gpu(model.fit(*arguments).points) and "Triton" in gpu.launches


@pytest.mark.parametrize("edit", sorted(set(STILL) - {"through data", "parameters"}))
def test_the_copy_follows_an_edit(gpu, file, test_faces, edit):
    auto, arguments = torchaam.AAM.load(file), (test_faces.pixels[0], test_faces.boxes[0])
    before = auto.fit(*arguments).steps
    STILL[edit](auto.cascade.stages[0])
    after = auto.fit(*arguments).steps
    assert after[:, 1].equal(after[:, 0]) and not before[:, 1].equal(before[:, 0])


def test_a_model_with_parameters_has_no_copy(gpu, file):
    auto = torchaam.AAM.load(file)
    assert auto.for_small_calls() is not auto
    STILL["parameters"](auto.cascade.stages[0])
    assert auto.for_small_calls() is auto


def test_the_copy_follows_the_detector_and_is_not_pickled(gpu, file):
    auto = torchaam.AAM.load(file)
    size, first = len(pickle.dumps(auto)), auto.for_small_calls()
    assert auto.for_small_calls() is first is not auto and len(pickle.dumps(auto)) < 1.1 * size
    auto.detector.weights.zero_()
    assert not auto.for_small_calls().detector.weights.any()


def test_a_model_trained_with_auto_has_a_copy(gpu, faces):
    stages = [{"sampler": "tiles", "samples": 5, "cells": 2}]
    trained = torchaam.train(faces.subset(range(6)), stages, perturbations=3, parts=2)
    assert trained.device == GPU and trained.for_small_calls().device.type == "cpu"


GREY, BOXES = np.zeros((9, 9), np.uint8), np.zeros((40, 4))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((GREY,), True),
        ((np.zeros((90, 90, 3)),), True),
        (("a.png",), True),
        (([GREY] * 5,), False),
        (([GREY] * 32, BOXES[:32].tolist()), True),
        ((np.zeros((40, 9, 9)), BOXES), False),
        ((GREY, None, np.zeros((68, 2))), True),
        ((GREY, None, np.zeros((40, 68, 2))), False),
        (("a.png", BOXES), False),
        ((iter([GREY]),), False),
    ],
)
def test_what_is_small(arguments, expected):
    assert is_small(*arguments) == expected
