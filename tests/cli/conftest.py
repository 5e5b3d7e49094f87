import pytest
from PIL import Image

from tests.cli.support import TINY
from torchaam.cli.main import main
from torchaam.data.dataset import Dataset
from torchaam.data.writing import write_dataset


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(data, folder):
    """A folder of images and .pts files, with boxes.csv beside it."""
    images = folder / "images"
    images.mkdir()
    paths = [images / path for path in data.paths]
    for path, pixels in zip(paths, data.pixels):
        Image.fromarray(pixels).save(path, compress_level=1)
    write_dataset(Dataset(paths, data.points, data.names), images, "pts")
    rows = [",".join([path.name, *map(str, box)]) for path, box in zip(paths, data.boxes.tolist())]
    (folder / "boxes.csv").write_text("\n".join(["image,left,top,right,bottom", *rows]))
    return images


@pytest.fixture(scope="session")
def train_folder(faces, tmp_path_factory):
    return saved(faces, tmp_path_factory.mktemp("train"))


@pytest.fixture(scope="session")
def folder(test_faces, tmp_path_factory):
    return saved(test_faces, tmp_path_factory.mktemp("test"))


@pytest.fixture(scope="session")
def boxes(folder):
    return folder.parent / "boxes.csv"


@pytest.fixture(scope="session")
def checkpoint(aam, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    aam.save(path)
    return path


@pytest.fixture
def train(folder, device):
    return lambda *more: main(["train", f"data.path={folder}", f"device={device}", *TINY, *more])


@pytest.fixture
def evaluate(checkpoint, folder, device):
    given = [f"checkpoint={checkpoint}", f"data.path={folder}", f"device={device}"]
    return lambda *more: main(["evaluate", *given, *more])


@pytest.fixture
def predict(checkpoint, folder, device):
    given = [f"checkpoint={checkpoint}", f"images={folder}", f"device={device}", "out=out"]
    return lambda *more: main(["predict", *given, *more])
