"""`torchaam procrustes`."""

from collections import Counter

from torchaam.cli.console import progress_bar, say
from torchaam.cli.datasets import dataset_of, with_predictions
from torchaam.cli.results import result_folder, save_settings
from torchaam.cli.results.measuring import with_scale
from torchaam.cli.settings import Settings, check_number
from torchaam.data.paths import relative_names, some
from torchaam.evaluation.procrustes.analysis import procrustes
from torchaam.evaluation.procrustes.report import FILES, write_procrustes
from torchaam.evaluation.procrustes.result import Procrustes

_OPTIONS = ("slide", "estimate", "reflect", "keep_doubtful", "keep_outliers")


def run(settings: Settings) -> int:
    check_number("estimate", settings.estimate, 0, 1)
    config = with_predictions(settings.data)
    with result_folder(settings, *FILES) as folder, progress_bar() as progress:
        progress("Reading", 0, None)
        data = with_scale(settings, dataset_of(config, shapes_only=True, curves=config["curves"]))
        options = {name: getattr(settings, name) for name in _OPTIONS}
        result = procrustes(data, progress=progress, **options)
        page, *_ = write_procrustes(folder, result, progress)
        save_settings(folder, settings)
    _summarise(result)
    say(f"Open {page}")
    return 0


def _summarise(result: Procrustes) -> None:
    say(f"Analysed {int(result.used.sum())} of {len(result.data)} specimens")
    for reason, count in Counter(filter(None, result.left_out)).items():
        say(f"  left out, {reason}: {count}")
    for what, flags in (("mirrored", result.mirrored), ("with estimated points", result.estimated.any(1))):
        if flags.any():
            say(f"  {what}: {int(flags.sum())}")
    if len(result.variances):
        shares = (f"PC{number} {share:.1%}" for number, share in enumerate(result.shares[:3].tolist(), 1))
        say(f"Variance: {', '.join(shares)}")
    names = relative_names(result.data.paths)
    say(f"Outliers: {some([names[row] for row in result.ranked_outliers()]) or 'none'}")
