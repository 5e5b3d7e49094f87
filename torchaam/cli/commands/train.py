"""`torchaam train`."""

from torchaam.cli.console import is_first, progress_bar, say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.processes import own_device
from torchaam.cli.results import MODEL, result_folder, save_settings
from torchaam.cli.results.records import checksums, remove_run, write_record
from torchaam.cli.results.scoring import check_measure, write_scores
from torchaam.cli.settings import Settings
from torchaam.files import watching
from torchaam.training.config import model_config
from torchaam.training.crossvalidation import cross_validate
from torchaam.training.distributed import ProcessGroup
from torchaam.training.train import train

_FOLDS = "crossvalidation"


def run(settings: Settings) -> int:
    model_config(settings.model)  # a mistyped setting is named before any data is read
    team, validates = ProcessGroup.current(), settings.folds is not None
    options = {"seed": settings.seed, "device": own_device(settings.device), "distributed": team.size > 1}
    with result_folder(settings, MODEL, "train.yaml", *[_FOLDS] * validates) as folder:
        data = dataset_of(settings.data)
        check_measure(settings, data)
        with progress_bar() as progress:
            if validates:
                held = cross_validate(
                    data, settings.model, folds=settings.folds, progress=progress, **options
                )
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
            say(f"Cross-validation in {settings.folds} folds:")
            with watching() as written:
                write_scores(folder / _FOLDS, settings, aam, data, held, {})
            write_record(folder, "folds", checksums(folder, written))
            say(f"Open {folder / _FOLDS / 'report.html'}")
    return 0
