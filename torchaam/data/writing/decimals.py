"""Many numbers as text, with four decimals.

Python's `%` takes 0.45 s for the two million numbers of 10,000 predicted faces, which is a tenth of the
whole `predict` command. Looking the digits up in tables takes 0.1 s.
"""

from functools import cache

import numpy as np

_BASE = 10_000  # digits are looked up four at a time
# The bytes of one cell. Those that a number does not need stay NUL, and are deleted at the end.
_CELL = [("sign", "u1"), ("high", "u4"), ("low", "u4"), ("dot", "u1"), ("fraction", "u4"), ("end", "u1")]


def decimal_rows(values: np.ndarray) -> list[str]:
    """Each row of `values` (N, K) with commas between. NaN, and what is over eight digits long, is empty."""
    known = np.abs(values) < _BASE**2 - 1
    whole, fraction = np.divmod(np.rint(np.abs(np.where(known, values, 0)) * _BASE).astype(np.int64), _BASE)
    high, low = np.divmod(whole, _BASE)
    padded, bare = _digit_tables()
    text = np.empty(values.shape, _CELL)
    text["sign"] = (values < 0) * np.uint8(ord("-"))
    text["high"] = bare[high]
    text["low"] = np.where(high, padded[low], np.where(low, bare[low], ord("0")))
    text["dot"] = ord(".")
    text["fraction"] = padded[fraction]
    text[~known] = 0
    text["end"] = ord(",")
    text["end"][:, -1] = ord("\n")
    return text.tobytes().translate(None, b"\0").decode().splitlines()


@cache
def _digit_tables() -> tuple[np.ndarray, np.ndarray]:
    """0 to 9999 as four bytes each: with leading zeros, and with NULs in their place."""
    padded = np.array([b"%04d" % number for number in range(_BASE)])
    return padded.view(np.uint32), np.char.lstrip(padded, b"0").astype("S4").view(np.uint32)
