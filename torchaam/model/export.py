"""Writing the cascade as ONNX."""

import copy
import json
import os
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torchaam.errors import InputError
from torchaam.extras import require_extra
from torchaam.files import atomic
from torchaam.model.cascade import Cascade
from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.part import is_stock
from torchaam.model.predictors import LinearPredictor
from torchaam.model.stage import Stage
from torchaam.model.trained import TrainedModel
from torchaam.ops.images import Images

if TYPE_CHECKING:
    from torchaam.model.tracing import Tracer

OUTPUTS = ["points", "confidence", "expected_error", "likelihood"]


def export_onnx(
    aam: TrainedModel,
    path: str | os.PathLike[str],
    dtype: torch.dtype = torch.uint8,
    likelihood: bool = False,
    colour: bool = False,
) -> None:
    """Write `aam.cascade` as one file, with free batch and image sizes.

    Inputs: `images`, grey (N, H, W) or with `colour` RGB (N, H, W, 3), of `dtype`, which is uint8 or float32;
    and `boxes`, float32 (N, 4).
    Outputs: `points` (N, P, 2), `confidence` (N,), `expected_error` and, if asked, `likelihood` (N, P).
    """
    tracer = checked_tracer(dtype)
    cascade = with_subroutines(aam.cascade, tracer)

    def fit(images: Tensor, boxes: Tensor) -> tuple[Tensor, ...]:
        return cascade(images.movedim(3, 1) if colour else images, boxes, likelihood)

    inputs = {"images": torch.zeros(3, 200, 300, *[3] * colour, dtype=dtype), "boxes": torch.zeros(3, 4)}
    axes = [{0: "batch", 1: "height", 2: "width"}, {0: "batch"}]
    write(tracer.model(fit, inputs, axes, OUTPUTS[: 3 + likelihood]), aam, path)


def checked_tracer(dtype: torch.dtype) -> "Tracer":
    require_extra("export", "onnx")
    if dtype not in (torch.uint8, torch.float32):
        raise InputError(f"dtype={dtype} must be torch.uint8 or torch.float32")
    from torchaam.model.tracing import Tracer  # it needs the extra

    return Tracer()


def write(model: Any, aam: TrainedModel, path: str | os.PathLike[str]) -> None:
    import onnx_ir

    for key, value in {"landmarks": aam.names, "lines": aam.lines}.items():
        model.metadata_props[key] = json.dumps(value)
    with atomic(path) as temporary:
        onnx_ir.save(model, temporary, "protobuf")


def with_subroutines(cascade: Cascade, tracer: "Tracer") -> Cascade:
    """A copy on the CPU, for tracing only. Its parts that differ only in their weights share one trace."""
    cascade = copy.deepcopy(cascade).cpu().eval().requires_grad_(False)
    parts = list(dict.fromkeys([*cascade.stages, cascade.confidence]))
    _pad_parameters([part for part in parts if is_stock(part) and _is_joint_and_linear(part)])
    for part in parts:
        single, repeats, is_shared = copy.copy(part), 1, is_stock(part)
        if is_shared and type(part) is Stage and not part.tolerance:
            single.iterations, repeats = 1, part.iterations
        vars(part)["forward"] = partial(
            _call, tracer, _structure(single) if is_shared else single, single, repeats
        )
        part._forward_hooks = part._forward_pre_hooks = {}  # they run in the subroutine
    return cascade


def _call(
    tracer: "Tracer", key: Hashable, part: nn.Module, repeats: int, images: Images, points: Tensor
) -> Any:
    def run(weights: dict[str, Tensor], *batch: Any) -> Any:
        return torch.func.functional_call(part, weights, batch)

    weights, x = dict(part.named_buffers()), points[..., 0]
    like = (x[:, 0], x, x) if isinstance(part, ConfidenceEstimator) else points
    for _ in range(repeats):
        points = tracer.call(key, run, weights, (images, points), like)
    return points


def _structure(part: nn.Module) -> Any:
    """All that a stock part's trace depends on, but for its tensors."""
    return tuple(
        (name, type(each), repr([item for item in vars(each).items() if not item[0].startswith("_")]))
        for name, each in part.named_modules()
    )


def _is_joint_and_linear(part: Any) -> bool:
    return type(part) is Stage and part.joint and type(part.predictor) is type(part.update) is LinearPredictor


def _pad_parameters(stages: list[Any]) -> None:
    """Give joint stages, which move ever more shape modes, equally many parameters. The added ones are 0."""
    most = max((stage.update.R.shape[1] for stage in stages), default=0)
    for stage in stages:
        predictor, update, added = stage.predictor, stage.update, (0, most - stage.update.R.shape[1])
        stage.predictor = LinearPredictor(F.pad(predictor.R, added), F.pad(predictor.bias, added))
        stage.update = LinearPredictor(F.pad(update.R, (0, 0, *added)), update.bias)
