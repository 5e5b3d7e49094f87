"""Errors of predicted landmarks.

In every tensor here NaN means "cannot be scored", as for an unlabelled point, and is left out.
Infinity means "no prediction": it counts as a failure.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.errors import InputError
from torchaam.model.confidence import OK
from torchaam.ops.chunks import in_chunks

Normalise = str | Sequence[int | str]  # "diagonal", "me17", or two landmarks by index or name

ME17 = [index for index in range(20) if index not in (8, 13, 19)]  # BioID less temples and chin
RADII = (2, 2.5, 3, 4)  # millimetres, as in the ISBI 2015 cephalometry challenge
HEADLINES = ("mean_error", "median_error", "failure_rate", "auc")


@dataclass(frozen=True)
class Scores:
    """The errors of N objects with P landmarks. Normalised errors are in `unit`."""

    distances: Tensor  # (N, P) pixels
    mean_error: Tensor  # (N,) normalised; for me17, of its 17 points
    rms_error: Tensor  # (N,) likewise
    mean_error_px: Tensor  # (N,) of all landmarks
    rms_error_px: Tensor  # (N,)
    mean_error_mm: Tensor  # (N,) NaN where the scale is unknown
    rms_error_mm: Tensor  # (N,)
    landmark_error: Tensor  # (P,) normalised, the mean over objects
    landmark_error_px: Tensor  # (P,)
    normalise: Normalise
    unit: str  # such as "% of box diagonal"
    threshold: float  # in `unit`
    distances_mm: Tensor  # (N, P) NaN where the scale is unknown

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each figure as {"value", "unit"}, ready for JSON. A figure that does not exist is None.

        Objects with no prediction count in the median, the failure rate and the area. Means cannot hold
        them, so "unpredicted" says how many there are.
        """
        errors, limit = self.mean_error, f"{self.threshold:g} {self.unit}"
        figures = {
            "mean_error": (_finite_mean(errors), self.unit),
            "median_error": (_median(errors), self.unit),
            "rms_error": (_finite_mean(self.rms_error), self.unit),
            "mean_error_px": (_finite_mean(self.mean_error_px), "px"),
            "rms_error_px": (_finite_mean(self.rms_error_px), "px"),
        }
        if not self.mean_error_mm.isnan().all():
            figures["mean_error_mm"] = _finite_mean(self.mean_error_mm), "mm"
            figures["rms_error_mm"] = _finite_mean(self.rms_error_mm), "mm"
            shares = cumulative_curve(self.distances_mm.flatten(), torch.tensor(RADII))
            for radius, share in zip(RADII, shares):
                figures[f"within_{radius:g}_mm"] = 100 * share, "% of landmarks"
        if self.normalise == "me17":
            figures["me17"] = figures["mean_error"]
        figures |= {
            "failure_rate": (100 * failure_rate(errors, self.threshold), f"% of objects above {limit}"),
            "auc": (area_under_curve(errors, self.threshold), f"fraction of the area up to {limit}"),
            "scored": ((~errors.isnan()).sum(), "objects"),
            "unscored": (errors.isnan().sum(), "objects with too few labels"),
            "unpredicted": (errors.isinf().sum(), "objects with a missing prediction"),
        }
        return {
            name: {"value": value.item() if value.isfinite() else None, "unit": unit}
            for name, (value, unit) in figures.items()
        }


def score(
    predicted: Tensor, data: Dataset, normalise: Normalise = "diagonal", threshold: float = 10.0
) -> Scores:
    """Score `predicted` (N, P, 2), on any device, against `data.points`. The result is on the CPU."""
    if not 0 < threshold < math.inf:
        raise InputError(f"threshold must be a positive number of per cent, not {threshold}.")
    truth, predicted = data.points.cpu(), torch.as_tensor(predicted).detach().cpu()
    _check_shapes(predicted, truth)
    if data.all_names != data.names and (pair := _landmark_pair(normalise, data.all_names)):
        normalise = normalise if normalise == "me17" else [data.all_names[index] for index in pair]
    pair = _landmark_pair(normalise, data.names)
    length = (
        "box diagonal" if pair is None else f"distance from {data.names[pair[0]]} to {data.names[pair[1]]}"
    )

    def errors(predicted: Tensor, truth: Tensor, spacing: Tensor | None) -> list[Tensor]:
        predicted, truth = predicted.double(), truth.double()
        distances = point_distances(predicted, truth)
        relative = 100 * distances / normalising_length(truth, normalise, data.names)[:, None]
        if spacing is None:
            millimetres = distances * math.nan
        else:
            millimetres = point_distances(*(points * spacing.cpu()[:, None] for points in (predicted, truth)))
        counted = relative[:, ME17] if normalise == "me17" else relative
        means = [mean(each) for each in (counted, distances, millimetres) for mean in (mean_error, rms_error)]
        return [distances, relative, millimetres, *means]

    distances, relative, millimetres, *means = in_chunks(errors, predicted, truth, data.pixel_size)
    return Scores(
        distances=distances,
        mean_error=means[0],
        rms_error=means[1],
        mean_error_px=means[2],
        rms_error_px=means[3],
        mean_error_mm=means[4],
        rms_error_mm=means[5],
        landmark_error=landmark_error(relative),
        landmark_error_px=landmark_error(distances),
        normalise=normalise,
        unit="% of inter-pupil distance" if normalise == "me17" else f"% of {length}",
        threshold=threshold,
        distances_mm=millimetres,
    )


