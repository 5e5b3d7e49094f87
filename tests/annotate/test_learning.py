"""The model in the loop, with its training process."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import torchaam
from tests.annotate.support import KEPT, begin, labels_in, small_setup, until
from torchaam.annotate.learning.examples import Examples
from torchaam.annotate.learning.jobs import Jobs
from torchaam.annotate.model import Model
from torchaam.annotate.pixels import PixelCache
from torchaam.annotate.project.predictions import Found
from torchaam.annotate.project.shape import DOUBTFUL, HIDDEN, MARK, PLACED, SUGGESTED, XY, Shape
from torchaam.annotate.results.order import Order
from torchaam.annotate.session import Session
from torchaam.data.images import read_image
from torchaam.data.writing import WRITE_FORMATS


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A session that has learnt from eight of twelve images. In one of them nose and chin are swapped."""
    folder = tmp_path_factory.mktemp("taught")
    project, truth = begin(folder, 12, 8)
    project.accept("3.png", truth["3.png"][[0, 1, 5, 3, 4, 2]])
    (folder / "images/torn.png").write_bytes(b"\x89PNG\r\n")
    project.rescan()
    with Session(project, small_setup()) as session:
        assert session.learner.wait(300) and not session.learner.problem
        yield session, truth


def miss(shape, truth):
    return np.median(np.linalg.norm(shape.rows(range(6))[:, XY] - truth, axis=1))


def test_it_suggests_ranks_and_finds_the_mistake_but_saves_nothing(taught):
    session, truth = taught
    statuses = list(session.statuses().values())
    assert statuses[:8] == ["done"] * 3 + ["suspect"] + ["done"] * 4 and statuses[12] == "unreadable"
    assert set(statuses[8:12]) <= {"suggested", "doubtful"}
    assert sorted(session.learner.queue) == sorted(session.upcoming()) == sorted(list(truth)[8:])
    assert session.mistakes()["3.png"].landmarks == [2, 5]
    assert np.median([miss(session.shapes(name)[0], truth[name]) for name in session.upcoming()]) < 4
    ((count, error),) = session.project.settings["errors"]
    assert count == len(labels_in(session.project.labels)) == 8 and 0 < error < 0.3


def test_the_others_follow_but_a_persons_points_stay(taught):
    session, truth = taught
    (shape,) = session.shapes("8.png")
    shape.table[0, :3], shape.table[5, :3] = (*truth["8.png"][0], PLACED), (11.125, 170.5, HIDDEN)
    followed = session.follow(shape, 3, shape.table[3, XY] + (6, 0))
    assert followed.table[4, 0] > shape.table[4, 0]
    for result in (followed, session.refit("8.png", shape, 0)):
        assert result.table[[0, 5], :3].tolist() == shape.table[[0, 5], :3].tolist()


def test_two_placed_points_give_the_rest(taught):
    session, truth = taught
    two = replace(Shape.of_labels((0, 4), truth["9.png"][[0, 4]]), accepted=False)
    assert miss(session.refit("9.png", two, 4), truth["9.png"]) < 4


def test_export_writes_the_model_and_every_format(taught, tmp_path):
    session, truth = taught
    project, pin = session.project, truth["9.png"][2] + 7
    project.save("8.png", [], skipped=True)
    project.save("9.png", [replace(Shape.of_labels((2,), [pin]), accepted=False)], scale=0.5)
    project.give_spacings({"0.png": (0.2, 0.1)})
    session.export(tmp_path, [*WRITE_FORMATS, "deeplabcut"], measures=True)
    session.learner.wait(300)
    outcome = session.learner.export
    assert [outcome[key] for key in ("state", "labelled", "fitted", "unreadable")] == ["done", 8, 3, 1]
    assert all((tmp_path / name).exists() for name in outcome["files"]) and len(outcome["files"]) > 5
    with open(tmp_path / "predictions.csv") as file:
        rows = {row["image"]: row for row in csv.DictReader(file)}
    assert "8.png" not in rows and rows["torn.png"]["problem"] and rows["torn.png"]["x0"] == ""
    assert (
        float(rows["1.png"]["x0"]) == pytest.approx(truth["1.png"][0, 0]) and rows["1.png"]["accepted"] == "1"
    )
    drafted = rows["9.png"]
    assert float(drafted["x2"]) == pytest.approx(pin[0]) and drafted["accepted"] == "0"
    assert float(drafted["centroid_size_mm"]) == pytest.approx(float(drafted["centroid_size"]) / 2)
    true_shape = truth["0.png"] * (0.2, 0.1)
    size = np.linalg.norm(true_shape - true_shape.mean(0))
    assert float(rows["0.png"]["centroid_size_mm"]) == pytest.approx(size, rel=1e-4)
    table = np.genfromtxt(tmp_path / "predictions.deeplabcut.csv", delimiter=",", skip_header=3)
    assert table[9, 7:10] == pytest.approx([*pin, 1]) and np.isnan(table[8, 1])
    assert torchaam.AAM.load(tmp_path / "model.safetensors").lines == [[0, 1]]


