"""`torchaam label`."""

import os
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import torch

from torchaam.annotate.demo import demo_project
from torchaam.annotate.learning.jobs import Setup
from torchaam.annotate.opening import open_project
from torchaam.annotate.project.predictions import Prediction, predictions_file, read_predictions
from torchaam.annotate.project.project import Project
from torchaam.annotate.server import Server
from torchaam.annotate.session import Session
from torchaam.cli.console import progress_bar, say
from torchaam.cli.datasets import loading_options
from torchaam.cli.results import RUNS, fresh_folder
from torchaam.cli.settings import Settings, check_number
from torchaam.data.paths import common_folder
from torchaam.data.scales import dicom_spacings, read_scales, spacings
from torchaam.errors import InputError
from torchaam.extras import require_extra
from torchaam.ops.devices import resolve_device
from torchaam.training.config import model_config

_DEMO = "label-demo"


def run(settings: Settings) -> int:
    # A mistyped setting or a missing extra is named before anything is read or written.
    if model_config(settings.model).backbones:
        require_extra("model=deep", "deep")
    check_number("frames", settings.frames, 1, 1_000_000, whole=True)
    check_number("port", settings.port, 1024, 65_535, whole=True)
    device, out = str(resolve_device(str(settings.device))), Path(settings.out or RUNS).absolute()
    if settings.checkpoint:
        os.stat(settings.checkpoint)
    if settings.mm_per_pixel is not None:
        read_scales(str(settings.mm_per_pixel))
    predictions = _predictions(settings)
    setup = Setup(settings.model, settings.checkpoint, device, settings.threads)
    with _project(settings, predictions, out) as project, Session(project, setup, predictions) as session:
        if settings.mm_per_pixel is not None:
            _give_scales(settings.mm_per_pixel, project)
        server = Server(session, lambda: fresh_folder("label", out), settings.port)
        for note in project.notes:
            say(note)
        say(f"{len(project.images.names):,} images; their labels are saved in {project.labels}")
        say(f"Open {server.address}")
        say("Ctrl-C stops the server.")
        if settings.open:  # on a thread, since starting some browsers lasts as long as they run
            threading.Thread(target=webbrowser.open, args=[server.one_time_address], daemon=True).start()
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # this process fits one image at a time; the other cores train
        with suppress(KeyboardInterrupt):
            server.run()
        torch.set_num_threads(threads)
    return 0


def _give_scales(mm_per_pixel: object, project: Project) -> None:
    paths = list(map(Path, project.images.paths.values()))
    given = spacings(mm_per_pixel, paths, dicom_spacings(paths))
    pairs = zip(project.images.names, [] if given is None else given.tolist())
    project.give_spacings({name: (across, down) for name, (across, down) in pairs if across > 0})


def _predictions(settings: Settings) -> list[Prediction]:
    """Read any predictions, which also tell where the images are."""
    for holder, key in ((vars(settings), "labels"), (settings.data, "path")):
        # Fits are never labels until a person accepts them, whichever setting names them.
        named = holder[key]
        if isinstance(named, str) and os.path.exists(named) and predictions_file(Path(named)):
            settings.predictions, holder[key] = named, None
    if not settings.predictions:
        return []
    predictions = read_predictions(Path(settings.predictions))
    if settings.images is None:
        settings.images = common_folder(each.image for each in predictions)
        if predictions[0].image.isdecimal() or not os.path.isdir(settings.images):
            raise InputError(f"{settings.predictions}: images= must name the images or the video of this run")
    return predictions


def _project(settings: Settings, predictions: list[Prediction], out: Path) -> Project:
    source, labels = settings.data["path"], settings.labels
    images = settings.images or settings.data["images"]
    if not (source or images or labels):
        if settings.checkpoint:
            raise InputError("checkpoint= needs images= to label")
        return demo_project(out / _DEMO)
    if labels is None:
        named = images or source
        path = Path(os.path.abspath(named[0] if isinstance(named, list) else named))
        folder = next(part for part in (path, *path.parents) if not set(part.name) & set("*?["))  # of a glob
        labels = f"{folder.stem}-labels.json"
    options = loading_options(settings.data)
    options |= {name: settings.data[name] for name in ("curves", "skip_missing")}  # on by default here
    options["source_images"] = options.pop("images", None)
    with progress_bar() as progress:
        options |= {"frames": settings.frames, "predictions": predictions, "progress": progress}
        return open_project(labels, images, source=source, **options)
