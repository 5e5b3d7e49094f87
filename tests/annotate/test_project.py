"""What a project saves, and that nothing of it is lost."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import torchaam
from tests.annotate.support import NAMES, begin, full_disk, labels_in
from torchaam.annotate.opening import open_project
from torchaam.annotate.project.project import ConflictError, Project
from torchaam.annotate.project.shape import MARK, PLACED, SUGGESTED, Shape
from torchaam.errors import InputError


def draft_of(project, name):
    return replace(Shape.of_labels(project.scheme.ids, project.truth[name]), accepted=False)


def assert_labels(file, truth, names):
    """`names` maps each labelled image's present name to its first."""
    found = labels_in(file)
    assert sorted(found) == sorted(names)
    for now, first in names.items():
        np.testing.assert_allclose(found[now][0, :, :2], truth[first], atol=1e-3)


def test_the_labels_file_loads_as_it_is_and_holds_only_what_was_accepted(project):
    truth, hidden = project.truth, np.arange(6) == 2
    points = np.stack([truth["1.png"], truth["1.png"] + 30])
    points[1, 5] = np.nan
    project.accept("1.png", points, hidden)
    project.save("2.png", [draft_of(project, "2.png")])
    project.save("3.png", [], skipped=True)
    project.save("0.png", project.entries["0.png"].shapes, scale=0.5)
    project.set_scheme(replace(project.scheme, scale=0.25))

    data = torchaam.load_dataset(project.labels)
    assert [path.name for path in data.paths] == ["0.png", "1.png", "1.png"]
    np.testing.assert_allclose(data.points, [truth["0.png"], *points], atol=1e-3)
    assert (data.names, data.lines, data.scale.tolist()) == (NAMES, [[0, 1]], [0.5, 0.25, 0.25])
    assert data.hidden[1].tolist() == hidden.tolist() and not data.hidden[0].any()
    assert torchaam.load_dataset(project.labels.parent).notes == []
    coco = pytest.importorskip("pycocotools.coco").COCO(project.labels)
    assert [each["num_keypoints"] for each in coco.loadAnns(coco.getAnnIds())] == [6, 6, 5]


def test_a_suggested_point_in_an_accepted_object_is_no_label(project):
    shape = Shape.of_labels(project.scheme.ids, project.truth["0.png"])
    shape.table[3, MARK] = SUGGESTED
    project.save("0.png", [shape])
    assert labels_in(project.labels)["0.png"][0, 3].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "points", [np.full((6, 2), 50), [[1, 2], [30, 40], *[[np.nan] * 2] * 4], np.eye(6, 2) * 900]
)
def test_what_training_would_refuse_is_kept_as_a_draft(project, points):
    entry, problem = project.save("2.png", [Shape.of_labels(project.scheme.ids, points)])
    assert problem and len(entry.shapes) == 1 and not entry.accepted
    with pytest.raises(InputError, match=r"3\.png"):
        project.accept("3.png", points)
    assert len(torchaam.load_dataset(project.labels)) == 2


def test_landmarks_can_be_added_renamed_moved_and_removed_and_that_undone(project):
    before, truth = project.scheme, project.truth["0.png"]
    landmarks = {5: "jaw", 6: "ear", 2: "nose", 3: "right corner", 1: "left eye"}
    project.set_scheme(replace(before, landmarks=landmarks, lines=(), next_id=7))
    data = torchaam.load_dataset(project.labels)
    assert data.names == list(landmarks.values())
    np.testing.assert_allclose(data.points[0], [truth[5], [np.nan] * 2, *truth[[2, 3, 1]]], atol=1e-3)
    project.set_scheme(replace(before, revision=project.scheme.revision))
    assert_labels(project.labels, project.truth, {"0.png": "0.png", "1.png": "1.png"})
    assert project.scheme.next_id == 7
    with pytest.raises(InputError, match="name of its own"):
        replace(before, landmarks=dict.fromkeys(before.ids, "same"))


