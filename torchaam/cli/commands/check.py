"""`torchaam check`."""

from torchaam.cli.console import progress_bar, say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.processes import own_device
from torchaam.cli.results import result_folder
from torchaam.cli.settings import Settings
from torchaam.data.folds import count_units
from torchaam.data.paths import relative_names
from torchaam.errors import InputError
from torchaam.evaluation.check_report import write_check
from torchaam.evaluation.suspects import rank_suspects
from torchaam.training.config import model_config
from torchaam.training.crossvalidation import cross_validate

_LISTED = 10


def run(settings: Settings) -> int:
    model_config(settings.model)  # a mistyped setting is named before any data is read
    device = own_device(settings.device)
    with result_folder(settings, "check.html", "suspects.csv") as folder:
        data = dataset_of(settings.data)
        units = count_units(data)
        if units < 2 or len(data) < 3:
            raise InputError(
                "labels are checked against each other, which takes 3 objects in 2 images or groups"
            )
        with progress_bar() as progress:
            # A search could end on another object than the labelled one.
            start = "perturbed" if data.boxes is None else "boxes"
            options = {"folds": min(settings.folds, units), "seed": settings.seed, "device": device}
            held = cross_validate(data, settings.model, start=start, progress=progress, **options)
        suspects, names = rank_suspects(data, held.points), relative_names(data.paths)
        write_check(folder, data, held.points, suspects)
        say("The likeliest mistakes:" if suspects else "No label looks wrong.")
        for rank, suspect in enumerate(suspects[:_LISTED], 1):
            source = f" ({data.sources[suspect.row]})" if data.sources else ""
            say(f"  {rank}. {names[suspect.row]}: {suspect.reason}{source}")
        say(f"Open {folder / 'check.html'}")
    return 0
