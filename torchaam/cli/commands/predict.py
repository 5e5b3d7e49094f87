"""`torchaam predict`."""

import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchaam.cli import fitting
from torchaam.cli.console import is_first, say
from torchaam.cli.fitting import NOTHING, Rows
from torchaam.cli.processes import in_batches, own_device
from torchaam.cli.results import save_text
from torchaam.cli.results.journal import Step
from torchaam.cli.results.measuring import Measuring, measurements_of
from torchaam.cli.results.predictions import (
    COLUMNS,
    LIKELIHOOD,
    PREDICTIONS,
    SOME_FAILED,
    csv_text,
    quality_columns,
    read_rows,
)
from torchaam.cli.results.resuming import PARTIAL, ResumableRun, file_sizes, identity_of, prediction_folder
from torchaam.cli.settings import Settings, check_number, check_word
from torchaam.data.boxes import match_boxes
from torchaam.data.dataset import Dataset
from torchaam.data.formats import sliders
from torchaam.data.formats.curves import sliders_of
from torchaam.data.images import find_images
from torchaam.data.images.writing import write_png
from torchaam.data.paths import relative_names
from torchaam.data.scales import dicom_spacings, in_square_pixels, spacings, with_spacing
from torchaam.data.writing import CONVERT_FORMATS, FOLDER_FORMATS, image_folder, write_dataset
from torchaam.errors import InputError
from torchaam.evaluation.morphometrics import centroid_sizes, morphometrics
from torchaam.extras import require_extra
from torchaam.files import watching
from torchaam.inference.aam import AAM
from torchaam.model.overlay import overlay
from torchaam.ops.threads import parallel, without_spinning
from torchaam.training.distributed import ProcessGroup

_OVERLAYS, _ULTRALYTICS = "overlays", "ultralytics"  # the folders of results that hold images
_SCALED = ("tps", "coco")  # the further formats that hold a scale
_LISTED = 20  # images that the closing message names


@without_spinning()  # between tensor ops, torch's threads would keep the cores from decoding
def run(settings: Settings) -> int:
    check_word("format", settings.format, list(CONVERT_FORMATS))
    if settings.format == "sleap":
        require_extra("format=sleap", "sleap")
    check_word("instances", settings.instances, ["one", "all"])
    check_word("columns", settings.columns, COLUMNS)
    check_number("min_size", settings.min_size, 1, 1e5)
    if settings.instances == "all" and settings.boxes:
        raise InputError("instances=all searches for the objects, so it takes no boxes=")
    if settings.instances == "one" and settings.min_size:
        raise InputError("min_size= goes with instances=all")
    group = ProcessGroup.current()
    with prediction_folder(settings, *_annotations(settings), *[_OVERLAYS] * settings.overlays) as folder:
        job = _Job(settings, folder)
        if not is_first():
            for _ in job.fitted(group.gather(None)[0]):
                pass
            return 0
        with ResumableRun(folder, settings, job.identity()) as results:
            done = results.journal.done if results.summary is None else len(job.paths)
            group.gather(done)  # tells the other processes where to go on
            for rows in job.fitted(done):
                results.journal.add(job.step(rows, results.work))
            if results.summary is None:
                job.finish(results)
    say(f"Fitted {results.summary['fitted']} objects in {len(job.paths)} images: {folder / PREDICTIONS}")
    _say_doubts(results.summary["failed"] | results.summary["doubtful"])
    return SOME_FAILED if results.summary["failed"] else 0


