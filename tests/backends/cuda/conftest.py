import copy
from contextlib import nullcontext

import pytest
import torch

from tests.simulated_gpu import GPU, simulated_gpu
from torchaam.backends.cuda import graphs


@pytest.fixture
def interpreter(monkeypatch):
    """Triton 3.6's interpreter calls `int` on a 1-D array, which NumPy 2.4 refuses."""
    if not pytest.importorskip("triton").__version__.startswith("3.6."):
        return
    from triton.runtime import interpreter

    def patch_tensor(tensor, scope, original=interpreter._patch_lang_tensor):
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch_tensor)


@pytest.fixture(scope="module")
def short_model(aam):
    """On the CPU: one joint stage and one patch stage of the default model."""
    model = copy.deepcopy(aam).cpu()
    del model.cascade.stages[1:-1]
    return model


@pytest.fixture(params=["simulated", "real"] if torch.cuda.is_available() else ["simulated"])
def on_gpu(request, short_model, caplog):
    """The short model on a GPU. Neither its kernels nor its graphs may be given up."""
    graphs._recorder.cache_clear()  # on a real GPU it would count the graphs of other tests' models
    with simulated_gpu() if request.param == "simulated" else nullcontext():
        yield copy.deepcopy(short_model).to(GPU)
    assert not caplog.get_records("call")
