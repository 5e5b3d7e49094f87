"""A row for each object of an export: its labels, or else its fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchaam.annotate.model import Model, can_start, pins_of, tables_of
from torchaam.annotate.project.curves import evened
from torchaam.annotate.project.predictions import Found
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import ERROR, MARK, PLACED, XY, Shape
from torchaam.annotate.results.order import Item, Order
from torchaam.data.images import read_header
from torchaam.errors import InputError
from torchaam.inference.fit import Fit
from torchaam.ops.threads import spans

_AT_ONCE = 16  # images between two reports of progress


class Row(NamedTuple):
    item: Item
    points: np.ndarray  # (P, 2)
    expected_error: np.ndarray  # (P,)
    likelihood: np.ndarray  # (P,); a person's point has 1, or 0 if it is hidden
    confidence: float
    spacing: tuple[float, float]  # millimetres per pixel, across and down
    problem: str = ""


def rows_of(order: Order, model: Model, progress: Callable[[str, int, int], None]) -> Iterator[Row]:
    usual = order.scheme.scale or np.nan
    for span in spans(len(order.items), _AT_ONCE):
        progress("Fitting the other images", span.start, len(order.items))
        items = order.items[span]
        plain = [
            each.path
            for each in items
            if not (each.labels or each.drafts or each.reviewed or model.finds_several)
        ]
        batch = model.aam.fit(plain, skip_unreadable=True)
        found = _found(batch, model)
        in_batch = {path: [found[row]] for row, path in enumerate(plain) if row not in batch.problems}
        for item in items:
            try:
                spacing = item.spacing or read_header(item.path).spacing or (usual, usual)
                objects = in_batch.get(item.path) or _objects(item, model, order.scheme)
            except InputError as error:
                yield _row(item, Found(Shape(), 0.0, {}), order.scheme)._replace(problem=str(error))
            else:
                yield from (_row(item, each, order.scheme, spacing) for each in objects)


def _objects(item: Item, model: Model, scheme: Scheme) -> Sequence[Found]:
    """A draft keeps the points that a person placed, and a run's fits stand where nobody has touched them."""
    if item.labels:
        return [
            Found(Shape.of_labels(scheme.ids, *shape.labels(scheme.ids)), 1.0, {}) for shape in item.labels
        ]
    if not item.drafts:
        found = item.reviewed or (model.finds_several and _found(model.aam.detect(item.path), model))
        return found or _found(model.aam.fit([item.path]), model)
    objects = []
    for draft in item.drafts:
        rows = draft.rows(model.ids)
        start, free = rows[:, XY] if can_start(rows[:, XY]) else None, rows[:, MARK] < PLACED
        (fitted,) = _found(model.aam.fit([item.path], points=start, pinned=pins_of(rows)), model)
        rows[free] = fitted.shape.table[free]
        objects.append(fitted._replace(shape=draft.with_rows(model.ids, rows)))
    return objects


def _found(fit: Fit, model: Model) -> list[Found]:
    return [
        Found(Shape(model.ids, table), confidence, dict(zip(model.ids, likelihood)))
        for table, confidence, likelihood in zip(
            tables_of(fit, 1), fit.confidence.tolist(), fit.likelihood.tolist()
        )
    ]


def _row(item: Item, found: Found, scheme: Scheme, spacing: tuple[float, float] = (np.nan, np.nan)) -> Row:
    table = evened(found.shape, scheme).rows(scheme.ids)
    is_own = table[:, MARK] >= PLACED
    likelihood = np.where(
        is_own, table[:, MARK] == PLACED, [found.likelihood.get(each, 0.0) for each in scheme.ids]
    )
    errors = np.where(is_own & ~np.isnan(table[:, 0]), 0, table[:, ERROR])
    return Row(item, table[:, XY], errors, likelihood, found.confidence, spacing)
