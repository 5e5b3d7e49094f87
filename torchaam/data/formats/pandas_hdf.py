"""A table that pandas saved as HDF5, in its layout `fixed` or `table`.

pandas and PyTables unpickle parts of such a file, which would run any code in it. Here h5py only hands over
the bytes, and they can become nothing but text, numbers and lists of those.
"""

import io
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchaam.errors import InputError
from torchaam.extras import require_extra

Label = tuple[str, ...]  # of a row or a column, with a text for each level


class Frame(NamedTuple):
    rows: list[Label]
    columns: list[Label]
    values: np.ndarray  # (rows, columns) float64


def read_frame(path: Path) -> Frame:
    """The file's only table."""
    require_extra(f"{path}: DeepLabCut's .h5", "hdf5")
    import h5py

    try:
        with h5py.File(path, "r") as file:
            groups = [each for each in file.values() if "pandas_type" in each.attrs]
            if len(groups) != 1:
                raise ValueError(f"it holds {len(groups)} tables of pandas")
            rows, columns, blocks = (_table if "table" in groups[0] else _fixed)(groups[0])
        places = {label: place for place, label in enumerate(columns)}
        if len(places) < len(columns):
            raise ValueError("two columns have one title")
        values = np.full((len(rows), len(columns)), np.nan)
        for labels, block in blocks:  # the columns of each type of number are kept together
            values[:, [places[label] for label in labels]] = block.reshape(len(rows), len(labels))
    except Exception as error:  # h5py and pickle raise many kinds
        raise InputError(
            f"{path}: not a table of DeepLabCut's that can be read ({str(error)[:200]}); use its CSV"
        ) from error
    return Frame(rows, columns, values)


_Parts = tuple[list[Label], list[Label], list[tuple[list[Label], np.ndarray]]]


def _fixed(group: Any) -> _Parts:
    def axis(name: str) -> list[Label]:
        if f"{name}_nlevels" not in group.attrs:
            return _labels(_array(group[name]).tolist())
        levels = range(group.attrs[f"{name}_nlevels"])
        cells = [_array(group[f"{name}_level{n}"])[_array(group[f"{name}_label{n}"])] for n in levels]
        return _labels(zip(*(each.tolist() for each in cells)))

    names = [f"block{number}" for number in range(group.attrs["nblocks"])]
    blocks = [(axis(f"{name}_items"), _array(group[f"{name}_values"])) for name in names]
    return axis("axis1"), axis("axis0"), blocks


def _array(node: Any) -> np.ndarray:
    if "shape" in node.attrs:  # HDF5 has no empty array, so pandas saves a dummy
        return np.empty(0, int)
    return np.array(_unpickled(node[0].tobytes()).items, float) if node.dtype == object else node[()]


def _table(group: Any) -> _Parts:
    table = group["table"]
    cells, ((_, columns),) = table[()], _unpickled(group.attrs["non_index_axes"])
    names = _unpickled(group.attrs["values_cols"])
    blocks = [(_labels(_unpickled(table.attrs[f"{name}_kind"])), cells[name]) for name in names]
    return _labels(cells["index"].tolist()), _labels(columns), blocks


def _labels(labels: Any) -> list[Label]:
    def text(cell: Any) -> str:
        return cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)

    return [tuple(map(text, label if isinstance(label, tuple) else [label])) for label in labels]


class _Dummy:
    """Stands for a NumPy type or array, and only keeps what the pickle says of it."""

    def __init__(self, code: Any = "", *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.items = state[-1]


def _scalar(kind: _Dummy, content: bytes) -> Any:
    return np.frombuffer(content, str(kind.code))[0].item()  # it refuses any type that holds objects


def _latin(text: str, _: str) -> bytes:
    return text.encode("latin_1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The one way in which a pickle reaches code. It gets a stand-in or fails; nothing is imported."""
        stand_ins = {"scalar": _scalar, "encode": _latin} | dict.fromkeys(
            ("dtype", "ndarray", "_reconstruct"), _Dummy
        )
        if module.partition(".")[0] not in ("numpy", "_codecs") or name not in stand_ins:
            raise pickle.UnpicklingError(f"it holds a pickled {module}.{name}, which is not run")
        return stand_ins[name]


def _unpickled(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content), encoding="utf-8").load()
