"""`torchaam export`."""

import torch

from torchaam.cli.console import progress_bar, say
from torchaam.cli.results import result_file
from torchaam.cli.settings import Settings, check_word
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.inference.export import export_search
from torchaam.model.export import export_onnx

_TYPES = {"uint8": torch.uint8, "float32": torch.float32}


def run(settings: Settings) -> int:
    check_word("dtype", settings.dtype, list(_TYPES))
    colour = settings.search if settings.colour is None else settings.colour
    if not isinstance(colour, bool):
        raise InputError(f"colour={colour} must be true or false")
    with result_file(settings, "model.onnx") as path:
        aam, dtype = AAM.load(settings.checkpoint, "cpu"), _TYPES[settings.dtype]
        if aam.cascade.colour and not colour:
            say("This model reads colour. For colour photographs, colour=true gives a more accurate file.")
        with progress_bar() as progress:
            progress("tracing the model", 0, None)
            if settings.search:
                export_search(aam, path, dtype, colour)
            else:
                export_onnx(aam, path, dtype, settings.likelihood, colour)
        say(f"Wrote {path}")
    return 0
