import copy
from contextlib import nullcontext

import pytest
import torch

from tests.simulated_gpu import GPU, simulated_gpu
from torchaam.backends.cuda import graphs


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
