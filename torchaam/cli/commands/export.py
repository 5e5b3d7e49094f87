"""`torchaam export`."""

from torchaam.cli.console import say
from torchaam.cli.results import result_file
from torchaam.cli.settings import Settings
from torchaam.inference.aam import AAM
from torchaam.model.export import export_onnx


def run(settings: Settings) -> int:
    with result_file(settings, "model.onnx") as path:
        export_onnx(AAM.load(settings.checkpoint, "cpu"), path, likelihood=settings.likelihood)
        say(f"Wrote {path}")
    return 0
