"""`torchaam reproduce`."""

import json
from pathlib import Path

import torch

from torchaam.cli.console import progress_bar, say
from torchaam.cli.datasets import dataset_of
from torchaam.cli.results import result_folder, save_text
from torchaam.cli.settings import Settings, check_number, compose_settings
from torchaam.data.loading import load_dataset
from torchaam.errors import InputError
from torchaam.experiments.figures import EXPERIMENTS, numbers
from torchaam.experiments.protocol import Bench, FaceSet
from torchaam.files import atomic
from torchaam.ops.devices import resolve_device


def run(settings: Settings) -> int:
    check_number("seeds", settings.seeds, 1, 100, whole=True)
    device, names = resolve_device(settings.device), sorted(settings.experiment)
    files = [f"{name}{suffix}" for name in names for suffix in (".png", ".json")]
    with result_folder(settings, *files) as folder, progress_bar() as progress:
        sets = _sets(settings)
        for number, name in enumerate(names):
            (measure, draw), config, runs = EXPERIMENTS[name], settings.experiment[name], []
            for seed in range(settings.seeds):
                progress(name, number * settings.seeds + seed, len(names) * settings.seeds)
                runs.append(measure(config, Bench(seed, device), sets))
            curves = {key: torch.stack([each[key] for each in runs]) for key in runs[0]}
            save_text(
                folder / f"{name}.json", json.dumps(numbers(curves, config), indent=1, ensure_ascii=False)
            )
            with atomic(folder / f"{name}.png") as partial:
                partial.write_bytes(draw(curves, config).png())
            say(f"Wrote {folder / name}.png and .json")
    return 0


def _sets(settings: Settings) -> list[FaceSet]:
    """XM2VTS or its stand-in, then BioID."""

    def from_folders(name: str, starts: int) -> FaceSet:
        folder = Path(settings.data["path"], name.lower())
        if not folder.is_dir():
            raise InputError(
                f"{folder}: no such folder; data.path holds bioid/ and lfpw/, each with train/ and test/"
            )
        return FaceSet(name, load_dataset(folder / "train"), load_dataset(folder / "test"), starts)

    for name, count in settings.starts.items():
        check_number(f"starts.{name}", count, 1, 1000, whole=True)
    bioid = from_folders("BioID", settings.starts["bioid"])
    if settings.xm2vts is None:
        return [from_folders("LFPW", settings.starts["other"]), bioid]
    config = compose_settings("train", ["data=xm2vts", f"data.path={settings.xm2vts}"]).data
    train, test = (dataset_of(config | {"split": split}) for split in ("train", "test"))
    return [FaceSet("XM2VTS", train, test, settings.starts["other"]), bioid]
