"""COCO keypoints: x, y and visibility per point, with the names in the category."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from torchaam.data.formats.curves import Curves
from torchaam.data.formats.lines import Lines, numbers_from, parse_lines
from torchaam.data.formats.record import WRITTEN_BY, Extras, Record, no_points
from torchaam.data.formats.text import is_off, read_json
from torchaam.errors import InputError

RESULTS_SUFFIX = ".results.json"
PROJECT = "torchaam_label"  # the key in "info" that marks a file as a labelling project's own
_RESULT_KEYS = ("image_id", "category_id", "keypoints", "bbox", "score", "likelihood")
_CATEGORY = {"id": 1, "name": "object", "supercategory": "object"}


def read(path: Path) -> list[Record]:
    with read_json(path, "a COCO keypoints file") as document:
        if isinstance(document, list):
            raise InputError(f"{path}: not a COCO dataset, with its images and annotations, but a bare list")
        images = {str(image["id"]): image for image in document["images"]}
        if len(images) < len(document["images"]):
            raise InputError(f"{path}: two images have the same id")
        categories = {str(category["id"]): category for category in document.get("categories") or []}
        annotations = document["annotations"]
        used = {str(entry.get("category_id")) for entry in annotations if _has_points(entry)}
        names = _keypoint_names(categories, used, path)
        skeletons = {key: _skeleton(categories, key, each) for key, each in names.items()}
        info = document.get("info")
        is_ours = isinstance(info, dict) and info.get("description") == WRITTEN_BY
        curves = _project_curves(info) if is_ours else ()
        has_ids = len({str(entry.get("id", "")) for entry in annotations} - {""}) == len(annotations)
        records = []
        for position, entry in enumerate(annotations, 1):
            source = f"{path}, annotation " + (f"id {entry['id']}" if has_ids else f"number {position}")
            image, category = images.get(str(entry["image_id"])), str(entry.get("category_id"))
            record = _record(entry, image, names.get(category), source)
            if image is not None and not record.problem:
                record.extras = Extras(image_id=image["id"], category=categories.get(category))
                record.lines, record.notes = skeletons.get(category, ((), ()))
                record.curves = curves
                record.literal, record.number = is_ours, position if is_ours else 1
                record.exif = image["exif"] if image.get("exif") in ("stored", "upright") else None
                record.exact_image = is_ours and "score" in entry and bool(image.get("path"))
                if image.get("path") and (record.exact_image or os.path.isfile(path.parent / image["path"])):
                    record.image = str(image["path"])
            records.append(record)
        labelled = {str(entry["image_id"]) for entry in annotations}
        bare = [str(image["file_name"]) for key, image in images.items() if key not in labelled]
        return records + [Record(f"{path}, image {name!r}", name, no_points()) for name in bare]


def _project_curves(info: dict[str, Any]) -> Curves:
    listed = (tuple(map(int, curve["landmarks"])) for curve in info.get(PROJECT, {}).get("curves", ()))
    return tuple(curve for curve in listed if curve and min(curve) >= 0)


def _has_points(entry: dict[str, Any]) -> bool:
    """An object with only a box often has a list of keypoints too, all of visibility 0."""
    return bool((np.array(entry.get("keypoints") or [], float).ravel()[2::3] > 0).any())


def _keypoint_names(categories: dict[str, Any], used: set[str], path: Path) -> dict[str, list[str]]:
    """The names of each `used` category's keypoints. Categories are joined only if these are the same."""
    lists = {key: [str(name) for name in each.get("keypoints") or []] for key, each in categories.items()}
    distinct = {tuple(names) for names in lists.values() if names}
    shared = list(distinct.pop()) if len(distinct) == 1 else []  # Label Studio lists them in an unused one
    names = {key: lists.get(key) or shared for key in used}
    distinct_sets = {frozenset(map(str.casefold, each)) for each in names.values()}
    if len(used) > 1 and (len(distinct_sets) > 1 or not all(names.values())):
        kinds = sorted(str(categories.get(key, {}).get("name", key)) for key in used)
        raise InputError(f"{path}: {', '.join(kinds)} do not name the same keypoints; export one category")
    return names


def _skeleton(categories: dict[str, Any], key: str, names: list[str]) -> tuple[Lines, tuple[str, ...]]:
    """The lines of a category, or of the one that lent it its `names`, and any note on them."""
    lenders = [each for each in categories.values() if each.get("keypoints")]
    own = categories.get(key, {})
    return _lines(own if own.get("keypoints") or not lenders else lenders[0], names)