def test_a_killed_training_process_is_replaced_and_a_new_landmark_is_learnt(taught):
    session, truth = taught
    project, learner = session.project, session.learner
    learner._worker._process.kill()
    until(lambda: not learner._worker.is_alive)
    project.set_scheme(project.scheme.with_landmarks([*project.scheme.names, "between"]))
    assert session.statuses()["0.png"] == "draft"
    project.accept("0.png", [*truth["0.png"], truth["0.png"][:2].mean(0)])
    learner.notify()
    until(lambda: learner.learnt == project.labels_revision)
    (shape,) = session.shapes("1.png")
    assert miss(shape, truth["1.png"]) < 1e-3 and shape.rows((6,))[0, MARK] < PLACED
    assert np.linalg.norm(shape.rows((6,))[0, XY] - truth["1.png"][:2].mean(0)) < 8


def test_a_large_photograph_is_fitted_in_its_own_coordinates(aam, test_faces, tmp_path):
    Image.fromarray(test_faces.images[0]).resize((2304, 2304)).save(file := str(tmp_path / "large.jpg"))
    model, pixels = Model(aam, tuple(range(68))), PixelCache(1e8)
    (shape,) = model.find(file, pixels)
    errors = shape.table[:, XY] - ((test_faces.points[0].numpy() + 0.5) * 12 - 0.5)
    assert np.abs(np.median(errors, 0)).max() < 6
    assert model.find_others(file, pixels, [shape]) == []


def test_the_cache_gives_what_reading_does_and_notices_a_new_file(tmp_path):
    cache, file = PixelCache(20_000), str(tmp_path / "deep.png")
    for seed in range(2):
        Image.fromarray(np.random.default_rng(seed).integers(0, 2**16, (50, 70), np.uint16)).save(file)
        for shrink in (2, 1, 4, 2):
            np.testing.assert_allclose(cache.get(file, shrink), read_image(file, shrink), rtol=1e-6)
    assert cache._bytes <= 20_000


def test_a_checkpoint_serves_until_the_labels_teach_better_and_a_runs_fits_stand(aam, project, tmp_path):
    aam.save(tmp_path / "given.safetensors")
    ids = tuple(KEPT.index(index) if index in KEPT else 100 + index for index in range(68))
    jobs = Jobs(small_setup(checkpoint=str(tmp_path / "given.safetensors")), ids)
    assert jobs.train(Examples.of(project), is_quick=True).model is None

    reviewed = {"2.png": [Found(Shape.of_labels(project.scheme.ids, project.truth["2.png"] + 5), 0.8, {})]}
    jobs.export(Order.of(project, tmp_path / "out", [], True, False, reviewed), Examples.of(project))
    points = torchaam.load_dataset(tmp_path / "out/predictions.csv").points
    np.testing.assert_allclose(points[2], project.truth["2.png"] + 5, atol=1e-3)
    np.testing.assert_allclose(points[3], project.truth["3.png"], atol=3)

    for name, points in project.truth.items():  # another idea of where the landmarks are
        project.accept(name, points + np.arange(12).reshape(6, 2) % 3 * 14 - 14)
    assert jobs.train(Examples.of(project), is_quick=True).model.images == 4


def test_a_labelled_image_that_cannot_be_decoded_does_not_stop_the_training(project, tmp_path):
    file = tmp_path / "images/2.png"
    file.write_bytes(file.read_bytes()[:2000])
    project.accept("2.png", project.truth["2.png"])
    assert Jobs(small_setup(), ()).train(Examples.of(project), is_quick=True).model.images == 2


def test_a_suggestion_far_outside_the_image_is_brought_within_reach(session):
    table = np.array([[900, -70, SUGGESTED, 1], [50, 60, SUGGESTED, 1], [-12, 100, PLACED, 1]], float)
    shape = session.refit("2.png", Shape((0, 1, 2), table))
    assert shape.table[:, :3].tolist() == [
        [206.28, -15.28, DOUBTFUL],
        [50, 60, SUGGESTED],
        [-12, 100, PLACED],
    ]
