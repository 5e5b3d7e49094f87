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


def archive(points, tail):
    """The shapes as a .tps file with no images."""
    rows = ("".join(f"{x} {-y}\n" for x, y in shape) for shape in points)
    Path("a.tps").write_text("".join(f"LM=11\n{each}{tail(n)}" for n, each in enumerate(rows)))
    return load_dataset("a.tps", shapes_only=True)


@pytest.mark.parametrize("size", [1e-3, 1, 300])
@pytest.mark.parametrize("tail", [lambda n: "", lambda n: f"ID=species {n % 2}\n"])
def test_archives_may_name_no_specimen_and_have_a_landmark_at_the_origin(size, tail):
    shapes = leaves() @ [1, 1j]
    shapes = size * (shapes - shapes[:, :1]) / (shapes[:, 1:2] - shapes[:, :1])  # Bookstein's coordinates
    data = archive(np.stack([shapes.real, shapes.imag], 2), tail)
    np.testing.assert_allclose(procrustes(data).variances, procrustes(leaves()).variances, rtol=1e-6)
    with pytest.raises(InputError, match=r"neither IMAGE= nor ID=|not found"):
        load_dataset("a.tps")


def test_in_pixels_a_shared_zero_is_still_no_label_and_a_copy_counts_once():
    points = leaves()[[0, 1, 2, 1]] * (1, -1)
    points[:, 2] = 0
    data = archive(points, lambda n: "ID=oak\n")
    assert len(data) == 3 and data.points[:, 2].isnan().all()


def test_several_runs_are_read_from_their_tables(folder):
    for run, rows in (("a", [0, 1]), ("b", [2, 3])):
        data = load_dataset(folder).subset(rows)
        write_dataset(data, f"{run}/predictions.csv", "csv", {"mm_per_pixel": [0.5, 0.5]})
        write_dataset(data, f"{run}/pts", "pts")  # these hold no scale
    assert main(["procrustes", "data.path=[a,b]", "out=shapes"]) == 0
    assert len(list(filter(None, column("centroid_size_mm")))) == 4


def test_fits_of_dicom_files_have_their_true_proportions(aam, test_faces):
    from tests.data.images.test_dicom import saved, tagged  # skips without pydicom

    files = [saved(tagged(test_faces.pixels[n], PixelSpacing=[0.4, 0.2]), f"{n}.dcm") for n in range(2)]
    fit = aam.fit(files, boxes=test_faces.boxes[:2])
    result, expected = procrustes(fit, keep_doubtful=True), procrustes(fit.points.cpu().numpy() * (0.2, 0.4))
    np.testing.assert_allclose(result.coordinates, expected.coordinates, atol=1e-9)
    np.testing.assert_allclose(result.centroid_size_mm, expected.centroid_size)


def test_numbers_do_not_find_a_stray_image_nearby():
    Path("other").mkdir()
    Path("run").mkdir()
    Image.new("L", (500, 500)).save("other/1.png")
    archive(leaves(), lambda n: f"ID={n}\n")
    assert main(["procrustes", f"data.path={Path('a.tps').rename('run/a.tps')}", "out=shapes"]) == 0
    assert column("image") == list("012345")
    rows = ["scorer" + ",s" * 6, "bodyparts,a,a,b,b,c,c", "coords" + ",x,y" * 3, "1,10,20,30,5,40,45"]
    Path("run/video.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match="frames of a video"):
        load_dataset("run/video.csv")
    assert load_dataset("run/video.csv", images="other").paths[0].name == "1.png"


def test_a_file_of_groups_is_never_taken_for_a_pattern():
    archive(leaves(2), lambda n: f"ID=leaf {n}\n")
    Path("species.txt").write_text("ID\tgroup\nleaf 0\toak\nleaf 1\tash\n")  # as Excel saves text
    assert load_dataset("a.tps", shapes_only=True, groups="species.txt").groups == ["oak", "ash"]
    Path("species.xlsx").write_bytes(b"PK\3\4\x14\0\0\0\xff")
    with pytest.raises(InputError, match=r"species\.xlsx: .* save it as CSV"):
        load_dataset("a.tps", shapes_only=True, groups="species.xlsx")
