"""The page in a real browser: the whole work with a model, then each tool without one."""

import numpy as np
import pytest
from PIL import Image

import torchaam
from tests.annotate.support import NAMES, labels_in, serving, small_setup, until, write_faces
from torchaam.annotate.opening import open_project
from torchaam.annotate.session import Session

MARKUP = '<img src=x onerror="throw 1">'


@pytest.fixture
def person(session, visit, tmp_path):
    """At the first unlabelled image, 2.png."""
    with serving(session, tmp_path / "results") as server:
        yield visit(server.address)


def test_from_an_empty_project_to_exported_results(visit, tmp_path):
    truth, labels = write_faces(tmp_path / "images", 5), tmp_path / "labels.json"
    with (
        Session(open_project(labels, tmp_path / "images"), small_setup()) as session,
        serving(session, tmp_path / "results") as server,
    ):
        person = visit(server.address)
        page, first = person.page, person.image
        person.click(*truth[first])
        page.get_by_title("point 1", exact=True).dblclick()
        for name in NAMES:
            page.keyboard.type(name)
            person.press("Tab")
        person.saved()
        assert labels_in(labels) == {}
        person.press("Enter")
        person.saved()
        np.testing.assert_allclose(labels_in(labels)[first][0, :, :2], truth[first], atol=0.02)

        person.wait("state.image.contents.shapes.length")  # the first model's suggestion
        second = person.image
        person.hold(person.points()[3], truth[second][3] + (9, 9))
        before = person.points()
        page.mouse.move(*person.on_screen(truth[second][3] + (18, 18)))
        until(
            lambda: not np.array_equal(person.points()[4], before[4])
        )  # it follows before the button is let go
        page.mouse.up()
        person.saved()
        assert person.marks().count("placed") == 1 and list(labels_in(labels)) == [first]
        pinned, model = person.points()[3], page.evaluate("state.news.model.id")
        session.project.accept(first, truth[first] + 0.01)
        person.wait(f"state.news.model.id !== {model}")
        assert person.points()[3].tolist() == pinned.tolist()

        person.press("x")
        person.click(*truth[second][:2])
        until(lambda: None not in person.marks())  # two points gave the rest
        shown = person.points()
        person.press("Enter", "s")
        page.get_by_text("Held-out error").first.wait_for()
        np.testing.assert_allclose(labels_in(labels)[second][0, :, :2], shown, atol=1e-3)

        person.button("Export")
        page.get_by_label("TPS").check()
        page.locator("#export-start").click()
        page.get_by_text("Saved 2 labelled objects and 2 fitted ones").wait_for()
    assert torchaam.AAM.load(tmp_path / "results/model.safetensors").names == NAMES
    assert (tmp_path / "results/predictions.tps").read_text().count("LM=6") == 4


def test_placing_nudging_hiding_and_undoing_across_images(person, project):
    points = project.truth["2.png"].copy()
    points[1] = points[0] + 0.6  # a click this close must not be lost, or all later ones would shift
    person.click(*points[:4])
    person.press("h", "Enter")
    person.page.get_by_text("1 point not placed yet").wait_for()
    person.click(points[5], points[2])
    person.press("h", "ArrowRight", "Alt+ArrowDown", "Enter")
    person.saved()
    points[2] += 1, 0.1
    points[4] = 0
    found = labels_in(project.labels)["2.png"][0]
    np.testing.assert_allclose(found[:, :2], points, atol=0.02)
    assert found[:, 2].tolist() == [2, 2, 1, 2, 0, 2] and person.image == "3.png"

    person.press("Control+z")
    person.saved()
    assert person.image == "2.png" and "2.png" not in labels_in(project.labels)
    person.press("Control+y")
    person.saved()
    assert labels_in(project.labels)["2.png"][0].tolist() == found.tolist()


