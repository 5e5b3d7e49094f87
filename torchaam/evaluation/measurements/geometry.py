"""The kinds of measurement. Each takes `points` (N, K, 2), with y down, and gives (N,).

Where a line has no length, and so no direction, the result is NaN.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

LENGTH, AREA, DEGREES, RATIO = "length", "area", "deg", "ratio"


def path_length(points: Tensor) -> Tensor:
    return points.diff(dim=1).norm(dim=2).sum(1)


def signed_distance(points: Tensor) -> Tensor:
    """Of the first point from the line through the other two; positive on its left, as seen in the image."""
    return _cross(points[:, 0] - points[:, 1], _last_line(points))


def projection(points: Tensor) -> Tensor:
    """How far the step from the first point to the second goes along the line through the last two."""
    return ((points[:, 1] - points[:, 0]) * _last_line(points)).sum(1)


def signed_angle(points: Tensor) -> Tensor:
    """The clockwise turn from the line through the first two points to that through the last two."""
    first, second = _last_line(points[:, :2]), _last_line(points)
    return torch.atan2(_cross(first, second), (first * second).sum(1)).rad2deg()


def direction(points: Tensor) -> Tensor:
    """From the image's x axis; clockwise is positive."""
    x, y = _last_line(points).T
    return torch.atan2(y, x).rad2deg()


def signed_area(points: Tensor) -> Tensor:
    return _cross(points, points.roll(-1, 1)).sum(1) / 2


def side(points: Tensor, of: Tensor) -> Tensor:
    """1 where `of` (N, 2) lies right of the line through the last two points, else -1."""
    across = _cross(_last_line(points), of - points[:, -2]).detach()
    return across / across.abs()


def wrapped(degrees: Tensor) -> Tensor:
    """The same directions, from -180 to 180."""
    return 180 - (180 - degrees) % 360


def _unsigned(signed: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def measure(points: Tensor) -> Tensor:
        value = signed(points)
        return value.where(value >= 0, -value)  # `abs` has no slope at 0, where no error would be expected

    return measure


def _last_line(points: Tensor) -> Tensor:  # (N, 2) of length 1
    step = points[:, -1] - points[:, -2]
    return step / step.norm(dim=1, keepdim=True)


def _cross(first: Tensor, second: Tensor) -> Tensor:  # (..., 2) each
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


class Form(NamedTuple):
    """One way to write a kind of measurement."""

    example: str
    pattern: str  # a regular expression of what is listed: p for a point, L for a line
    measure: Callable[[Tensor], Tensor]
    unit: str
    is_circular: bool = False  # 180 and -180 are the same
    has_side: bool = False  # `side` can set its sign


def _angle_forms(measure: Callable[[Tensor], Tensor], is_signed: bool) -> list[Form]:
    def at_vertex(points: Tensor) -> Tensor:
        return measure(points[:, [1, 0, 1, 2]])

    return [
        Form("[a, vertex, b]", "ppp", at_vertex, DEGREES, is_signed, is_signed),
        Form("[[a, b], [c, d]]", "LL", measure, DEGREES, is_signed, is_signed),
    ]


FORMS = {
    "distance": [
        Form("[a, b]", "pp+", path_length, LENGTH),
        Form("[point, [a, b]]", "pL", _unsigned(signed_distance), LENGTH),
    ],
    "signed_distance": [Form("[point, [a, b]]", "pL", signed_distance, LENGTH, has_side=True)],
    "projection": [Form("[[a, b], [c, d]]", "LL", projection, LENGTH)],
    "angle": _angle_forms(_unsigned(signed_angle), False),
    "signed_angle": _angle_forms(signed_angle, True),
    "direction": [Form("[a, b]", "pp", direction, DEGREES, is_circular=True)],
    "area": [Form("[a, b, c, ...]", "ppp+", _unsigned(signed_area), AREA)],
}
# Of the values of other measurements, which have one unit.
COMBINATIONS: dict[str, Callable[..., Tensor]] = {
    "ratio": torch.div,
    "difference": torch.sub,
    "sum": lambda *values: torch.stack(values).sum(0),
}
