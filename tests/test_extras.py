"""What needs an extra that is missing names it, with a line that installs it."""

import shlex
import sys
import tomllib

import pytest

import torchaam
from tests.cli.support import ROOT
from torchaam.cli.main import main
from torchaam.extras import EXTRAS

DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
FOR_DEVELOPERS = {"cuda", "benchmark", "test", "movement", "dev"}
# By extra: one of its modules, a file and its first bytes, and a call that needs the extra.
USES = {
    "video": ("av", "a.mp4", b"", lambda file, aam, data: next(torchaam.read_frames(file))),
    "dicom": ("pydicom", "a.dcm", bytes(128) + b"DICM", lambda file, aam, data: aam.fit(file)),
    "heic": ("pillow_heif", "a.heic", b"\0\0\0\x18ftypheic", lambda file, aam, data: aam.fit(file)),
    "sleap": ("sleap_io", "a.slp", b"", lambda file, aam, data: torchaam.load_dataset(file)),
    "hdf5": ("h5py", "a.h5", b"", lambda file, aam, data: torchaam.load_dataset(file)),
    "deep": ("transformers", "none", b"", lambda file, aam, data: torchaam.train(data, "deep")),
    "onnx": ("onnxscript", "a.onnx", b"", lambda file, aam, data: torchaam.export_onnx(aam, file)),
}


def test_the_extras_are_those_that_the_package_declares():
    assert {name: packages for name, packages in DECLARED.items() if name not in FOR_DEVELOPERS} == EXTRAS


@pytest.mark.parametrize("extra", USES)
def test_a_missing_extra_is_named_with_its_install_line(extra, aam, faces, tmp_path, monkeypatch):
    module, name, start, use = USES[extra]
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(start)
    with pytest.raises(torchaam.InputError, match=rf"needs the extra torchaam\[{extra}\]: pip") as error:
        use(tmp_path / name, aam, faces)
    assert shlex.split(str(error.value).rpartition(": ")[2]) == ["pip", "install", *DECLARED[extra]]


def test_label_names_it_before_anyone_has_labelled(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert main(["label", "model=deep", f"images={tmp_path}", f"labels={tmp_path / 'a.json'}"]) == 2
    assert "torchaam[deep]: pip install" in capsys.readouterr().err
