"""Writing the cascade as ONNX."""

import copy
import json
import logging
import os
import warnings

import torch

from torchaam.errors import InputError
from torchaam.extras import require_extra
from torchaam.files import atomic
from torchaam.model.trained import TrainedModel


def export_onnx(
    aam: TrainedModel,
    path: str | os.PathLike[str],
    dtype: torch.dtype = torch.uint8,
    likelihood: bool = False,
) -> None:
    """Write `aam.cascade` as one file, with free batch and image sizes.

    Inputs: `images`, grey (N, H, W) of `dtype`, which is uint8 or float32, and `boxes`, float32 (N, 4).
    Outputs: `points` (N, P, 2), `confidence` (N,), `expected_error` and, if asked, `likelihood` (N, P).
    """
    require_extra("export", "onnx")
    from onnx_ir.passes.common import CommonSubexpressionEliminationPass

    if dtype not in (torch.uint8, torch.float32):
        raise InputError(f"dtype={dtype} must be torch.uint8 or torch.float32")
    example = torch.zeros(3, 200, 300, dtype=dtype), torch.tensor([[0.0, 0, 100, 100]]).repeat(3, 1)
    # The exporter's notes are about its own internals and about packages that are not needed.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                copy.deepcopy(aam.cascade).cpu().eval(),
                (*example, likelihood),
                input_names=["images", "boxes"],
                output_names=["points", "confidence", "expected_error", "likelihood"][: 3 + likelihood],
                dynamic_shapes=({0: "batch", 1: "height", 2: "width"}, {0: "batch"}, None),
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    CommonSubexpressionEliminationPass()(program.model)  # first, since that makes the rest much faster
    program.optimize()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this installation
    program.model.metadata_props["landmarks"] = json.dumps(aam.names)
    with atomic(path) as partial:
        program.save(partial, external_data=False)
