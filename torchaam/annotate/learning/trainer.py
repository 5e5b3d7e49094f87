"""Training on a project's labels again and again, and checking them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torchaam.annotate.learning.examples import Examples
from torchaam.annotate.model import Model
from torchaam.data.folds import assign_folds, count_units
from torchaam.data.images import read_image
from torchaam.errors import InputError
from torchaam.evaluation.suspects import rank_suspects
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.threads import spans
from torchaam.training.config import config_as_dict, model_config
from torchaam.training.starts import start_boxes
from torchaam.training.train import train

Progress = Callable[[str, int, int], None]
# The samples of a quick model, where a full one has 1,000 or more. Time grows with samples times landmarks.
_QUICK_SAMPLES, _QUICK_POINTS, _LEAST_SAMPLES = 600, 15_000, 150
_FOLDS = 3
_LEAST_MISS = 0.05  # object sizes; a quick model from a few images is often this far off by itself
_FITTED_AT_ONCE = 4  # between two chances to break off; each may be a large photograph to decode


class Mistake(NamedTuple):
    image: str
    reason: str
    landmarks: list[int]  # ids


class Trainer:
    """It keeps the objects' crops, so that no image is decoded twice."""

    def __init__(self, model: Any, device: str) -> None:
        config, self._model, self._device = model_config(model), model, device
        self._has_backbone, self._most_starts = bool(config.backbones), config.perturbations
        if self._has_backbone:  # that is slow whatever the samples, so a quick model goes without
            config = model_config("standard", mirror=config.mirror, rotation=config.rotation)
        # Adapting to the data can mean four trainings, so a quick model takes the last full one's choices.
        self._quick = config_as_dict(config) | {"adapt": False}
        self._crops: dict[Any, Any] = {}
        self._unreadable: set[str] = set()

    def readable(self, examples: Examples) -> Examples:
        """Less the images that have stopped a training."""
        return examples.subset(
            [row for row, name in enumerate(examples.images) if name not in self._unreadable]
        )

    def train(self, examples: Examples, is_quick: bool, progress: Progress) -> Model:
        try:
            return self._train(self.readable(examples), is_quick, progress)
        except InputError:
            paths = dict(zip(examples.images, examples.data.paths))
            unreadable = {name for name, path in paths.items() if not _can_read(path)}
            if unreadable == self._unreadable or unreadable == paths.keys():
                raise
            self._unreadable = unreadable
            return self._train(self.readable(examples), is_quick, progress)

    def check(self, examples: Examples, progress: Progress) -> list[Mistake]:
        """The labels that disagree with the fits of models which have not seen them, the worst first.

        `cross_validate` would do the same, but can be broken off only between its folds.
        """
        examples = self.readable(examples)
        data = examples.data
        if count_units(data) < _FOLDS:
            return []
        folds, boxes = assign_folds(data, _FOLDS), start_boxes(data, "perturbed", 0)
        fits = data.points.clone()
        for fold in range(_FOLDS):
            held, rest = (
                (folds == fold).nonzero()[:, 0],
                examples.subset((folds != fold).nonzero()[:, 0].tolist()),
            )
            if rest.data.points[..., 0].isnan().all(0).any():  # a landmark that has just been added
                return []
            aam = self._train(rest, True, progress).aam
            for rows in (held[span] for span in spans(len(held), _FITTED_AT_ONCE)):
                progress("fitting", fold, _FOLDS)
                fits[rows] = aam.fit(data.subset(rows).paths, boxes[rows], skip_unreadable=True).points.cpu()
        worst = (fits - data.points).norm(dim=2).nan_to_num().amax(1) / box_sizes(tight_boxes(data.points))
        return [
            Mistake(examples.images[each.row], each.reason, [examples.ids[at] for at in each.landmarks])
            for each in rank_suspects(data, fits)
            if each.score > 1
            or worst[each.row] > _LEAST_MISS  # above 1, the mistake has a name, such as a swap
        ]

    def _train(self, examples: Examples, is_quick: bool, progress: Progress) -> Model:
        options: dict[str, Any] = {"device": self._device, "progress": progress}
        if is_quick:
            samples = max(min(_QUICK_SAMPLES, _QUICK_POINTS / len(examples.ids)), _LEAST_SAMPLES)
            starts = max(2, math.ceil(samples / max(len(examples), 1)))
            starts = starts if self._most_starts == "auto" else min(starts, self._most_starts)
            crops = dict(self._crops)  # training drops those that it does not use, and this uses only some
            aam = train(examples.data, self._quick, perturbations=starts, cache=crops, **options)
            self._crops |= crops
        else:
            aam = train(examples.data, self._model, cache=self._crops, **options)
            if not self._has_backbone:
                self._quick = aam.config | {"adapt": False}
        return Model(aam, examples.ids, examples.image_count, len(examples) > 1.5 * examples.image_count)


def _can_read(path: Any) -> bool:
    try:
        read_image(path, shrink=8)
    except InputError:
        return False
    return True
