"""What is written reads back as what it is."""

import csv
import json
import ntpath
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from torchaam.data import paths
from torchaam.data.dataset import Dataset
from torchaam.data.loading import load_dataset
from torchaam.data.writing import WRITE_FORMATS, csv_header, csv_rows, titled, write_dataset
from torchaam.errors import InputError
from torchaam.evaluation.check_report import write_check
from torchaam.evaluation.suspects import Suspect

SHAPE = np.array([[10.0, 12], [40, 10], [45, 35], [12, 30]])
QUALITY = {"confidence": torch.tensor([0.9, 0.1, 0.8]), "ok": torch.tensor([1, 0, 1])}
TPS = """LM=3
10.0000 30.0000
30.0000 45.0000
40.0000 5.0000
CURVES=2
POINTS=2
1.0000 2.0000
3.0000 4.0000
POINTS=1
5.0000 6.0000
OUTLINES=1
POINTS=1
7 8
IMAGE=photos/a.png
ID=wing 17
SCALE=0.25
COMMENT=left; torn
VARIABLES=sex=f,age=3
"""


def save_images(folder, names):
    folder.mkdir(exist_ok=True)
    for name in names:
        Image.effect_noise((100, 50), 50).save(folder / name)
    return [folder / name for name in names]


@pytest.fixture
def data(tmp_path):
    images = save_images(tmp_path / "photos", ["a.png", "b.png", "c.png"])
    return Dataset.from_arrays(images, [SHAPE, SHAPE + 1, SHAPE + 2])


def out_for(format, folder):
    return folder / ("labels" if format == "pts" else f"labels{WRITE_FORMATS[format]}")


@pytest.mark.parametrize("format", WRITE_FORMATS)
def test_a_doubtful_prediction_is_no_label_until_it_is_accepted(data, tmp_path, format):
    out = out_for(format, tmp_path / "run")
    written = write_dataset(data, out, format, QUALITY)
    back = load_dataset(out)
    assert back.paths == data.paths[::2] and "not ok" in back.notes[0] and "Once it is right" in back.notes[0]
    mark, accepted = {
        "pts": ("ok=0", ""),
        "tps": ("ok=0", "ok=1"),
        "dlib": ('ignore="1"', ""),
        "coco": ('"ok": 0', '"ok": 1'),
        "csv": (",0,../photos", ",1,../photos"),
    }[format]
    for file in written:
        file.write_text(file.read_text().replace(mark, accepted))
    assert load_dataset(out).points.equal(data.points)


def test_pycocotools_scores_the_predictions(data, tmp_path):
    coco, cocoeval = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.cocoeval")

    def precision(truth, predicted):
        document, results = write_dataset(predicted, tmp_path / "run" / "p.json", "coco", QUALITY)
        assert load_dataset(document.parent).paths[0] == predicted.paths[0]
        assert coco.COCO(str(document)).dataset["annotations"][0]["score"] == 0.9
        labels = coco.COCO(str(truth))
        evaluation = cocoeval.COCOeval(labels, labels.loadRes(str(results)), "keypoints")
        evaluation.params.kpt_oks_sigmas = np.full(4, 0.02)
        for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
            step()
        return evaluation.stats[0]

    (truth,) = write_dataset(data, tmp_path / "truth.json", "coco")
    assert precision(truth, data.subset([2, 0, 1])) == pytest.approx(1)
    assert precision(truth, replace(data, points=data.points + 9)) == 0
    failed = replace(data, points=data.points.index_fill(0, torch.tensor([1]), torch.nan))
    assert precision(truth, failed) == pytest.approx(2 / 3, abs=0.01)
    # The ids of another tool's file are kept.
    truth.write_text(re.sub(r'(id": )(\d)', r"\g<1>7\2", truth.read_text()))
    assert precision(truth, load_dataset(truth)) == pytest.approx(1)


@pytest.mark.parametrize("format", WRITE_FORMATS)
def test_predictions_do_not_attach_to_namesakes(data, tmp_path, format):
    out = out_for(format, tmp_path / "run")
    write_dataset(data, out, format, {"confidence": [1, 1, 1], "ok": [1, 1, 1]})
    save_images(tmp_path / "run", ["a.png", "b.png", "c.png"])
    assert load_dataset(out).paths == data.paths
    moved = (tmp_path / "photos").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="images="):
        load_dataset(out)
    assert load_dataset(out, images=moved).paths == [moved / path.name for path in data.paths]


