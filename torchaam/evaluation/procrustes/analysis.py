"""From landmarks to shape variables."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.data.arrays import as_numbers
from torchaam.data.dataset import Dataset
from torchaam.data.formats.curves import Slider, given_curves, moved_curves, sliders_of, steps_of
from torchaam.data.formats.record import Extras, numbered
from torchaam.data.scales import checked_spacing, dicom_spacings, in_square_pixels, with_spacing
from torchaam.data.shapes import MIN_LANDMARKS, count_problem
from torchaam.errors import InputError
from torchaam.evaluation.procrustes import relaxation
from torchaam.evaluation.procrustes.outliers import find_outliers
from torchaam.evaluation.procrustes.result import Procrustes
from torchaam.evaluation.procrustes.splines import Spline
from torchaam.evaluation.procrustes.superimposition import Specimens, normalised, turned_onto
from torchaam.inference.fit import Fit
from torchaam.ops.pca import principal_components

Progress = Callable[[str, int, int | None], None]
DOUBTFUL, INCOMPLETE, COLLAPSED, OUTLIER = "doubtful fit", "too many missing points", "no shape", "outlier"
_LEAST_SPECIMENS = 2
# Each round slides along new tangents, and so strays a little further from the curve.
_ROUNDS = 3


def procrustes(
    specimens: Dataset | Fit | Any,
    *,
    groups: Sequence[Any] | None = None,
    scale: Any = None,
    curves: Any = None,
    slide: bool = False,
    estimate: float = 0.2,
    reflect: bool = True,
    keep_doubtful: bool = False,
    keep_outliers: bool = True,
    progress: Progress = lambda *_: None,
) -> Procrustes:
    """Superimpose the specimens, and find their principal components and their outliers.

    Args:
        specimens: a dataset, a fit, or points (N, P, 2) with NaN where one is missing.
        groups: a name for each specimen, such as its species, in place of the dataset's.
        scale: millimetres per pixel, in place of the dataset's: one number, (N,), or (N, 2) for x and y.
        curves: for each, its landmarks from end to end, in place of the dataset's or the model's.
        slide: let the semilandmarks slide along their curves, to the least bending energy.
        estimate: the largest share of a specimen's points that may be missing, and is then estimated.
        reflect: mirror the specimens that are mirror images of the others.
        keep_doubtful: use the fits that are not ok, too.
        keep_outliers: if false, the analysis is done again without its outliers.
        progress: called with what is going on, steps done and steps in all.
    """
    data = _as_dataset(specimens, groups, scale, curves)
    if not 0 <= estimate <= 1:
        raise InputError(f"estimate={estimate} must be a share of the landmarks, from 0 to 1")
    if slide and not sliders_of(data.curves):
        raise InputError(
            "there are no curves to slide along; name their points by data.sliders=, or curves= in Python"
        )
    points = _complex_points(data)
    reasons = _reasons(points, data.per_object("extras"), estimate, keep_doubtful)
    mirrored = None if reflect else torch.zeros(len(data), dtype=torch.bool)
    result = _analysis(data, points, reasons, slide, mirrored, progress)
    if keep_outliers or not result.outlier.any():
        return result
    reasons = [OUTLIER if is_outlier else each for each, is_outlier in zip(reasons, result.outlier.tolist())]
    again = _analysis(data, points, reasons, slide, result.mirrored, progress)
    # They stay the outliers: a further search would find new ones among the rest without end.
    found = {name: getattr(result, name) for name in ("distance", "farthest", "outlier", "mirrored")}
    return replace(again, **found)


def _as_dataset(specimens: Any, groups: Sequence[Any] | None, scale: Any, curves: Any) -> Dataset:
    if isinstance(specimens, Dataset):
        data = specimens
    else:
        data = _of_fit(specimens) if isinstance(specimens, Fit) else _of_points(specimens)
    if groups is not None:
        if isinstance(groups, str) or len(groups) != len(data):
            raise InputError(f"groups must hold a name for each of {len(data)} specimens")
        data = replace(data, groups=[str(each.item() if hasattr(each, "item") else each) for each in groups])
    if scale is not None:
        data = with_spacing(data, checked_spacing(scale, len(data)))
    if curves is not None:
        along = given_curves(curves, data.names)
        data = replace(data, curves=along, lines=data.lines or list(map(list, steps_of(along))))
    return data


def _of_points(given: Any) -> Dataset:
    points = as_numbers("points", given, float)
    if points.ndim != 3 or points.shape[2] != 2:
        raise InputError(f"specimens must be a dataset, a fit or points (N, P, 2), not {points.shape}")
    if problem := count_problem(points.shape[1]):
        raise InputError(f"points has {problem}")
    return Dataset(
        list(map(Path, numbered(len(points)))), torch.from_numpy(points), numbered(points.shape[1])
    )


def _of_fit(fit: Fit) -> Dataset:
    paths = [Path(each if isinstance(each, str | Path) else str(row)) for row, each in enumerate(fit.images)]
    names = fit.model.names if fit.model else numbered(fit.points.shape[1])  # a pickled fit has no model
    data = Dataset(
        paths,
        fit.points,
        names,
        pixels=list(fit.images),
        extras=[Extras(doubtful=not ok) for ok in fit.ok.tolist()],
        lines=fit.lines,
        curves=fit.model.curves if fit.model else [],
    )
    return with_spacing(data, dicom_spacings(fit.images))


def _complex_points(data: Dataset) -> Tensor:
    """(N, P) in square pixels, with NaN for a point that lacks either coordinate."""
    given = data.points.detach().cpu().double()
    given = given if data.pixel_size is None else in_square_pixels(given, data.pixel_size.cpu().double())
    points = torch.complex(*given.unbind(2))
    return points.masked_fill_(~points.isfinite(), torch.nan)


def _reasons(points: Tensor, extras: list[Extras] | None, estimate: float, keep_doubtful: bool) -> list[str]:
    """Per specimen of `points` (N, P), why it is left out, or ""."""
    present = ~points.isnan()
    counts = present.sum(1)
    first = points.gather(1, present.int().argmax(1, keepdim=True))
    reasons = np.full(len(points), "", object)
    if extras and not keep_doubtful:
        reasons[[each.doubtful for each in extras]] = DOUBTFUL
    landmarks = present[reasons == ""].any(0).sum()  # one that no specimen has is not held against any
    reasons[(reasons == "") & (landmarks - counts > estimate * landmarks + 1e-6).numpy()] = INCOMPLETE
    reasons[((counts < MIN_LANDMARKS) | ((points == first) | ~present).all(1)).numpy()] = COLLAPSED
    return reasons.tolist()


class _Aligned(NamedTuple):
    shapes: Tensor  # (N, P)
    mean: Tensor  # (P,)
    sizes: Tensor  # (N,)
    mirrored: Tensor  # (N,)


def _analysis(
    data: Dataset,
    points: Tensor,
    reasons: list[str],
    slide: bool,
    mirrored: Tensor | None,
    progress: Progress,
) -> Procrustes:
    """`mirrored` (N,) are the specimens to reflect. With None they are looked for."""
    rows = torch.tensor([not reason for reason in reasons], dtype=torch.bool)
    if rows.sum() < _LEAST_SPECIMENS:
        raise InputError(_too_few(reasons))
    columns = ~points.isnan()[rows].all(0)
    places = {landmark: place for place, landmark in enumerate(columns.nonzero()[:, 0].tolist())}
    sliders = sliders_of(moved_curves(data.curves, places)) if slide else []
    progress("Superimposing", 0, None)
    mirrored = None if mirrored is None else mirrored[rows]
    shapes, mean, sizes, mirrored = _aligned(Specimens(points[rows][:, columns]), sliders, mirrored, progress)

    progress("Principal components", 0, None)
    # Shapes of size 1 lie on a sphere, so they are projected onto the plane that touches it at the mean.
    tangent = torch.view_as_real(shapes - (shapes @ mean.conj()).real[:, None] * mean).flatten(1)
    tangent -= tangent.mean(0)
    components, variances = principal_components(tangent, 2 * len(mean) - 4)
    # The sign of a component is arbitrary. This one is the same on every machine.
    components *= components.gather(1, components.abs().argmax(1, keepdim=True)).sign()
    groups = data.groups and [group for group, reason in zip(data.groups, reasons) if not reason]
    distance, farthest, outlier = find_outliers(shapes, groups)
    return Procrustes(
        data,
        _spread(_spread(torch.view_as_real(shapes), columns, 1), rows),
        _spread(torch.view_as_real(mean), columns),
        _spread(sizes, rows),
        _spread(components.view(len(variances), len(mean), 2), columns, 1),
        variances,
        _spread(tangent @ components.T, rows),
        _spread(distance, rows),
        _spread(columns.nonzero()[farthest, 0], rows),
        _spread(outlier, rows),
        _spread(mirrored, rows),
        points.isnan() & rows[:, None] & columns,
        reasons,
        len(sliders),
    )


def _aligned(
    specimens: Specimens, sliders: list[Slider], mirrored: Tensor | None, progress: Progress
) -> _Aligned:
    specimens.reflect(specimens.mirror_images() if mirrored is None else mirrored)
    mean = specimens.mean()
    shapes, units = specimens.laid_over(mean)
    if not specimens.present.all():
        progress("Estimating missing points", 0, None)
        relaxation.estimate_missing(shapes, specimens.present, Spline(mean))
        mean = _mean_near(shapes, mean)
    shapes, sizes = normalised(shapes)
    for done in range(0, _ROUNDS * len(shapes), len(shapes)) if sliders else ():
        relaxation.slide(shapes, sliders, Spline(mean), _counting(progress, done, _ROUNDS * len(shapes)))
        mean = _mean_near(shapes, mean)
        shapes = turned_onto(normalised(shapes)[0], mean)
    return _Aligned(turned_onto(shapes, mean), mean, sizes * units, specimens.mirrored)


def _mean_near(shapes: Tensor, earlier: Tensor) -> Tensor:
    """(P,): the mean of `shapes` (N, P), turned as the `earlier` one is."""
    return turned_onto(Specimens(shapes).mean()[None], earlier)[0]


def _counting(progress: Progress, before: int, total: int) -> Callable[[int], None]:
    return lambda done: progress("Sliding", before + done, total)


def _spread(values: Tensor, kept: Tensor, axis: int = 0) -> Tensor:
    """`values` in the places that were `kept` along an axis. The others are NaN, or else 0."""
    if kept.all():
        return values
    shape = (*values.shape[:axis], len(kept), *values.shape[axis + 1 :])
    blank = values.new_full(shape, torch.nan if values.is_floating_point() else 0)
    return blank.index_copy_(axis, kept.nonzero()[:, 0], values)


def _too_few(reasons: list[str]) -> str:
    hints = {DOUBTFUL: " (keep_doubtful=true uses them)", INCOMPLETE: " (a higher estimate= fills them in)"}
    counts = Counter(filter(None, reasons))
    left_out = "".join(f"; {reason}: {count}{hints.get(reason, '')}" for reason, count in counts.items())
    return f"an analysis needs {_LEAST_SPECIMENS} specimens, but there are {reasons.count('')}{left_out}"
