"""The generated labels in every format that is read. Those that torchaam does not write are written here."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import torchaam
from interfaces.inputs import SMALL, kept, photographs
from torchaam.data.formats import FORMATS
from torchaam.data.writing import CONVERT_FORMATS, FOLDER_FORMATS

Points = list[list[float]]
WIDTH, HEIGHT = SMALL


def _asf(image: str, points: Points) -> str:
    rows = (f"0 0 {x / WIDTH:.6f} {y / HEIGHT:.6f} {at} {at} {at}" for at, (x, y) in enumerate(points))
    return "\n".join([str(len(points)), *rows, image])


def _ljson(image: str, points: Points) -> str:
    return json.dumps({"version": 2, "landmarks": {"points": [[y, x] for x, y in points]}})


def _stereomorph(image: str, points: Points) -> str:
    head = (
        f"landmarks.pixel type=matrix rownames=TRUE colnames=FALSE nrow={len(points)} ncol=2 as.numeric=TRUE"
    )
    rows = "".join(f"p{at}\t{x}\t{y}\n" for at, (x, y) in enumerate(points))
    return f"<shapes type=list>\n<{head} >\n{rows}</landmarks.pixel>\n</shapes>\n"


def _tem(image: str, points: Points) -> str:
    return "\n".join([str(len(points)), *(f"{x}\t{y}" for x, y in points), "0"])


def _labelme(image: str, points: Points) -> str:
    shapes = [{"label": f"p{at}", "points": [xy], "shape_type": "point"} for at, xy in enumerate(points)]
    return json.dumps({"shapes": shapes, "imagePath": image, "imageWidth": WIDTH, "imageHeight": HEIGHT})


def _deeplabcut(objects: dict[str, Points]) -> str:
    count = len(next(iter(objects.values())))
    parts = [f"p{at}" for at in range(count) for _ in "xy"]
    rows = [["scorer", *["me"] * 2 * count], ["bodyparts", *parts], ["coords", *"xy" * count]]
    rows += [[image, *(str(value) for xy in points for value in xy)] for image, points in objects.items()]
    return "\n".join(map(",".join, rows))


def _cvat(objects: dict[str, Points]) -> str:
    def element(image: str, points: Points) -> str:
        parts = "".join(f'<points label="p{at}" points="{x},{y}"/>\n' for at, (x, y) in enumerate(points))
        head = f'image name="{image}" width="{WIDTH}" height="{HEIGHT}"'
        return f'<{head}><skeleton label="face">\n{parts}</skeleton></image>\n'

    return f"<annotations>\n{''.join(element(*each) for each in objects.items())}</annotations>"


def _label_studio(objects: dict[str, Points]) -> str:
    def region(at: int, x: float, y: float) -> dict[str, object]:
        value = {"x": 100 * x / WIDTH, "y": 100 * y / HEIGHT, "keypointlabels": [f"p{at}"]}
        return {"id": str(at), "type": "keypointlabels", "value": value}

    tasks = [
        {
            "data": {"img": image},
            "annotations": [{"result": [region(at, *xy) for at, xy in enumerate(points)]}],
        }
        for image, points in objects.items()
    ]
    return json.dumps(tasks)


_PER_IMAGE: dict[str, Callable[[str, Points], str]] = {
    "asf": _asf,
    "ljson": _ljson,
    "stereomorph": _stereomorph,
    "tem": _tem,
    "labelme": _labelme,
}
_ONE_FILE = {"deeplabcut": _deeplabcut, "cvat": _cvat, "labelstudio": _label_studio}


def target(folder: Path, format: str) -> Path:
    """Where labels of this format go, in a folder of their own."""
    is_folder = format in FOLDER_FORMATS or format in _PER_IMAGE
    return folder if is_folder else folder / f"labels{FORMATS[format].suffix}"


@kept
def annotations(folder: Path, count: int, format: str) -> None:
    data = photographs(count)
    folder.mkdir(exist_ok=True)
    if format in CONVERT_FORMATS:
        torchaam.write_dataset(data, target(folder, format), format)
        return
    objects = dict(zip(map(os.path.basename, data.paths), data.points.double().round(decimals=2).tolist()))
    if format in _ONE_FILE:
        target(folder, format).write_text(_ONE_FILE[format](objects))
    for image, points in objects.items() if format in _PER_IMAGE else ():
        (folder / image).with_suffix(FORMATS[format].suffix).write_text(_PER_IMAGE[format](image, points))
