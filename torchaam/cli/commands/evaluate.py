"""`torchaam evaluate`."""

import math
import time
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchaam.cli.console import is_first, say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.fitting import model_cost
from torchaam.cli.processes import in_batches, own_device
from torchaam.cli.results import newest_model, result_folder, save_settings, scoring
from torchaam.cli.results.predictions import RECORD
from torchaam.cli.results.records import checksums, replace_run
from torchaam.cli.settings import Settings, check_number, check_word
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.errors import InputError
from torchaam.files import watching
from torchaam.inference.aam import AAM
from torchaam.inference.fit import Fit
from torchaam.ops.threads import spans
from torchaam.training.crossvalidation import start_boxes
from torchaam.training.distributed import ProcessGroup

_STARTS = {"boxes": "the data's boxes", "perturbed": "the labels' boxes, perturbed", "search": "no box"}
_BATCH_COST = 1000  # the work that a process does at once, in the units of `model_cost`
_COLUMNS = ("points", "confidence", "expected_error", "likelihood", "steps")


def run(settings: Settings) -> int:
    check_word("start", settings.start, ["auto", *_STARTS])
    check_number("seed", settings.seed, 0, 2**62, whole=True)
    check_number("shift", settings.shift, 0, 2)
    check_number("scale", settings.scale, 0, 1)
    with result_folder(settings, *scoring.FILES, "evaluate.yaml") as folder:
        settings.checkpoint = settings.checkpoint or str(newest_model())
        aam = AAM.load(settings.checkpoint, own_device(settings.device))
        data = _in_model_order(dataset_of(settings.data), aam, settings)
        scoring.check_measure(settings, data)
        if settings.start == "auto":
            settings.start = "perturbed" if data.boxes is None else "boxes"
        boxes = _boxes(data, settings)
        say(f"Fitting {settings.checkpoint} from {_STARTS[settings.start]}")
        fit, rate = _timed_fit(aam, data, boxes)
        if is_first():
            unit = f"objects per second on {aam.device.type}" + ", decoding included" * (data.pixels is None)
            throughput = {"throughput": {"value": rate, "unit": unit}}
            with watching() as written:
                scoring.write_scores(folder, settings, aam, data, fit, throughput)
                save_settings(folder, settings)
            replace_run(folder, RECORD, settings, checksums(folder, written))
            say(f"Open {folder / 'report.html'}")
    return 0


def _in_model_order(data: Dataset, aam: AAM, settings: Settings) -> Dataset:
    if len(data.names) != len(aam.names):
        raise InputError(
            f"{settings.checkpoint} has {len(aam.names)} landmarks, but "
            f"{settings.data['path'] or 'the demo set (there is no data.path)'} has {len(data.names)}"
        )
    if data.names == aam.names or sorted(data.names) != sorted(aam.names):
        return data
    order = [data.names.index(name) for name in aam.names]
    return replace(data, points=data.points[:, order], names=list(aam.names))


def _boxes(data: Dataset, settings: Settings) -> Tensor | None:
    if settings.start == "search":
        if len(set(data.paths)) < len(data):
            raise InputError("start=search finds one object per image, but some images here hold several")
        return None
    if settings.start == "perturbed":
        data = replace(data, boxes=None)
    elif data.boxes is None:
        raise InputError("start=boxes, but the data has none; give data.boxes=")
    return start_boxes(data, settings.seed, shift=settings.shift, scale=settings.scale)


def _timed_fit(aam: AAM, data: Dataset, boxes: Tensor | None) -> tuple[Fit, float]:
    """The fits of all objects, and how many were done in a second."""

    def fit(at: slice) -> Fit:
        return aam.fit(data.images[at], None if boxes is None else boxes[at], skip_unreadable=True)

    def work(at: slice) -> tuple[list[Tensor], list[str]]:
        part = fit(at)
        return [getattr(part, name).cpu() for name in _COLUMNS], list(part.problems.values())

    first = fit(slice(1))  # loading the kernel is no part of the throughput
    began = time.perf_counter()
    processes = ProcessGroup.current().size
    # Each turn gives every process an equal batch.
    turns = math.ceil(len(data) * model_cost(aam) / (_BATCH_COST * processes))
    batches = spans(len(data), math.ceil(len(data) / (turns * processes)))
    parts, problems = zip(*in_batches(work, batches, "fitting"))
    seconds = time.perf_counter() - began
    Findings([problem for some in problems for problem in some]).conclude()
    columns: dict[str, Any] = {
        name: torch.cat(each).to(aam.device) for name, each in zip(_COLUMNS, zip(*parts))
    }
    return replace(first, images=data.images, **columns), len(data) / seconds
