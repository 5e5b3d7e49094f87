"""Finding every object in one image, however many there are, in bounded memory.

Large objects are looked for in the whole image. Each octave of smaller ones is looked for in square
regions, so that no scan has more windows than the first.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.runner import Runner
from torchaam.data.images import image_size
from torchaam.inference import scanning
from torchaam.inference.arguments import Request
from torchaam.inference.device_images import pixels_for
from torchaam.inference.scanning import LEAST_FRACTION, SMALLEST
from torchaam.model.cascade import Result, joined
from torchaam.model.detector import SIZE_STEP, Detector, Lattice
from torchaam.ops.boxes import box_centres, overlaps, tight_boxes
from torchaam.ops.devices import upload
from torchaam.ops.images import Images
from torchaam.ops.similarity import enlarge

_ROUND = 400  # windows taken at once, at most; about a quarter of them lie apart, and are fitted
_HOPELESS = -2.0  # log odds below which a find is dropped, since refitting it would not make it ok
_SAME = 0.6  # of the smaller box: objects that overlap more are one
_ON_OBJECT = 0.35  # object sizes from a find, within which a window would only find it again


class _Octave(NamedTuple):
    side: float  # of its regions, in pixels
    lattice: Lattice


def candidates(
    runner: Runner, detector: Detector, image: Any, min_size: float | None, patience: int
) -> Request:
    """The likely objects of at least `min_size` pixels, as points to fit from."""
    height, width = image_size(image)
    finds, decoded, source = [], 0, image
    patience = scanning.windows_to_fit(detector, patience, runner.is_deep)
    for side, lattice in _octaves(detector, (height, width), min_size):
        if decoded != (factor := scanning.scan_factor(side)):
            decoded, array = factor, pixels_for(runner, image, factor)
            images, source = runner.pack([array]), array if factor == 1 else image
        for corner in product(np.arange(0, width, side), np.arange(0, height, side)):
            place = torch.tensor([[side, *corner]], dtype=torch.float32) / factor
            poses = _ranked_windows(detector, images, scanning.sides_of([array]), lattice, place)
            for found in _fit_in_turn(runner, images, poses, patience):
                finds.append(found._replace(steps=enlarge(found.steps[:, -1:], factor)))
    if not finds:
        return Request([])
    found = joined(finds)
    points = found.points[distinct(found)]
    return Request([source] * len(points), None, points)


def distinct(found: Result) -> Tensor:
    """The rows, most confident first, that do not lie on a more confident one."""
    from scipy.spatial import KDTree  # slow to import

    order = found.logit.cpu().argsort(descending=True, stable=True)
    boxes = tight_boxes(found.points.cpu()[order])
    # Only boxes of which one holds the other's centre can overlap so much, which spares testing all pairs.
    centres, reach = box_centres(boxes).numpy(), (boxes[:, 2:] - boxes[:, :2]).amax(1).numpy() / 2
    near = KDTree(centres).query_ball_point(centres, reach, p=np.inf)
    pairs = torch.tensor(
        [(row, other) for row, others in enumerate(near) for other in others if row != other]
    )
    pairs = pairs.long().view(-1, 2)
    same = overlaps(boxes[pairs[:, :1]], boxes[pairs[:, 1:]], of_smaller=True).view(-1) > _SAME
    return order[torch.ones(len(order), dtype=torch.bool).index_fill(0, pairs[same].amax(1), False)]


def _octaves(detector: Detector, shape: tuple[int, int], min_size: float | None) -> Iterator[_Octave]:
    least, largest = scanning.all_sizes(detector)
    side, extent = float(max(shape)), scanning.extent_of(shape)
    smallest = max(least * side if min_size is None else min_size, SMALLEST)
    while True:
        fraction = max(scanning.scanned_size(smallest / side), LEAST_FRACTION)
        yield _Octave(side, detector.lattice(extent, fraction, largest))
        if smallest >= side * LEAST_FRACTION:
            return
        # Just under the sizes that were scanned: the lattice rounds its largest size up.
        side, extent, largest = side / 2, (1.0, 1.0), 2 * LEAST_FRACTION / SIZE_STEP**1.5


def _ranked_windows(
    detector: Detector,
    images: Images,
    sides: Tensor,  # (1, 2) of the image
    lattice: Lattice,
    place: Tensor,  # (1, 3): the region's side, left and top
) -> Tensor:
    """(W, 4) poses on the CPU, the best first."""
    place = upload(place, detector.weights.device)
    scores, poses = (each.cpu() for each in detector(images, lattice, place[:, 0], place[:, 1:]))
    possible = scanning.is_possible(poses, sides)[0].numpy().nonzero()[0]
    order = (-scores[0].numpy(force=True)[possible]).argsort()  # NumPy sorts several times faster
    return poses[0].index_select(0, torch.from_numpy(possible[order]))


def _fit_in_turn(runner: Runner, images: Images, poses: Tensor, patience: int) -> Iterator[Result]:
    """Fit `poses` (W, 4) until `patience` in a row show no new object. Yields likely fits, on the CPU."""
    tried, objects, boxes, fruitless = poses[:0], poses[:0], poses[:0], 0
    for batch in poses.split(min(_ROUND, 2 * patience)):
        skipped = scanning.is_near(batch, batch).triu(1).any(0) | scanning.is_near(tried, batch).any(0)
        batch = batch[~skipped & ~scanning.is_near(objects, batch, _ON_OBJECT).any(0)]
        if not len(batch):
            continue
        found = scanning.fit_windows(runner, images, upload(batch, runner.device)[None])
        ends = runner.cascade.shape.pose(found.points).cpu()
        found = Result(*(column.cpu() for column in found))
        own, is_ok = tight_boxes(found.points), found.logit > 0
        repeats = ((overlaps(own, own, of_smaller=True) > _SAME) & is_ok[:, None]).triu(1).any(0)
        is_new = is_ok & ~repeats & ~(overlaps(boxes, own, of_smaller=True) > _SAME).any(0)
        yield found.select(found.logit > _HOPELESS)
        fruitless = len(batch) - 1 - int(is_new.nonzero().max()) if is_new.any() else fruitless + len(batch)
        if fruitless >= patience:
            return
        tried, objects = torch.cat([tried, batch]), torch.cat([objects, ends[is_new]])
        boxes = torch.cat([boxes, own[is_new]])