def test_a_change_to_an_old_version_is_refused_but_a_repeated_one_is_not(project):
    old, scheme = project.entries["0.png"], project.scheme
    moved = [Shape.of_labels(scheme.ids, project.truth["0.png"] + 1)]
    new, _ = project.save("0.png", moved, revision=old.revision)
    assert project.save("0.png", moved, revision=old.revision)[0] is new
    with pytest.raises(ConflictError):
        project.save("0.png", [], revision=old.revision)
    project.set_scheme(replace(scheme, lines=()))
    with pytest.raises(ConflictError):
        project.set_scheme(replace(scheme, scale=2.0))
    with pytest.raises(InputError, match="no longer the image"):
        project.save("2.png", moved, seen=old.fingerprint)


def test_a_full_disk_changes_nothing_and_the_change_can_be_made_again(project, monkeypatch, tmp_path):
    before, files = project.labels.read_bytes(), sorted(os.listdir(tmp_path))
    with full_disk(monkeypatch), pytest.raises(OSError, match="No space"):
        project.accept("2.png", project.truth["2.png"])
    assert project.labels.read_bytes() == before and sorted(os.listdir(tmp_path)) == files
    assert "2.png" not in project.entries
    project.accept("2.png", project.truth["2.png"])
    assert len(labels_in(project.labels)) == 3


def test_a_project_file_that_cannot_grow_leaves_the_labels_file_alone(project):
    database, before = project._keeper._store._db, project.labels.read_bytes()
    database.execute("PRAGMA max_page_count = 1")  # it cannot go below what it has
    with pytest.raises(OSError, match="full"):
        project.accept("2.png", project.truth["2.png"] + np.arange(40)[:, None, None])
    assert project.labels.read_bytes() == before


