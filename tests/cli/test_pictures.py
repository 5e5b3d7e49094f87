import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import torchaam
from tests.cli.support import contents_of, files_in, interrupt
from tests.pictures.support import SHAPE, bent, brightness_at
from torchaam.cli.main import main
from torchaam.cli.pictures import folder as folder_module
from torchaam.data.images import read_image

NAMES = ["left/a.png", "left/b.png", "right/a.png", "right/a.tif"]


@pytest.fixture
def labels():
    """Four images with a blob on each landmark, in two folders."""
    images, points = zip(*map(bent, range(4)))
    for name, image in zip(NAMES, images):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("in", name))
    data = torchaam.Dataset.from_arrays([Path("in", name) for name in NAMES], np.stack(points), scale=0.1)
    torchaam.write_dataset(data, "labels.csv", "csv")
    return data


def pictures(*settings):
    return main(["pictures", "out=out", *settings])


def made(kind, labels="landmarks.csv"):
    data = torchaam.load_dataset(Path("out", kind, labels))
    return data, [torchaam.Picture(read_image(path), points) for path, points in zip(data.paths, data.points)]


def column(kind, title):
    with open(f"out/{kind}/landmarks.csv", newline="", encoding="utf-8") as file:
        return [row[title] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("format", "file"), [("csv", "landmarks.csv"), ("tps", "landmarks.tps"), ("pts", "")]
)
def test_aligned_pictures_load_as_a_labelled_set_with_their_scale(labels, format, file):
    assert pictures("make=aligned", "data.path=labels.csv", "size=120", f"format={format}") == 0
    data, each = made("aligned", file)
    names = sorted(path.relative_to(data.paths[0].parents[1]).as_posix() for path in data.paths)
    assert names == ["left/a.png", "left/b.png", "right/a-png.png", "right/a-tif.png"]
    assert min(brightness_at(picture).min() for picture in each) > 240
    if format != "pts":
        lengths = [(one.points[:, 0] - one.points[:, 3]).norm(dim=1) * one.scale for one in (data, labels)]
        torch.testing.assert_close(*lengths, atol=0, rtol=1e-3)


def test_warped_pictures_share_one_shape_and_keep_16_bits(labels):
    tifffile.imwrite("in/right/a.tif", bent(3)[0].astype(np.int16) * 10 - 1000)
    assert pictures("make=warped", "data.path=labels.csv", "only=[a.tif,b]") == 0
    data, _ = made("warped")
    assert column("warped", "source") == ["right/a.tif", "left/b.png"]
    assert torch.equal(*data.points) and data.scale is None
    pixels = tifffile.imread("out/warped/right/a-tif.tif")
    assert pixels.dtype == np.int16 and pixels.min() == -1000 and pixels.max() > 1400


def test_groups_from_a_table_get_safe_names(labels):
    groups = ["../up", "=A1", "=a1", "..|up"]
    Path("groups.csv").write_text("\n".join(["image,group", *map(",".join, zip(NAMES, groups))]))
    assert pictures("make=average", "data.path=labels.csv", "data.groups=groups.csv") == 0
    assert files_in("out") == [
        f"average/{n}" for n in ("=A1.png", "_._up#2.png", "_._up.png", "landmarks.csv")
    ]
    assert column("average", "objects") == ["1", "2", "1"] and column("average", "group")[1] == "'=A1"
    assert min(brightness_at(picture).min() for picture in made("average")[1]) > 240


def test_a_morph_goes_between_groups_or_chosen_images(labels):
    given = ["data.path=labels.csv", "frames=3"]
    assert pictures("make=average", *given, "data.groups=(.*)/") == 0
    assert pictures("make=morph", *given, "data.groups=(.*)/", "only=[right,left,right]", "filetype=png") == 0
    (left, right), frames = made("average")[1], made("morph")[1]
    for frame, average in zip(frames[::2], (right, left, right), strict=True):
        np.testing.assert_array_equal(frame.pixels, average.pixels)
    assert pictures("make=morph", *given, "only=[b.png,right/a.png]", "overwrite=true") == 0
    assert files_in("out/morph") == ["morph.gif"]
    with Image.open("out/morph/morph.gif") as gif:
        assert gif.n_frames == 3


def test_fits_and_a_runs_predictions_give_the_same_pictures(checkpoint, folder, capsys):
    Path("in").mkdir()
    for path in sorted(folder.glob("*.png"))[:2]:
        shutil.copy(path, "in")
    Image.new("L", (99, 99)).save("in/blank.png")
    Path("in/broken.png").write_bytes(b"no image")
    given = ["make=aligned", f"checkpoint={checkpoint}"]
    assert pictures(*given, "images=in") == 3
    said = capsys.readouterr().out
    assert "not ok, in blank.png" in said and "broken.png: not a readable image" in said
    fitted = made("aligned")[1]
    main(["predict", f"checkpoint={checkpoint}", "images=in", "out=run"])
    assert pictures(*given, "data.path=run", "overwrite=true") == 0
    assert len(fitted) == 2
    for first, second in zip(fitted, made("aligned")[1], strict=True):
        assert np.abs(first.pixels.astype(int) - second.pixels).max() <= 2
    assert pictures(*given, "images=in", "keep_doubtful=true", "overwrite=true") == 3
    assert column("aligned", "ok") == ["0", "1", "1"]


