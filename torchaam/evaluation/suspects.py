"""Labels that are likely to be mistakes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchaam.data.dataset import Dataset
from torchaam.data.paths import some
from torchaam.evaluation.metrics import point_distances
from torchaam.ops.boxes import box_sizes, tight_boxes
from torchaam.ops.similarity import align, untransform

# A miss is the distance from a label to its fit. A landmark's usual miss is its median over all objects.
_FAR = 5.0  # usual misses; a label further from its fit than this is listed
_LEAST_MISS = 0.003  # in object sizes, so that nearly exact fits do not make every miss look large
_SWAP_GAIN = 12.0  # a swap must lower the sum of the two squared misses by this many squared usual misses
_TRIED = 8  # swaps are looked for among this many of an object's worst landmarks


@dataclass(frozen=True)
class Suspect:
    row: int  # the object's index in the dataset
    score: float  # 0.5 to 1, rising with the worst miss; plus 1 where a swap or a flip explains it
    reason: str
    landmarks: tuple[int, ...] = ()  # those that the reason names


def rank_suspects(data: Dataset, predicted: Tensor) -> list[Suspect]:
    """The objects whose labels look wrong, worst first, given their cross-validated fits (N, P, 2).

    Distance alone may be the fit's fault, so mistakes that can be named rank above it.
    """
    labels, fits = data.points.cpu().float(), torch.as_tensor(predicted).detach().cpu().float()
    pixels, sizes = point_distances(fits, labels), box_sizes(tight_boxes(fits))[:, None]
    misses = (pixels / sizes).where(pixels.isfinite(), torch.nan)
    usual = misses.nanmedian(0).values.nan_to_num().clamp(min=_LEAST_MISS)
    ratios = misses / usual
    (worst, worst_at), typical = ratios.nan_to_num(0, 0).max(1), ratios.nanmedian(1).values
    limit = max(_FAR, 2.5 * worst.median().item())  # the worst of many landmarks is always some way off

    flips = _flips(labels, fits)
    swaps: dict[int, list[tuple[int, ...]]] = {}
    for rows in torch.arange(len(labels)).split(max(1, 200_000 // labels.shape[1])):
        units = sizes[rows] * usual * typical[rows, None].clamp(min=1)  # a poor fit is weaker evidence
        swaps |= {int(rows[at]): pairs for at, pairs in _swaps(labels[rows], fits[rows], units).items()}
    unfitted = set(pixels.isinf().any(1).nonzero()[:, 0].tolist())

    suspects, names = [], data.names
    for row in {*flips, *swaps, *unfitted, *(worst > limit).nonzero()[:, 0].tolist()}:
        score = max(0.5, worst[row].item() / (worst[row].item() + limit))
        if row in flips:
            suspects.append(Suspect(row, 1 + score, flips[row]))
        elif row in swaps:
            pairs = some([f"{names[i]} and {names[j]}" for i, j in swaps[row]], 3)
            suspects.append(Suspect(row, 1 + score, f"landmarks {pairs} look swapped", sum(swaps[row], ())))
        elif row in unfitted:
            suspects.append(Suspect(row, 0.5, "there is no fit to compare the labels with"))
        elif typical[row] > _FAR / 2:
            reason = (
                f"most labels lie far from the fit ({pixels[row].nanmedian():.1f} px); either may be wrong"
            )
            suspects.append(Suspect(row, score, reason))
        else:
            at = int(worst_at[row])
            reason = f"landmark {names[at]} lies {pixels[row, at]:.1f} px from its fit"
            suspects.append(Suspect(row, score, f"{reason}, {worst[row]:.0f} times the usual", (at,)))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.row))


def _swaps(labels: Tensor, fits: Tensor, units: Tensor) -> dict[int, list[tuple[int, ...]]]:
    """By row of `labels` and `fits` (N, P, 2): pairs that lie at one another's fits. `units` are (N, P)."""
    rows = torch.arange(len(labels))[:, None]
    own = ((labels - fits).norm(dim=2) / units).square()
    first = own.nan_to_num(-1).topk(min(_TRIED, own.shape[1])).indices
    there = ((labels[rows, first][:, :, None] - fits[:, None]).norm(dim=3) / units[:, None]).square()
    back = ((fits[rows, first][:, :, None] - labels[:, None]).norm(dim=3) / units[rows, first, None]).square()
    before, after = own[rows, first, None] + own[:, None], there + back
    both_gain = (there < own[rows, first, None]) & (back < own[:, None])
    gains, second = (before - after).where(both_gain & (after < before / 4), 0).max(2)
    found: dict[int, list[tuple[int, ...]]] = {}
    for row, at in (gains > _SWAP_GAIN).nonzero().tolist():
        pair, pairs = sorted((int(first[row, at]), int(second[row, at]))), found.setdefault(row, [])
        if set(pair).isdisjoint(sum(pairs, ())):
            pairs.append(tuple(pair))
    return found


def _flips(labels: Tensor, fits: Tensor) -> dict[int, str]:
    """The rows whose shape is a mirror image of the usual one.

    This goes by the labels' shape, since a fit that starts from flipped labels' box finds nothing.
    """
    whole = fits[fits.isfinite().all(2).all(1)][:500]
    if not len(whole):
        return {}
    whole = (whole - whole.mean(1, keepdim=True)) / box_sizes(tight_boxes(whole))[:, None, None]
    usual = untransform(whole, align(whole.median(0).values, whole)).nanmedian(0).values
    known, misfits = labels.isfinite().all(2), []
    for shapes in (labels, labels * torch.tensor([1, -1])):
        pose = align(usual, shapes.nan_to_num(), known.float())
        misfits.append((untransform(shapes, pose) - usual).norm(dim=2).nanmean(1))
    direct, flipped = misfits
    is_mirrored = (
        (flipped < direct / 2) & (direct > 3 * direct.fmin(flipped).nanmedian()) & (known.sum(1) > 3)
    )
    # `pose` is that of the shape with y flipped back. If it was x that was flipped, this is upside down.
    return {
        row: "the y axis looks flipped" if pose[row, 0] > 0 else "left and right look exchanged"
        for row in is_mirrored.nonzero()[:, 0].tolist()
    }
