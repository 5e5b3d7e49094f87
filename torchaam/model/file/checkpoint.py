"""Writing and reading a model file, as schema.py lays it down. Reading runs no code from the file."""

import copy
import hashlib
import json
import os
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from torchaam.errors import InputError
from torchaam.files import atomic
from torchaam.model.file import migrations
from torchaam.model.file.schema import KINDS, VERSION, Array, Node, Weights
from torchaam.model.stage import Stage
from torchaam.model.trained import TrainedModel
from torchaam.ops.pyramid import pack_pyramid

Model = TypeVar("Model", bound=TrainedModel)
_KIND_OF = {kind.part: name for name, kind in KINDS.items()}


def write(model: TrainedModel, path: str | os.PathLike[str]) -> None:
    writer = _Writer()
    tree = writer.node(model, "model", "")
    # One key, because safetensors writes several in no fixed order.
    header = json.dumps({"version": VERSION, "model": tree, "checksum": checksum(tree, writer.tensors)})
    with atomic(path) as partial:
        partial.write_bytes(save(writer.tensors, {"torchaam": header}))


def read(path: str | os.PathLike[str], cls: type[Model], features: Sequence[nn.Module] = ()) -> Model:
    """The saved model as a `cls`, on the CPU. `features` are the user's modules whose weights it holds."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such model file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["torchaam"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, OSError, ValueError):
        raise InputError(f"{path}: not a torchaam model, or damaged, or cut short") from None
    try:
        version, tree = header["version"], header["model"]
        if version > VERSION:
            raise InputError(f"saved in format {version} by a newer torchaam; upgrade to open it")
        if version > 1 and header["checksum"] != checksum(tree, tensors):  # format 1 has none
            raise InputError("the model is damaged: its checksum does not match")
        for step in range(version, VERSION):
            tree = migrations.STEPS[step](tree, tensors)
        model = cls(**_Reader(tensors, features).fields(tree, "model"))
        model.cascade.stages = [
            each.collapsed() if isinstance(each, Stage) else each for each in model.cascade.stages
        ]
        blank = pack_pyramid(torch.zeros(1, 2, 2), torch.zeros(1, dtype=torch.long), deepest=0)
        model.cascade.run(blank, model.cascade.templates[:1])  # the parts must fit together
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the model is damaged ({type(error).__name__}: {error})") from error
    return model


def checksum(tree: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """SHA-256 of the tree's JSON, then of each tensor's name, type, shape and bytes, in order of name."""
    digest = hashlib.sha256(json.dumps(tree).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b"")
    return digest.hexdigest()


class _Writer:
    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def node(self, part: Any, kind: str, where: str) -> dict[str, Any]:
        fields, node = KINDS[kind].fields, {"kind": kind}
        for key, entry in KINDS[kind].entries.items():
            node[key] = self._value(getattr(part, fields.get(key, key)), entry, f"{where}.{key}".lstrip("."))
        return node

    def _value(self, value: Any, entry: Any, where: str) -> Any:
        if value is None:
            return None
        if isinstance(entry, Array):
            return self._tensor(value, where, entry.dtype)
        if isinstance(entry, Weights):
            state = {key: self._tensor(each, f"{where}.{key}") for key, each in value.state_dict().items()}
            return {"class": type(value).__name__, "state": state}
        if not isinstance(entry, Node):
            return value
        if entry.many:
            one = entry._replace(many=False)
            return [self._value(item, one, f"{where}.{index}") for index, item in enumerate(value)]
        if _KIND_OF.get(type(value)) not in entry.kinds.split():
            raise InputError(
                f"{where} is a {type(value).__name__}, and a model file holds no code; save its state_dict()"
            )
        return self.node(value, _KIND_OF[type(value)], where)

    def _tensor(self, tensor: Tensor, name: str, dtype: torch.dtype | None = None) -> str:
        """The name that it is saved under. One that several parts share is saved once."""
        name = self._names.setdefault((tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype), name)
        if name not in self.tensors:
            self.tensors[name] = tensor.detach().to("cpu", dtype).clone(memory_format=torch.contiguous_format)
        return name


class _Reader:
    def __init__(self, tensors: dict[str, Tensor], features: Sequence[nn.Module]) -> None:
        self._tensors, self._features, self._taken = tensors, features, 0
        self._shapes: dict[str, Any] = {}

    def fields(self, node: dict[str, Any], kind: str) -> dict[str, Any]:
        entries, fields = KINDS[kind].entries, KINDS[kind].fields
        return {fields.get(key, key): self._value(node[key], entry, key) for key, entry in entries.items()}

    def _value(self, value: Any, entry: Any, key: str) -> Any:
        if value is None and getattr(entry, "optional", False):
            return None
        if isinstance(entry, Array):
            return self._tensor(value, entry)
        if isinstance(entry, Weights):
            return self._module(value)
        if not isinstance(entry, Node):
            if not isinstance(value, entry):
                raise TypeError(f"{key} is {value!r}")
            return value
        if entry.many:
            return [self._part(item, entry) for item in value]
        return self._part(value, entry)

    def _part(self, node: dict[str, Any], entry: Node) -> Any:
        kind = node["kind"]
        if kind not in entry.kinds.split():
            raise KeyError(kind)
        part = KINDS[kind].part(**self.fields(node, kind))
        # The stages share one shape model, as they do after training.
        return self._shapes.setdefault(json.dumps(node), part) if kind == "shape_model" else part

    def _tensor(self, name: str, entry: Array) -> Tensor:
        tensor, axes = self._tensors[name], entry.axes.split()
        if (tensor.dtype, tensor.ndim) != (entry.dtype, len(axes)) or any(
            axis.isdecimal() and int(axis) != size for axis, size in zip(axes, tensor.shape)
        ):
            raise ValueError(f"{name} is {tensor.dtype} of shape {tuple(tensor.shape)}")
        return tensor

    def _module(self, saved: dict[str, Any]) -> nn.Module:
        """A copy of the caller's next module, or of its only one, with the saved weights."""
        index, self._taken = 0 if len(self._features) == 1 else self._taken, self._taken + 1
        if index >= len(self._features):
            raise InputError(
                f"the model has a feature of its own, a {saved['class']}, and a file holds no code; "
                "pass such a module to AAM.load as features=, or a list with one for each stage that has one"
            )
        module = copy.deepcopy(self._features[index]).cpu().eval()
        try:
            module.load_state_dict({key: self._tensors[name] for key, name in saved["state"].items()})
        except RuntimeError as error:
            raise InputError(f"features= does not match the saved {saved['class']} ({error})") from None
        return module
