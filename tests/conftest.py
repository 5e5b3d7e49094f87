import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def real_sets():
    """The folder that holds bioid/, lfpw/, chest/, hands/ and wings/."""
    if "TORCHAAM_DATA" not in os.environ:
        pytest.skip("TORCHAAM_DATA is not set")
    return Path(os.environ["TORCHAAM_DATA"])
