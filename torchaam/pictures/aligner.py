"""Objects' images, brought into the frame of their mean shape."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchaam.data.arrays import as_numbers
from torchaam.data.dataset import Dataset
from torchaam.errors import InputError
from torchaam.inference.crops import same_image
from torchaam.inference.fit import Fit
from torchaam.ops.threads import parallel, spans
from torchaam.pictures.averaging import RunningMean
from torchaam.pictures.filling import FILLS, filled, within_hull
from torchaam.pictures.frame import are_mirrored, frame_of, matrices_of, mean_shape, with_gaps_of
from torchaam.pictures.picture import Picture, without_grey_channel
from torchaam.pictures.resampling import Resampled, Source, decode, decoder_shrink, resample
from torchaam.pictures.warps import DrawnMesh, Mesh, Warp

_WIDEST_MARGIN = 10  # object sizes
_PIXELS_AT_ONCE = 2**26  # of the pictures that are made side by side: 0.5 GB in 16-bit colour
Result = TypeVar("Result")


class Aligner:
    """Makes pictures of a `Fit`'s or a `Dataset`'s objects, all of one size and with one mean shape.

    Args:
        mean: (P, 2), the shape to align to. By default a fit's model's, or else the objects' own mean.
        size: the pictures' longer side, or their width and height. By default the objects keep their
            resolution: the median one is neither shrunk nor enlarged.
        margin: around the mean shape, in object sizes.
        fill: what is shown beyond an image's edge: "black", "white", or that "edge" repeated.
        background: false fills all that lies outside the landmarks' hull as well.
        reflect: turn mirror images over, such as left wings among right ones.
        keep_doubtful: count fits that are not `ok` among the `rows`.

    Attributes:
        size: the pictures' width and height.
        mean: (P, 2), in the pictures' pixels.
        rows: the objects that can be used. `left_out` says by row why the others cannot.
        points: (N, P, 2), each object's landmarks in its aligned picture.
        matrices: (N, 2, 3), from (x, y, 1) in an aligned picture to its image.
        steps: (N,) pixels of each image to one of its picture.
        mirrored: (N,), the objects that are reflected.
    """

    def __init__(
        self,
        objects: Fit | Dataset,
        mean: Any = None,
        *,
        size: int | Sequence[int] | None = None,
        margin: float = 0.25,
        fill: str = "black",
        background: bool = True,
        reflect: bool = True,
        keep_doubtful: bool = False,
    ) -> None:
        if not isinstance(objects, Fit | Dataset):
            raise InputError("objects must be a Fit or a Dataset; Dataset.from_arrays makes one from arrays")
        check_options(size, margin, fill, background)
        points = objects.points.detach().cpu().double()
        if mean is None and isinstance(objects, Fit) and objects.model is not None:
            mean = objects.model.shape.mean
        if mean is not None:
            mean = _checked_mean(mean, points.shape[1])
        self._images, self._fill, self._background = objects.images, fill, background
        self._unusable = _unusable(objects, points if mean is None else with_gaps_of(points, mean))
        self.left_out = ({} if keep_doubtful else _doubtful(objects)) | self._unusable
        self.rows = [row for row in range(len(points)) if row not in self.left_out]
        if not self.rows:
            reasons = "".join(f"; {reason}" for reason in list(dict.fromkeys(self.left_out.values()))[:3])
            raise InputError(f"none of the {len(points)} objects can be used{reasons}")
        self.mirrored = torch.zeros(len(points), dtype=torch.bool)
        if reflect:
            self.mirrored[self.rows] = are_mirrored(points[self.rows], mean)
        mean = mean_shape(points[self.rows], self.mirrored[self.rows]) if mean is None else mean
        self._frame = frame_of(mean, points[self.rows], self.mirrored[self.rows], size, margin)
        self.size, self.mean = self._frame.size[::-1], self._frame.mean.float()
        self.matrices = torch.from_numpy(matrices_of(self._frame.mean, points, self.mirrored))
        linear = self.matrices[..., :2]
        self.steps = linear[..., 0].norm(dim=1)
        self._points = (points - self.matrices[:, None, :, 2]) @ linear / self.steps[:, None, None] ** 2
        self.points = self._points.float()
        self._decoded: tuple[Any, Source] | None = None

    def __repr__(self) -> str:
        return "Aligner({} objects, {}x{} pixels)".format(len(self.rows), *self.size)

    def align(self, row: int) -> Picture:
        """The object shifted, turned and scaled onto the mean, and so with its own shape."""
        row = self._checked(row)
        return self._finished(self._read(row, Warp.identity(self._frame.size)), self._points[row])

    def warp(self, row: int) -> Picture:
        """The object with every landmark on the mean's, and so free of its own shape."""
        row = self._checked(row)
        shape = with_gaps_of(self._frame.mean, self._points[row])
        return self._finished(self._warped(self._mean_mesh, self._frame.mean, row), shape)

    def average(
        self,
        rows: Sequence[int] | None = None,
        *,
        own_shape: bool = True,
        problems: dict[int, str] | None = None,
        progress: Callable[[str, int, int], object] | None = None,
    ) -> Picture:
        """The mean of the objects' warped images. Each counts only where it has pixels.

        Args:
            rows: by default all `rows`.
            own_shape: give the average the mean shape of these objects; false gives it the frame's.
            problems: with a dict, an unreadable image is left out and named there, and is no error.
            progress: called with a step's name, the objects done and the objects in all.
        """
        rows = self.rows if rows is None else [self._checked(row) for row in _indices(rows)]
        shape = self._points[rows].nanmean(0) if own_shape else self._frame.mean
        work, mean, errors = partial(self._warped, self._drawn(shape), shape), RunningMean(), []
        for done, (row, warped) in enumerate(self.each(work, rows), 1):
            if not isinstance(warped, InputError):
                image = self._images[row]
                mean.add(
                    warped, os.fspath(image) if isinstance(image, str | os.PathLike) else f"object {row}"
                )
            elif problems is None:
                raise warped
            else:
                problems[row] = str(warped)
                errors.append(warped)
            if progress is not None:
                progress("averaging", done, len(rows))
        if len(errors) == len(rows):
            raise errors[0]
        return self._finished(mean.result(), shape)

    def each(
        self, work: Callable[[int], Result], rows: Sequence[int]
    ) -> Iterator[tuple[int, Result | InputError]]:
        """Each row with `work(row)`, or with its error, in order and on as many threads as memory allows."""

        def attempt(row: int) -> Result | InputError:
            try:
                return work(row)
            except InputError as error:
                return error.with_traceback(None)

        for at in spans(len(rows), _PIXELS_AT_ONCE // (self.size[0] * self.size[1])):
            yield from zip(rows[at], parallel(attempt, rows[at]))

    @cached_property
    def _mean_mesh(self) -> DrawnMesh:
        return self._drawn(self._frame.mean)

    def _drawn(self, shape: Tensor) -> DrawnMesh:  # (P, 2)
        return Mesh.of(shape[None].numpy(), self._frame.size).drawn(shape.numpy())

    def _warped(self, mesh: DrawnMesh, shape: Tensor, row: int) -> Resampled:
        """An object that lacks some landmarks of `shape` (P, 2) gets triangles between the others."""
        own = self._points[row]
        if own[mesh.mesh.landmarks].isnan().any():
            mesh = self._drawn(with_gaps_of(shape, own))
        return self._read(row, mesh.warp_from(own.numpy()))

    def _read(self, row: int, warp: Warp) -> Resampled:
        """`resample` through a `warp` into the aligned picture. Neighbours in one image decode it once."""
        image, step, decoded = self._images[row], float(self.steps[row]), self._decoded
        shrink = decoder_shrink(image, step)
        if decoded is None or not same_image(decoded[0], image) or decoded[1].shrink != shrink:
            decoded = self._decoded = image, decode(image, shrink)
        return resample(decoded[1], warp.followed_by(self.matrices[row].numpy()), step)

    def _finished(self, image: Resampled, shape: Tensor) -> Picture:  # (P, 2)
        image = image if self._background else within_hull(image, shape.numpy())
        return Picture(without_grey_channel(filled(image, self._fill)), shape.float())

    def _checked(self, row: Any) -> int:
        count = len(self._points)
        if np.asarray(row).dtype.kind not in "iu" or np.ndim(row) or not -count <= row < count:
            raise InputError(f"{row} is not the index of one of the {count} objects")
        if reason := self._unusable.get(int(row) % count):
            raise InputError(f"object {row}: {reason}")
        return int(row) % count


def check_options(size: Any, margin: Any, fill: Any, background: bool) -> None:
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else [size]
    if size is not None and not all(isinstance(side, Integral) and int(side) >= 2 for side in sides):
        raise InputError(f"size={size} must be the longer side, or [width,height], in whole pixels from 2 up")
    if not (isinstance(margin, Real) and 0 <= float(margin) <= _WIDEST_MARGIN):
        raise InputError(f"margin={margin} must be a number from 0 to {_WIDEST_MARGIN}")
    if fill not in FILLS:
        raise InputError(f"fill={fill} must be one of {', '.join(FILLS)}")
    if fill == "edge" and not background:
        raise InputError("background=false needs fill=black or fill=white")


def _indices(rows: Any) -> list[Any]:
    """From indices or a mask."""
    rows = np.asarray(rows.cpu() if isinstance(rows, Tensor) else list(rows))
    indices = (np.flatnonzero(rows) if rows.dtype == bool else rows).tolist()
    if not indices:
        raise InputError("an average takes at least one object")
    return indices


def _checked_mean(mean: Any, landmarks: int) -> Tensor:
    shape = torch.from_numpy(as_numbers("mean", mean)).double()
    if shape.shape != (landmarks, 2) or not _has_pose(shape[None]):
        raise InputError(f"mean must be ({landmarks}, 2), with finite points in more than one place")
    return shape


def _has_pose(points: Tensor) -> Tensor:  # (N, P, 2) -> (N,)
    spread = (points - points.nanmean(1, keepdim=True)).abs().nansum((1, 2))
    return (spread > 0) & ~points.isinf().any((1, 2))


def _unusable(objects: Fit | Dataset, points: Tensor) -> dict[int, str]:  # (N, P, 2)
    reasons = dict.fromkeys((~_has_pose(points)).nonzero()[:, 0].tolist(), "too few landmarks to align")
    return reasons | (objects.problems if isinstance(objects, Fit) else {})


def _doubtful(objects: Fit | Dataset) -> dict[int, str]:
    rows = (~objects.ok).nonzero()[:, 0].tolist() if isinstance(objects, Fit) else []
    return dict.fromkeys(rows, "the fit is not ok")