def test_a_kill_between_the_two_files_is_made_good(project, monkeypatch):
    def die(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr("torchaam.files.publish", die)
        project.accept("2.png", project.truth["2.png"])
    project.close()
    assert len(labels_in(project.labels)) == 2
    with Project(project.labels) as again:
        assert len(labels_in(project.labels)) == 3 and again.notes == []


def test_a_second_process_is_told_that_the_project_is_open(project):
    with pytest.raises(InputError, match="already open"):
        open_project(project.labels)
    project.accept("2.png", project.truth["2.png"])


@pytest.mark.parametrize("damage", ["gone", "empty", "cut"])
def test_a_damaged_labels_file_is_restored(project, damage, tmp_path):
    project.close()
    whole = project.labels.read_bytes()
    project.labels.write_bytes(whole[: 300 * (damage == "cut")])
    if damage == "gone":
        project.labels.unlink()
    with open_project(project.labels) as again:
        assert project.labels.read_bytes() == whole and "restored" in again.notes[0]
    assert [file.read_bytes() for file in tmp_path.glob("*.bak")] == [whole[:300]] * (damage == "cut")


def test_edits_from_outside_are_taken_over_and_neither_version_is_lost(project, tmp_path):
    project.close()
    before = project.labels.read_bytes()
    document = json.loads(before)
    document["annotations"] = [document["annotations"][1] | {"note": "mine"}]
    document["annotations"][0]["keypoints"][0] = 12.5
    project.labels.write_text(edited := json.dumps(document))
    with open_project(project.labels) as again:
        assert labels_in(project.labels)["1.png"][0, 0, 0] == 12.5
        assert len(again.entries["0.png"].shapes) == 1 and not again.entries["0.png"].accepted
    open_project(project.labels).close()
    assert labels_in(project.labels)["1.png"][0, 0, 0] == 12.5
    assert {file.read_bytes() for file in tmp_path.glob("*.bak")} == {before, edited.encode()}


def test_a_file_that_is_put_there_meanwhile_is_copied_before_it_is_replaced(project, tmp_path):
    project.labels.write_text("precious")
    project.accept("2.png", project.truth["2.png"])
    assert (tmp_path / "labels.json.1.bak").read_text() == "precious" and "1.bak" in project.notes[0]


def test_a_damaged_or_newer_project_file_is_named_and_left_alone(project):
    project.close()
    file = project.labels.with_suffix(".project")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer torchaam"):
        open_project(project.labels)
    file.write_text("something else" * 100)
    with pytest.raises(InputError, match=r"labels\.project: damaged"):
        open_project(project.labels)
    assert file.read_text() == "something else" * 100


@pytest.mark.parametrize("with_project_file", [True, False])
def test_a_moved_project_keeps_its_labels_though_its_images_were_renamed(tmp_path, with_project_file):
    project, truth = begin(tmp_path / "here", 3, 2)
    project.close()
    there = shutil.copytree(tmp_path / "here", tmp_path / "there")
    shutil.rmtree(tmp_path / "here")
    if not with_project_file:
        (there / "labels.project").unlink()
    for old, new in (("2", "x"), ("1", "2"), ("0", "1"), ("x", "0")):
        (there / f"images/{old}.png").rename(there / f"images/{new}.png")
    with open_project(there / "labels.json") as moved:
        assert sorted(moved.entries) == ["1.png", "2.png"] and moved.scheme.names == NAMES
    assert_labels(there / "labels.json", truth, {"1.png": "0.png", "2.png": "1.png"})


def test_labels_stay_with_their_images_through_any_changes_of_the_folder(tmp_path):
    project, truth = begin(tmp_path, 8, 5)
    random, away = np.random.default_rng(0), tmp_path / "away"
    away.mkdir()
    places = {name: tmp_path / "images" / name for name in truth}
    with project:
        for _ in range(12):
            for name in truth:
                places[name] = places[name].rename(away / name)
            present = random.permutation(list(truth))[: random.integers(1, 9)]
            for number, name in enumerate(present):
                places[name] = places[name].rename(tmp_path / "images" / f"{number}.png")
            project.rescan()
            expected = {places[name].name: name for name in present if name < "5"}
            assert_labels(project.labels, truth, expected)
            assert len(project.missing) == 5 - len(expected)


def test_the_labels_of_a_deleted_image_wait_in_the_file_and_do_not_stop_training(project, tmp_path):
    project.close()
    (tmp_path / "images/0.png").rename(tmp_path / "0.png")
    open_project(project.labels).close()
    assert len(torchaam.load_dataset(project.labels)) == 1
    (tmp_path / "labels.project").unlink()
    (tmp_path / "0.png").rename(tmp_path / "images/back.png")
    open_project(project.labels, tmp_path / "images").close()
    assert_labels(project.labels, project.truth, {"back.png": "0.png", "1.png": "1.png"})


def test_opening_fewer_images_keeps_the_labels_of_the_others(project, tmp_path):
    project.close()
    with open_project(project.labels, tmp_path / "images/[13].png") as fewer:
        fewer.accept("3.png", project.truth["3.png"])
        with pytest.raises(InputError, match="not among"):
            fewer.images.path("0.png")
    assert len(torchaam.load_dataset(project.labels)) == 3


def test_another_picture_under_a_labelled_name_gets_the_labels_only_on_request(project, tmp_path):
    file = tmp_path / "images/0.png"
    Image.open(file).point(lambda value: value // 2).save(file)
    assert project.entry("0.png") is None and list(labels_in(project.labels)) == ["1.png"]
    project.keep_replaced()
    assert_labels(project.labels, project.truth, {"0.png": "0.png", "1.png": "1.png"})


def test_pages_turned_photographs_and_odd_names_load_back(tmp_path):
    (folder := tmp_path / "images").mkdir()
    pages = [Image.fromarray(np.full((40, 60), shade, np.uint8)) for shade in (0, 90, 180)]
    pages[0].save(folder / "stack.tif", save_all=True, append_images=pages[1:])
    exif = Image.Exif()
    exif[274] = 6
    pages[1].save(folder / "turned ü'\".jpg", exif=exif)
    points = np.array([[5, 6], [30, 8], [20, 35.0]])
    with open_project(tmp_path / "labels.json", folder) as project:
        project.set_scheme(project.scheme.with_landmarks("abc"))
        for name in ("stack#page2.tif", "turned ü'\".jpg"):
            project.accept(name, points)
        (folder / "stack.tif").rename(folder / "other.tif")
        project.rescan()
        assert project.entries["other#page2.tif"].shapes[0].table[:, MARK].tolist() == [PLACED] * 3
    data = torchaam.load_dataset(tmp_path / "labels.json")
    assert [path.name for path in data.paths] == ["other#page2.tif", "turned ü'\".jpg"]
    np.testing.assert_allclose(data.points, [points, points])
