"""DeepLabCut's table of a video: three or four rows of titles, then a row for every frame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product

import numpy as np

from torchaam.data.formats.table import text_cell
from torchaam.data.writing.decimals import decimal_rows

_AT_ONCE = 256  # frames


def table_lines(
    names: Sequence[str],
    tracks: Sequence[int] | None,  # None gives the table for one animal, which has no row of individuals
    frames: Iterable[Mapping[int, np.ndarray]],  # by track, (P, 3): x, y and likelihood
) -> Iterator[str]:
    """An animal that is not in a frame has no x and y there, and the likelihood 0."""
    places = {track: place for place, track in enumerate(tracks or [0])}
    columns = product(["torchaam"], [f"track{track}" for track in places], names, ["x", "y", "likelihood"])
    for level, titles in zip(["scorer", "individuals", "bodyparts", "coords"], zip(*columns)):
        if tracks is not None or level != "individuals":
            yield ",".join([level, *map(text_cell, titles)]) + "\n"
    frames, number = iter(frames), 0
    while batch := list(islice(frames, _AT_ONCE)):
        values = np.full((len(batch), len(places), len(names), 3), [np.nan, np.nan, 0])
        for row, animals in zip(values, batch):
            for track, animal in animals.items():
                row[places[track]] = animal
        for line in decimal_rows(values.reshape(len(batch), -1)):
            yield f"{number},{line}\n"
            number += 1
