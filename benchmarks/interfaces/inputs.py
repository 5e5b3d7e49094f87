"""Generated images, videos, labels and models. Each is made when first asked for, in the current folder."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache, wraps
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import torchaam
from torchaam import AAM, Dataset
from torchaam.data.formats.record import numbered
from torchaam.data.synthetic.animals import animal_dataset, animal_video, wanderings
from torchaam.experiments.protocol import SHARED
from torchaam.ops.similarity import enlarge

SEED = 7  # no setting was tuned on these
SMALL, HD, LARGE = (384, 288), (1920, 1080), (6000, 4000)
DEEP = {"model": "deep", "backbone": "microsoft/resnet-18"}
_FACE = 192  # the side of a generated portrait
_DISTINCT = {SMALL: 200, HD: 50, LARGE: 5}  # images; further ones are links to these
_LOOP = 150  # distinct frames of a video, which then runs backwards, and so on
_GROUPS = 10


def kept(make: Callable[..., object]) -> Callable[..., Path]:
    """From `make(path, *arguments)`, a function of the arguments that gives the path, and makes it once."""

    @wraps(make)
    def path_of(*arguments: Any, suffix: str = "") -> Path:
        path = Path("_".join([make.__name__, *map(str, np.hstack([0, *arguments])[1:])]) + suffix)
        if not (done := path.with_name(f".{path.name}.done")).exists():
            make(path, *arguments)
            done.touch()
        return path

    return path_of


@cache
def _portraits() -> Dataset:
    return torchaam.demo_dataset(seed=SEED)


def faces(count: int = 200, landmarks: int = 68) -> Dataset:
    """In memory. Landmarks beyond the 68 lie on the lines between those."""
    data = _portraits().subset(torch.arange(count) % len(_portraits()))
    place = torch.linspace(0, 67, landmarks)
    low = place.long().clamp(max=66)
    points = data.points[:, low].lerp(data.points[:, low + 1], (place - low)[:, None])
    paths = [Path(f"{row:05}.jpg") for row in range(count)]
    groups = [f"group {row % _GROUPS}" for row in range(count)]
    return Dataset(paths, points, numbered(landmarks), data.boxes, groups=groups, pixels=data.pixels)


def photographs(count: int, size: tuple[int, int] = SMALL) -> Dataset:
    """As JPEG files, the larger ones in colour."""
    data, zoom = faces(_DISTINCT[size]).subset(torch.arange(count) % _DISTINCT[size]), size[1] / _FACE
    paths = [photograph_folder(count, size) / f"{row:05}.jpg" for row in range(count)]
    points, boxes = enlarge(data.points, zoom), enlarge(data.boxes, zoom)
    return replace(data, paths=paths, points=points, boxes=boxes, pixels=None)


@kept
def photograph_folder(folder: Path, count: int, size: tuple[int, int]) -> None:
    folder.mkdir(exist_ok=True)
    for row in range(count):
        os.link(_photograph(row % _DISTINCT[size], size, suffix=".jpg"), folder / f"{row:05}.jpg")


@kept
def _photograph(path: Path, row: int, size: tuple[int, int]) -> None:
    canvas = Image.effect_noise(size, 8)
    canvas.paste(Image.fromarray(_portraits().images[row]).resize((size[1], size[1])))
    (canvas if size == SMALL else canvas.convert("RGB")).save(path, quality=90)


def images(count: int, size: tuple[int, int] = SMALL) -> Path:
    return photograph_folder(count, size)


def labels(count: int, size: tuple[int, int] = SMALL) -> Path:
    """A CSV of the `photographs`."""
    return _labels(count, size, suffix=".csv")


@kept
def _labels(path: Path, count: int, size: tuple[int, int]) -> None:
    torchaam.write_dataset(photographs(count, size), path, "csv")


def boxes(count: int, size: tuple[int, int] = SMALL) -> Path:
    return _boxes(count, size, suffix=".csv")


@kept
def _boxes(path: Path, count: int, size: tuple[int, int]) -> None:
    data = photographs(count, size)
    lines = [",".join([file.name, *map(str, box)]) for file, box in zip(data.paths, data.boxes.tolist())]
    path.write_text("\n".join(["image,left,top,right,bottom", *lines]))


@kept
def face_sets(folder: Path, count: int) -> None:
    """Stand-ins for LFPW and BioID, each with `count` images to train on and as many to test on."""
    data, shared, others = photographs(2 * count), dict(zip(SHARED["BioID"], SHARED["LFPW"])), iter(range(6))
    bioid = [shared[index] if index in shared else next(others) for index in range(20)]
    for name, points in ("lfpw", data.points), ("bioid", data.points[:, bioid]):
        for split, rows in ("train", slice(count)), ("test", slice(count, None)):
            (own := folder / name / split).mkdir(parents=True, exist_ok=True)
            paths = [Path(shutil.copy(path, own)) for path in data.paths[rows]]
            torchaam.write_dataset(Dataset.from_arrays(paths, points[rows]), own, "pts")


def crowd(count: int) -> np.ndarray:
    """One image of so many portraits."""
    across = int(np.ceil(count**0.5))
    tiles = [*faces(count).images, *[np.full((_FACE, _FACE), 128, np.uint8)] * (-count % across)]
    return np.block([tiles[row : row + across] for row in range(0, len(tiles), across)])


@cache
def _walks(animals: int, size: tuple[int, int]) -> list[np.ndarray]:
    inner = size[0] - 260, size[1] - 220  # they turn back before they leave the picture
    poses = wanderings(animals, _LOOP, inner, seed=SEED) + np.array([130, 110, 0])
    return [frame for frame, _ in animal_video(poses, size, list(range(animals)), seed=SEED)]


def frames(count: int, animals: int = 1, size: tuple[int, int] = (480, 360)) -> list[np.ndarray]:
    forwards = _walks(animals, size)
    return list(islice(cycle(forwards + forwards[::-1]), count))


def video(count: int, animals: int = 1, size: tuple[int, int] = (480, 360)) -> Path:
    """H.264, in colour if it is `HD`."""
    assert count < 2 * _LOOP or count % (2 * _LOOP) == 0, "a long video is made of whole loops"
    return _video(count, animals, size, suffix=".mp4")


@kept
def _video(path: Path, count: int, animals: int, size: tuple[int, int]) -> None:
    """Encoding is slow, so a long video repeats the packets of a short one."""
    import av

    if count > 2 * _LOOP:
        with av.open(path, "w") as long:
            for lap in range(count // (2 * _LOOP)):
                with av.open(video(2 * _LOOP, animals, size)) as short:
                    source = short.streams.video[0]
                    stream = long.streams.video[0] if lap else long.add_stream_from_template(source)
                    for packet in filter(lambda each: each.size, short.demux(source)):
                        packet.pts, packet.dts = (
                            at + lap * source.duration for at in (packet.pts, packet.dts)
                        )
                        packet.stream = stream
                        long.mux(packet)
        return
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 25, {"preset": "veryfast"}, width=size[0], height=size[1])
        for frame in frames(count, animals, (640, 360) if size == HD else size):  # the encoder enlarges it
            pixels = np.dstack([frame, frame, frame // 2 if size == HD else frame])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def checkpoint(subject: str = "faces", landmarks: int = 68) -> Path:
    """Of `standard` for "faces" and "animals"; of faces for the presets "deep" and "fast"."""
    return _checkpoint(subject, landmarks, suffix=".safetensors")


@kept
def _checkpoint(path: Path, subject: str, landmarks: int) -> None:
    if subject == "animals":
        aam = torchaam.train(animal_dataset(seed=SEED), device="cpu")
    elif subject == "deep":
        aam = torchaam.train(faces(3), **DEEP, device="cpu")
    elif landmarks == 68:
        aam = torchaam.train(photographs(200), device="cpu")
    else:  # only its size matters
        preset = "standard" if subject == "faces" else subject
        aam = torchaam.train(faces(20, landmarks), preset, perturbations=10, adapt=False, device="cpu")
    aam.save(path)


@cache
def model(subject: str = "faces", landmarks: int = 68) -> AAM:
    return AAM.load(checkpoint(subject, landmarks), "cpu")


@kept
def measurements(path: Path) -> None:
    kinds = "span: {distance: [36, 45]}", "chin: {angle: [36, 8, 45]}", "jaw: {ratio: [[0, 16], [27, 8]]}"
    path.write_text("\n".join(kinds))
