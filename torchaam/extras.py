"""The packages that are installed only on request, and what to say when one is missing."""

import re
from importlib.util import find_spec

from torchaam.errors import InputError

# As in pyproject.toml; a test holds the two alike.
EXTRAS = {
    "video": ["av>=17.1"],
    "dicom": ["pydicom>=3"],
    "heic": ["pillow-heif>=1.1"],
    "sleap": ["sleap-io>=0.9"],
    "hdf5": ["h5py>=3.11"],
    "deep": ["transformers>=4.48"],
    "onnx": ["onnx>=1.17", "onnxscript>=0.7.2", "onnxruntime>=1.20"],
}


def has_extra(extra: str) -> bool:
    """Nothing is imported, so it is quick."""
    return all(find_spec(re.split(r"[<>=]", each)[0].replace("-", "_")) for each in EXTRAS[extra])


def needs_extra(what: str, extra: str) -> str:
    """The line names the packages, so that it works wherever torchaam itself was installed from."""
    packages = " ".join(f'"{each}"' for each in EXTRAS[extra])  # Windows knows only double quotes
    return f"{what} needs the extra torchaam[{extra}]: pip install {packages}"


def require_extra(what: str, extra: str) -> None:
    if not has_extra(extra):
        raise InputError(needs_extra(what, extra))
