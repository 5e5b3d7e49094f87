import json
from dataclasses import replace

import pytest
from PIL import Image

from torchaam import InputError
from torchaam.cli.main import main
from torchaam.data.writing import write_dataset
from torchaam.experiments.protocol import SHARED, FaceSet, check_alike

SMALL = [
    *("seeds=1", "starts.bioid=2", "starts.other=2"),
    *(f"experiment.figure{number}.stage.pixels=300" for number in (1, 2, 3)),
    *(f"experiment.figure{number}.models=[fast]" for number in (4, 5)),
    *("experiment.figure1.ensembles=[[1,20],[10,2]]", "experiment.figure1.shrinkages=[0.05,0.8]"),
    "experiment.figure3.displacements=[0.2,2]",
]


def as_bioid(data):
    kept = dict(zip(SHARED["BioID"], SHARED["LFPW"])) | {0: 37, 1: 44, 8: 0, 13: 16, 15: 32, 16: 34}
    return replace(data, points=data.points[:, [kept[index] for index in range(20)]], names=data.names[:20])


def test_all_five_figures_on_generated_faces(faces, test_faces, tmp_path, device):
    for split, data in (("train", faces), ("test", test_faces)):
        for name, labels in (("lfpw", data), ("bioid", as_bioid(data))):
            folder = tmp_path / name / split
            folder.mkdir(parents=True)
            for path, image in zip(data.paths, data.images):
                Image.fromarray(image).save(folder / path)
            write_dataset(
                replace(labels, paths=[folder / path for path in data.paths], pixels=None), folder, "pts"
            )
    assert (
        main(["reproduce", f"data.path={tmp_path}", f"out={tmp_path / 'out'}", f"device={device}", *SMALL])
        == 0
    )
    results = {}
    for number in range(1, 6):
        assert Image.open(tmp_path / "out" / f"figure{number}.png").width > 500
        found = json.loads((tmp_path / "out" / f"figure{number}.json").read_text("utf-8"))["results"]
        results[number] = {
            (kind, name): entry["mean"] for kind in found for name, entry in found[kind].items()
        }
    assert results[1]["error", "10×2"][1] < results[1]["error", "10×2"][0]
    assert results[2]["error", "lin_pcr"] < results[2]["error", "start"]
    assert results[3]["error", "start"][1] == pytest.approx(10 * results[3]["error", "start"][0], rel=1e-3)
    assert results[4]["trained on BioID, tested on BioID", "fast"] < 3
    assert results[5]["trained on BioID, tested on LFPW", "fast"] < 3


def test_a_missing_set_is_named(tmp_path, capsys):
    assert main(["reproduce", "experiment=figure2", f"data.path={tmp_path}", f"out={tmp_path / 'out'}"]) == 2
    assert "bioid: no such folder" in capsys.readouterr().err


def test_another_mark_up_is_refused(faces):
    first, second = (FaceSet(name, faces, faces, 1).on_shared_landmarks() for name in ("LFPW", "XM2VTS"))
    with pytest.raises(InputError, match="usual order"):
        check_alike(first, second)
