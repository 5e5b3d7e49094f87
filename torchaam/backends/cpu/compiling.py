"""Compiling the kernel, and keeping the result on disk."""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from torchaam.files import atomic
from torchaam.model import confidence, stage
from torchaam.ops import colour, gradients
from torchaam.ops.garbage import without_collection

_DIGEST_BYTES = 32
# The kernel allocates nothing, and so counts no references.
_OPTIONS: Any = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": {"contract"}}


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled.compile = without_collection()(compiled.compile)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles anew
        compiled._cache = _Cache(function)
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only the kernel calls."""
    return numba.njit(**_OPTIONS | {"no_cpython_wrapper": True})(function)


def exact(function: Callable[..., Any]) -> Any:
    """`inner`, but each product is rounded before it is added, as in NumPy."""
    return numba.njit(**_OPTIONS | {"no_cpython_wrapper": True, "fastmath": False})(function)


@cache
def _announce() -> None:
    logging.getLogger("torchaam").warning("Compiling for this processor: a few seconds, the first time only.")


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = CheckedFiles(Path(self.cache_path), function.__name__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba's own first imports all that it could compile, which takes a third of a second."""
        return self._load_overload(sig, target_context)


class CheckedFiles:
    """Takes the place of numba's cache files, which trust their bytes and watch only one source file.

    A file starts with a digest of its content and of all the kernel's sources. If that does not match,
    the function is compiled again.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:_DIGEST_BYTES] == _digest(content[_DIGEST_BYTES:]):
                return pickle.loads(content[_DIGEST_BYTES:])
        _announce()
        return None

    def save(self, key: Any, data: Any) -> None:
        content = dumps(data)
        with suppress(OSError), atomic(self._path(key)) as partial:  # a full disk only costs time
            partial.write_bytes(_digest(content) + content)

    def _path(self, key: Any) -> Path:
        """One file for each signature, processor, Python and compiler."""
        setting = repr((key, sys.version, numba.__version__, llvmlite.__version__))
        return self._folder / f"{self._name}-{hashlib.sha256(setting.encode()).hexdigest()[:16]}.nbc"


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(_sources() + content).digest()


@cache
def _sources() -> bytes:
    """The kernel's own files, and those whose constants are compiled into it."""
    others = [Path(str(module.__file__)) for module in (colour, gradients, stage, confidence)]
    files = [*sorted(Path(__file__).parent.glob("*.py")), *others]
    return b"".join(file.read_bytes() for file in files)
