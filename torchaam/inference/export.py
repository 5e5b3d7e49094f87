"""Writing the search as ONNX, with the cascade: from one image to the landmarks of its object."""

import copy
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from torchaam.inference import finds, scanning
from torchaam.inference.finds import Find, Tries
from torchaam.inference.search import scans
from torchaam.inference.starts import from_points
from torchaam.model.detector import level_lattice
from torchaam.model.export import OUTPUTS, checked_tracer, with_subroutines, write
from torchaam.model.trained import TrainedModel
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.one_image import OneImage
from torchaam.ops.pyramid import DEEPEST, shrink_levels
from torchaam.ops.similarity import enlarge, transform

if TYPE_CHECKING:
    from torchaam.model.tracing import Tracer

_NO_SUPPORT = 1.0, 1.0  # the usual and the most support with which `chosen` counts none
_UNUSED = 2 * scanning.IMPOSSIBLE  # the score of a place that holds no window


class _Round(NamedTuple):
    """Numbers, or in the graph a tensor for each. Round 0 fits the guesses, and the others are `scans`."""

    number: Any
    first: Any  # its first place among the tries
    tries: Any  # how many it makes
    enough: Any
    is_kept: Any
    usual_support: Any
    most_support: Any


def export_search(
    aam: TrainedModel, path: str | os.PathLike[str], dtype: torch.dtype = torch.uint8, colour: bool = True
) -> None:
    """Write one file that does what `aam.fit(image)` does.

    Input: `image` of any size, RGB (H, W, 3) or without `colour` grey (H, W), of `dtype`: uint8 or float32.
    Outputs: `points` (P, 2), `confidence` (), and `expected_error` and `likelihood` (P,).
    """
    tracer = checked_tracer(dtype)
    example = torch.zeros(200, 300, *[3] * colour, dtype=dtype)
    model = tracer.model(
        _Search(aam, tracer, dtype), {"image": example}, [{0: "height", 1: "width"}], OUTPUTS
    )
    write(model, aam, path)