class _Job:
    """A model and its images."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.aam = settings, AAM.load(settings.checkpoint, own_device(settings.device))
        self.paths = _images(settings.images)
        self.names, self.sizes = relative_names(self.paths), file_sizes(self.paths)
        self.image_folder = image_folder(self.paths, folder)
        self.boxes = match_boxes(settings.boxes, self.paths) if settings.boxes else ()
        measurements = measurements_of(settings, self.aam.names)
        self.spacing = spacings(settings.mm_per_pixel, self.paths, dicom_spacings(self.paths))
        self.measuring = Measuring(self.aam, self.spacing, measurements)

    def identity(self) -> dict[str, Any]:
        inputs = {
            "the images": [self.image_folder, self.names, self.sizes],
            "the boxes": [zlib.crc32(array.tobytes()) for array in self.boxes],
            **self.measuring.identity(),
        }
        return identity_of(
            self.settings, self.aam.device, inputs, free=("images", "boxes", *Measuring.SETTINGS)
        )

    def fitted(self, start: int) -> Iterator[Rows]:
        """The rows of each batch, from the image `start` on."""
        work: Callable[[slice], Rows]
        if self.boxes:
            work = partial(fitting.from_boxes, self.aam, self.paths, *self.boxes)
            costs = np.bincount(self.boxes[0], minlength=len(self.paths)).tolist()
        elif self.settings.instances == "all":
            work = partial(fitting.from_detection, self.aam, self.paths, self.settings.min_size)
            costs = [fitting.DETECTION_COST] * len(self.paths)
        else:
            work = partial(fitting.from_search, self.aam, self.paths)
            costs = [fitting.SEARCH_COST] * len(self.paths)
        batches = fitting.plan_batches(self.aam, costs, self.sizes)
        return in_batches(work, [batch for batch in batches if batch.start >= start], "images")

    def step(self, rows: Rows, work: Path) -> Step:
        """Format a batch's rows, and draw its overlays in the folder `work`."""
        images = rows.image.tolist()
        names = [self.names[image] for image in images]
        columns = quality_columns(rows.confidence, rows.expected_error)
        columns["problem"] = rows.problems
        last, shapes = {LIKELIHOOD: rows.likelihood}, rows.points
        if self.spacing is not None:
            spacing = self.spacing[rows.image]
            shapes = in_square_pixels(shapes, spacing)
            last |= self.measuring.scales(rows.image)
            last["centroid_size_mm"] = centroid_sizes(shapes) * spacing[:, 0]
        if self.settings.morphometrics:
            columns |= morphometrics(self.aam, shapes)
        last |= self.measuring.measured(rows.image, rows)
        drawn = self._draw(rows, columns["ok"].bool(), work) if self.settings.overlays else []
        failed, doubtful = {}, {}
        for name, ok, problem in zip(names, columns["ok"].tolist(), rows.problems):
            if problem not in ("", NOTHING):
                failed[name] = problem
            elif not ok:
                doubtful[name] = problem or "low confidence"
        note = {"images": images, "fitted": rows.problems.count(""), "failed": failed, "doubtful": doubtful}
        titles = self.aam.names if self.settings.columns == "names" else ()
        header, text = csv_text(names, rows.points, columns, self.image_folder, last, titles)
        return Step(header, text, images[-1] + 1, note | {"drawn": drawn}, files=[work / n for n in drawn])

    def finish(self, results: ResumableRun) -> None:
        results.journal.checkpoint()
        notes = results.journal.notes
        summary: dict[str, Any] = {"fitted": sum(note["fitted"] for note in notes)}
        for kind in ("failed", "doubtful"):
            summary[kind] = {name: reason for note in notes for name, reason in note[kind].items()}
        drawn = [name for note in notes for name in note["drawn"]]
        try:
            with watching() as written:
                self._write_annotations(results, [image for note in notes for image in note["images"]])
        except InputError as error:
            if not isinstance(error.__cause__, OSError):  # no resumed run could write them either
                results.finish(summary, drawn, is_complete=False)
            raise
        staged = [
            file.relative_to(results.work).as_posix() for file in written if results.work in file.parents
        ]
        results.finish(summary, drawn + staged, written)

    def _draw(self, rows: Rows, ok: Tensor, work: Path) -> list[str]:
        own: dict[int, list[int]] = {}
        for row, image in enumerate(rows.image.tolist()):
            if not rows.problems[row]:
                own.setdefault(image, []).append(row)

        def draw(image: int) -> str:
            name = f"{_OVERLAYS}/{self.names[image]}.png"
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            at = own[image]
            pixels = overlay(
                self.paths[image],
                rows.points[at],
                ok[at],
                likelihood=rows.likelihood[at],
                lines=self.aam.lines,
            )
            write_png(work / name, pixels)
            return name

        return list(parallel(draw, list(own)))

    def _write_annotations(self, results: ResumableRun, images: list[int]) -> None:
        """Write the further format from the rows on the disk, which a resumed run has too."""
        if semilandmarks := sliders_of(self.aam.curves):
            save_text(sliders.beside(results.folder / PREDICTIONS), sliders.dumps(semilandmarks))
        if self.settings.format == "csv":
            return
        with results.open_rows() as lines:
            points, confidence, ok, likelihood = zip(*read_rows(lines, len(self.aam.names)))
        paths = [self.paths[image] for image in images]
        data = Dataset(paths, torch.from_numpy(np.stack(points)), self.aam.names)
        if self.spacing is not None and self.settings.format in _SCALED:
            data = with_spacing(data, self.spacing[images])
        columns: dict[str, Any] = {"confidence": confidence, "ok": ok}
        if self.settings.format in ("coco", "sleap", _ULTRALYTICS):  # the others have no place for these
            data = replace(data, lines=self.aam.lines)
        if self.settings.format == "coco":
            columns["likelihood"] = np.stack(likelihood)
        if self.settings.format not in FOLDER_FORMATS:
            data = replace(data, curves=self.aam.curves)
        out = results.folder / _annotations(self.settings)[0]
        if (
            self.settings.format == _ULTRALYTICS
        ):  # it needs an empty folder, and then moves in like the overlays
            out = results.work / _ULTRALYTICS
            shutil.rmtree(out, ignore_errors=True)
        write_dataset(data, out, self.settings.format, columns, overwrite=True)


def _annotations(settings: Settings) -> list[str]:
    """What `format` adds to the result folder."""
    if settings.format in ("csv", *FOLDER_FORMATS):
        return [settings.format] * (settings.format != "csv")
    name = "predictions" + CONVERT_FORMATS[settings.format]
    return [name, *["predictions.results.json"] * (settings.format == "coco")]


def _images(where: str) -> list[Path]:
    """The images, less the overlays and copies of earlier runs whose results lie among them."""

    @cache
    def is_drawn(folder: Path) -> bool:
        results = [up.parent for up in (folder, *folder.parents) if up.name in (_OVERLAYS, _ULTRALYTICS)]
        return any((out / name).exists() for out in results for name in (PREDICTIONS, PARTIAL))

    found = find_images(where)
    paths = [path for path in found if not is_drawn(path.parent)] or found
    if len(paths) < len(found):
        say(f"Left out {len(found) - len(paths)} overlays of earlier runs, or their copies of images")
    return paths


def _say_doubts(reasons: dict[str, str]) -> None:
    if not reasons:
        say("No image needs a look.")
        return
    say(f"{len(reasons)} images need a look:" if len(reasons) > 1 else "1 image needs a look:")
    for name, reason in list(reasons.items())[:_LISTED]:
        say(f"  {reason}" if f"{name}: " in reason else f"  {name}: {reason}")
    if len(reasons) > _LISTED:
        say(f"  and {len(reasons) - _LISTED} more: the rows whose ok is 0")
