"""Where to start in a box, and how far off that start will be."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchaam.model.shape import ShapeModel
from torchaam.ops.boxes import box_aspects, box_centres, box_sizes, tight_boxes
from torchaam.ops.similarity import angle_of, rotation, transform, turn
from torchaam.training.config import ModelConfig

ANGLE_STEP = math.radians(45)  # between starts, where one cannot cover the range
_ONE_START = math.radians(35)  # either way, that a cascade corrects from one start (tuned)
# Objects that lie this far turned have no way up, like an animal seen from above: they may face anywhere.
_FREE = 1.5 * ANGLE_STEP


@dataclass(frozen=True)
class BoxInitialiser:
    """How the mean shape is placed in a box, and how much boxes vary."""

    angles: Tensor  # (K,) of the starts
    tight: Tensor  # (K, 4): their poses in a tight box of size 1 at the origin
    convention: Tensor  # (4,): the tight box as it lies in a box of the user's detector
    shift: float  # standard deviations of the training boxes, in sizes,
    scale: float  # in log size,
    turn: float  # and in radians
    aspects: Tensor | None  # (2, 2) of the usual tight and user's box, if a box's aspect tells the object's

    def templates(self, mean: Tensor) -> Tensor:  # (P, 2)
        """(K, P, 2) starts in the user's kind of box."""
        return transform(transform(mean, self.tight), self.convention)


def learn_initialiser(
    shape: ShapeModel,
    points: Tensor,  # (N, P, 2)
    boxes: Tensor | None,  # (N, 4), from the user's detector
    config: ModelConfig,
) -> BoxInitialiser:
    own = angle_of(shape.pose(points))
    wanted = math.radians(config.rotation)
    seen = own.abs().quantile(0.95, interpolation="higher").item()
    reach = max(wanted, math.pi if seen > _FREE else seen)
    each_way = math.ceil(reach / ANGLE_STEP - 0.5) if reach > _ONE_START else 0
    angles = torch.arange(-min(each_way, 3), min(each_way, 4) + 1) * ANGLE_STEP
    some = slice(None, None, max(1, len(points) // 1000))
    poses = []
    for angle in angles:
        turned = turn(points[some], rotation(angle - own[some])) if each_way else points[some]
        box = tight_boxes(turned)
        poses.append(shape.pose((turned - box_centres(box)[:, None]) / box_sizes(box)[:, None, None]).mean(0))
    convention, shift, scale = torch.tensor([1.0, 0, 0, 0]), config.shift, config.scale
    aspects = box_aspects(tight_boxes(points)).expand(2, -1, -1)
    if boxes is not None and (has_box := boxes.isfinite().all(1)).any():
        boxes, tight = boxes[has_box], tight_boxes(points[has_box])
        aspects = box_aspects(torch.stack([tight, boxes]))
        offsets = (box_centres(tight) - box_centres(boxes)) / box_sizes(boxes)[:, None]
        ratios = (box_sizes(tight) / box_sizes(boxes)).log()
        convention = torch.cat([ratios.median().exp()[None], convention[1:2], offsets.median(0).values])
        # Twice the median deviation is 1.35 standard deviations, and a few outliers do not move it.
        shift = max(shift, 2 * ((offsets - convention[2:]).abs().median() / convention[0]).item())
        scale = max(scale, 2 * (ratios - ratios.median()).abs().median().item())
    # Only a deep model's crop follows a box's aspect. That of a square box or a turned object is no guide.
    ratios = (aspects[..., 0] / aspects[..., 1]).log()
    follows = config.backbones and not each_way and ratios.shape[1] > 1 and ratios.corrcoef()[0, 1] > 0.5
    spread = ANGLE_STEP / 5 if each_way else wanted / 2
    return BoxInitialiser(
        angles, torch.stack(poses), convention, shift, scale, spread, aspects.mean(1) if follows else None
    )


def jitters(count: int) -> Tensor:
    """(count, 4) small poses: none at all, then a spiral of shifts with changes of size and angle."""
    index = torch.arange(count)
    moved = (index > 0).float()
    golden = index * math.pi * (3 - 5**0.5)
    scaled = rotation(0.15 * moved * (2 * golden).sin()) * (0.1 * moved * (3 * golden).cos()).exp()[:, None]
    return torch.cat([scaled, 0.06 * moved[:, None] * rotation(golden)], 1)
