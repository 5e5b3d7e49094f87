"""COCO keypoints: x, y and visibility per point, with the names in the category."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.record import Record, no_points
from torchaam.data.formats.text import read_json
from torchaam.errors import InputError


def read(path: Path) -> list[Record]:
    with read_json(path, "a COCO keypoints file") as document:
        images = {str(image["id"]): image for image in document["images"]}
        if len(images) < len(document["images"]):
            raise InputError(f"{path}: two images have the same id")
        categories = {str(category["id"]): category for category in document.get("categories") or []}
        annotations = document["annotations"]
        used = {str(entry.get("category_id")) for entry in annotations if entry.get("keypoints")}
        if len(used) > 1:
            kinds = sorted(str(categories.get(key, {}).get("name", key)) for key in used)
            raise InputError(f"{path}: holds keypoints of {', '.join(kinds)}; export one category")
        category = categories.get(used.pop(), {}) if used else {}
        names = [str(name) for name in category.get("keypoints") or []] or None
        records = [_record(entry, images, names, path) for entry in annotations]
        labelled = {str(entry["image_id"]) for entry in annotations}
        bare = [image["file_name"] for key, image in images.items() if key not in labelled]
        return records + [Record(f"{path}, image {name!r}", name, no_points()) for name in bare]


def _record(entry: dict[str, Any], images: dict[str, Any], names: list[str] | None, path: Path) -> Record:
    source = f"{path}, annotation {entry.get('id', '')}"
    image = images.get(str(entry["image_id"]))
    values = np.array([] if entry.get("iscrowd") in (1, "1") else entry.get("keypoints") or [], float).ravel()
    if image is None:
        return Record(source, "", no_points(), problem=f"{source}: no image has the id {entry['image_id']}")
    if len(values) % 3 or (names and len(values) not in (0, 3 * len(names))):
        problem = f"{source}: {len(values)} numbers are not x, y and visibility for each keypoint"
        return Record(source, "", no_points(), problem=problem)
    triples = values.reshape(-1, 3)
    record = Record(
        source, str(image["file_name"]), np.where(triples[:, 2:] > 0, triples[:, :2], np.nan), names
    )
    if image.get("path") and (path.parent / image["path"]).is_file():
        record.image = image["path"]
    if entry.get("bbox"):
        left, top, width, height = map(float, entry["bbox"])
        record.box = np.array([left, top, left + width, top + height])
    if image.get("height") and image.get("width"):
        record.size = int(image["height"]), int(image["width"])
    if float(entry.get("mm_per_pixel") or 0) > 0:
        record.scale = float(entry["mm_per_pixel"])
    return record


def dumps(records: list[Record], names: list[str], file_names: list[str]) -> Iterator[str]:
    """`file_names` start at the images' folder, as COCO tools expect; `path` starts at the file."""
    images: dict[str, dict[str, Any]] = {}
    annotations = []
    for index, (record, file_name) in enumerate(zip(records, file_names), 1):
        assert record.size is not None and record.box is not None
        height, width = record.size
        image = {"id": len(images) + 1, "file_name": file_name, "path": record.image}
        image = images.setdefault(record.image, image | {"height": height, "width": width})
        pairs = record.points.round(4).tolist()
        bbox = np.r_[record.box[:2], record.box[2:] - record.box[:2]].round(4).tolist()
        annotation = {
            "id": index,
            "image_id": image["id"],
            "category_id": 1,
            "keypoints": [value for x, y in pairs for value in ((x, y, 2) if x == x else (0, 0, 0))],
            "num_keypoints": sum(x == x for x, _ in pairs),
            "bbox": bbox,
            "area": round(bbox[2] * bbox[3], 4),
            "iscrowd": 0,
        }
        annotations.append(annotation | ({"mm_per_pixel": record.scale} if record.scale > 0 else {}))
    category = {"id": 1, "name": "object", "supercategory": "object", "keypoints": names, "skeleton": []}
    document = {"images": list(images.values()), "annotations": annotations, "categories": [category]}
    yield json.dumps({"info": {}, "licenses": [], **document}) + "\n"