def _lines(category: dict[str, Any], names: list[str]) -> tuple[Lines, tuple[str, ...]]:
    """COCO numbers the ends from 1. Some tools number them from 0, or name them."""
    pairs = category.get("skeleton")
    is_from_zero = isinstance(pairs, list) and any(isinstance(pair, list) and 0 in pair for pair in pairs)
    named = {name: index for index, name in enumerate(names)}
    return parse_lines(pairs, named | numbers_from(0 if is_from_zero else 1, len(names)))


def _record(entry: dict[str, Any], image: Any, names: list[str] | None, source: str) -> Record:
    values = np.array([] if entry.get("iscrowd") in (1, "1") else entry.get("keypoints") or [], float).ravel()
    if image is None:
        return Record(source, "", no_points(), problem=f"{source}: no image has the id {entry['image_id']}")
    if len(values) % 3 or (names and len(values) not in (0, 3 * len(names))):
        problem = f"{source}: {len(values)} numbers are not x, y and visibility for each keypoint"
        return Record(source, "", no_points(), problem=problem)
    triples = values.reshape(-1, 3)
    points = np.where(triples[:, 2:] > 0, triples[:, :2], np.nan)
    record = Record(source, str(image["file_name"]), points, names or None)
    record.hidden = triples[:, 2] == 1
    record.vouched = bool((triples[(points == 0).all(axis=1), 2] == 2).all())
    record.ok = not is_off(str(entry.get("ok", "")))
    if entry.get("bbox"):
        left, top, width, height = map(float, entry["bbox"])
        record.box = np.array([left, top, left + width, top + height])
    if image.get("height") and image.get("width"):
        record.size = int(image["height"]), int(image["width"])
    if 0 < float(entry.get("mm_per_pixel") or 0) < math.inf:
        record.scale = float(entry["mm_per_pixel"])
    return record


def document(
    records: list[Record], names: list[str], lines: Lines, file_names: list[str], image_ids: list[Any]
) -> dict[str, Any]:
    """`file_names` start at the images' folder, as COCO tools expect; `path` starts at the file."""
    images: dict[str, dict[str, Any]] = {}
    annotations = []
    categories, category_ids = _categories(records, names, lines)
    for index, record in enumerate(records):
        assert record.size is not None and record.box is not None
        height, width = record.size
        image = {"id": image_ids[index], "file_name": file_names[index], "path": record.image}
        image |= {"height": height, "width": width} | ({"exif": record.exif} if record.exif else {})
        images.setdefault(record.image, image)
        pairs = record.points.round(4).tolist()
        flags = [2] * len(pairs) if record.hidden is None else (2 - record.hidden).tolist()
        bbox = np.r_[record.box[:2], record.box[2:] - record.box[:2]].round(4).tolist()
        annotation = {
            "id": index + 1,
            "image_id": image["id"],
            "category_id": category_ids[index],
            "keypoints": [n for (x, y), v in zip(pairs, flags) for n in ((x, y, v) if x == x else (0, 0, 0))],
            "num_keypoints": sum(x == x for x, _ in pairs),
            "bbox": bbox,
            "area": round(bbox[2] * bbox[3], 4),
            "iscrowd": 0,
        }
        if record.scale > 0:
            annotation["mm_per_pixel"] = record.scale
        if record.score is not None:
            annotation["score"] = record.score
        if record.likelihood is not None:
            annotation["likelihood"] = record.likelihood.round(4).tolist()
        if record.score is not None or not record.ok:
            annotation["ok"] = int(record.ok)
        annotations.append(annotation)
    head = {"info": {"description": WRITTEN_BY}, "licenses": []}
    return head | {"images": list(images.values()), "annotations": annotations, "categories": categories}


def _categories(
    records: list[Record], names: list[str], lines: Lines
) -> tuple[list[dict[str, Any]], list[Any]]:
    """The categories, and the id of each record's. They are those that were read, unless two share an id."""
    own = [record.extras.category or _CATEGORY for record in records]
    by_id = {str(category["id"]): category for category in own}
    if not own or any(category != by_id[str(category["id"])] for category in own):
        own, by_id = [_CATEGORY] * len(records), {"": _CATEGORY}
    landmarks = {"keypoints": names, "skeleton": [[first + 1, second + 1] for first, second in lines]}
    categories = [
        category
        if category.get("keypoints") == names and _lines(category, names)[0] == lines
        else category | landmarks
        for category in by_id.values()
    ]
    return categories, [category["id"] for category in own]


def results(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The predictions of `document` as the bare list that pycocotools' `loadRes` takes."""
    file_names = {image["id"]: image["file_name"] for image in document["images"]}
    return [
        {key: entry[key] for key in _RESULT_KEYS if key in entry}
        | {"file_name": file_names[entry["image_id"]]}
        for entry in document["annotations"]
    ]


def dumps(content: Any) -> Iterator[str]:
    yield json.dumps(content) + "\n"
