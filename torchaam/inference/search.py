"""Finding objects with no box: scan, fit the best windows, keep the confident."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchaam.model.cascade import Cascade, Result, joined, rows_that_fit
from torchaam.model.detector import SIZE_STEP, SMALLEST, Detector
from torchaam.ops.boxes import overlaps, tight_boxes
from torchaam.ops.images import pack, upload
from torchaam.ops.similarity import scale_of, transform
from torchaam.ops.threads import spans

_LEAST_FRACTION = 1 / 16  # of the image's longer side, that a full scan goes down to
_FEW, _MANY = 8, 32  # windows fitted after a scan of the likely sizes, and of all
_SURE = 4.0  # log odds above which the likely sizes are enough
_HOPELESS = -2.0  # log odds below which a find is dropped


def best(cascade: Cascade, detector: Detector, greys: Sequence[np.ndarray]) -> Tensor:
    """(N, P, 2): the most confident object in each image."""
    likely, largest = detector.sizes
    found = _best_of(cascade, detector, greys, likely, largest, _FEW)
    points = found.points.clone()
    # A fit that ends outside the scanned sizes came from a poor start, however well it looks.
    sizes = scale_of(cascade.shape.pose(points)).cpu() / torch.tensor([max(grey.shape) for grey in greys])
    doubtful = ((found.logit.cpu() < _SURE) | (sizes < likely) | (sizes > largest)).nonzero()[:, 0]
    if len(doubtful):
        rest = [greys[row] for row in doubtful.tolist()]
        again = _best_of(cascade, detector, rest, *_all_sizes(detector), _MANY)
        better = (again.logit > found.logit[doubtful])[:, None, None]
        points[doubtful] = torch.where(better, again.points, points[doubtful])
    return points


def every(
    cascade: Cascade, detector: Detector, grey: np.ndarray, smallest: float | None, most: int
) -> Tensor:
    """(M, P, 2): likely objects of at least `smallest` pixels, from `most` windows."""
    least, largest = _all_sizes(detector)
    found = _candidates(
        cascade, detector, [grey], smallest / max(grey.shape) if smallest else least, largest, most
    )
    found = found.select(found.logit > _HOPELESS)
    return found.points[distinct(found)]


def distinct(found: Result) -> Tensor:
    """The rows, most confident first, that do not lie on a more confident one."""
    order = found.logit.argsort(descending=True)
    boxes = tight_boxes(found.points[order])
    return order[~(overlaps(boxes, boxes, of_smaller=True) > 0.6).triu(1).any(0)]


def _best_of(
    cascade: Cascade,
    detector: Detector,
    greys: Sequence[np.ndarray],
    smallest: float,
    largest: float,
    count: int,
) -> Result:
    alike = defaultdict(list)
    for row, grey in enumerate(greys):
        alike[_extent(grey)].append(row)
    winners = []
    for rows in alike.values():
        found = _candidates(cascade, detector, [greys[row] for row in rows], smallest, largest, count)
        logits = found.logit.view(len(rows), -1)
        first = torch.arange(len(rows), device=logits.device) * logits.shape[1]
        winners.append(found.select(first + logits.argmax(1)))
    order = torch.tensor([row for rows in alike.values() for row in rows]).argsort()
    return joined(winners).select(upload(order, cascade.templates.device))


def _all_sizes(detector: Detector) -> tuple[float, float]:
    return min(detector.sizes[0] / 2.5, _LEAST_FRACTION), max(detector.sizes[1], 1.0)


def _extent(grey: np.ndarray) -> tuple[float, float]:
    """Width and height over the longer side, rounded up so that similar images share a lattice."""
    height, width = (math.ceil(8 * side / max(grey.shape)) / 8 for side in grey.shape)
    return width, height


def _candidates(
    cascade: Cascade,
    detector: Detector,
    greys: Sequence[np.ndarray],
    smallest: float,
    largest: float,
    count: int,
) -> Result:
    """The same number of fits for each image, image by image."""
    device = cascade.templates.device
    smallest = min(max(smallest, SMALLEST / max(max(grey.shape) for grey in greys)), 1.0)
    smallest = SIZE_STEP ** math.floor(math.log(smallest, SIZE_STEP))
    lattice = detector.lattice(_extent(greys[0]), smallest, largest)
    images = pack(greys, device)
    sides = upload(torch.tensor([grey.shape[::-1] for grey in greys]).float(), device)
    at_once = rows_that_fit(len(lattice.blocks) * detector.tiles.samples**2, device)
    count *= math.ceil(len(detector.angles) / 2)
    parts = [
        detector(images.select(rows), sides[rows], lattice, count) for rows in spans(len(greys), at_once)
    ]
    poses = torch.cat(parts)
    owner = torch.arange(len(greys), device=device)[:, None].expand(-1, poses.shape[1]).flatten()
    starts = transform(cascade.shape.mean, poses.flatten(0, 1))
    batches = spans(len(starts), cascade.batch_size(1))
    return joined([cascade.run(images.select(owner[rows]), starts[rows]) for rows in batches])
