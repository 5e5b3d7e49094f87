"""How quickly `torchaam label` answers, timed in the page of a real browser while the model trains.

python benchmarks/labelling_speed.py [CASE ...]. It needs Chromium and the `test` extra, but no real set.
Each project has 25 labels or more, and then five images are corrected and accepted.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import torchaam
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.shape import Shape

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.annotate.person import Person, chromium
from tests.annotate.support import command


class Case(NamedTuple):
    images: int = 40
    size: tuple[int, int] = (640, 480)
    landmarks: int = 20
    labelled: int = 25


CASES = {
    "plain": Case(),
    "20000-images": Case(images=20_000),
    "24-megapixels": Case(size=(6000, 4000)),
    "200-landmarks": Case(landmarks=200),
    "20000-labels": Case(images=20_000, labelled=19_900),
}
DISTINCT, ROUNDS, MOVES = 40, 5, 8
LOOKING = 1.5  # seconds for which the person looks at an image before touching it

# Seconds from the next event of a kind to the frame after each of the conditions first holds.
STOPWATCH = """([kind, conditions]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const others = () => JSON.stringify({ ...state.image.contents.shapes[0].points, [state.selected]: 0 });
  const [name, before, learnt] = [state.image.name, others(), state.news.model.images];
  const holds = {
    follow: () => others() !== before,
    next: () => state.image.name !== name && state.image.contents.shapes.length > 0,
    saved: () => document.getElementById("saved").textContent.includes("Saved"),
    learnt: () => state.news.model.images > learnt,
  };
  window.times = new Promise((resolve) => addEventListener(kind, (event) => {
    resolve(Promise.all(conditions.map(async (condition) => {
      if (condition === "saved") await frame().then(frame);
      do await frame(); while (!holds[condition]());
      await frame();
      return (performance.now() - event.timeStamp) / 1000;
    })));
  }, { once: true, capture: true }));
}"""


def write_project(folder: Path, case: Case) -> None:
    faces, (width, height) = torchaam.demo_dataset("train", DISTINCT), case.size
    grain = np.random.default_rng(0).integers(0, 8, (height, width, 3), np.uint8)  # it makes a JPEG slow
    (folder / "images").mkdir()
    files = [folder / "images" / f"{number}.jpg" for number in range(case.images)]
    for number, file in enumerate(files):
        if number >= DISTINCT:
            os.link(files[number % DISTINCT], file)
            continue
        photograph = Image.new("RGB", case.size, "grey")
        photograph.paste(Image.fromarray(faces.images[number]).resize((height, height)))
        Image.fromarray(np.minimum(photograph, 247) + grain).save(file, quality=90)
    along = np.linspace(0, 67, case.landmarks)  # more than the 68 lie between them
    along = along.round() if case.landmarks <= 68 else along
    points = np.apply_along_axis(lambda values: np.interp(along, range(68), values), 1, faces.points.numpy())
    points = (points + 0.5) * height / 192 - 0.5
    with Project(folder / "labels.json", folder / "images") as project:
        scheme = project.scheme.with_landmarks([f"point {n}" for n in range(case.landmarks)])
        shapes = [Shape.of_labels(scheme.ids, each) for each in points]
        project.add(scheme, {files[n].name: ([shapes[n % DISTINCT]], None) for n in range(case.labelled)})


def measure(browser: Any, folder: Path, case: Case) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"start": [], "follow": [], "next": [], "saved": [], "learnt": []}

    def timed(kind: str, conditions: list[str], act: Any) -> None:
        person.page.evaluate(STOPWATCH, [kind, conditions])
        act()
        for condition, seconds in zip(conditions, person.page.evaluate("times")):
            times[condition].append(seconds)

    start = time.perf_counter()
    with command("labels=labels.json", cwd=folder) as (_, address):
        person = Person(browser.new_context(viewport={"width": 1366, "height": 768}), address)
        times["start"].append(time.perf_counter() - start)
        person.wait("state.image.contents.shapes.length")
        for _ in range(ROUNDS):
            time.sleep(LOOKING)
            point = person.points()[case.landmarks // 2]
            x, y = person.on_screen(point)
            person.hold(point, point + case.size[1] / 50)
            time.sleep(0.3)
            for step in range(MOVES):
                timed("pointermove", ["follow"], lambda: person.page.mouse.move(x + MOVES - 1 - step, y))
            person.page.mouse.up()
            time.sleep(0.5)
            conditions = ["next", "saved", *["learnt"] * (case.labelled < 100)]
            timed("keydown", conditions, lambda: person.page.keyboard.press("Enter"))
        person.page.close()
    return times


def main() -> None:
    print("Seconds: the median, and the longest")
    print("| Project | Start | The others follow | Next image | Saved | The newest label counts |")
    print("|---|---|---|---|---|---|")
    with chromium() as browser:
        for name in sys.argv[1:] or CASES:
            with tempfile.TemporaryDirectory() as folder:
                write_project(Path(folder), CASES[name])
                times = measure(browser, Path(folder), CASES[name])
            start = times.pop("start")[0]
            cells = [f"{np.median(each):.2f} ({max(each):.2f})" if each else "" for each in times.values()]
            print(f"| {name} | {start:.1f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
