"""The commands, each as a function from a size to its words."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from interfaces import Row
from interfaces.inputs import (
    DEEP,
    HD,
    LARGE,
    SMALL,
    boxes,
    checkpoint,
    face_sets,
    images,
    labels,
    measurements,
    video,
)
from torchaam.data.images import find_images, read_image
from torchaam.data.video import read_frames
from torchaam.ops.threads import parallel, spans


def decoding_images(folder: Path) -> Callable[[], Any]:
    """In full, as grey, on all threads."""

    def decode() -> None:
        paths = find_images(folder)
        parts = spans(len(paths), 1 + len(paths) // 100)
        deque(parallel(lambda part: deque(map(read_image, paths[part]), 0), parts), 0)

    return decode


def decoding_video(path: Path) -> Callable[[], Any]:
    return lambda: deque(read_frames(path), 0)


def _predict(title: str, usual: int, more: str, size: tuple[int, int] = SMALL, model: str = "faces") -> Row:
    def words(n: int) -> str:
        settings = more.format(boxes=boxes(n, size), measurements=measurements(suffix=".yaml"))
        return f"predict checkpoint={checkpoint(model)} images={images(n, size)} {settings}"

    unit, extra = f"images of {size[0]}×{size[1]}", "deep" if model == "deep" else None
    return Row(title, usual, unit, words, lambda n: decoding_images(images(n, size)), extra=extra)


def _track(title: str, usual: int, more: str, animals: int = 1, size: tuple[int, int] = (480, 360)) -> Row:
    return Row(
        title,
        usual,
        f"frames of {size[0]}×{size[1]}",
        lambda n: f"track checkpoint={checkpoint('animals')} video={video(n, animals, size)} {more}",
        lambda n: decoding_video(video(n, animals, size)),
        extra="video",
    )


def _on_labels(title: str, usual: int, words: str, least: int = 5, extra: str | None = None) -> Row:
    def whole(n: int) -> str:
        return f"{words.format(model=checkpoint())} data.path={labels(n)}"

    return Row(title, usual, "images", whole, least=least, extra=extra)


def _reproduce(n: int) -> str:
    """All five figures, with one seed, few starts, and the quickest model and ensemble."""
    words = ["seeds=1", "starts.bioid=2", "starts.other=2", "experiment.figure1.ensembles=[[10,2]]"]
    words += [f"experiment.figure{number}.stage.pixels=300" for number in (1, 2, 3)]
    words += [f"experiment.figure{number}.models=[fast]" for number in (4, 5)]
    return f"reproduce data.path={face_sets(n)} {' '.join(words)}"


COMMANDS = [
    _on_labels("`train`", 200, "train"),
    _on_labels("`train model=deep`", 3, "train model=deep model.backbone=" + DEEP["backbone"], 1, "deep"),
    _on_labels("`check`", 30, "check"),
    _on_labels("`evaluate`", 200, "evaluate checkpoint={model}"),
    _predict("`predict` from boxes", 1000, "boxes={boxes}"),
    _predict("`predict` with no box", 1000, ""),
    _predict("`predict` with no box, large", 5, "", LARGE),
    _predict("`predict instances=all`", 5, "instances=all"),
    _predict("`predict overlays=true`", 100, "boxes={boxes} overlays=true"),
    _predict("`predict`, measured, as `.tps`", 1000, "boxes={boxes} measurements={measurements} format=tps"),
    _predict("`predict` with `deep`", 5, "boxes={boxes}", model="deep"),
    _track("`track`", 300, ""),
    _track("`track`, in colour", 30, "", size=HD),
    _track("`track instances=5`", 150, "instances=5 format=deeplabcut", 5),
    _track("`track overlays=true`", 60, "overlays=true"),
    _on_labels("`convert`", 1000, "convert format=coco"),
    _on_labels("`procrustes`", 500, "procrustes"),
    _on_labels("`pictures make=aligned`", 100, "pictures make=aligned"),
    _on_labels("`pictures make=warped`", 100, "pictures make=warped"),
    _on_labels("`pictures make=average`", 100, "pictures make=average"),
    _on_labels("`pictures make=morph`", 5, "pictures make=morph frames=10", 2),
    Row(
        "`export`, the first with start-up",
        20,
        "landmarks",
        lambda n: f"export checkpoint={checkpoint('fast', n)}",
        None,
        20,
        "onnx",
    ),
    Row("`reproduce`, cut down", 20, "images in each split", _reproduce, least=5),
]
