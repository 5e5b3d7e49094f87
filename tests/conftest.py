import os
from pathlib import Path

import pytest
import torch

import torchaam


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def real_sets():
    """The folder that holds bioid/, lfpw/, chest/, hands/ and wings/."""
    if "TORCHAAM_DATA" not in os.environ:
        pytest.skip("TORCHAAM_DATA is not set")
    return Path(os.environ["TORCHAAM_DATA"])


@pytest.fixture(scope="session")
def faces():
    return torchaam.demo_dataset("train", 80)


@pytest.fixture(scope="session")
def test_faces():
    return torchaam.demo_dataset("test", 24)


@pytest.fixture(scope="session")
def aam(faces, device):
    """The default model. Tests share it, so they must not change it."""
    return torchaam.train(faces, device=device)


@pytest.fixture(scope="session")
def hybrid(faces, device):
    return torchaam.train(faces, "hybrid", device=device, perturbations=15)
