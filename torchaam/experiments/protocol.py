"""The paper's protocol: what is trained on, where tests start, and how they are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.errors import InputError
from torchaam.model.stage import Stage
from torchaam.ops.similarity import align, transform
from torchaam.training.cascade import CascadeTrainer, advance
from torchaam.training.config import ModelConfig, model_config
from torchaam.training.distributed import ProcessGroup
from torchaam.training.samples.cutting import Cutter
from torchaam.training.samples.views import misses
from torchaam.training.shapes import procrustes_mean
from torchaam.training.train import begin

UNIT = "RMS point error, % of face size"
# Two perturbations of each image's true parameters, and none of what the library adds to training.
_AS_IN_PAPER = {"perturbations": 2, "mirror": False, "parts": 1, "around": "truth", "reshape": 0.5}
# Mouth corners, brow ends, eye corners, nose tip, outer lip centres and chin, by the index of each mark-up.
SHARED = {
    "BioID": [2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 14, 17, 18, 19],
    "LFPW": [48, 54, 17, 21, 22, 26, 36, 39, 42, 45, 30, 51, 57, 8],
    "XM2VTS": [48, 54, 21, 24, 18, 15, 27, 29, 34, 32, 67, 51, 57, 7],
}


@dataclass(frozen=True)
class FaceSet:
    name: str
    train: Dataset
    test: Dataset
    starts: int  # for each test image

    def on_shared_landmarks(self) -> "FaceSet":
        count, kept = len(self.train.names), SHARED[self.name]
        if count <= max(kept):
            raise InputError(f"{self.name} has {count} landmarks, too few for its usual mark-up")
        train, test = (
            replace(data, points=data.points[:, kept], names=[data.names[index] for index in kept])
            for data in (self.train, self.test)
        )
        return replace(self, train=train, test=test)


def check_alike(first: FaceSet, second: FaceSet) -> None:
    one, other = procrustes_mean(first.train.points), procrustes_mean(second.train.points)
    if (transform(one, align(one, other)) - other).norm(dim=1).max() > 0.15:
        raise InputError(f"the landmarks of {first.name} and {second.name} are not in their usual order")


def paper_config(model: str, **settings: Any) -> ModelConfig:
    """The paper's own models are trained as it says; any other as the library would."""
    return model_config(model, **(_AS_IN_PAPER if model in ("baseline", "hybrid") else {}) | settings)


@dataclass(frozen=True)
class Bench:
    """One seed's runs on one device."""

    seed: int
    device: torch.device

    def trainer(self, data: Dataset, config: ModelConfig) -> CascadeTrainer:
        return begin(Cutter(data), config, self.seed, self.device, ProcessGroup())[0]

    def trained(self, data: Dataset, config: ModelConfig) -> list[Stage]:
        trainer = self.trainer(data, config)
        for spec in config.stages.values():
            trainer.add(spec)
        return [stages[0] for stages in trainer.stages]

    def trial(self, faces: FaceSet) -> CascadeTrainer:
        """The test images, with starts drawn as the baseline's training starts are."""
        config = paper_config("baseline", perturbations=faces.starts)
        return replace(self, seed=self.seed + 1000).trainer(faces.test, config)


def errors(trial: CascadeTrainer, stages: Sequence[Stage], displacement: float = 1.0) -> Tensor:
    """(n,) errors after the stages. `displacement` scales each start's distance from the truth."""
    truth = trial.samples.truth
    points = truth.lerp(trial.points, displacement)
    for stage in stages:
        points = advance([stage], trial.samples, points)
    return 100 * misses(trial.shape, points, truth).square().sum(2).mean(1).sqrt().cpu()
