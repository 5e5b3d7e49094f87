"""The model file: safetensors, with the tree of parts as JSON in its header. Loading runs no code."""

import json
import os
from dataclasses import fields
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from torchaam.errors import InputError
from torchaam.files import atomic
from torchaam.model.part import Part

VERSION = 1


def write(part: Part, path: str | os.PathLike[str]) -> None:
    tensors: dict[str, Tensor] = {}
    names: dict[tuple[Any, ...], str] = {}

    def encode(value: Any, name: str) -> Any:
        if isinstance(value, Tensor):
            name = names.setdefault((value.data_ptr(), value.shape, value.dtype), name)  # shared: saved once
            tensors[name] = value.detach().cpu().clone()
            return {"tensor": name}
        if isinstance(value, nn.ModuleList):
            return {"parts": [encode(item, f"{name}.{index}") for index, item in enumerate(value)]}
        if isinstance(value, Part):
            keys = [field.name for field in fields(value)]  # type: ignore[arg-type]
            encoded = {key: encode(getattr(value, key), f"{name}.{key}".lstrip(".")) for key in keys}
            return {"part": type(value).__name__, "fields": encoded}
        return {"value": value}

    # One key, because safetensors writes several in no fixed order.
    header = json.dumps({"version": VERSION, "model": encode(part, "")})
    with atomic(path) as partial:
        partial.write_bytes(save(tensors, {"torchaam": header}))


def read(path: str | os.PathLike[str]) -> Any:
    """The saved part, on the CPU. Raises `InputError`, or whatever a part makes of bad fields."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such model file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["torchaam"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, OSError, ValueError):
        raise InputError(f"{path}: not a torchaam model, or cut short") from None
    if header["version"] > VERSION:
        raise InputError(
            f"{path}: saved in format {header['version']} by a newer torchaam; upgrade to open it"
        )
    kinds = {kind.__name__: kind for kind in Part.__subclasses__()}
    kinds |= {"Sight": kinds["FeatureExtractor"], "Judge": kinds["ConfidenceEstimator"]}

    def decode(node: dict[str, Any]) -> Any:
        if "tensor" in node:
            return tensors[node["tensor"]]
        if "parts" in node:
            return [decode(item) for item in node["parts"]]
        if "part" in node:
            return kinds[node["part"]](**{key: decode(item) for key, item in node["fields"].items()})
        return node["value"]

    return decode(header["model"])
