"""What the page keeps and says when the disk, the server or another tab gets in the way."""

import signal

import numpy as np
import pytest

from tests.annotate.support import begin, command, full_disk, labels_in, serving


@pytest.fixture
def address(session, tmp_path):
    with serving(session, tmp_path / "results") as server:
        yield server.address


def test_a_full_disk_is_said_and_the_label_is_saved_once_there_is_room(address, visit, project, monkeypatch):
    person = visit(address)
    person.click(*project.truth["2.png"])
    with full_disk(monkeypatch):
        person.press("Enter")
        person.page.get_by_text("cannot be saved: No space left").wait_for()
        assert "not saved" in person.page.locator("#saved").inner_text()
        assert len(labels_in(project.labels)) == 2
    person.saved()
    assert len(labels_in(project.labels)) == 3 and person.page.get_by_role("alert").count() == 0


def test_a_closed_tab_leaves_its_draft_and_what_it_could_not_save(address, visit, project, monkeypatch):
    person = visit(address)
    person.open("3.png")
    person.click(*project.truth["3.png"][:2])
    person.saved()
    person.page.close()
    person = visit(address)
    assert person.image == "3.png" and person.marks()[:3] == ["placed", "placed", None]
    person.click(*project.truth["3.png"][2:])
    with full_disk(monkeypatch):
        person.press("Enter")
        person.page.locator("#images").get_by_text("not saved").wait_for()
        person.page.close()
    visit(address).saved()
    assert "3.png" in labels_in(project.labels)


@pytest.mark.parametrize(("choice", "shift"), [("Keep mine", (0, 1)), ("Take the other tab's", (2, 0))])
def test_two_tabs_see_each_other_and_overwrite_nothing_unasked(address, visit, project, choice, shift):
    first, second = visit(address), visit(address)
    start = project.truth["0.png"][0]
    for person in (first, second):
        person.page.get_by_text("open in another tab").wait_for()
        person.open("0.png")
    first.click(start)
    first.press("ArrowRight")
    second.page.get_by_text("changed in another tab").wait_for()
    second.wait()
    assert second.points()[0, 0] == pytest.approx(start[0] + 1)

    second.hold(start + (1, 0), start + (5, 5))
    first.press("ArrowRight")
    first.saved()
    second.page.mouse.move(*second.on_screen(start + (0, 1)))
    second.page.mouse.up()
    second.page.get_by_text("so your change is not saved yet").wait_for()
    assert labels_in(project.labels)["0.png"][0, 0, 0] == pytest.approx(start[0] + 2)
    second.button(choice)
    second.saved()
    np.testing.assert_allclose(labels_in(project.labels)["0.png"][0, 0, :2], start + shift, atol=0.02)
    np.testing.assert_allclose(second.points()[0], start + shift, atol=0.02)


def test_a_killed_server_loses_nothing_and_the_next_takes_over(visit, tmp_path):
    project, truth = begin(tmp_path)
    project.close()
    with command("labels=labels.json", cwd=tmp_path) as (process, address):
        person = visit(address)
        person.page.get_by_label("The others follow").uncheck()
        first = person.image
        person.click(*truth[first])
        person.press("Enter")
        person.open(first)
        person.saved()
        process.kill()
    np.testing.assert_allclose(labels_in(project.labels)[first][0, :, :2], truth[first], atol=0.02)
    person.click(truth[first][0])
    person.press("Shift+ArrowDown")
    person.page.get_by_text("The server has stopped").wait_for()
    person.page.get_by_text("1 change not saved").wait_for()

    with command("labels=labels.json", cwd=tmp_path) as (process, address):
        visit(address).saved()
        assert labels_in(project.labels)[first][0, 0, 1] == pytest.approx(truth[first][0, 1] + 10, abs=0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "labels.json", "labels.project"]
