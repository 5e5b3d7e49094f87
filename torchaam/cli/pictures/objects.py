"""The objects that pictures are made of: a model's fits, or labels."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.cli import fitting
from torchaam.cli.console import say
from torchaam.cli.datasets import dataset_of, in_model_order, loading_options, with_predictions
from torchaam.cli.pictures import KINDS
from torchaam.cli.processes import in_batches, own_device
from torchaam.cli.results.resuming import file_sizes
from torchaam.cli.settings import Settings
from torchaam.data.boxes import match_boxes
from torchaam.data.dataset import Dataset
from torchaam.data.findings import Findings
from torchaam.data.images import find_images
from torchaam.data.loading.groups import find_groups
from torchaam.data.matching import match_names
from torchaam.data.paths import folded, relative_names, some
from torchaam.data.scales import dicom_spacings, with_spacing
from torchaam.errors import InputError
from torchaam.inference.aam import AAM
from torchaam.model.confidence import OK


class Objects(NamedTuple):
    data: Dataset
    chosen: list[int]  # the rows that `only` names, in its order
    mean: Tensor | None  # (P, 2) of the model
    columns: dict[str, Tensor]  # (N,) each: how good a fit is
    problems: list[str]  # of images that gave no object


def check_source(settings: Settings) -> None:
    if (settings.images is None) == (settings.data["path"] is None):
        raise InputError(
            "give either checkpoint= and images= to fit, or data.path= with labels or a run's folder "
            "(data.images= says where their images are)"
        )
    if settings.images is None:
        if settings.boxes or settings.keep_doubtful:
            raise InputError(f"{'boxes' if settings.boxes else 'keep_doubtful'}= goes with images=")
    elif settings.checkpoint is None:
        raise InputError("images= needs checkpoint=, the model that finds their landmarks")
    elif others := loading_options(settings.data).keys() - {"groups"}:
        raise InputError(f"data.{min(others)} needs data.path")


def is_by_group(settings: Settings) -> bool:
    return settings.data["groups"] is not None and settings.make in ("average", "morph")


def objects_of(settings: Settings, folder: Path) -> Objects:
    aam = settings.checkpoint and AAM.load(settings.checkpoint, own_device(settings.device))
    if settings.images is not None:
        return _fitted(settings, aam, folder)
    data = dataset_of(with_predictions(settings.data))
    data = in_model_order(data, aam, settings) if aam else data
    return Objects(data, _chosen(settings, data.paths, data.groups), aam.shape.mean if aam else None, {}, [])


def _fitted(settings: Settings, aam: AAM, folder: Path) -> Objects:
    found = find_images(settings.images)
    earlier = tuple(os.path.join(os.path.abspath(folder), kind, "") for kind in KINDS)
    paths = [path for path in found if not os.path.abspath(path).startswith(earlier)] or found
    if len(paths) < len(found):
        say(f"Left out {len(found) - len(paths)} pictures of earlier runs")
    findings = Findings()
    groups = find_groups(settings.data["groups"], paths, findings) if settings.data["groups"] else None
    findings.conclude()
    chosen = _chosen(settings, paths, groups)
    rows = _fits(aam, paths, sorted(set(chosen)), settings.boxes)

    is_fitted = torch.tensor([not problem for problem in rows.problems])
    is_ok = rows.confidence >= OK
    names, owners = relative_names(paths), rows.image.tolist()
    problems = [
        problem if f"{paths[image].name}: " in problem else f"{names[image]}: {problem}"
        for image, problem in zip(owners, rows.problems)
        if problem
    ]
    if doubtful := [names[image] for image in rows.image[is_fitted & ~is_ok].tolist()]:
        verdict = "Used" if settings.keep_doubtful else "Left out (keep_doubtful=true would use them)"
        say(f"{verdict}: {len(doubtful)} fits that are not ok, in {some(doubtful, 20)}")
    kept = is_fitted & (is_ok | settings.keep_doubtful)
    if not kept.any():
        raise InputError("\n  ".join(["no image has a fit that can be used", *problems[:20]]))
    owners = rows.image[kept].tolist()
    data = Dataset(
        [paths[image] for image in owners],
        rows.points[kept],
        aam.names,
        groups=groups and [groups[image] for image in owners],
        lines=aam.lines,
        curves=aam.curves,
    )
    data = with_spacing(data, dicom_spacings(data.paths))
    own: dict[int, list[int]] = {}
    for row, image in enumerate(owners):
        own.setdefault(image, []).append(row)
    columns = {"confidence": rows.confidence[kept], "ok": is_ok[kept].int()}
    return Objects(data, [row for n in chosen for row in own.get(n, [])], aam.shape.mean, columns, problems)


def _fits(aam: AAM, paths: list[Path], wanted: list[int], boxes: str | None) -> fitting.Rows:
    """The rows of the `wanted` images."""
    own = [paths[image] for image in wanted]
    work: Any = partial(fitting.from_search, aam, own)
    if boxes:
        owners, corners = match_boxes(boxes, paths)  # to all images, or those not wanted would seem missing
        kept = np.isin(owners, wanted)
        work = partial(fitting.from_boxes, aam, own, np.searchsorted(wanted, owners[kept]), corners[kept])
    batches = fitting.plan_batches(aam, [fitting.SEARCH_COST] * len(own), file_sizes(own))
    rows = fitting.merged(list(in_batches(work, batches, "fitting")))
    return rows._replace(image=torch.tensor(wanted)[rows.image])


def _chosen(settings: Settings, paths: Sequence[Path], groups: list[str] | None) -> list[int]:
    """Indices into `paths`, in which an image may recur."""
    if settings.only is None:
        return list(range(len(paths)))
    names = list(map(str, settings.only if isinstance(settings.only, list) else [settings.only]))
    keys: Sequence[Any] = paths
    if groups is not None and is_by_group(settings):
        keys, wanted = list(map(folded, groups)), list(map(folded, names))
        if unknown := [name for name in names if folded(name) not in keys]:
            raise InputError(
                f"only= names {some(unknown)}, but the groups are {some(sorted(set(groups)), 20)}"
            )
    else:
        images = list(dict.fromkeys(paths))
        matches = match_names(names, images)
        for name, found in matches.items():
            if len(found) != 1:
                choice = f"could be {some([images[n] for n in found])}" if found else "is none of the images"
                raise InputError(f"only= names {name}, which {choice}")
        wanted = [images[matches[name][0]] for name in names]  # type: ignore[misc]
    rows: dict[Any, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return [row for key in wanted for row in rows[key]]
