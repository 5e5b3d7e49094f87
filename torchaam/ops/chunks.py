"""Work on the rows of large tensors, a few at a time."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchaam.ops.threads import spans

_NUMBERS = 1 << 17  # in a chunk. As float64 they take 1 MB, which a core's cache holds


def in_chunks(work: Callable[..., Sequence[Tensor]], first: Tensor, *others: Tensor | None) -> list[Tensor]:
    """`work(first, *others)`, whose arguments and results have N rows that do not depend on one another.

    Its temporaries stay small. Large ones leave the cache and need fresh pages, at twice the time.
    """
    chunks = spans(len(first), _NUMBERS // max(1, math.prod(first.shape[1:]))) or [slice(0)]
    parts = [work(first[at], *(each if each is None else each[at] for each in others)) for at in chunks]
    return [torch.cat(each) for each in zip(*parts)]
