import os

import pytest

from tests.annotate.person import Person, chromium, chromium_path
from tests.annotate.support import begin
from torchaam.annotate.learning.worker import WorkerError
from torchaam.annotate.session import Session


class _NoWorker:
    """A training process that always fails. Labelling must go on without it, and it costs no time."""

    is_alive = True

    def __init__(self, *_):
        pass

    def call(self, *_, **__):
        raise WorkerError("no training here")

    def interrupt(self):
        pass

    close = interrupt


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr("torchaam.annotate.learning.learner.Worker", _NoWorker)


@pytest.fixture
def project(tmp_path):
    """Four images, of which the first two are labelled. `truth` has the points of all."""
    opened, truth = begin(tmp_path, 4, 2)
    with opened:
        opened.truth = truth
        yield opened


@pytest.fixture
def session(project, no_training):
    with Session(project) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    if not os.environ.get("CI"):
        pytest.importorskip("playwright")
        if not chromium_path():
            pytest.skip("Chromium is not installed")
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """Opens an address in a new tab. The page must raise no error, and ask nothing of any other server."""
    context, people = browser.new_context(viewport={"width": 1366, "height": 700}), []

    def new_tab(address):
        people.append(Person(context, address))
        return people[-1]

    yield new_tab
    context.close()
    for person in people:
        assert person.faults == []
        assert [url for url in person.requests if not url.startswith("http://127.0.0.1:")] == []
