"""DeepLabCut's .h5. The stored tables hold random numbers, saved by pandas 2 and 3 as both .h5 and CSV."""

import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from torchaam import InputError, load_dataset

h5py = pytest.importorskip("h5py")
STORED = zipfile.ZipFile(Path(__file__).parents[1] / "stored" / "deeplabcut.zip")


@pytest.fixture
def stored(tmp_path):
    return lambda name: Path(STORED.extract(name, tmp_path))


@pytest.mark.parametrize("name", [name[:-3] for name in STORED.namelist() if name.endswith(".h5")])
def test_an_h5_gives_what_its_csv_does(stored, name):
    data, expected = (load_dataset(stored(name + end), shapes_only=True) for end in (".h5", ".csv"))
    assert len(data) == (6 if name.startswith("several") else 3) and data.paths == expected.paths
    assert data.names == ["nose", "öhr", "tail", "Back"] and data.points[..., 0].isnan().sum() == 1
    np.testing.assert_array_equal(data.points, expected.points)


def test_a_project_in_which_a_video_has_only_its_h5(stored, tmp_path, monkeypatch):
    project = tmp_path / "project"
    for video in "vw":
        (project / "labeled-data" / video).mkdir(parents=True)
        for name in "bäc":
            Image.new("L", (50, 50)).save(project / "labeled-data" / video / f"{name}.png")
    (project / "config.yaml").write_text("skeleton: [[nose, tail]]")
    shutil.move(stored("one_table.h5"), project / "labeled-data/v/CollectedData_me.h5")
    text = stored("one_table.csv").read_text("utf-8").replace("\\v\\", "\\w\\")
    (project / "labeled-data/w/CollectedData_me.csv").write_text(text, "utf-8")
    (project / "labeled-data/w/CollectedData_me.h5").touch()
    data = load_dataset(project)
    assert [path.parent.name for path in data.paths] == list("vvvwww") and data.lines == [[0, 2]]
    assert not data.notes
    np.testing.assert_array_equal(data.points[:3], data.points[3:])
    monkeypatch.setitem(sys.modules, "h5py", None)
    data = load_dataset(project)
    assert len(data) == 3 and "torchaam[hdf5]" in data.notes[0]


@pytest.mark.parametrize("name", ["one_table.h5", "objects_fixed.h5"])
def test_a_pickle_runs_no_code(stored, tmp_path, name):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file, content = stored(name), pickle.dumps(Call(), protocol=0)
    with h5py.File(file, "r+") as opened:
        group = opened["df_with_missing"]
        if "table" in group:
            group["table"].attrs["values_block_0_kind"] = np.bytes_(content)
        else:
            group["block0_values"][0] = np.frombuffer(content, np.uint8)
    with pytest.raises(InputError, match=r"pickled \w+\.mkdir, which is not run"):
        load_dataset(file)
    assert not (tmp_path / "ran").exists()


def test_other_and_damaged_files_are_named(stored):
    file = stored("several_fixed.h5")
    file.write_bytes(file.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"several_fixed\.h5: not a table of DeepLabCut's"):
        load_dataset(file)
    with h5py.File(file, "w") as opened:
        opened["weights"] = [1.0]
    with pytest.raises(InputError, match="0 tables"):
        load_dataset(file)
