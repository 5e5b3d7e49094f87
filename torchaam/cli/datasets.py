"""The dataset that the `data` settings describe."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import torchaam
from torchaam.cli.console import say
from torchaam.cli.results.predictions import PREDICTIONS
from torchaam.cli.settings import Settings, check_number, check_word
from torchaam.data.boxes import boxes_for_objects
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.formats.record import numbered
from torchaam.data.paths import folded, some
from torchaam.errors import InputError
from torchaam.model.trained import TrainedModel

# The settings that go to `load_dataset`, with their defaults.
_LOADING = dict.fromkeys(
    (
        "images",
        "boxes",
        "groups",
        "landmarks",
        "drop_landmarks",
        "lines",
        "format",
        "origin",
        "exif",
        "y_axis",
        "repeats",
        "semilandmarks",
        "sliders",
    )
) | {
    "curves": False,
    "placeholders": True,
    "skip_missing": False,
}


def loading_options(config: dict[str, Any]) -> dict[str, Any]:
    """The arguments for `load_dataset` that differ from its defaults."""
    return {name: config[name] for name, default in _LOADING.items() if config[name] is not default}


def dataset_of(config: dict[str, Any], **usual: Any) -> Dataset:
    """`usual` are the command's own arguments for `load_dataset`. They do not apply to the demo set."""
    options = loading_options(config) | usual
    if config["path"] is None:
        data = _demo(config, [name for name in options if name not in usual])
    elif config["count"] is not None:
        raise InputError("data.count sets the size of the demo set, so it does not go with data.path")
    elif config["splits"] and config["split"] != "all":
        data = _split(config, options)
    else:
        data = torchaam.load_dataset(config["path"], **options)
    say(f"{_title(config)}: {len(data)} objects of {len(data.names)} landmarks")
    return data


def with_predictions(config: dict[str, Any]) -> dict[str, Any]:
    """A run's folder stands for its predictions.csv, which alone has every fit in full precision."""

    def table(path: Any) -> Any:
        own = os.path.join(path, PREDICTIONS) if isinstance(path, str) and not config["format"] else ""
        return own if os.path.isfile(own) else path

    path = config["path"]
    return config | {"path": list(map(table, path)) if isinstance(path, list) else table(path)}


def in_model_order(data: Dataset, aam: TrainedModel, settings: Settings) -> Dataset:
    """By name where both have the same names. Else by order, since many formats hold no names."""
    labels = settings.data["path"] or "the demo set (there is no data.path)"
    own, wanted = data.names, aam.names
    if all(len(set(map(folded, names))) == len(names) for names in (own, wanted)):  # "B" may not be "b"
        own, wanted = list(map(folded, own)), list(map(folded, wanted))
    if len(own) != len(wanted):
        hint = "; data.landmarks or data.drop_landmarks chooses among them" * (len(own) > len(wanted))
        raise InputError(
            f"{settings.checkpoint} has {len(wanted)} landmarks, but {labels} has {len(own)}{hint}"
        )
    if own != wanted and sorted(own) == sorted(wanted):
        order = [own.index(name) for name in wanted]
        return replace(data, points=data.points[:, order], names=[data.names[index] for index in order])
    moved = [name for name, mine, theirs in zip(data.names, own, wanted) if mine != theirs and mine in wanted]
    if moved and not any(map(_are_counted, (own, wanted))):
        raise InputError(
            f"{labels} has other landmarks than {settings.checkpoint}, and {some(moved)} in another place; "
            f"the model's are {some(aam.names, 40)}"
        )
    return data


def _are_counted(names: list[str]) -> bool:
    """Whether they only count the landmarks, from 0 or from 1."""
    counts = numbered(len(names) + 1)
    return names in (counts[:-1], counts[1:])


def _title(config: dict[str, Any]) -> str:
    path = config["path"] or "The demo set"
    return ", ".join(map(str, path)) if isinstance(path, list) else str(path)


def _demo(config: dict[str, Any], given: list[str]) -> Dataset:
    if config["splits"]:
        raise InputError("data.path= must be given: the set's files are not part of torchaam")
    if given:
        raise InputError(f"data.{given[0]} needs data.path")
    check_number("data.count", config["count"], 1, 100_000, whole=True)
    return torchaam.demo_dataset("train" if config["split"] == "all" else config["split"], config["count"])


def _split(config: dict[str, Any], options: dict[str, Any]) -> Dataset:
    name, boxes = config["split"], options.pop("boxes", None)
    check_word("data.split", name, [*config["splits"], "all"])
    try:
        search = re.compile(str(config["splits"][name]), re.IGNORECASE).search
    except re.error as error:
        raise InputError(f"data.splits.{name} is not a regular expression: {error}") from None
    whole = torchaam.load_dataset(config["path"], **options)
    paths = [Path(os.path.abspath(path)).as_posix() for path in whole.paths]
    data = whole.subset([row for row, path in enumerate(paths) if search(path)])
    if not len(data):
        raise InputError(f"{_title(config)}: no image belongs to data.split={name}; data.split=all takes all")
    say(f"data.split={name} holds {len(data)} of {len(whole)} objects")
    if boxes is None:
        return data
    findings = Findings()  # matched only now, since a file of boxes may cover one split alone
    matched = boxes_for_objects(boxes, data.paths, data.points.numpy(), findings)
    findings.conclude()
    return replace(data, boxes=torch.from_numpy(matched).float())
