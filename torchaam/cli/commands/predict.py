"""`torchaam predict`."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.cli.console import is_first, say
from torchaam.cli.predictions import PREDICTIONS, SOME_FAILED, prediction_writer, quality_columns
from torchaam.cli.processes import in_batches, own_device
from torchaam.cli.results import result_folder
from torchaam.cli.settings import Settings, check_number, check_word
from torchaam.data.boxes import match_boxes
from torchaam.data.dataset import Dataset
from torchaam.data.images import find_images
from torchaam.data.paths import relative_names
from torchaam.data.writing import WRITE_FORMATS, write_dataset
from torchaam.errors import InputError
from torchaam.evaluation.morphometrics import morphometrics
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.model.overlay import save_overlay
from torchaam.ops.threads import parallel

_OVERLAYS = "overlays"
_NOTHING = "no object found"  # a result like any other, so the exit status stays 0
_LISTED = 20


class Rows(NamedTuple):
    """N rows of predictions.csv, on the CPU."""

    image: Tensor  # (N,), indices into the list of all images
    points: Tensor  # (N, P, 2)
    confidence: Tensor  # (N,)
    expected_error: Tensor  # (N, P)
    problems: list[str]


def run(settings: Settings) -> int:
    check_word("format", settings.format, list(WRITE_FORMATS))
    check_word("instances", settings.instances, ["one", "all"])
    check_number("min_size", settings.min_size, 1, 1e5)
    if settings.instances == "all" and settings.boxes:
        raise InputError("instances=all searches for the objects, so it takes no boxes=")
    if settings.instances == "one" and settings.min_size:
        raise InputError("min_size= goes with instances=all")
    annotations = "pts" if settings.format == "pts" else "predictions" + WRITE_FORMATS[settings.format]
    with result_folder(settings, *{PREDICTIONS, annotations}, *[_OVERLAYS] * settings.overlays) as folder:
        aam = AAM.load(settings.checkpoint, own_device(settings.device))
        paths = _images(settings.images)
        if settings.boxes:
            work = partial(_from_boxes, aam, paths, *match_boxes(settings.boxes, paths))
        elif settings.instances == "all":
            work = partial(_detected, aam, paths, settings.min_size)
        else:
            work = partial(_searched, aam, paths)
        batches = in_batches(work, len(paths), "images")
        if is_first():
            return _write(batches, aam, paths, folder, folder / annotations, settings)
        for _ in batches:
            pass
    return 0


def _images(where: str) -> list[Path]:
    """The images, less the overlays of earlier runs whose results lie among them."""

    @cache
    def is_drawn(folder: Path) -> bool:
        return any(
            up.name == _OVERLAYS and (up.parent / PREDICTIONS).exists() for up in (folder, *folder.parents)
        )

    found = find_images(where)
    paths = [path for path in found if _OVERLAYS not in path.parts or not is_drawn(path.parent)] or found
    if len(paths) < len(found):
        say(f"Left out {len(found) - len(paths)} overlays of earlier runs")
    return paths


def _from_boxes(aam: AAM, paths: list[Path], owners: np.ndarray, boxes: np.ndarray, at: slice) -> Rows:
    own = slice(*np.searchsorted(owners, [at.start, at.stop]))
    images = owners[own].tolist()
    fit = aam.fit([paths[image] for image in images], boxes[own], skip_unreadable=True)
    without = sorted(set(range(at.start, at.stop)).difference(images))
    return _merged([_rows(images, fit), _blank(aam, without, "no box")])


def _searched(aam: AAM, paths: list[Path], at: slice) -> Rows:
    return _rows(range(at.start, at.stop), aam.fit(paths[at], skip_unreadable=True))


def _detected(aam: AAM, paths: list[Path], min_size: float | None, at: slice) -> Rows:
    parts = []
    for image in range(at.start, at.stop):
        try:
            fit = aam.detect(paths[image], min_size=min_size)
            parts.append(_rows([image] * len(fit), fit) if len(fit) else _blank(aam, [image], _NOTHING))
        except InputError as error:
            parts.append(_blank(aam, [image], str(error)))
    return _merged(parts)


def _rows(images: Sequence[int], fit: Fit) -> Rows:
    problems = [fit.problems.get(row, "") for row in range(len(fit))]
    columns = fit.points.cpu(), fit.confidence.cpu(), fit.expected_error.cpu()
    return Rows(torch.tensor(images, dtype=torch.long), *columns, problems)


def _blank(aam: AAM, images: list[int], problem: str) -> Rows:
    points = torch.full((len(images), len(aam.names), 2), torch.nan)
    index = torch.tensor(images, dtype=torch.long)
    return Rows(index, points, torch.zeros(len(images)), points[..., 0], [problem] * len(images))


def _merged(parts: list[Rows]) -> Rows:
    """All rows, in the order of their images."""
    image, points, confidence, error = map(torch.cat, zip(*(part[:4] for part in parts)))
    order, problems = image.argsort(stable=True), [text for part in parts for text in part.problems]
    return Rows(
        image[order], points[order], confidence[order], error[order], [problems[n] for n in order.tolist()]
    )


def _write(
    batches: Iterator[Rows], aam: AAM, paths: list[Path], folder: Path, annotations: Path, settings: Settings
) -> int:
    names, kept, fitted = relative_names(paths), [], 0
    failed: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    with prediction_writer(folder) as append:
        for rows in batches:
            own = [names[image] for image in rows.image.tolist()]
            columns = quality_columns(rows.confidence, rows.expected_error)
            columns["problem"] = rows.problems
            if settings.morphometrics:
                columns |= morphometrics(aam, rows.points)
            append(own, rows.points, columns)
            if settings.overlays:
                _draw(rows, columns["ok"].bool(), paths, names, folder / _OVERLAYS)
            if settings.format != "csv":
                kept.append(rows)
            fitted += rows.problems.count("")
            for name, ok, problem in zip(own, columns["ok"].tolist(), rows.problems):
                if problem not in ("", _NOTHING):
                    failed[name] = problem
                elif not ok:
                    doubtful[name] = problem or "low confidence"
    if kept:
        rows = _merged(kept)
        data = Dataset([paths[image] for image in rows.image.tolist()], rows.points, aam.names)
        write_dataset(data, annotations, settings.format, overwrite=settings.overwrite)
    say(f"Fitted {fitted} objects in {len(paths)} images: {folder / PREDICTIONS}")
    _say_doubts(failed | doubtful)
    return SOME_FAILED if failed else 0


def _draw(rows: Rows, ok: Tensor, paths: list[Path], names: list[str], folder: Path) -> None:
    own: dict[int, list[int]] = {}
    for row, image in enumerate(rows.image.tolist()):
        if not rows.problems[row]:
            own.setdefault(image, []).append(row)

    def draw(image: int) -> None:
        save_overlay(folder / f"{names[image]}.png", paths[image], rows.points[own[image]], ok[own[image]])

    list(parallel(draw, list(own)))


def _say_doubts(reasons: dict[str, str]) -> None:
    if not reasons:
        say("No image needs a look.")
        return
    say(f"{len(reasons)} images need a look:" if len(reasons) > 1 else "1 image needs a look:")
    for name, reason in list(reasons.items())[:_LISTED]:
        say(f"  {reason}" if f"{name}: " in reason else f"  {name}: {reason}")
    if len(reasons) > _LISTED:
        say(f"  and {len(reasons) - _LISTED} more: the rows whose ok is 0")
