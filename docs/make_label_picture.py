"""Take the picture of `torchaam label`, on its generated faces. It needs Chromium and the `test` extra."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

import torchaam
from torchaam.annotate.demo import LANDMARKS, demo_project
from torchaam.annotate.session import Session
from torchaam.files import atomic

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.annotate.person import Person, chromium
from tests.annotate.support import serving

LABELLED, SHOWN, DRAGGED = 12, 14, 10


def main() -> None:
    truth = torchaam.demo_dataset("train", SHOWN + 1).points[:, list(LANDMARKS)].numpy()
    with tempfile.TemporaryDirectory() as folder, Session(demo_project(Path(folder))) as session:
        names = session.project.images.names
        for name, points in zip(names[:LABELLED], truth):
            session.project.accept(name, points)
            session.learner.wait()
        with serving(session, Path(folder)) as server, chromium() as browser:
            person = Person(browser.new_context(viewport={"width": 1280, "height": 760}), server.address)
            person.open(names[SHOWN])
            person.hold(person.points()[DRAGGED], truth[SHOWN, DRAGGED] + 2)
            person.page.mouse.move(*person.on_screen(truth[SHOWN, DRAGGED]))
            person.page.wait_for_timeout(1000)
            picture = Image.open(io.BytesIO(person.page.screenshot())).convert("RGB")
    with atomic(Path(__file__).with_name("label.png")) as partial:
        picture.save(partial, optimize=True)


if __name__ == "__main__":
    main()
