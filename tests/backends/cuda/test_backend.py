"""Whole fits through Triton's interpreter on the simulated GPU, and the trials of first use."""

import copy
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.simulated_gpu import GPU, simulated_gpu
from tests.simulated_kernels import StandIns
from torchaam.backends import backend_for
from torchaam.backends.cuda.backend import CudaKernels

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy, on NaN


@pytest.fixture
def kernels(interpreter):
    if torch.cuda.is_available():
        pytest.skip("beside a GPU, Triton's interpreter is off")
    from torchaam.backends.cuda import kernels

    return kernels


def fit_one(model, faces):
    fit = model.fit(faces.pixels[:1], faces.boxes[:1])
    return [each.cpu() for each in (fit.steps, fit.confidence, fit.expected_error, fit.likelihood)]


def test_a_standard_fit_takes_under_150_launches(kernels, aam, test_faces, monkeypatch, caplog):
    monkeypatch.setenv("TORCHAAM_GRAPHS", "0")
    monkeypatch.setattr(kernels.hog, "THREADS", 2048)  # the interpreter is quick only on wide tensors
    expected = fit_one(aam, test_faces)
    with simulated_gpu("interpreted") as gpu:
        model = copy.deepcopy(aam).to(GPU)
        assert_close(fit_one(model, test_faces), expected, atol=0.01, rtol=0)
        batch = torch.from_numpy(np.stack(test_faces.pixels[:1])).to(GPU)
        for images in (test_faces.pixels[:1], batch):
            gpu.launches = []
            model.fit(images, test_faces.boxes[:1])
            assert len(gpu.launches) < 150 and gpu.launches.count("Triton") == 29
    assert not caplog.records


def test_a_graph_replays_the_kernels_on_other_pixels(kernels, short_model, test_faces, monkeypatch, caplog):
    monkeypatch.setattr("torchaam.backends.cuda.graphs.EAGER_RUNS", 0)
    monkeypatch.setattr(kernels.hog, "THREADS", 2048)
    faces = [test_faces.subset([row]) for row in range(2)]
    expected = [fit_one(short_model, each) for each in faces]
    with simulated_gpu("interpreted"):
        model = copy.deepcopy(short_model).to(GPU)
        assert_close([fit_one(model, each) for each in faces], expected, atol=0.01, rtol=0)
    assert not caplog.records


def test_a_kernel_that_mistreats_the_edge_is_caught(kernels, short_model, test_faces, monkeypatch, caplog):
    monkeypatch.setattr(kernels.hog, "_ON_EDGE", sys.modules["triton.language"].constexpr(0.74))
    with simulated_gpu("interpreted"):
        found = fit_one(copy.deepcopy(short_model).to(GPU), test_faces)
    assert_close(found, fit_one(short_model, test_faces), atol=0.01, rtol=0)
    assert len(caplog.messages) == 1 and "its kernel for hog differs" in caplog.text


def unbuildable(result):
    raise RuntimeError("at 3:4:\nsome source") from OSError("Failed to find C compiler.\nSet CC.")


FAULTS = {
    "hog": ("describe", lambda features: features.roll(1, 2), "for hog differs from them by"),
    "imprecise": ("describe", lambda features: features * 1.0003, "for hog differs from them by 0.06%"),
    "unwritten": ("describe", lambda features: features * torch.nan, "for hog differs"),
    "blocks": ("locate", lambda found: (*found[:2], found[2].flip(2)), "for poses differs"),
    "steps": ("move", lambda points: points + 0.1, "for poses differs"),
    "unbuildable": ("describe", unbuildable, ": Failed to find C compiler."),
}


@pytest.mark.parametrize("fault", [*FAULTS, "no Triton"])
def test_tensor_ops_take_over_with_one_line(fault, short_model, test_faces, monkeypatch, caplog):
    name, spoil, reason = FAULTS.get(fault, ("move", None, "No module named 'triton'"))
    kernel = getattr(StandIns, name)
    monkeypatch.setattr(StandIns, name, lambda *args: spoil(kernel(*args)))
    expected = fit_one(short_model, test_faces)
    with simulated_gpu("stand-ins" if spoil else None):
        model = copy.deepcopy(short_model).to(GPU)
        assert isinstance(backend_for(GPU), CudaKernels)
        for _ in range(4):
            assert_close(fit_one(model, test_faces), expected, atol=0.01, rtol=0)
        assert not isinstance(backend_for(torch.device("cuda")), CudaKernels)
    (line,) = caplog.messages
    assert line.startswith("Slower tensor ops run on cuda:0") and reason in line and "\n" not in line


def test_trials_leave_the_random_state_alone(on_gpu, test_faces):
    before = torch.get_rng_state()
    fit_one(on_gpu, test_faces)
    assert torch.get_rng_state().equal(before)
