"""A replay gives what an eager run would, whatever happened in between."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.backends.test_runner import STILL
from tests.simulated_gpu import GPU, simulated_gpu
from tests.simulated_streams import Graph
from torchaam.backends import pack
from torchaam.backends.cuda import graphs
from torchaam.model.predictors import LinearPredictor


def fit(model, faces, rows):
    return model.fit([faces.pixels[row] for row in rows], faces.boxes[list(rows)])


def assert_same(found, expected):
    for name in ("steps", "confidence", "expected_error", "likelihood"):
        assert_close(getattr(found, name).cpu(), getattr(expected, name), atol=0.02, rtol=0)


def captured():
    return len(graphs._recorder(GPU).graphs)


def warm_up(model, faces, count=2):
    for _ in range(2 + graphs.EAGER_RUNS):  # the kernels' trials cost the first runner
        fit(model, faces, range(count))


@pytest.fixture
def roomy(monkeypatch):
    """Batches are not cut to the free memory."""
    monkeypatch.setattr("torchaam.backends.runner.rows_that_fit", lambda pixels, device: 100)


def test_replays_follow_their_inputs_and_keep_their_results(on_gpu, short_model, test_faces, roomy):
    warm_up(on_gpu, test_faces, 10)
    batches = [range(10, 20), range(3, 12), range(14, 24)]  # nine objects share the graph for ten
    fits = [fit(on_gpu, test_faces, rows) for rows in batches]
    assert captured() == 1
    for found, rows in zip(fits, batches):
        assert_same(found, fit(short_model, test_faces, rows))


def test_a_replay_takes_few_launches(short_model, test_faces):
    with simulated_gpu() as gpu:
        warm_up(model := copy.deepcopy(short_model).to(GPU), test_faces)
        gpu.launches = []
        fit(model, test_faces, range(2))
    assert len(gpu.launches) < 16 and "Triton" not in gpu.launches


def test_spare_rows_point_to_no_earlier_pixels(on_gpu, test_faces, roomy):
    warm_up(on_gpu, test_faces, 10)
    fit(on_gpu, test_faces, range(9))
    (graph,) = graphs._recorder(GPU).graphs
    assert graph._images.table[9].equal(graph._images.table[8])


def test_each_kind_of_image_and_start_has_its_own_graph(on_gpu, short_model, test_faces):
    def run(model, row):
        runner, points = model._current_runner(), test_faces.points[row : row + 1].to(model.device) + 2
        images = pack(test_faces.pixels[row : row + 1], model.device)
        mirrored = images.viewed(torch.tensor([[[0.9, 0.1], [0, 1]]]).to(model.device))
        floats = pack([test_faces.pixels[row] / np.float32(7)], model.device)
        calls = (images, 0), (images, 1), (images, 2), (mirrored, 0), (floats, 0)
        return [[each.cpu() for each in runner.run(images, points, first)] for images, first in calls]

    for row in range(5):
        assert_close(run(on_gpu, row), run(short_model, row), atol=0.02, rtol=0)
    assert captured() == 5


@pytest.mark.parametrize("edit", STILL)
def test_an_edit_takes_effect_after_a_capture(on_gpu, test_faces, edit):
    warm_up(on_gpu, test_faces)
    assert captured() == 1
    STILL[edit](on_gpu.cascade.stages[0])
    for each in on_gpu.parameters():
        each.on_gpu = True  # the simulation does not see one being made
    for _ in range(2 + graphs.EAGER_RUNS):
        steps = fit(on_gpu, test_faces, range(2)).steps
        assert steps[:, 1].equal(steps[:, 0]) and not steps.requires_grad


def test_a_hook_runs_at_every_call(on_gpu, test_faces):
    calls = []
    on_gpu.cascade.stages[0].extractor.sampler.register_forward_hook(lambda *_: calls.append(1))
    warm_up(on_gpu, test_faces)
    assert len(calls) == 2 + graphs.EAGER_RUNS and captured() == 1  # of the parts after that stage


def test_graphs_are_few_and_go_with_their_model(on_gpu, short_model, test_faces, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_GRAPHS", 2)
    for count in (1, 2, 3, 1):
        warm_up(on_gpu, test_faces, count)
    assert captured() == 2
    assert_same(fit(on_gpu, test_faces, [5, 6, 7]), fit(short_model, test_faces, [5, 6, 7]))
    on_gpu.cascade.resolution += 1
    fit(on_gpu, test_faces, [0])
    assert captured() == 0
    warm_up(on_gpu, test_faces)
    assert captured() == 1


def test_padding_is_small():
    sizes = [graphs.padded_size(count) for count in range(1, 5000)]
    assert all(count <= size < 1.25 * count for count, size in enumerate(sizes, 1)) and len(set(sizes)) < 50


def test_a_graph_from_inference_mode_serves_outside_it(on_gpu, short_model, test_faces):
    with torch.inference_mode():
        warm_up(on_gpu, test_faces)
    assert_same(fit(on_gpu, test_faces, [4, 5]), fit(short_model, test_faces, [4, 5]))
    assert captured() == 1


def test_threads_on_their_own_streams_get_their_own_results(on_gpu, short_model, test_faces):
    modes = torch.overrides._get_current_function_mode_stack()  # the simulation is one, and a thread has none

    def work(row):
        with modes[0] if modes else torch.no_grad(), torch.cuda.stream(torch.cuda.Stream()):
            return [fit(on_gpu, test_faces, [row]).steps.cpu() for _ in range(4)]

    with ThreadPoolExecutor(3) as pool:
        for row, fits in enumerate(pool.map(work, range(6))):
            assert_close(fits, [fit(short_model, test_faces, [row]).steps] * 4, atol=0.02, rtol=0)
    assert captured() == 1


def waiting(self, features):
    features.cpu()
    return FORWARD(self, features)


def forgetful(self, func, args, kwargs, result):
    ADD(self, func, args, kwargs, result)
    if getattr(func, "__name__", "") == "sigmoid":
        self.nodes.pop()


FORWARD, ADD = LinearPredictor.forward, Graph.add


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ((LinearPredictor, "forward", waiting), "during capture"),
        ((Graph, "add", forgetful), "replay differs"),
    ],
)
def test_a_failed_capture_leaves_eager_runs(fault, reason, short_model, test_faces, monkeypatch, caplog):
    expected = fit(short_model, test_faces, range(2))
    monkeypatch.setattr(*fault)
    with simulated_gpu():
        model, stream = copy.deepcopy(short_model).to(GPU), torch.cuda.current_stream()
        for _ in range(6):
            assert_same(fit(model, test_faces, range(2)), expected)
        assert captured() == 0 and torch.cuda.current_stream() is stream
    (line,) = caplog.messages
    assert line.startswith("CUDA graphs are off on cuda:0") and reason in line


def test_graphs_can_be_turned_off(on_gpu, test_faces, monkeypatch):
    monkeypatch.setenv("TORCHAAM_GRAPHS", "0")
    warm_up(on_gpu, test_faces)
    assert captured() == 0