def test_several_objects_in_an_image_and_a_mirror_image(labels, capsys):
    points = torch.cat([labels.points, torch.tensor(SHAPE * (-0.5, 0.5) + 30).float()[None]])
    torchaam.write_dataset(
        replace(labels, paths=[*labels.paths, labels.paths[1]], points=points, scale=None), "more.csv", "csv"
    )
    assert pictures("make=aligned", "data.path=more.csv") == 0
    assert dict(zip(column("aligned", "image"), column("aligned", "mirrored")))["left/b#2.png"] == "1"
    assert "mirror images (reflect=false would not): left/b.png" in capsys.readouterr().out


def test_nothing_is_replaced_unasked_or_left_half_done(labels, monkeypatch, capsys):
    given = ["make=aligned", "data.path=labels.csv"]
    assert pictures(*given) == 0
    Path("out/aligned/mine.txt").write_text("notes")
    before = contents_of("out")
    assert pictures(*given, "size=50") == 2 and "already there" in capsys.readouterr().err
    assert pictures("make=aligned", "data.path=out/aligned/landmarks.csv", "overwrite=true") == 2
    assert "is read by this run" in capsys.readouterr().err
    with monkeypatch.context() as patch:
        interrupt(patch, folder_module, "write_pixels", 3)
        assert pictures(*given, "size=50", "overwrite=true", "threads=1") == 130
    assert contents_of("out") == before
    assert pictures(*given, "only=b.png", "filetype=jpg", "overwrite=true") == 0
    assert files_in("out") == ["aligned/landmarks.csv", "aligned/left/b.jpg", "aligned/mine.txt"]


@pytest.mark.parametrize("kind", ["aligned", "average"])
def test_a_damaged_image_is_named_and_the_rest_are_made(labels, kind, capsys):
    Path("in/left/b.png").write_bytes(Path("in/left/b.png").read_bytes()[:200])
    assert pictures(f"make={kind}", "data.path=labels.csv") == 3
    assert "b.png: cannot read" in capsys.readouterr().out
    assert len(made(kind)[0]) == 3 if kind == "aligned" else column(kind, "objects") == ["3"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data.path=labels.csv"], "make= must be given"),
        (["make=crop"], "must be one of aligned, warped, average, morph"),
        (["make=aligned"], "give either checkpoint= and images="),
        (["make=aligned", "images=in"], "needs checkpoint="),
        (["make=aligned", "data.path=labels.csv", "keep_doubtful=true"], "goes with images="),
        (["make=aligned", "data.path=labels.csv", "filetype=gif"], "one of png, tif, jpg, webp"),
        (["make=aligned", "data.path=labels.csv", "size=big"], "size=big must be"),
        (["make=aligned", "data.path=labels.csv", "only=a.png"], "which could be"),
        (["make=aligned", "data.path=labels.csv", "only=c.png"], "none of the images"),
        (["make=average", "data.path=labels.csv", "data.groups=(.*)/", "only=up"], "groups are left, right"),
        (["make=morph", "data.path=labels.csv", "only=b.png"], "two or more objects"),
        (["make=morph", "data.path=labels.csv", "size=9000"], "write an mp4"),
    ],
)
def test_mistakes_are_named(labels, settings, message, capsys):
    assert pictures(*settings) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_averages_and_morphs_go_on_without_an_image_that_is_cut_short(labels, capsys):
    Path("in/left/b.png").write_bytes(Path("in/left/b.png").read_bytes()[:200])
    groups, morph = r"data.groups=(\w)\.", ("make=morph", "data.path=labels.csv", "filetype=png", "frames=2")
    assert pictures("make=average", "data.path=labels.csv", groups) == 3
    assert column("average", "group") == ["a"] and column("average", "objects") == ["3"]
    assert pictures(*morph) == 3 and len(made("morph")[0]) == 3
    assert capsys.readouterr().out.count("b.png: cannot read") == 2
    assert pictures(*morph, groups, "overwrite=true") == 2 and len(made("morph")[0]) == 3
    assert "too few images can be read" in capsys.readouterr().err


def test_a_group_is_one_however_its_accents_are_stored(labels):
    groups = zip(NAMES, ["for\u00eat", "fore\u0302t", "FOR\u00caT", "lac"])
    Path("groups.csv").write_text("image,group\n" + "".join(f"{a},{b}\n" for a, b in groups), "utf-8")
    assert pictures("make=average", "data.path=labels.csv", "data.groups=groups.csv", "only=fore\u0302t") == 0
    assert column("average", "objects") == ["3"]


def test_only_some_images_take_their_own_boxes(aam, checkpoint, folder, boxes, test_faces, caplog):
    names = [test_faces.paths[row].name for row in (3, 1)]
    source = f"checkpoint={checkpoint}", f"images={folder}", f"boxes={boxes}", "keep_doubtful=true"
    assert pictures("make=aligned", *source, f"only=[{','.join(names)}]", "size=40") == 0
    fit = aam.fit([folder / name for name in names], boxes=test_faces.boxes[[3, 1]])
    np.testing.assert_allclose(
        np.array(column("aligned", "confidence"), float), fit.confidence.cpu(), atol=0.01
    )
    assert column("aligned", "source") == names and "not among the images" not in caplog.text


def test_the_run_of_a_video_is_named_as_such_in_one_line(capsys):
    rows = "".join(f"{frame},9,9,50,9,30,50,0.9,1\n" for frame in range(30))
    Path("predictions.csv").write_text(f"image,x0,y0,x1,y1,x2,y2,confidence,ok\n{rows}")
    assert pictures("make=average", "data.path=.") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "frames of a video" in message
