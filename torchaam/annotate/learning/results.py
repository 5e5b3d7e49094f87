"""The end of a project: the final model, its fits of the other images, and the files of both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F

from torchaam.annotate.learning.examples import Examples
from torchaam.annotate.learning.model import Model, can_start, pins_of, tables_of
from torchaam.annotate.project.curves import evened
from torchaam.annotate.project.project import Project
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import ERROR, MARK, PLACED, XY, Shape
from torchaam.data.dataset import Dataset
from torchaam.data.formats.record import Extras
from torchaam.data.images import read_header
from torchaam.data.paths import natural_key
from torchaam.data.writing import WRITE_FORMATS, write_dataset
from torchaam.errors import InputError
from torchaam.evaluation.morphometrics import morphometrics
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.model.confidence import OK
from torchaam.model.export import export_onnx
from torchaam.ops.threads import spans

_AT_ONCE = 16  # images between two reports of progress


def available_formats() -> list[str]:
    return [*WRITE_FORMATS, *["onnx"] * bool(find_spec("onnxscript"))]


class Unlabelled(NamedTuple):
    path: str
    drafts: list[Shape]  # the objects in which a person has placed points
    scale: float | None
    reviewed: Sequence[tuple[Shape, float]]  # the fits of a run under review, with their confidence


@dataclass(frozen=True)
class Order:
    """What to write, with all that it takes from the project at that moment."""

    folder: Path
    formats: Sequence[str]
    measures: bool  # whether the CSV gets the columns of `morphometrics`
    scheme: Scheme
    labels: Examples  # with every landmark
    rest: list[Unlabelled]

    @classmethod
    def of(
        cls,
        project: Project,
        folder: Path,
        formats: Sequence[str],
        fit_rest: bool,
        measures: bool,
        reviewed: Mapping[str, Sequence[tuple[Shape, float]]],
    ) -> Self:
        if unknown := set(formats) - set(available_formats()):
            raise InputError(
                f"{min(unknown)} cannot be written; choose from {', '.join(available_formats())}"
            )
        rest = []
        for name, path in project.images.paths.items() if fit_rest else ():
            if (entry := project.entries.get(name)) is None:
                rest.append(Unlabelled(path, [], None, reviewed.get(name, ())))
            elif not (entry.accepted or entry.skipped):
                drafts = [shape for shape in entry.shapes if (shape.table[:, MARK] >= PLACED).any()]
                rest.append(Unlabelled(path, drafts, entry.scale, reviewed.get(name, ())))
        return cls(folder, formats, measures, project.scheme, Examples.of(project, every_landmark=True), rest)


class _Row(NamedTuple):
    path: Path
    points: np.ndarray  # (P, 2)
    hidden: np.ndarray  # (P,)
    scale: float
    confidence: float = 1.0
    expected_error: float = 0.0
    labelled: int = 1
    problem: str = ""


def write_results(order: Order, model: Model, progress: Callable[[str, int, int], None]) -> dict[str, Any]:
    """Returns the names of the files, and how many objects were labelled, fitted, doubtful and unreadable."""
    rows, rest = _label_rows(order.labels.data), order.rest
    for span in spans(len(rest), _AT_ONCE):
        progress("Fitting the other images", span.start, len(rest))
        rows += _fitted_rows(rest[span], model, order.scheme)
    progress("Writing", 0, 1)
    files = [order.folder / "model.safetensors"]
    model.aam.save(files[0])
    if "onnx" in order.formats:
        files.append(order.folder / "model.onnx")
        export_onnx(AAM.load(files[0], "cpu"), files[-1])
    if rows:
        files += _write_rows(sorted(rows, key=lambda row: natural_key(row.path)), order, model)
    fits = [row for row in rows if not row.labelled and not row.problem]
    return {
        "files": [file.name for file in files],
        "labelled": len(order.labels),
        "fitted": len(fits),
        "doubtful": sum(row.confidence < OK for row in fits),
        "unreadable": sum(bool(row.problem) for row in rows),
    }


def _label_rows(data: Dataset) -> list[_Row]:
    assert data.hidden is not None
    scales = [np.nan] * len(data) if data.scale is None else data.scale.tolist()
    return [_Row(*each) for each in zip(data.paths, data.points.numpy(), data.hidden.numpy(), scales)]


def _fitted_rows(images: list[Unlabelled], model: Model, scheme: Scheme) -> list[_Row]:
    plain = [image.path for image in images if not (model.finds_several or image.drafts or image.reviewed)]
    batch = model.aam.fit(plain, skip_unreadable=True)
    found = _found(batch, model)
    in_batch = {path: [found[row]] for row, path in enumerate(plain) if row not in batch.problems}
    rows = []
    for image in images:
        path = Path(image.path)
        try:
            scale = image.scale or read_header(path).scale or scheme.scale or np.nan
            objects = in_batch.get(image.path) or _fitted_alone(image, model)
        except InputError as error:
            rows.append(_Row(path, *Shape().labels(scheme.ids), np.nan, 0, np.nan, 0, str(error)))
            continue
        for shape, confidence in objects:
            table, errors = evened(shape, scheme).rows(scheme.ids), shape.table[:, ERROR]
            error_px = np.nanmean(errors) if np.isfinite(errors).any() else np.nan
            rows.append(_Row(path, table[:, XY], shape.labels(scheme.ids)[1], scale, confidence, error_px, 0))
    return rows


def _fitted_alone(image: Unlabelled, model: Model) -> Sequence[tuple[Shape, float]]:
    """A draft keeps the points that a person placed, and a run's fits stand where nobody has touched them."""
    if not image.drafts:
        found = image.reviewed or (model.finds_several and _found(model.aam.detect(image.path), model))
        return found or _found(model.aam.fit([image.path]), model)
    objects = []
    for draft in image.drafts:
        rows = draft.rows(model.ids)
        start = rows[:, XY] if can_start(rows[:, XY]) else None
        fit = model.aam.fit([image.path], points=start, pinned=pins_of(rows))
        free = rows[:, MARK] < PLACED
        rows[free] = tables_of(fit, 1)[0, free]
        objects.append((draft.with_rows(model.ids, rows), fit.confidence.item()))
    return objects


