"""An analysis as CSV files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from torchaam.data.formats.table import text_cell
from torchaam.data.writing.csv_text import object_numbers
from torchaam.evaluation.procrustes.result import Procrustes
from torchaam.ops.threads import spans

_SCORES = 100  # components whose scores are written. Further ones would only repeat the coordinates.
_CELLS_AT_ONCE = 2**19


def specimens(result: Procrustes, names: list[str], report: Callable[[int], None]) -> Iterator[str]:
    """`report` is told how many rows are written."""
    data, scores = result.data, result.scores[:, :_SCORES]
    words: dict[str, Sequence[Any]] = {
        "image": names,
        "object": object_numbers(names),
        "group": data.groups or [""] * len(data),
        "left_out": result.left_out,
        "outlier": result.outlier.int().tolist(),
        "mirrored": result.mirrored.int().tolist(),
        "estimated": result.estimated.sum(1).tolist(),
    }
    numbers = {"distance": result.distance} | _sizes(result)
    numbers |= {f"pc{number}": column for number, column in enumerate(scores.T, 1)}
    return _table(words, numbers, result.coordinates, report)


def components(result: Procrustes) -> Iterator[str]:
    numbers = {"variance": result.variances, "share": result.shares, "cumulative": result.shares.cumsum(0)}
    return _table({"component": range(1, len(result.variances) + 1)}, numbers, result.components)


def means(result: Procrustes) -> Iterator[str]:
    """The first row, which has no group, is of all specimens."""
    groups = {"": result.used.nonzero()[:, 0]} | result.rows_by_group()
    words: dict[str, Sequence[Any]] = {"group": list(groups), "specimens": list(map(len, groups.values()))}
    numbers = {
        title: torch.stack([sizes[rows].nanmean() for rows in groups.values()])
        for title, sizes in _sizes(result).items()
    }
    return _table(words, numbers, torch.stack([result.mean_of(rows) for rows in groups.values()]))


def outliers(result: Procrustes, names: list[str]) -> Iterator[str]:
    data, rows = result.data, result.ranked_outliers()
    columns = {
        "image": names,
        "row": range(len(data)),
        "group": data.groups or [""] * len(data),
        "farthest": [data.names[landmark] for landmark in result.farthest.tolist()],
        "source": data.per_object("sources") or [""] * len(data),
    }
    words = {title: [column[row] for row in rows] for title, column in columns.items()}
    no_shapes = torch.zeros(len(rows), 0, 2)
    return _table({"rank": range(1, len(rows) + 1)} | words, {"distance": result.distance[rows]}, no_shapes)


def _sizes(result: Procrustes) -> dict[str, Tensor]:
    in_mm = result.centroid_size_mm
    return {"centroid_size": result.centroid_size} | ({} if in_mm is None else {"centroid_size_mm": in_mm})


def _table(
    words: Mapping[str, Sequence[Any]],
    numbers: Mapping[str, Tensor],  # (N,) each
    shapes: Tensor,  # (N, P, 2)
    report: Callable[[int], None] = lambda _: None,
) -> Iterator[str]:
    """Seven digits, since shapes of size 1 may differ only from the third decimal on."""
    coordinates = [f"procrustes_{axis}{index}" for index in range(shapes.shape[1]) for axis in "xy"]
    yield ",".join([*words, *numbers, *coordinates]) + "\n"
    width = len(numbers) + len(coordinates)
    form = ",%.7g" * width + "\n"
    for span in spans(len(shapes), _CELLS_AT_ONCE // width):
        block = torch.column_stack([*(each[span] for each in numbers.values()), shapes[span].flatten(1)])
        for cells, values in zip(zip(*(each[span] for each in words.values())), block.tolist()):
            yield ",".join(text_cell(str(cell)) for cell in cells) + (form % tuple(values)).replace("nan", "")
        report(span.stop)
