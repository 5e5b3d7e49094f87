import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from torchaam import AAM, InputError
from torchaam.model.file.checkpoint import checksum
from torchaam.model.file.schema import KINDS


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
    """With the checksum made right again, so that the checks behind it are reached."""
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["torchaam"])
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(header, tensors)
    save_file(
        tensors, path, {"torchaam": json.dumps(header | {"checksum": checksum(header["model"], tensors)})}
    )


R, LANDMARKS = "cascade.stages.1.predictor.R", "cascade.stages.1.extractor.sampler.landmarks"
DAMAGE = {
    "no such model": lambda path: path.unlink(),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "not a torchaam model": lambda path: save_file({"weight": torch.zeros(1)}, path),
    "newer torchaam": lambda path: rewrite(path, lambda header, _: header.update(version=99)),
    "damaged.*Popen": lambda path: rewrite(
        path, lambda header, _: header["model"]["cascade"].update(kind="Popen")
    ),
    "damaged.*seed": lambda path: rewrite(path, lambda header, _: header["model"].update(seed="one")),
    "damaged.*float64": lambda path: rewrite(
        path, lambda _, tensors: tensors.update({R: tensors[R].double()})
    ),
    "damaged.*Index": lambda path: rewrite(path, lambda _, tensors: tensors[LANDMARKS].add_(10**6)),
    "damaged.*Runtime": lambda path: rewrite(
        path, lambda _, tensors: tensors.update({R: torch.zeros(1, 5, 10)})
    ),
}


def test_any_flipped_bit_is_noticed(saved):
    content, random = saved.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(content[:8], "little")
    for place in [*random.integers(0, header, 150), *random.integers(header, len(content), 20)]:
        damaged = bytearray(content)
        damaged[place] ^= 1 << random.integers(8)
        saved.write_bytes(damaged)
        with pytest.raises(InputError, match=r"model\.safetensors"):
            AAM.load(saved)


def test_the_schema_holds_every_field_of_every_part():
    for kind in KINDS.values():
        written = [kind.fields.get(key, key) for key in kind.entries]
        assert sorted(written) == sorted(field.name for field in dataclasses.fields(kind.part))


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