def _found(fit: Fit, model: Model) -> list[tuple[Shape, float]]:
    return [
        (Shape(model.ids, table), each) for table, each in zip(tables_of(fit, 1), fit.confidence.tolist())
    ]


def _write_rows(rows: list[_Row], order: Order, model: Model) -> list[Path]:
    paths, points, hidden, scale, confidence, error, labelled, problem = map(list, zip(*rows))
    scheme, scales = order.scheme, torch.tensor(scale)
    data = Dataset(
        paths,
        torch.from_numpy(np.stack(points)).float(),
        scheme.names,
        scale=None if scales.isnan().all() else scales,
        lines=scheme.line_indices(scheme.ids),
        hidden=torch.from_numpy(np.stack(hidden)),
        extras=[_curves_of(scheme)] * len(rows),
    )
    # Under this name, other commands do not take the fits for labels unless they are told to.
    stem, quality, further = "annotations", dict[str, Any](), dict[str, Any]()
    if order.rest:
        stem, quality = (
            "predictions",
            {"confidence": confidence, "ok": [int(each >= OK) for each in confidence]},
        )
        further = {"expected_error": error, "labelled": labelled, "problem": problem}
    if order.measures:
        own = F.pad(data.points, (0, 0, 0, 1), value=torch.nan)
        places = [scheme.ids.index(each) if each in scheme.ids else -1 for each in model.ids]
        further |= morphometrics(model.aam, own[:, places], data.scale)
    files = []
    for format in (name for name in WRITE_FORMATS if name == "csv" or name in order.formats):
        files.append(order.folder / ("pts" if format == "pts" else stem + WRITE_FORMATS[format]))
        write_dataset(data, files[-1], format, quality | (further if format == "csv" else {}))
    return files


def _curves_of(scheme: Scheme) -> Extras:
    """A .tps file can mark curves only where their points follow all the other landmarks."""
    ends = {each for _, ids in scheme.curves for each in (ids[0], ids[-1])}
    rest, lengths = list(scheme.ids), list[int]()
    for _, ids in reversed(scheme.curves):
        own = [each for each in ids if each in rest[-len(ids) :] or each not in ends]
        if rest[-len(own) :] != own:
            return Extras()
        del rest[-len(own) :]
        lengths.insert(0, len(own))
    return replace(Extras(), landmarks=len(rest), curve_lengths=tuple(lengths)) if lengths else Extras()
