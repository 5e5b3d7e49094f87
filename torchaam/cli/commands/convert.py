"""`torchaam convert`."""

from torchaam.cli.console import say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.results import result_file, result_folder
from torchaam.cli.results.measuring import measurements_of, with_scale
from torchaam.cli.settings import Settings, check_word
from torchaam.data.writing import CONVERT_FORMATS, FOLDER_FORMATS, write_dataset
from torchaam.errors import InputError


def run(settings: Settings) -> int:
    if settings.data["path"] is None:
        raise InputError("data.path= must be given")
    format = settings.format
    check_word("format", format, list(CONVERT_FORMATS))
    if settings.measurements and format != "csv":
        raise InputError(f"measurements= needs format=csv, since {format} holds no further columns")
    name = "annotations" + CONVERT_FORMATS[format]
    with result_folder(settings) if format in FOLDER_FORMATS else result_file(settings, name) as out:
        data = with_scale(settings, dataset_of(settings.data))
        measurements = measurements_of(settings, data.names)
        columns = measurements.of_labels(data) if measurements else None
        write_dataset(data, out, format, columns, exif=settings.exif, overwrite=settings.overwrite)
        say(f"Wrote {out}")
    return 0
