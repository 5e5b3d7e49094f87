"""`torchaam evaluate`."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from torch import Tensor

from torchaam.cli.console import is_first, progress_bar, say
from torchaam.cli.datasets import dataset_of, in_model_order
from torchaam.cli.fitting import DETECTION_COST, SEARCH_COST, model_cost
from torchaam.cli.processes import in_batches, own_device
from torchaam.cli.results import newest_model, result_folder, save_settings, scoring
from torchaam.cli.results.measuring import measurements_of, with_scale
from torchaam.cli.results.predictions import RECORD
from torchaam.cli.results.records import checksums, replace_run
from torchaam.cli.settings import Settings, check_number, check_word, compose_settings
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.errors import InputError
from torchaam.evaluation.fits import STARTS, Fits, fit_labelled, in_order, rows_by_image
from torchaam.evaluation.learning import LearningCurve
from torchaam.files import watching
from torchaam.inference.aam import AAM
from torchaam.ops.threads import spans
from torchaam.training.distributed import ProcessGroup
from torchaam.training.learning import learning_curve
from torchaam.training.starts import start_boxes

_BATCH_COST = 1000  # the work that a process does at once, in the units of `model_cost`


def run(settings: Settings) -> int:
    check_word("start", settings.start, ["auto", *STARTS])
    check_number("seed", settings.seed, 0, 2**62, whole=True)
    check_number("shift", settings.shift, 0, 2)
    check_number("scale", settings.scale, 0, 1)
    with result_folder(settings, *scoring.FILES, "evaluate.yaml") as folder:
        settings.checkpoint = settings.checkpoint or str(newest_model())
        aam = AAM.load(settings.checkpoint, own_device(settings.device))
        measurements = measurements_of(settings, aam.names)
        data = with_scale(settings, in_model_order(dataset_of(settings.data), aam, settings))
        scoring.check_measure(settings, data)
        settings.start = start = scoring.start_of(settings, data)
        measure_learning = _learning(settings, aam) if settings.learning_curve else None
        boxes = start_boxes(data, start, settings.seed, shift=settings.shift, scale=settings.scale)
        given = None if start == "search" else boxes
        say(f"Fitting {settings.checkpoint} from {STARTS[start]}")
        fits, rate = _timed_fits(aam, data, given)
        boxed = _timed_fits(aam, data, boxes)[0] if given is None else None
        with progress_bar() as progress:
            learning = measure_learning(data, fits.points, given, progress) if measure_learning else None
        if is_first():
            unit = f"objects per second on {aam.device.type}" + ", decoding included" * (data.pixels is None)
            throughput = {"throughput": {"value": rate, "unit": unit}}
            with watching() as written:
                scoring.write_scores(
                    folder, settings, aam, data, fits, throughput, start, boxed, learning, measurements
                )
                save_settings(folder, settings)
            replace_run(folder, RECORD, settings, checksums(folder, written))
            say(f"Open {folder / 'report.html'}")
    return 0


def _learning(settings: Settings, aam: AAM) -> Callable[..., LearningCurve | None]:
    """`learning_curve` for the data and the settings that the model was trained with."""
    file = Path(settings.checkpoint).with_name("train.yaml")
    if not file.is_file():
        raise InputError(f"learning_curve=true repeats the training in {file}, but there is no such file")
    trained = compose_settings("train", [], name=str(file))
    data = dataset_of(trained.data)
    if data.names != aam.names:
        raise InputError(f"{file}: its data has other landmarks than {settings.checkpoint}")
    options = {"seed": trained.seed, "device": aam.device, "distributed": ProcessGroup.current().size > 1}
    return partial(learning_curve, data, len(data), model=trained.model, **options)


def _timed_fits(aam: AAM, data: Dataset, boxes: Tensor | None) -> tuple[Fits, float]:
    """The fits of all objects, and how many were done in a second."""
    images = rows_by_image(data)

    def work(at: slice) -> tuple[list[int], Fits] | str:
        rows = [row for rows in images[at] for row in rows]
        try:
            return rows, fit_labelled(aam, data.subset(rows), None if boxes is None else boxes[rows])
        except InputError as error:  # so that all unreadable images are named, and by all processes
            return str(error)

    work(slice(1))  # loading the kernel is no part of the throughput
    began = time.perf_counter()
    searches = sum(SEARCH_COST if len(rows) == 1 else DETECTION_COST for rows in images)
    cost, processes = (
        (searches if boxes is None else len(data)) * model_cost(aam),
        ProcessGroup.current().size,
    )
    turns = math.ceil(cost / (_BATCH_COST * processes))  # each gives every process an equal batch
    parts = list(
        in_batches(work, spans(len(images), math.ceil(len(images) / (turns * processes))), "fitting")
    )
    seconds = time.perf_counter() - began
    Findings([line for part in parts if isinstance(part, str) for line in part.splitlines()]).conclude()
    return in_order([part for part in parts if not isinstance(part, str)]), len(data) / seconds