class _Search:
    """`search.fit_found` for one image, with its rounds as a loop of the graph.

    A loop's tensors keep their shapes, so the tries of all rounds have their places from the start, and are
    NaN until they are made.
    """

    def __init__(self, aam: TrainedModel, tracer: "Tracer", dtype: torch.dtype) -> None:
        self.tracer, self.cascade = tracer, with_subroutines(aam.cascade, tracer)
        self.detector = detector = copy.deepcopy(aam.detector).cpu()
        self.is_deep, self.layout = self.cascade.encoder is not None, detector.layout()
        self.is_rounded = dtype == torch.uint8 and self.cascade.mix is None  # as shrunk bytes are in `fit`
        self.places = len(self._guesses(torch.ones(1, 2)))
        rounds, levels = [_Round(0, 0, self.places, finds.CERTAIN, True, *_NO_SUPPORT)], []
        for number, scan in enumerate(scans(detector, self.is_deep), 1):
            count = scanning.windows_to_fit(detector, scan.windows, self.is_deep)
            support = scan.support or _NO_SUPPORT
            rounds.append(_Round(number, self.places, count, scan.enough, scan.is_kept, *support))
            own = detector.levels(scanning.scanned_size(scan.sizes[0]), scan.sizes[1], step=scan.step)
            levels += [(number, *level) for level in own]
            self.places += count
        self.most = max(each.tries for each in rounds)
        self.rounds, self.levels = torch.tensor(rounds), torch.tensor(levels)

    def __call__(self, image: Tensor) -> tuple[Tensor, ...]:  # (H, W) or (H, W, 3)
        cascade = self.cascade
        whole = OneImage.of(image, cascade.colour, cascade.mix)
        overview, factor = self._shrunk(whole, whole.sides.amax(1), scanning.SCANNED_SIDE)
        none = torch.full((1, self.places), torch.nan)
        tries = Tries(none[..., None, None] * cascade.shape.mean, none, none, none, none)
        state = finds.chosen(tries, None), tries
        find, _ = self.tracer.fold(self._round, self.rounds, state, overview, stops=True)

        points = enlarge(find.points, factor)
        images, shrink = self._shrunk(whole, box_sizes(tight_boxes(points)), cascade.resolution)
        fit = from_points(cascade, cascade.run, images, enlarge(points, 1 / shrink))
        fit = fit._replace(steps=enlarge(fit.steps, shrink), expected_error=fit.expected_error * shrink)
        fit = finds.reconsidered(cascade, fit, find.odds, find.spread * factor)
        return fit.points[0], fit.logit[0].sigmoid(), fit.expected_error[0], fit.likelihood[0]

    def _shrunk(self, image: OneImage, size: Tensor, resolution: float) -> tuple[OneImage, Tensor]:  # (1,)
        """Halved until `size` is under twice `resolution`, and the (1,) factor."""
        level = torch.minimum(shrink_levels(size, resolution), shrink_levels(image.sides.amin(1), 2))
        image = self.tracer.fold(_halve, (torch.arange(DEEPEST) < level).nonzero(), image)
        if self.is_rounded:
            image = replace(image, planes=[(plane + 0.5).floor() for plane in image.planes])
        return image, 2.0 ** level.float()

    def _round(
        self, row: Tensor, state: tuple[Find, Tries], image: OneImage
    ) -> tuple[Tensor, tuple[Find, Tries]]:
        """Whether another round is needed, and the find and the kept tries after this one."""
        cascade, detector, sides, this = self.cascade, self.detector, image.sides, _Round(*row)
        poses = self._windows(image, this)
        starts = transform(cascade.shape.mean, poses[torch.arange(self.most) < this.tries])
        rows = torch.arange(self.places) - this.first
        found = cascade.run(image, starts).select(torch.minimum(rows, this.tries - 1).clamp(min=0).long())
        is_new = (rows >= 0) & (rows < this.tries)
        tries = _where(is_new, finds.tries_of(cascade, detector, image, found, sides), state[1])
        find = finds.chosen(tries, (this.usual_support, this.most_support))
        kept = _where((this.is_kept > 0).expand(self.places), tries, state[1])
        return finds.is_doubtful(detector, find, sides, this.enough)[0], (find, kept)

    def _windows(self, image: OneImage, this: _Round) -> Tensor:
        """(most, 4) poses, of which the round fits the first ones.

        One size and angle is scanned at a time, which bounds the memory. The best windows so far are kept.
        """
        guesses, (number, size, _) = self._guesses(image.sides), self.levels.T
        levels = self.levels[(number == this.number) & (size * image.sides.amax(1) >= scanning.SMALLEST), 1:]
        ranks = torch.arange(finds.SHORTLIST * self.most)
        none = torch.full((1, len(ranks)), _UNUSED), guesses[:1].repeat(1, len(ranks), 1)
        scores, poses = self.tracer.fold(self._scan, levels, none, image)
        scores = torch.where(ranks < finds.SHORTLIST * this.tries, scores, _UNUSED)
        windows = finds.lying_apart(scores, poses, self.most)[0]
        return torch.where(this.number > 0, windows, torch.cat([guesses, windows])[: self.most])

    def _scan(self, level: Tensor, best: tuple[Tensor, Tensor], image: OneImage) -> tuple[Tensor, Tensor]:
        """The `best` (1, W) scores and (1, W, 4) poses, with those of one more size and angle."""
        sides = image.sides.long()
        lattice = level_lattice(
            self.layout, level[0], level[1], scanning.rounded_share(sides[0], sides.amax(1))
        )
        scores, poses = scanning.scan(self.detector, image, image.sides, lattice)
        return scanning.best_of(
            torch.cat([best[0], scores], 1), torch.cat([best[1], poses], 1), best[0].shape[1]
        )

    def _guesses(self, sides: Tensor) -> Tensor:  # (1, 2) -> (G, 4)
        return torch.cat([*finds.guesses(self.detector, sides, self.is_deep)], 1)[0]


def _halve(_: Tensor, image: OneImage) -> OneImage:
    return image.halved()


def _where(mask: Tensor, first: Tries, second: Tries) -> Tries:  # (W,)
    return Tries(*(torch.where(mask.view(-1, *[1] * (a.ndim - 2)), a, b) for a, b in zip(first, second)))
