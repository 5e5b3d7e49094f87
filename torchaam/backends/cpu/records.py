"""A model's parts as the kernel takes them: records of sizes, and of the addresses of their tensors.

An address is 0 where a part has no such tensor.
"""

from typing import Any

import numpy as np

Record = Any


def _record(integers: str, floats: str = "", **parts: np.dtype) -> np.dtype:
    numbers = [(name, np.int64) for name in integers.split()] + [
        (name, np.float32) for name in floats.split()
    ]
    return np.dtype([*numbers, *parts.items()], align=True)


# pooling (cells, samples - 1), usual (blocks, F)
HOG_RECORD = _record("blocks samples cells pooling usual", "floor")
# corners and weights (pixels, 3)
WARP_RECORD = _record("pixels corners weights")
# R (B, inputs, outputs), bias (B, outputs)
LINEAR_RECORD = _record("inputs outputs R bias")
# own (groups, P, values, values). V and the bias are the stage's `update`.
LOW_RANK_RECORD = _record("groups values own", U=LINEAR_RECORD)
# canvas (channels, height, width), corners and weights (sets × learners, 16),
# edges (sets × learners, bins - 1), tables (sets × learners, bins, terms, outputs / sets)
ADDITIVE_RECORD = _record(
    "channels height width canvas sets learners corners weights bins terms edges tables"
)
# logit_weights (4,), error_weights and likelihood_weights (5,), error_bias (P,)
ESTIMATOR_RECORD = _record("logit_weights error_weights error_bias likelihood_weights")
# A stage, or with 0 iterations a confidence estimator, whose `update` is its links. The first `on_landmarks`
# of its `places` (blocks, or a warp's vertices) sit on `landmarks`, and the others at `centres` (..., 2).
# So many probes as `together` says are described at once.
# mean (count, 2), sides (2,), probes (probe_count, count, 2)
STAGE_RECORD = _record(
    "count mean places on_landmarks landmarks centres sides joint probe_count together probes iterations",
    "tolerance",
    hog=HOG_RECORD,
    warp=WARP_RECORD,
    predictor=LINEAR_RECORD,
    additive=ADDITIVE_RECORD,
    update=LINEAR_RECORD,
    low_rank=LOW_RANK_RECORD,
    estimator=ESTIMATOR_RECORD,
)
