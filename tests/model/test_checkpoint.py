import json
import subprocess
import sys

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from torchaam import AAM, InputError


@pytest.fixture
def saved(aam, tmp_path):
    aam.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("kind", ["aam", "hybrid"])
def test_a_model_comes_back_whole(request, kind, test_faces, tmp_path, device):
    model = request.getfixturevalue(kind)
    model.save(tmp_path / "first")
    loaded = AAM.load(tmp_path / "first", device=device)
    assert loaded.fit(test_faces.images[:4]).points.equal(model.fit(test_faces.images[:4]).points)
    assert (loaded.names, loaded.config, loaded.seed, loaded.mirror) == (
        model.names,
        model.config,
        0,
        model.mirror,
    )
    assert (tmp_path / "first").stat().st_size < 6e6


def rewrite(path, change):
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["torchaam"])
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(header, tensors)
    save_file(tensors, path, {"torchaam": json.dumps(header)})


R, LANDMARKS = "cascade.stages.1.predictor.R", "cascade.stages.1.sight.sampler.landmarks"
DAMAGE = {
    "no such model": lambda path: path.unlink(),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "not a torchaam model": lambda path: save_file({"weight": torch.zeros(1)}, path),
    "newer torchaam": lambda path: rewrite(path, lambda header, _: header.update(version=99)),
    "damaged.*Key": lambda path: rewrite(path, lambda header, _: header["model"].update(part="Popen")),
    "damaged.*Index": lambda path: rewrite(path, lambda _, tensors: tensors[LANDMARKS].add_(10**6)),
    "damaged.*Runtime": lambda path: rewrite(
        path, lambda _, tensors: tensors.update({R: torch.zeros(1, 5, 10)})
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_named(saved, message):
    DAMAGE[message](saved)
    with pytest.raises(InputError, match=rf"model\.safetensors: .*{message}"):
        AAM.load(saved)


def test_a_failed_save_keeps_the_old_file(aam, saved, monkeypatch):
    before = saved.read_bytes()

    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(type(saved), "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        aam.save(saved)
    assert list(saved.parent.iterdir()) == [saved] and saved.read_bytes() == before


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_an_error_only_when_asked_for(saved):
    with pytest.raises(InputError, match="device=cuda"):
        AAM.load(saved, device="cuda")
    assert AAM.load(saved, device="auto").device.type == "cpu"


def test_fitting_a_saved_model_imports_nothing_heavy(saved):
    script = (
        "import sys, numpy, torchaam; torchaam.AAM.load(sys.argv[1]).fit(numpy.eye(50));"
        "print({'hydra', 'matplotlib', 'kornia', 'torchaam.training'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, saved], text=True).strip() == "set()"
