"""The model that users hold."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from torchaam.backends import backend_for
from torchaam.backends.runner import Runner
from torchaam.errors import InputError
from torchaam.inference import detection, search
from torchaam.inference.arguments import Request, checked_drag, checked_request
from torchaam.inference.fit import Fit
from torchaam.inference.fitting import fit_objects
from torchaam.inference.host import MOST_OBJECTS, HostCopy, handed_back, is_small
from torchaam.inference.single import fit_single
from torchaam.model import pins
from torchaam.model.cascade import Result, joined
from torchaam.model.confidence import OK
from torchaam.model.file import checkpoint
from torchaam.model.trained import TrainedModel
from torchaam.ops.devices import resolve_device, upload
from torchaam.ops.precision import full_precision

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AAM(TrainedModel):
    """A trained model, which fits objects in images."""

    is_auto = False  # whether device=auto put it on a GPU; small calls then run on the CPU

    def __repr__(self) -> str:
        return f"AAM({len(self.names)} landmarks, {len(self.cascade.stages)} stages, on {self.device})"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {
            "_runner": None,
            "_host": None,
        }  # a copy's must follow its own tensors

    def save(self, path: str | os.PathLike[str]) -> None:
        checkpoint.write(self, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str | torch.device = "auto",
        *,
        features: nn.Module | Sequence[nn.Module] = (),
    ) -> Self:
        """Open a saved model.

        Args:
            features: if it was trained with modules of your own, such a module, or one for each stage that
                has one. The file holds their weights, but never code.
        """
        target = resolve_device(device)
        aam = checkpoint.read(path, cls, [features] if isinstance(features, nn.Module) else features)
        aam.is_auto = device == "auto" and target.type != "cpu"
        return aam.to(target)

    def fit(
        self,
        images: Any,
        boxes: Any = None,
        points: Any = None,
        *,
        image_index: Any = None,
        pinned: Any = None,
        skip_unreadable: bool = False,
    ) -> Fit:
        """Fit objects from their boxes, from points, or with neither from wherever they are found.

        Args:
            images: arrays, tensors, PIL images or paths, of any sizes; one alone; or one batched tensor.
            boxes: (N, 4) of left, top, right, bottom.
            points: (N, P, 2) to start from. Those that are NaN are guessed from the others.
            image_index: (N,), the image of each object, where objects share images.
            pinned: landmarks to hold still: indices or a mask into `points`, or (N, P, 2) with NaN for free.
            skip_unreadable: give a bad image a row of NaN, named in `Fit.problems`, rather than an error.
        """
        if self.is_auto and is_small(images, boxes, points) and (host := self.for_small_calls()) is not self:
            options = {"image_index": image_index, "pinned": pinned, "skip_unreadable": skip_unreadable}
            return handed_back(host.fit(images, boxes, points, **options), self)
        if (boxes is None) != (points is None) and image_index is pinned is None and not skip_unreadable:
            single = fit_single(self, self._unchanged_runner(), images, boxes, points)
            if single is not None:
                return single
        runner = self._current_runner()
        request = checked_request(len(self.names), images, boxes, points, image_index, pinned)
        has_starts = request.boxes is not None or request.points is not None
        with full_precision(runner.device):
            parts = (
                _from_starts(runner, request)
                if has_starts
                else search.fit_found(runner, self.detector, request)
            )
            result, problems = self._joined(parts)
        if problems and not skip_unreadable:
            raise InputError("\n".join(dict.fromkeys(problems.values())))
        return self._finished(result, request, problems)

    def follow(self, points: Any, pinned: Any, expected_error: Any = None) -> Tensor:
        """(N, P, 2): the points on their pins, and the others moved along. No image is read, so it is quick.

        Args:
            points: (N, P, 2) as they were fitted, before any was moved.
            pinned: (N, P, 2), NaN for the free landmarks.
            expected_error: (N, P) of that fit; doubtful landmarks then move further than sure ones.
        """
        given = checked_drag(len(self.names), points, pinned, expected_error)
        aam = self.for_small_calls() if len(given[0]) <= MOST_OBJECTS else self
        with full_precision(aam.device):
            moved = pins.follow(aam.cascade.error_covariance, *(upload(each, aam.device) for each in given))
        return upload(moved, self.device)

    def detect(self, image: Any, *, min_size: float | None = None, candidates: int = 200) -> Fit:
        """Every object in one image whose fit is `ok`, the most confident first.

        Args:
            min_size: in pixels; by default a sixteenth of the image's longer side.
            candidates: a part of the image is given up after so many windows in a row show nothing new.
        """
        if candidates < 1 or (min_size is not None and not min_size > 0):
            raise InputError("min_size and candidates must be positive")
        if is_small(image) and (host := self.for_small_calls()) is not self:
            return handed_back(host.detect(image, min_size=min_size, candidates=candidates), self)
        runner = self._current_runner()
        with full_precision(runner.device):
            request = detection.candidates(runner, self.detector, image, min_size, candidates)
            result, _ = self._joined(_from_starts(runner, request))
        result = result.select(result.logit.sigmoid() >= OK)
        result = result.select(upload(detection.distinct(result), runner.device))
        return self._finished(result, Request([image] * len(result.logit)), {})

    def plot(self) -> "Figure":
        """The first modes: of shape above, of texture below."""
        from torchaam.model.modes import mode_panels
        from torchaam.viz.sheets import panel_sheet  # matplotlib is slow to import

        return panel_sheet(list(mode_panels(self).values()), 1.75)

    def for_small_calls(self) -> Self:
        """The model itself or, if device=auto put it on a GPU, an up-to-date copy on the CPU."""
        if not self.is_auto or self.cascade.templates.is_cpu:
            return self
        host = vars(self).get("_host")
        if host is None or not host.is_current():
            host = vars(self)["_host"] = HostCopy(self)
        return host.model or self

    def _current_runner(self) -> Runner:
        runner = self._unchanged_runner()
        return runner if runner.backend is backend_for(runner.device) else self._new_runner()

    def _unchanged_runner(self) -> Runner:
        """The back end is not chosen again, which would add a tenth to a single fit."""
        runner = vars(self).get("_runner")
        return runner if runner is not None and runner.is_current() else self._new_runner()

    def _new_runner(self) -> Runner:
        runner = vars(self)["_runner"] = Runner(self.cascade, backend_for(self.device))
        return runner

    def _joined(self, parts: Iterable[tuple[Result, dict[int, str]]]) -> tuple[Result, dict[int, str]]:
        results, done = [], 0
        problems: dict[int, str] = {}
        for result, unread in parts:
            results.append(result)
            problems |= {done + row: problem for row, problem in unread.items()}
            done += len(result.logit)
        if results:
            return joined(results), problems
        steps = self.shape.mean.new_zeros(0, 1 + len(self.cascade.stages), len(self.names), 2)
        return Result(steps, steps[:, 0, 0, 0], *steps[:, 0].unbind(2)), {}

    def _finished(self, result: Result, request: Request, problems: dict[int, str]) -> Fit:
        steps, logit, error, likelihood = result
        if request.pinned is not None:  # exactly, whatever was rounded on the way
            pinned = upload(request.pinned, self.device)
            steps[:, -1] = torch.where(pinned.isnan(), steps[:, -1], pinned)
            is_free = pinned[..., 0].isnan()
            error, likelihood = error * is_free, torch.where(is_free, likelihood, 1.0)
        if problems:
            rows = list(problems)
            steps[rows], logit[rows], error[rows], likelihood[rows] = torch.nan, -torch.inf, torch.nan, 0
        points = steps[:, -1].contiguous()
        return Fit(points, logit.sigmoid(), error, likelihood, steps, request.images, self, problems)


def _from_starts(runner: Runner, request: Request) -> list[tuple[Result, dict[int, str]]]:
    return [fit_objects(runner, request)] if len(request.images) else []
