"""Writing an export."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from torchaam.annotate.model import Model
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.results.order import Order
from torchaam.annotate.results.rows import Row, rows_of
from torchaam.data.dataset import Dataset
from torchaam.data.formats import sliders
from torchaam.data.formats.curves import sliders_of
from torchaam.data.formats.record import LIKELY
from torchaam.data.formats.text import write_text
from torchaam.data.scales import in_square_pixels, with_spacing
from torchaam.data.writing import WRITE_FORMATS, write_dataset
from torchaam.data.writing.deeplabcut import table_lines
from torchaam.evaluation.morphometrics import morphometrics
from torchaam.files import atomic
from torchaam.inference.aam import AAM
from torchaam.model.confidence import OK
from torchaam.model.export import export_onnx


def write_results(order: Order, model: Model, progress: Callable[[str, int, int], None]) -> dict[str, Any]:
    """Returns the names of the files, and how many objects were labelled, fitted, doubtful and unreadable."""
    rows = list(rows_of(order, model, progress))
    progress("Writing", 0, 0)
    files = [order.folder / "model.safetensors"]
    model.aam.save(files[0])
    if "onnx" in order.formats:
        files.append(order.folder / "model.onnx")
        export_onnx(AAM.load(files[0], "cpu"), files[-1])
    # Under the name "predictions", other commands do not take the fits for labels unless they are told to.
    has_fits = not all(row.item.labels for row in rows)
    stem = order.folder / ("predictions" if has_fits else "annotations")
    if rows:
        files += _write_annotations(rows, order, model, stem, has_fits)
    if "deeplabcut" in order.formats:
        files.append(_write_deeplabcut(rows, order.scheme, stem.with_suffix(".deeplabcut.csv")))
    fits = [row for row in rows if not (row.item.labels or row.problem)]
    unreadable = sum(bool(row.problem) for row in rows)
    return {
        "files": [file.name for file in files],
        "labelled": len(rows) - len(fits) - unreadable,
        "fitted": len(fits),
        "doubtful": sum(row.confidence < OK for row in fits),
        "unreadable": unreadable,
    }


def _write_annotations(rows: list[Row], order: Order, model: Model, stem: Path, has_fits: bool) -> list[Path]:
    items, points, errors, likelihood, confidence, pairs, problems = map(list, zip(*rows))
    scheme, spacing, errors_px = order.scheme, torch.tensor(pairs), torch.from_numpy(np.stack(errors))
    data = Dataset(
        [Path(item.path) for item in items],
        torch.from_numpy(np.stack(points)).float(),
        scheme.names,
        lines=scheme.line_indices(scheme.ids),
        hidden=torch.from_numpy(np.stack(likelihood) < LIKELY),
        curves=scheme.curve_indices(scheme.ids),
    )
    data = with_spacing(data, spacing)
    quality, further = dict[str, Any](), dict[str, Any]()  # for every format, and for the CSV alone
    if has_fits:
        quality = {"confidence": confidence, "ok": [int(each >= OK) for each in confidence]}
        further = {"accepted": [int(bool(item.labels)) for item in items], "problem": problems}
        further |= {"expected_error": errors_px.nanmean(1), "expected_error_": errors_px}
        further |= {"likelihood_": np.stack(likelihood)}
    if order.measures:  # a checkpoint may have a landmark that the project has removed; -1 takes the padding
        places = [scheme.ids.index(each) if each in scheme.ids else -1 for each in model.ids]
        shapes = F.pad(in_square_pixels(data.points, spacing), (0, 0, 0, 1), value=np.nan)[:, places]
        further |= morphometrics(model.aam, shapes, None if data.pixel_size is None else spacing[:, 0])
    files = []
    for format in (name for name in WRITE_FORMATS if name == "csv" or name in order.formats):
        files.append(stem.with_name("pts") if format == "pts" else stem.with_suffix(WRITE_FORMATS[format]))
        write_dataset(data, files[-1], format, quality | (further if format == "csv" else {}))
    return files + [sliders.beside(stem)] * bool(sliders_of(data.curves))


def _write_deeplabcut(rows: list[Row], scheme: Scheme, file: Path) -> Path:
    """Its table has a row for every frame, which stays empty where the export has none."""
    frames: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for row in rows:
        if row.item.frame is not None:
            objects = frames[row.item.frame]
            objects[len(objects)] = np.column_stack([row.points, row.likelihood])
    most, count = max(map(len, frames.values()), default=1), max(frames, default=-1) + 1
    tracks = range(most) if most > 1 else None
    with atomic(file) as partial:
        write_text(
            partial, table_lines(scheme.names, tracks, (frames.get(number, {}) for number in range(count)))
        )
    return file