def test_a_drag_is_exact_at_any_zoom_and_a_second_object_needs_accepting(person, project):
    person.open("0.png")
    start = project.truth["0.png"][2]
    person.page.mouse.move(*(place := person.on_screen(start)))
    for _ in range(6):
        person.page.mouse.wheel(0, -300)
    person.wait()
    np.testing.assert_allclose(person.on_screen(start), place, atol=6)
    person.drag(start, start + (0.37, -0.52))
    person.press("f", "o")
    person.click(*project.truth["0.png"] - 20)
    person.saved()
    person.press("w", "e", "k", "w", "e", "Delete", "Control+z", "Control+z", "n")
    person.page.get_by_text("No point needs a look").wait_for()
    person.saved()
    (only,) = labels_in(project.labels)["0.png"]
    np.testing.assert_allclose(only[2, :2], start + (0.37, -0.52), atol=0.02)
    person.press("Enter")
    person.saved()
    assert len(labels_in(project.labels)["0.png"]) == 2


def test_lines_curves_the_ruler_and_removing_a_landmark(person, project):
    person.open("0.png")
    truth, page = project.truth["0.png"], person.page
    person.press("l")
    person.click(truth[0], truth[1], truth[2])  # the first line was there, and goes
    person.press("m")
    person.click((20, 180), (120, 180))
    page.keyboard.type("5")
    person.press("Enter")
    person.button("Curve")
    page.locator("#curve-count").fill("5")
    person.click((10, 30), (20, 30), (90, 30))
    person.press("Enter")
    until(lambda: len(person.marks()) == 11)
    page.get_by_title("chin", exact=True).click()
    person.button("Remove the landmark")
    person.saved()
    data = torchaam.load_dataset(project.labels)
    assert data.names[:6] == [*NAMES[:5], "curve 1, point 1"] and data.scale[1] == pytest.approx(
        0.05, rel=1e-3
    )
    assert data.lines == [[1, 2], [5, 6], [6, 7], [7, 8], [8, 9]]
    np.testing.assert_allclose(data.points[0, 5:, 0], [10, 30, 50, 70, 90], atol=0.05)
    page.locator("[data-status=draft]", has_text="1.png").wait_for()  # it lacks the curve

    person.drag((30, 30), (15, 30))
    until(lambda: abs(person.points()[6, 0] - 30) < 0.1)
    person.press("Control+z", "Control+z")
    person.saved()
    np.testing.assert_allclose(torchaam.load_dataset(project.labels).points[1, 5], project.truth["1.png"][5])


def test_names_stay_text_and_an_unreadable_image_is_passed(person, project, tmp_path):
    name = f"2{MARKUP}.png"
    (tmp_path / "images" / name).write_text(MARKUP)
    person.button("Add by name")
    person.page.locator("#names").fill(MARKUP)
    person.page.locator("#names-dialog .primary").click()
    person.button("Look for new images")
    person.page.get_by_title(MARKUP, exact=True).click()
    person.page.locator("#hint", has_text=MARKUP).wait_for()
    person.open(name)
    person.page.get_by_text(f"{name} cannot be read").wait_for()
    assert person.page.locator("img").count() == 0
    person.press("s")
    assert person.image != name


def test_a_large_16_bit_image_shows_each_of_its_shades(no_training, visit, tmp_path):
    """Neighbouring columns differ by 1 of 65,536, and only the full size has that."""
    pixels = np.tile(np.linspace(0, 60_000, 2100).astype(np.uint16), (64, 1))
    pixels[:, 900:1200] = 30_000 + np.arange(300) % 2
    Image.fromarray(pixels).save(tmp_path / "deep.png")
    with (
        Session(open_project(tmp_path / "a.json", tmp_path / "deep.png")) as session,
        serving(session, None) as server,
    ):
        person = visit(server.address)
        person.press(*["+"] * 13)

        def shades():
            read = "([x, y]) => picture.getContext('2d').getImageData(x, y, 1, 1).data[0]"
            places = [person.page.evaluate(f"toScreen({{ x: {x}, y: 32 }})") for x in (1050, 1051)]
            return [person.page.evaluate(read, [place["x"], place["y"]]) for place in places]

        assert shades()[0] == shades()[1] == pytest.approx(128, abs=2)
        person.press("Shift+B")
        until(lambda: shades()[1] - shades()[0] > 100)
