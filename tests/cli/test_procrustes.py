import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.support import points_of, rows_of
from tests.evaluation.test_procrustes import RIM, leaves
from torchaam import InputError, load_dataset, procrustes, write_dataset
from torchaam.cli.main import main


def column(title):
    with open("shapes/specimens.csv", newline="") as file:
        return [row[title] for row in csv.DictReader(file)]


def test_a_run_is_analysed_from_its_folder(predict, boxes, capsys):
    assert predict(f"boxes={boxes}", "format=coco", "mm_per_pixel=0.5") == 0
    rows = rows_of("out")
    rows[2]["ok"] = "0"
    with open("out/predictions.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert main(["procrustes", "data.path=out", r"data.groups=(\d)\.", "out=shapes"]) == 0
    assert "left out, doubtful fit: " in capsys.readouterr().out and column("left_out")[2] == "doubtful fit"
    assert column("image") == [row["image"] for row in rows]
    assert column("group") == [row["image"][-5] for row in rows]
    ok = [at for at, row in enumerate(rows) if row["ok"] == "1"]
    expected = procrustes(points_of(rows)[ok])
    np.testing.assert_allclose(np.array(column("pc1"))[ok].astype(float), expected.scores[:, 0], atol=1e-6)
    assert float(column("centroid_size_mm")[0]) == pytest.approx(float(rows[0]["centroid_size_mm"]), rel=1e-5)
    for format in ("csv", "tps"):  # a doubtful fit does not become a label on its way through
        files = write_dataset(load_dataset("out/predictions.csv", shapes_only=True), f"a.{format}", format)
        assert len(load_dataset(files)) == len(ok)


def test_a_tps_file_needs_no_images_and_may_be_in_any_unit(capsys):
    points = leaves() / 1000 - 0.2

    def rows(shape):
        return "".join(f"{x} {-y}\n" for x, y in shape)

    text = (
        f"LM=3\n{rows(p[:3])}CURVES=1\nPOINTS=8\n{rows(p[3:])}ID=leaf {n}\n" for n, p in enumerate(points)
    )
    Image.new("L", (9, 4000)).save("leaf 0.png")  # its shape lies within one pixel of this
    Path("leaves.tps").write_text("".join(text))
    arguments = ["procrustes", "data.path=leaves.tps", "slide=true", "out=shapes"]
    assert main([*arguments, "mm_per_pixel=10"]) == 0
    expected = procrustes(points, curves=RIM, slide=True, scale=10)
    assert column("image")[1] == "leaf 1"
    np.testing.assert_allclose(
        np.array(column("procrustes_y5"), float), expected.coordinates[:, 5, 1], atol=1e-6
    )
    np.testing.assert_allclose(
        np.array(column("centroid_size_mm"), float), expected.centroid_size_mm, rtol=1e-6
    )
    assert main(arguments) == 2 and "already there" in capsys.readouterr().err
    assert main([*arguments, "overwrite=true", "data.curves=false"]) == 2
    assert "no curves" in capsys.readouterr().err


def test_fractions_of_an_image_need_its_size():
    Path("a.asf").write_text("3\n0 0 .1 .1 0 0 1\n0 0 .5 .1 1 0 2\n0 0 .5 .5 2 1 2\ngone.bmp\n")
    with pytest.raises(InputError, match="not found"):
        load_dataset("a.asf", shapes_only=True)


def test_pixels_that_are_not_square_are_made_so():
    header = ",".join(f"{axis}{index}" for index in range(11) for axis in "xy")
    rows = [
        f"{n}.dcm,{','.join(map(str, (p / (1, 1 + n)).flat))},2,{2 + 2 * n}" for n, p in enumerate(leaves())
    ]
    Path("a.csv").write_text("\n".join([f"image,{header},mm_per_pixel_x,mm_per_pixel_y", *rows]))
    data = load_dataset("a.csv", shapes_only=True)
    result, expected = procrustes(data), procrustes(leaves(), scale=2)
    np.testing.assert_allclose(result.coordinates, expected.coordinates, atol=1e-6)
    np.testing.assert_allclose(result.centroid_size_mm, expected.centroid_size_mm, rtol=1e-6)
    assert not data.notes
