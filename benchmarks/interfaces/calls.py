"""The Python calls, each as a function from a size to a function that makes the call."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torchaam
from interfaces import Row, inputs
from interfaces.annotations import annotations, target
from interfaces.commands import decoding_images, decoding_video
from interfaces.inputs import faces, frames, images, model, photographs, video
from torchaam.data.formats import FORMATS
from torchaam.data.writing import CONVERT_FORMATS

Call = Callable[[], Any]
CALLS: list[Row] = []
_EXTRAS = {"sleap": "sleap"}  # by format


def call(title: str, usual: int, unit: str, **options: Any) -> Callable[[Callable[[int], Call]], None]:
    return lambda prepare: CALLS.append(Row(title, usual, unit, prepare, **options))


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir="out"))


def fitted(count: int) -> tuple[torchaam.Dataset, torchaam.Fit]:
    data = faces(count)
    return data, model().fit(data.images, data.boxes)


@call("`train`", 50, "landmarks", least=5)
def _(n: int) -> Call:
    return partial(torchaam.train, faces(100, n), device="cpu")


@call("`cross_validate`", 20, "images", least=2)
def _(n: int) -> Call:
    return partial(torchaam.cross_validate, faces(n, 20), folds=2, device="cpu")


@call("`AAM.load` and `save`", 68, "landmarks", least=68)
def _(n: int) -> Call:
    path = inputs.checkpoint("faces", n)
    return lambda: torchaam.AAM.load(path, "cpu").save(new_folder() / path.name)


@call("`fit` from boxes", 1000, "images")
def _(n: int) -> Call:
    return partial(model().fit, faces(n).images, faces(n).boxes)


@call("`fit` from boxes, 200 images", 68, "landmarks", least=68)
def _(n: int) -> Call:
    return partial(model("faces", n).fit, faces().images, faces().boxes)


@call("`fit` from a box, one a call", 1000, "calls")
def _(n: int) -> Call:
    aam, pairs = model(), list(zip(faces(n).images, faces(n).boxes.numpy()))
    return lambda: [aam.fit(image, box).ok for image, box in pairs]


@call("`fit` from points", 1000, "images")
def _(n: int) -> Call:
    return partial(model().fit, faces(n).images, points=faces(n).points)


@call("`fit` with pins", 100, "images")
def _(n: int) -> Call:
    return partial(model().fit, faces(n).images, points=faces(n).points, pinned=[8, 36])


@call("`fit` with no box", 100, "images")
def _(n: int) -> Call:
    return partial(model().fit, faces(n).images)


@call("`detect`", 4, "faces in one image")
def _(n: int) -> Call:
    return partial(model().detect, inputs.crowd(n), min_size=60)


@call("`follow`, 100 calls", 68, "landmarks", least=68)
def _(n: int) -> Call:
    aam, points = model("faces", n), faces(1, n).points
    pinned = torch.where(torch.arange(n)[:, None] % 10 == 0, points + 2, torch.nan)
    return lambda: [aam.follow(points, pinned) for _ in range(100)]


@call("`Fit.pose`, `shape` and `texture`", 1000, "fits")
def _(n: int) -> Call:
    fit = fitted(n)[1]
    return lambda: (fit.pose, fit.shape, fit.texture)


@call("`Fit.plot` and `AAM.plot`", 10, "fits")
def _(n: int) -> Call:
    fit = fitted(n)[1]
    return lambda: [figure.savefig(new_folder() / "a.png") for figure in (fit.plot(n), model().plot())]


@call("`synthesise`", 128, "pixels a side, so 100 times the area", least=16)
def _(n: int) -> Call:
    return partial(model().synthesise, size=n)


@call("`rank`", 1000, "images", decoding=lambda n: decoding_images(images(n)))
def _(n: int) -> Call:
    return partial(torchaam.rank, images(n), model(), labelled=[0])


@call("`rank` on a video", 300, "frames", decoding=lambda n: decoding_video(video(n)), extra="video")
def _(n: int) -> Call:
    return partial(torchaam.rank, video(n), labelled=[0])


@call("`Tracker.update`, 300 frames", 2, "animals")
def _(n: int) -> Call:
    tracker, film = torchaam.Tracker(model("animals"), instances=n), frames(300, n, (960, 720))
    return lambda: [tracker.update(frame).ok for frame in film]


@call("`read_frames`", 300, "frames", extra="video")
def _(n: int) -> Call:
    return decoding_video(video(n))


@call("`video_encoder`", 30, "frames", extra="video")
def _(n: int) -> Call:
    def encode() -> None:
        with torchaam.video_encoder(new_folder() / "a.mp4", 25) as append:
            for frame in film:
                append(frame)

    film = [np.dstack([frame] * 3) for frame in frames(n)]
    return encode


@call("`overlay`", 10, "faces in one image")
def _(n: int) -> Call:
    points = faces(n).points + torch.rand(n, 1, 2, generator=torch.Generator().manual_seed(0)) * 1700
    return partial(torchaam.overlay, inputs.crowd(100), points, [True] * n, lines=[[0, 1], [36, 45]])


@call("`score`", 10_000, "objects")
def _(n: int) -> Call:
    data = faces(n)
    return lambda: torchaam.score(data.points + 1, data).summary()


@call("`write_report`", 1000, "objects", least=5)
def _(n: int) -> Call:
    data, fit = fitted(n)
    return partial(torchaam.write_report, new_folder(), model(), data, fit, torchaam.score(fit.points, data))


@call("`rank_suspects`", 1000, "objects", least=5)
def _(n: int) -> Call:
    data, fit = fitted(n)
    return partial(torchaam.rank_suspects, data, fit.points)


@call("`morphometrics`", 10_000, "objects")
def _(n: int) -> Call:
    return partial(torchaam.morphometrics, model(), faces(n).points)


@call("`Measurements.agreement`", 1000, "objects", least=5)
def _(n: int) -> Call:
    (data, fit), measurements = (
        fitted(n),
        torchaam.Measurements(inputs.measurements(suffix=".yaml"), model().names),
    )
    return lambda: [each.summary() for each in measurements.agreement(model(), fit, data).values()]


@call("`procrustes`", 1000, "specimens", least=10)
def _(n: int) -> Call:
    return partial(torchaam.procrustes, faces(n))


@call("`procrustes`, sliding, 200 specimens", 68, "landmarks", least=68)
def _(n: int) -> Call:
    return partial(torchaam.procrustes, faces(200, n), curves=[range(n // 4)], slide=True)


@call("`Aligner.average`", 100, "images", least=2)
def _(n: int) -> Call:
    data = faces(n)
    return lambda: torchaam.Aligner(data).average()


@call("`morph` and `save_animation`", 30, "frames", least=2)
def _(n: int) -> Call:
    aligner = torchaam.Aligner(faces(2), size=400)
    ends = [aligner.align(row) for row in range(2)]
    return lambda: torchaam.save_animation(new_folder() / "a.gif", torchaam.morph(ends, frames=n), rate=25)


def _project(count: int) -> Any:
    """A labelling project in which all `count` images are labelled."""
    from torchaam.annotate.project.project import Project
    from torchaam.annotate.project.shape import Shape

    data, project = photographs(count), Project(new_folder() / "labels.json", images(count))
    scheme = project.scheme.with_landmarks(data.names)
    shapes = [[Shape.of_labels(scheme.ids, points)] for points in data.points.numpy()]
    project.add(scheme, {path.name: (own, None) for path, own in zip(data.paths, shapes)})
    return project


@call("`label`: opening a project", 200, "labels")
def _(n: int) -> Call:
    with _project(n) as project:
        return lambda: type(project)(project.labels).close()


@call("`label`: saving 10 corrections", 200, "labels")
def _(n: int) -> Call:
    def correct() -> None:
        with project:
            for shift in range(10):
                project.accept(data.paths[0].name, data.points[0] + 1 + shift)

    project, data = _project(n), photographs(n)
    return correct


@call("`label`: learning the newest label", 20, "labels")
def _(n: int) -> Call:
    from torchaam.annotate.learning.examples import Examples
    from torchaam.annotate.learning.trainer import Trainer

    with _project(n) as project:
        learn = partial(Trainer("standard", "cpu").train, Examples.of(project), True, lambda *_: None)
    learn()  # it keeps the crops
    return learn


def _reading(format: str, n: int) -> Call:
    folder = annotations(n, format)
    return partial(torchaam.load_dataset, target(folder, format), images=images(n), format=format)


def _writing(format: str, n: int) -> Call:
    return partial(torchaam.write_dataset, photographs(n), target(new_folder(), format), format)


for name in FORMATS:
    call(f"`load_dataset`: {name}", 300, "images", extra=_EXTRAS.get(name))(partial(_reading, name))
for name in CONVERT_FORMATS:
    call(f"`write_dataset`: {name}", 300, "images", extra=_EXTRAS.get(name))(partial(_writing, name))
