import os
import pickle
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import torchaam
from torchaam.backends.cpu import compiling

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # its kernels then run on CPU tensors; it reads this when imported

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
SLOWEST_FILES = ("test_real_sets.py", "test_deep.py", "test_export.py", "test_distributed.py", "test_docs.py")


def pytest_sessionstart():
    compiling._announce()  # it speaks once, and would do so in whichever test came first


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Parallel runs begin with the slowest files, so that no core is left to finish one of them alone."""
    if IS_WORKER:
        items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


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
def trained(faces, device, tmp_path_factory):
    """`train` on the faces. In a parallel run, the first worker that needs a preset trains it for all."""
    folder = tmp_path_factory.getbasetemp()

    def train(preset, **settings):
        file = (folder.parent if IS_WORKER else folder) / f"{preset}-{device.type}.pickle"
        with FileLock(file.with_suffix(".lock")):
            if file.exists():
                return pickle.loads(file.read_bytes())
            aam = torchaam.train(faces, preset, device=device, **settings)
            file.write_bytes(pickle.dumps(aam))
            return aam

    return train


@pytest.fixture(scope="session")
def aam(trained):
    """The default model. Tests share it, so they must not change it."""
    return trained("standard")


@pytest.fixture(scope="session")
def hybrid(trained):
    return trained("hybrid", perturbations=15)