@pytest.mark.parametrize("labels", ["pts", "coco", "csv"])
@pytest.mark.parametrize("format", WRITE_FORMATS)
def test_predictions_in_the_folder_do_not_pass_for_its_labels(data, tmp_path, labels, format):
    folder = tmp_path / "photos"
    write_dataset(data.subset([0, 1]), out_for(labels, folder), labels)
    out = folder / "run" / ("pts" if format == "pts" else f"predictions{WRITE_FORMATS[format]}")
    for file, kind in {folder / "run" / "predictions.csv": "csv", out: format}.items():
        write_dataset(replace(data, points=data.points + 15), file, kind, QUALITY)
    back = load_dataset(folder)
    assert back.points.equal(data.points[:2]) and any("predictions among" in note for note in back.notes)
    assert len(load_dataset([folder, out])) == 4


def test_predictions_without_their_ok_do_not_attach_to_namesakes(data, tmp_path):
    (out,) = write_dataset(data, tmp_path / "run" / "p.csv", "csv", {"confidence": [1, 1, 1]})
    (tmp_path / "photos").rename(tmp_path / "others")
    with pytest.raises(InputError, match="images="):
        load_dataset(out)


def test_predictions_find_names_whose_accents_are_stored_apart(data, tmp_path):
    (image,) = save_images(tmp_path / "photos", ["\u00fc.png"])
    (out,) = write_dataset(replace(data, paths=[image, *data.paths[1:]]), tmp_path / "p.csv", "csv", QUALITY)
    out.write_text(out.read_text("utf-8").replace("\u00fc", "u\u0308"), "utf-8")
    assert load_dataset(out).paths[0].samefile(image)


def test_predictions_without_a_folder_are_not_searched_for(data, tmp_path):
    names = [path.name for path in data.paths]
    (tmp_path / "p.csv").write_text(csv_header(4, QUALITY) + csv_rows(names, data.points, QUALITY))
    with pytest.raises(InputError, match="set images="):
        load_dataset(tmp_path / "p.csv")
    assert load_dataset(tmp_path / "p.csv", images=tmp_path / "photos").paths == data.paths[::2]


def test_pts_take_images_that_were_copied_to_them(data, tmp_path):
    write_dataset(data, tmp_path / "out", "pts")
    shutil.copy(data.paths[0], tmp_path / "out")
    assert load_dataset(tmp_path / "out").paths == [tmp_path / "out" / "a.png", *data.paths[1:]]
    save_images(tmp_path / "out", ["b.png"])
    with pytest.raises(InputError, match=r"b\.pts: the image could be"):
        load_dataset(tmp_path / "out")


def test_a_wide_column_has_a_title_for_each_cell(data, tmp_path):
    columns = {"error": torch.arange(12.0).view(3, 4), "fold": [7, 8, 9]}
    (out,) = write_dataset(data, tmp_path / "p.csv", "csv", columns)
    last = list(csv.DictReader(out.read_text().splitlines()))[-1]
    assert (last["error_3"], last["fold"]) == ("11.0000", "9") and None not in last
    with pytest.raises(InputError, match="4 wide"):
        csv_rows("abc", data.points, columns)
    text = csv_header(4, list(titled(columns))) + csv_rows("abc", data.points, titled(columns))
    assert {len(row) for row in csv.reader(text.splitlines())} == {14}
    with pytest.raises(InputError, match="two columns are titled 'x0'"):
        write_dataset(data, out, "csv", {"x0": [1, 2, 3]})


@pytest.mark.parametrize("curves", [False, True])
def test_tps_to_tps_keeps_everything(data, tmp_path, curves):
    (tmp_path / "in.tps").write_text(TPS)
    loaded = load_dataset(tmp_path / "in.tps", curves=curves).subset([0])
    assert loaded.points.shape[1] == (6 if curves else 3)
    (out,) = write_dataset(loaded, tmp_path / "out.tps", "tps")
    assert out.read_text() == TPS
    write_dataset(loaded, out, "tps", {"ok": [0]})
    assert out.read_text() == TPS.replace("torn", "torn; ok=0")


def test_no_id_is_written_twice(data, tmp_path):
    (tmp_path / "in.tps").write_text(
        TPS + TPS.replace("a.png", "b.png") + TPS.replace("a.png", "c.png").replace("17", "17#2")
    )
    (out,) = write_dataset(load_dataset(tmp_path / "in.tps"), tmp_path / "out.tps", "tps")
    assert re.findall("ID=(.*)", out.read_text()) == ["wing 17", "wing 17#3", "wing 17#2"]
    images = [data.paths[0], data.paths[0], *save_images(tmp_path / "more", ["a.jpg"])]
    write_dataset(replace(data, paths=images), out, "tps")
    assert re.findall("ID=(.*)", out.read_text()) == ["a", "a#2", "a#3"]


