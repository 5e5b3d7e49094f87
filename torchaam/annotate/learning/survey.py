"""Going through the unlabelled images a few at a time: which are doubtful, and which would teach most."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import torch

from torchaam.annotate.model import Model
from torchaam.data.images import image_size, to_pixels
from torchaam.errors import InputError
from torchaam.inference.ranking import LOOK_SIZE, doubts, looks, rank_looks
from torchaam.inference.scanning import scan_factor

SUGGESTED, DOUBTFUL, UNREADABLE = "suggested", "doubtful", "unreadable"
_QUEUE = 50  # images that are handed on, and that each new model fits first
_ROUND = 1.0  # seconds of fitting between two reports
_OUTGROWN = 1.5  # a verdict is renewed once a model has learnt from so many times as many images
_UNSEEN, _CHECKPOINT = -1.0, 0.5  # in the place of a number of images; a model that replaces it outgrows it
_RANKING_SHARE = 0.1  # of the time; ranking 20,000 images takes as long as fitting dozens


class Report(NamedTuple):
    verdicts: dict[str, str]  # by name, for the images that were looked at in this round
    queue: list[str] | None  # the best to label next, if they were ranked anew
    left: int  # images that are still to be looked at


class Survey:
    def __init__(self, paths: dict[str, str]) -> None:
        self._names, self._paths = list(paths), list(paths.values())
        self._rows = {name: row for row, name in enumerate(paths)}
        self._looks = torch.full((len(paths), LOOK_SIZE), torch.nan)
        self._doubts = torch.full((len(paths),), torch.nan)
        self._taught = np.full(
            len(paths), _UNSEEN
        )  # from how many images the model that fitted each had learnt
        # In a random order, the first few already cover a long video or a large folder.
        self._order = np.random.default_rng(0).permutation(len(paths))
        self._queue: list[int] = []
        self._next_ranking, self._ranked_for = 0.0, (0, 0)

    def advance(
        self,
        model: Model | None,
        labelled: Collection[str],
        skipped: Collection[str],
        is_wanted_elsewhere: Callable[[], bool],
    ) -> Report:
        done, passed = (
            [self._rows[name] for name in each if name in self._rows] for each in (labelled, skipped)
        )
        taught = 0 if model is None else model.images or _CHECKPOINT
        is_due = self._taught * _OUTGROWN < taught
        is_due[self._queue] = self._taught[self._queue] < taught
        is_due[done], is_due[passed] = self._taught[done] == _UNSEEN, False
        # The order is: the labelled ones, the queue, those never seen, and then the rest.
        rest = self._order[np.argsort(self._taught[self._order], kind="stable")]
        due = list(dict.fromkeys(row for row in (*done, *self._queue, *rest.tolist()) if is_due[row]))
        verdicts, end, count = {}, time.monotonic() + _ROUND, 0
        for row in due:
            if verdict := self._look_at(row, None if self._names[row] in labelled else model):
                verdicts[self._names[row]] = verdict
            self._taught[row], count = taught, count + 1
            if time.monotonic() > end or is_wanted_elsewhere():
                break
        left, state = len(due) - count, (len(done), len(passed))
        is_stale = not left or state != self._ranked_for or time.monotonic() > self._next_ranking
        if not is_stale or is_wanted_elsewhere():
            return Report(verdicts, None, max(left, 1))
        self._rank(done, passed)
        self._ranked_for = state
        return Report(verdicts, [self._names[row] for row in self._queue], left)

    def _look_at(self, row: int, model: Model | None) -> str | None:
        try:
            path = self._paths[row]
            pixels = to_pixels(path, scan_factor(max(image_size(path))), colour=True)
        except InputError:
            return UNREADABLE
        self._looks[row] = looks([pixels])[0]
        if model is None:
            return None
        fit = model.aam.fit([pixels])
        self._doubts[row] = doubts(fit)[0]
        return SUGGESTED if fit.ok.item() else DOUBTFUL

    def _rank(self, done: list[int], passed: list[int]) -> None:
        start, seen = time.monotonic(), self._looks.clone()
        seen[passed] = torch.nan
        ranked = rank_looks(seen, done, self._doubts)[:_QUEUE]
        self._queue = [row for row in ranked if seen[row, 0].isfinite()]
        self._next_ranking = start + (time.monotonic() - start) / _RANKING_SHARE
