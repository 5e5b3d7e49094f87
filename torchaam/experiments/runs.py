"""The five experiments. Each takes its config and one seed, and gives a tensor for each curve."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchaam.evaluation.basis import basis_images
from torchaam.experiments.protocol import Bench, FaceSet, check_alike, errors, paper_config
from torchaam.model.stage import Stage
from torchaam.training.predictors.binning import BinnedProblem

Curves = dict[tuple[str, str], Tensor]  # by what is measured, and the curve's name
_START: dict[str, list[Stage]] = {"start": []}  # no stages leave the error at the start


def pooling(config: dict[str, Any], bench: Bench, sets: list[FaceSet]) -> Curves:
    """Figure 1. All ensembles are boosted on the same bins, so the times are of the rounds alone."""
    model, trial = paper_config("baseline", stages=[config["stage"]]), bench.trial(sets[0])
    trainer, spec = bench.trainer(sets[0].train, model), model.stages["s1"]
    problem = trainer.problem(spec)
    binned = BinnedProblem(problem, spec.predictor)
    blocks, curves = list(binned.blocks()), {}
    for rounds, pool in config["ensembles"]:
        found, seconds = [], []
        for shrinkage in config["shrinkages"]:
            start = time.perf_counter()
            predictors = binned.boost(
                blocks, replace(spec.predictor, rounds=rounds, pool=pool, shrinkage=shrinkage)
            )
            predictors[0].cpu().to(bench.device)  # a GPU has to finish before the clock stops
            seconds.append(time.perf_counter() - start)
            found.append(errors(trial, trainer.stages_of(problem, predictors, spec)).mean())
        curves["error", f"{rounds}×{pool}"] = torch.stack(found)
        curves["seconds", f"{rounds}×{pool}"] = torch.tensor(seconds).median()
    return curves


def linear_predictors(config: dict[str, Any], bench: Bench, sets: list[FaceSet]) -> Curves:
    """Figure 2."""
    trial = bench.trial(sets[0])
    curves = {("error", "start"): errors(trial, [])}
    for name, stage in _single_stages(config, bench, sets[0]):
        curves["error", name], curves["basis", name] = errors(trial, [stage]), basis_images(stage).cpu()
    return curves


def displacement(config: dict[str, Any], bench: Bench, sets: list[FaceSet]) -> Curves:
    """Figure 3."""
    trial = bench.trial(sets[0])
    methods = _START | {name: [stage] for name, stage in _single_stages(config, bench, sets[0])}
    return {
        ("error", name): torch.stack(
            [errors(trial, stages, factor).mean() for factor in config["displacements"]]
        )
        for name, stages in methods.items()
    }


def same_set(config: dict[str, Any], bench: Bench, sets: list[FaceSet]) -> Curves:
    """Figure 4."""
    return _compared(config, bench, [(faces, [faces]) for faces in sets])


def across_sets(config: dict[str, Any], bench: Bench, sets: list[FaceSet]) -> Curves:
    """Figure 5. Each model is also tested on its own set, since fewer landmarks change the errors."""
    sets = [faces.on_shared_landmarks() for faces in sets]
    check_alike(*sets)
    return _compared(config, bench, [(faces, sets) for faces in sets])


def _single_stages(config: dict[str, Any], bench: Bench, faces: FaceSet) -> Iterator[tuple[str, Stage]]:
    for name, settings in config["predictors"].items():
        stage = config["stage"] | {"predictor": {"name": name} | settings}
        yield name, bench.trained(faces.train, paper_config("baseline", stages=[stage]))[0]


def _compared(config: dict[str, Any], bench: Bench, plan: list[tuple[FaceSet, list[FaceSet]]]) -> Curves:
    curves: Curves = {}
    for source, targets in plan:
        models = _START | {name: bench.trained(source.train, paper_config(name)) for name in config["models"]}
        for target in targets:
            trial, title = bench.trial(target), f"trained on {source.name}, tested on {target.name}"
            curves |= {(title, name): errors(trial, stages) for name, stages in models.items()}
    return curves