def test_overwriting_leaves_no_earlier_objects(data, tmp_path):
    out = tmp_path / "out"
    write_dataset(replace(data, paths=[data.paths[0], data.paths[0], data.paths[1]]), out, "pts")
    (out / "a.pts").unlink()
    with pytest.raises(InputError, match=r"a#2\.pts: already there"):
        write_dataset(data.subset([0]), out, "pts")
    write_dataset(data.subset([0]), out, "pts", overwrite=True)
    assert load_dataset(out).paths == data.paths[:2]
    assert set(json.loads((out / ".torchaam-pts.json").read_text())) == {"a.pts", "b.pts"}


@pytest.mark.parametrize("folder", ["photos", "out"])
@pytest.mark.parametrize("name", ["a#2.pts", "a#3.pts", "a.png.pts"])
def test_overwriting_removes_no_work_of_a_person(data, tmp_path, folder, name):
    out = tmp_path / folder
    write_dataset(replace(data, paths=[data.paths[0], data.paths[0], data.paths[1]]), out, "pts")
    (out / name).write_text((out / "a.pts").read_text().replace("11.0000", "17.0000"))
    before = {file: file.read_bytes() for file in out.iterdir()}
    with pytest.raises(InputError, match=f"{name}: would load together"):
        write_dataset(data, out, "pts", overwrite=True)
    assert {file: file.read_bytes() for file in out.iterdir()} == before
    (out / name).unlink()
    write_dataset(data, out, "pts", overwrite=True)
    assert load_dataset(out).points.equal(data.points)


@pytest.mark.parametrize("format", WRITE_FORMATS)
def test_labels_and_their_pages_may_be_moved_together(tmp_path, format):
    (tmp_path / "photos").mkdir()
    first, *others = [Image.effect_noise((100, 50), 50) for _ in range(2)]
    first.save(tmp_path / "photos" / "s.tif", save_all=True, append_images=others)
    data = Dataset.from_arrays([tmp_path / f"photos/s#page{page}.tif" for page in (1, 2)], [SHAPE, SHAPE + 9])
    out = out_for(format, tmp_path / "run")
    write_dataset(data, out, format)
    beside = out if format == "pts" else out.parent
    (tmp_path / "photos" / "s.tif").rename(beside / "s.tif")
    back = load_dataset(out)
    assert back.paths == [beside / path.name for path in data.paths] and back.points.equal(data.points)


def test_the_images_of_one_part_do_not_replace_those_of_another(data, tmp_path):
    write_dataset(data, tmp_path / "photos", "pts")
    namesakes = save_images(tmp_path / "new", ["a.png", "b.png", "c.png"])
    write_dataset(replace(data, paths=namesakes, points=data.points + 9), tmp_path / "p.csv", "csv", QUALITY)
    moved, parts = (tmp_path / "new").rename(tmp_path / "moved"), [tmp_path / "photos", tmp_path / "p.csv"]
    with pytest.raises(InputError, match="holds images of its own"):
        load_dataset(parts, images=moved)
    assert load_dataset(parts, images=[None, moved]).paths == [*data.paths, moved / "a.png", moved / "c.png"]


@pytest.mark.parametrize("format", WRITE_FORMATS)
@pytest.mark.parametrize("corner", [(0, 0), (-1, -1), (0, 50), (-1, 51)])
def test_real_points_that_look_like_placeholders(data, tmp_path, format, corner):
    data.points[:, 0] = torch.tensor(corner)
    write_dataset(data, out_for(format, tmp_path), format)
    back = load_dataset(out_for(format, tmp_path))
    np.testing.assert_allclose(back.points, data.points, atol=2e-5)


def test_the_check_leads_to_the_place_in_the_label_file(data, tmp_path):
    (out,) = write_dataset(data, tmp_path / "labels.csv", "csv", {"ok": [0, 1, 1]})
    loaded = load_dataset(out)
    page, table = write_check(tmp_path, loaded, loaded.points, [Suspect(1, 0.7, "far")])
    (row,) = csv.DictReader(table.read_text().splitlines())
    assert (row["rank"], row["image"], row["row"], row["source"]) == ("1", "c.png", "1", f"{out}, line 4")
    assert out.read_text().splitlines()[3].startswith("c.png")
    assert "Rank 1: c.png (row 1)" in page.read_text() and f"<td>{out}, line 4</td>" in page.read_text()


def test_paths_across_windows_drives(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert paths.seen_from(r"C:\runs\a", r"C:\photos\1.jpg") == "../../photos/1.jpg"
    assert paths.seen_from(r"C:\runs\a", r"D:\photos\1.jpg") == "D:/photos/1.jpg"
    assert paths.seen_from(r"C:\runs\a", r"\\lab\share\x\1.jpg") == "//lab/share/x/1.jpg"
    assert paths.relative_names([r"D:\x\a\1.jpg", r"D:\x\2.jpg"]) == ["a/1.jpg", "2.jpg"]
    assert paths.relative_names([r"C:\x\1.jpg", r"D:\x\1.jpg"]) == ["C:/x/1.jpg", "D:/x/1.jpg"]