def ok_figures(scores: Scores, confidence: Tensor) -> dict[str, dict[str, Any]]:
    """How many fits pass as `ok` by their `confidence` (N,), and how many of those fail."""
    ok = confidence.cpu() >= OK
    failed = ok & (scores.mean_error > scores.threshold)
    return {
        "ok": {"value": int(ok.sum()), "unit": f"of {len(ok)} objects"},
        "ok_but_wrong": {
            "value": int(failed.sum()),
            "unit": f"of those, above {scores.threshold:g} {scores.unit}",
        },
    }


def boxed_figures(boxed: Scores) -> dict[str, dict[str, Any]]:
    """The main figures of the fits from boxes, named to stand beside those of a search."""
    return {f"boxed_{name}": figure for name, figure in boxed.summary().items() if name in HEADLINES}


def point_distances(predicted: Tensor, truth: Tensor) -> Tensor:
    """(N, P, 2) twice -> (N, P): NaN where the truth is missing, else infinite where the prediction is."""
    _check_shapes(predicted, truth)
    distances = (predicted - truth).norm(dim=-1).nan_to_num(math.inf, math.inf)
    return distances.where(truth.isfinite().all(-1), math.nan)


def normalising_length(truth: Tensor, normalise: Normalise = "diagonal", names: Sequence[str] = ()) -> Tensor:
    """(N, P, 2) -> (N,) pixels: NaN where the labels give no length above zero."""
    pair = _landmark_pair(normalise, names or [str(index) for index in range(truth.shape[1])])
    if pair is None:
        labelled = truth.isfinite().all(-1, keepdim=True)
        extent = truth.where(labelled, -math.inf).amax(1) - truth.where(labelled, math.inf).amin(1)
    else:
        extent = truth[:, pair[0]] - truth[:, pair[1]]
    length = extent.norm(dim=-1)
    return length.where(length.isfinite() & (length > 0), math.nan)


def mean_error(distances: Tensor) -> Tensor:
    """(N, P) -> (N,)"""
    return distances.nanmean(-1)


def rms_error(distances: Tensor) -> Tensor:
    """(N, P) -> (N,)"""
    return distances.square().nanmean(-1).sqrt()


def landmark_error(distances: Tensor) -> Tensor:
    """(N, P) -> (P,): the mean over the objects in which the landmark is labelled and predicted."""
    return _finite_mean(distances)


def cumulative_curve(errors: Tensor, limits: Tensor) -> Tensor:
    """(N,), (L,) -> (L,): the fraction of objects whose error is at most each limit."""
    ordered = _sorted_scored(errors)
    return torch.searchsorted(ordered, limits.to(ordered), right=True).to(ordered) / len(ordered)


def failure_rate(errors: Tensor, threshold: float = 10.0) -> Tensor:
    """(N,) -> (): the fraction of objects whose error is above `threshold`."""
    return (errors > threshold).sum().to(errors) / (~errors.isnan()).sum()


def area_under_curve(errors: Tensor, threshold: float = 10.0) -> Tensor:
    """(N,) -> (): the exact area under the cumulative curve up to `threshold`, from 0 to 1."""
    return (1 - errors / threshold).clamp(min=0).nanmean()


def _check_shapes(predicted: Tensor, truth: Tensor) -> None:
    if predicted.shape != truth.shape:
        raise InputError(f"Predicted points have shape {tuple(predicted.shape)}, not {tuple(truth.shape)}.")


def _landmark_pair(normalise: Normalise, names: Sequence[str]) -> list[int] | None:
    """The two landmarks that give the length, or None for the box diagonal."""
    if normalise == "diagonal":
        return None
    if normalise == "me17":
        if len(names) != 20:
            raise InputError(f"normalise=me17 needs BioID's 20 landmarks, but the data has {len(names)}.")
        return [0, 1]
    if isinstance(normalise, str) or not isinstance(normalise, Sequence) or len(normalise) != 2:
        raise InputError(f"normalise must be diagonal, me17 or two landmarks, as [0,1], not {normalise!r}.")
    for landmark in normalise:
        if landmark not in names and landmark not in range(len(names)):
            raise InputError(f"normalise: {landmark!r} is no landmark name or index (0 to {len(names) - 1}).")
    pair = [names.index(landmark) if isinstance(landmark, str) else int(landmark) for landmark in normalise]
    if pair[0] == pair[1]:
        raise InputError(f"normalise needs two different landmarks, not {normalise!r}.")
    return pair


def _finite_mean(values: Tensor) -> Tensor:
    return values.where(values.isfinite(), math.nan).nanmean(0)


def _sorted_scored(errors: Tensor) -> Tensor:
    return errors[~errors.isnan()].sort().values


def _median(errors: Tensor) -> Tensor:
    # torch's median takes the lower of two middle values, and its quantile turns infinities into NaN.
    ordered = _sorted_scored(errors)
    return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1].mean()
