"""`torchaam convert`."""

from torchaam.cli.console import say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.results import result_file, result_folder
from torchaam.cli.settings import Settings, check_word
from torchaam.data.writing import CONVERT_FORMATS, FOLDER_FORMATS, write_dataset
from torchaam.errors import InputError


def run(settings: Settings) -> int:
    if settings.data["path"] is None:
        raise InputError("data.path= must be given")
    format = settings.format
    check_word("format", format, list(CONVERT_FORMATS))
    name = "annotations" + CONVERT_FORMATS[format]
    with result_folder(settings) if format in FOLDER_FORMATS else result_file(settings, name) as out:
        write_dataset(
            dataset_of(settings.data), out, format, exif=settings.exif, overwrite=settings.overwrite
        )
        say(f"Wrote {out}")
    return 0
