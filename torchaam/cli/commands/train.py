"""`torchaam train`."""

import torch

from torchaam.cli.console import is_first, progress_bar, say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.processes import own_device
from torchaam.cli.results import MODEL, result_folder, save_settings
from torchaam.cli.results.measuring import measurements_of, with_scale
from torchaam.cli.results.records import checksums, remove_run, write_record
from torchaam.cli.results.scoring import check_measure, start_of, write_scores
from torchaam.cli.settings import Settings
from torchaam.data.dataset import Dataset
from torchaam.errors import InputError
from torchaam.evaluation.fits import STARTS
from torchaam.evaluation.metrics import score
from torchaam.extras import has_extra, needs_extra
from torchaam.files import watching
from torchaam.inference.aam import AAM
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.training.adaptation import deep_is_promising
from torchaam.training.config import model_config
from torchaam.training.crossvalidation import cross_validate
from torchaam.training.distributed import ProcessGroup
from torchaam.training.train import train

_FOLDS = "crossvalidation"


def run(settings: Settings) -> int:
    model_config(settings.model)  # a mistyped setting is named before any data is read
    team, validates = ProcessGroup.current(), settings.folds is not None
    if settings.measurements and not validates:
        raise InputError("measurements= goes with folds=, whose fits it compares with the labels")
    options = {"seed": settings.seed, "device": own_device(settings.device), "distributed": team.size > 1}
    with result_folder(settings, MODEL, "train.yaml", *[_FOLDS] * validates) as folder:
        data = with_scale(settings, dataset_of(settings.data))
        check_measure(settings, data)
        start, measurements = start_of(settings, data), measurements_of(settings, data.names)
        with progress_bar() as progress:
            if validates:
                plan = {"folds": settings.folds, "start": start, "learning_curve": settings.learning_curve}
                held = cross_validate(data, settings.model, progress=progress, **plan, **options)
            aam = train(data, settings.model, progress=progress, **options)
        team.gather(None)  # nothing is saved unless every process got here
        if not is_first():
            return 0
        aam.save(folder / MODEL)
        save_settings(folder, settings)
        say(f"Saved {folder / MODEL}")
        # The folds of an earlier model must not pass as this one's.
        remove_run(folder, "folds", settings)
        if validates:
            say(f"Cross-validation in {settings.folds} folds, from {STARTS[start]}:")
            with watching() as written:
                write_scores(
                    folder / _FOLDS,
                    settings,
                    aam,
                    data,
                    held,
                    {},
                    start,
                    held.boxed,
                    held.learning,
                    measurements,
                )
            write_record(folder, "folds", checksums(folder, written))
            say(f"Open {folder / _FOLDS / 'report.html'}")
        _say_held_out_error(aam, data, settings, is_validated=validates)
    return 0


def _say_held_out_error(aam: AAM, data: Dataset, settings: Settings, is_validated: bool) -> None:
    if aam.held_out_error is None:
        return
    if not is_validated:  # else better figures have just been given
        # The error is in object sizes. Labels moved by as much can be scored in any of the user's units.
        errors = aam.held_out_error.cpu() * box_sizes(tight_boxes(data.points))[:, None]
        moved = data.points + torch.stack([errors, 0 * errors], 2)
        figures = score(moved, data, settings.normalise).summary()
        shown = [figures.get(name) for name in ("mean_error_px", "mean_error_mm", "mean_error")]
        amounts = [f"{each['value']:.3g} {each['unit']}" for each in shown if each and each["value"]]
        say(f"Mean error from a box, on images held out in training: {', or '.join(amounts)}")
    if deep_is_promising(aam.config, aam.held_out_error.mean().item()):
        say("model=deep is likely to do much better on these images.")
        if not has_extra("deep"):
            say(needs_extra("It", "deep"))
