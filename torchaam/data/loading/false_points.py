"""Coordinates that are no labels: placeholders for missing points, and shapes that are off their objects."""

from collections.abc import Iterable, Mapping

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats.marks import like_placeholders
from torchaam.data.formats.record import Record
from torchaam.data.images import Header
from torchaam.data.paths import some
from torchaam.data.placeholders import find_placeholders

_AS_WRITTEN = "placeholders=false takes all coordinates as they stand"
# Of an image's sides. At 20 or more pixels per millimetre, coordinates in millimetres stay this near to 0,0.
_CORNER = 0.05


def blank_placeholders(records: list[Record], origin: float, any_unit: bool, findings: Findings) -> None:
    """With `any_unit`, the points need not be pixels of an image."""
    for group in _by_landmarks(records):
        points = np.array([record.points for record in group])
        doubtful = like_placeholders(points, origin)
        if any_unit:
            doubtful &= ~_shared_origin(points, doubtful)
        missing = np.logical_or(*find_placeholders(points, doubtful))
        total = missing.sum()
        for row in np.flatnonzero(missing.any(axis=1)):
            record = group[row]
            if record.vouched and total == 1 and not record.points[missing[row]].any():
                findings.note("a point at 0,0 is kept, since the file calls it visible", record.source)
                continue
            for x in dict.fromkeys(record.points[missing[row], 0].tolist()):
                findings.note(
                    f"points at {x:zg},{x:zg} are taken as not labelled; {_AS_WRITTEN}", record.source
                )
            record.points = np.where(missing[row, :, None], np.nan, record.points)


def _shared_origin(points: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """(N, P): the landmark that all shapes (N, P, 2) were moved to have at 0,0, as Bookstein's are.

    Such shapes are told from pixels by having negative coordinates, or none above 1.
    """
    at_zero, others = ~points.any(axis=2), np.where(doubtful[..., None], np.nan, points)
    is_moved = (others < 0).any(axis=(1, 2)) | ~(others > 1).any(axis=(1, 2))
    shared = (at_zero | np.isnan(points[..., 0])).all(axis=0) & at_zero.any(axis=0)
    is_origin = shared.sum() == 1 and 2 * is_moved.sum() > len(points)
    return at_zero & shared & is_origin


def check_not_shifted(records: list[Record], findings: Findings) -> None:
    """Some exporters flip an axis about each object's own extreme, which loses its place in the image."""
    lowest = np.array([_lowest(record) for record in records]).reshape(-1, 2)
    labelled = int(np.isfinite(lowest[:, 0]).sum())
    is_y_up = any(record.y_axis == "up" for record in records)  # .tps, or made from it
    for axis, values in zip("xy", lowest.T):
        sources = [records[row].source for row in np.flatnonzero(values == 0)]
        if is_y_up and len(sources) > max(1, labelled / 2):
            findings.problems.append(
                f"{some(sources, 2)}: the lowest {axis} of each is exactly 0, so they were shifted off their "
                "objects. Export them without the shift: in StereoMorph's writeLMToTPS set flip.x=FALSE and "
                f"flip.y=FALSE, then load with y_axis=down. If they are right, {_AS_WRITTEN}"
            )
        elif is_y_up or len(sources) == labelled > 2:
            for source in sources:
                findings.note(f"its lowest {axis} is exactly 0, as if it was shifted off its object", source)


def _lowest(record: Record) -> np.ndarray:
    """(2,): the least x and y of the points and curves; infinite if there are none."""
    points, curves = record.points, record.extras.curves
    return np.fmin.reduce(points if curves is None else np.concatenate([points, curves]), initial=np.inf)


def blank_flipped_placeholders(
    records: list[Record], headers: Mapping[str, Header], findings: Findings
) -> None:
    """A converter that flips y makes 0,0 into 0 and the image's height. `records` are in pixels by now."""
    for group in _by_landmarks(record for record in records if not record.literal):
        points = np.array([record.points for record in group])
        corners = np.array([(0, 0 if r.y_axis == "up" else headers[r.image].upright[0]) for r in group])
        missing, _ = find_placeholders(points, (points == corners[:, None]).all(axis=2))
        for row in np.flatnonzero(missing.any(axis=1)):
            what = f"points in the image's left corner are taken as not labelled; {_AS_WRITTEN}"
            findings.note(what, group[row].source)
            group[row].points = np.where(missing[row, :, None], np.nan, points[row])


def check_not_scaled(records: list[Record], headers: Mapping[str, Header], findings: Findings) -> None:
    """A .tps that was saved after scaling is in millimetres. `records` are in the upright image by now."""

    def is_in_corner(record: Record) -> bool:
        height, width = headers[record.image].upright
        from_origin = np.abs(record.points - (0, height)) / (width, height)
        return record.y_axis == "up" and not (from_origin > _CORNER).any()

    if len(records) > 2 and all(map(is_in_corner, records)):
        findings.problems.append(
            f"{some([record.source for record in records], 2)}: all points crowd into the corner at 0,0, so "
            f"they are not in pixels. Export them without scaling. If they are right, {_AS_WRITTEN}"
        )


def _by_landmarks(records: Iterable[Record]) -> list[list[Record]]:
    alike: dict[tuple[int, tuple[str, ...]], list[Record]] = {}
    for record in records:
        alike.setdefault((len(record.points), tuple(record.names or ())), []).append(record)
    return list(alike.values())
