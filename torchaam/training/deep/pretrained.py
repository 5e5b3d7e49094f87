"""Fetching a pretrained network with transformers, and copying its weights into torchaam's own modules.

Layers are taken by their type and order, not by name, and the copy is checked against the original.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torchaam.errors import InputError
from torchaam.extras import require_extra
from torchaam.model.deep.backbones import (
    Backbone,
    Convolution,
    Dense,
    ResidualBlock,
    ResNet,
    TransformerBlock,
    VisionTransformer,
)

_FILES = ("config.json", "model.safetensors")
# Tuned: larger crops, a ResNet's fourth stage and a transformer's last quarter cost time and gain nothing.
_RESNET_SIDE, _RESNET_STAGES = 192, 3
_PATCHES, _DEPTHS = 16, (0.5, 0.75)  # along a crop's side; and the shares of the blocks before each tap


def load_backbone(name: str) -> Backbone:
    """From a name on huggingface.co or a local folder. Callers share the result, and must copy it."""
    require_extra("model=deep", "deep")
    folder = _folder_of(name)
    return _read(name, folder, tuple(file.stat().st_mtime_ns for file in sorted(folder.glob("*.*"))))


@lru_cache(maxsize=4)
def _read(name: str, folder: Path, dates: tuple[int, ...]) -> Backbone:
    """`dates` are those of the folder's files, so that the cache notices a change."""
    with _quiet_transformers() as transformers, torch.random.fork_rng([]), torch.no_grad():
        try:
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if config.model_type not in _COPIERS:
                raise ValueError(f"it is a {config.model_type}, and these are read: {', '.join(_COPIERS)}")
            model, report = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {min(report['missing_keys'])}")
            return _COPIERS[config.model_type](model.float().eval())
        except MemoryError:
            raise
        except Exception as error:  # transformers and safetensors report a bad file with many types
            raise InputError(f"backbone={name} cannot be used: {error}") from error


def _folder_of(name: str) -> Path:
    import huggingface_hub as hub

    if os.path.isdir(folder := os.path.expanduser(name)):
        return Path(folder).absolute()
    try:
        files: list[Any] = [hub.try_to_load_from_cache(name, file) for file in _FILES]
        if not all(isinstance(file, str) for file in files):  # once they are there, the network is not asked
            files = [hub.hf_hub_download(name, file) for file in _FILES]
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise InputError(
            f"backbone={name} is not a folder, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the name and the connection. To work offline, copy its "
            f"{' and '.join(_FILES)} into a folder, and give that as the backbone."
        ) from error
    return Path(files[0]).parent


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    """It would report the classifier that is left out, and draw a bar for reading a local file."""
    import transformers

    logging: Any = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if has_bars:
        logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _copy_resnet(model: Any) -> ResNet:
    stages = model.encoder.stages[:_RESNET_STAGES]
    blocks = [
        ResidualBlock(_convolutions(block.layer), next(iter(_convolutions(block.shortcut)), None))
        for stage in stages
        for block in stage.layers
    ]
    taps = list(accumulate(len(stage.layers) for stage in stages))
    copy = ResNet(_RESNET_SIDE, _convolutions(model.embedder)[0], blocks, taps)
    crop = torch.randn(1, 3, 64, 64)
    expected = model(crop, output_hidden_states=True).hidden_states[len(stages)]
    _check_same(copy(crop)[-1], expected.permute(0, 2, 3, 1))
    return copy


def _convolutions(module: nn.Module) -> list[Convolution]:
    """Each of the module's, with the batch normalisation after it folded in."""
    pairs = zip(_all(module, nn.Conv2d), _all(module, nn.BatchNorm2d), strict=True)
    return [_convolution(nn.utils.fuse_conv_bn_eval(*pair)) for pair in pairs]


def _convolution(layer: Any) -> Convolution:
    weight = layer.weight.detach().permute(0, 2, 3, 1)
    return Convolution(weight, layer.bias.detach(), layer.stride[0], layer.padding[0])


def _copy_dinov2(model: Any) -> VisionTransformer:
    config, patches = model.config, _convolution(_all(model.embeddings, nn.Conv2d)[0])
    side = _PATCHES * config.patch_size
    taps = sorted({max(1, round(share * config.num_hidden_layers)) for share in _DEPTHS})
    # The embeddings of a blank crop are all that does not depend on the pixels.
    embeddings = model.embeddings(torch.zeros(1, 3, side, side))[0]
    patches.bias = torch.zeros_like(patches.bias)
    blocks = [_transformer_block(block, config) for block in model.encoder.layer[: taps[-1]]]
    copy = VisionTransformer(side, patches, embeddings, blocks, taps)
    crop = torch.randn(1, 3, side, side)
    expected = model(crop, output_hidden_states=True).hidden_states[taps[-1]][:, -(_PATCHES**2) :]
    found = copy(crop)[0].flatten(1, 2)[..., -config.hidden_size :]
    _check_same(found, F.layer_norm(expected, expected.shape[2:], eps=config.layer_norm_eps))
    return copy


def _transformer_block(block: nn.Module, config: Any) -> TransformerBlock:
    *projections, mix, widen, narrow = _all(block, nn.Linear)
    first, second = _all(block, nn.LayerNorm)
    scales = [next(each.parameters()) for each in block.modules() if "LayerScale" in type(each).__name__]

    def after(norm: Any, *layers: Any) -> Dense:
        weight, bias = torch.cat([each.weight for each in layers]), torch.cat([each.bias for each in layers])
        return Dense(weight * norm.weight, bias + weight @ norm.bias)

    def scaled(layer: Any, scale: Tensor) -> Dense:
        return Dense(layer.weight * scale[:, None], layer.bias * scale)

    attention = after(first, *projections), scaled(mix, scales[0])
    perceptron = after(second, widen), scaled(narrow, scales[1])
    return TransformerBlock(*attention, *perceptron, config.num_attention_heads, float(config.layer_norm_eps))


def _all(module: nn.Module, kind: type) -> list[Any]:
    return [each for each in module.modules() if isinstance(each, kind)]


def _check_same(found: Tensor, expected: Tensor) -> None:
    if not (found - expected).norm() <= 1e-3 * expected.norm():
        raise ValueError("its layers are not those of a plain ResNet or DINOv2")


_COPIERS: dict[str, Callable[[Any], Backbone]] = {
    "resnet": _copy_resnet,
    "dinov2": _copy_dinov2,
    "dinov2_with_registers": _copy_dinov2,
}
