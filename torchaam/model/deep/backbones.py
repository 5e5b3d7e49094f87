"""Pretrained networks, frozen and cut after the last layer that is used.

They are written out here, with their normalisations folded into the weights, so that a saved model needs
no other library, and does not depend on what one calls its tensors. Each takes standardised crops
(N, 3, side, side) to a list of maps (N, H, W, C).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchaam.model.part import Part
from torchaam.ops.precision import convolve


class Convolution(Part):
    weight: Tensor  # (out, k, k, in), which is torch's channels-last layout
    bias: Tensor  # (out,)
    stride: int
    padding: int

    def forward(self, inputs: Tensor) -> Tensor:  # (N, in, H, W)
        return convolve(inputs, self.weight.permute(0, 3, 1, 2), self.bias, self.stride, self.padding)


class Dense(Part):
    weight: Tensor  # (out, in)
    bias: Tensor  # (out,)

    def forward(self, inputs: Tensor) -> Tensor:  # (..., in)
        return F.linear(inputs, self.weight, self.bias)


class ResidualBlock(Part):
    layers: list[Convolution]
    shortcut: Convolution | None

    def forward(self, inputs: Tensor) -> Tensor:  # (N, C, H, W)
        outputs = inputs
        for index, layer in enumerate(self.layers):
            outputs = layer(outputs.relu_() if index else outputs)
        return outputs.add_(inputs if self.shortcut is None else self.shortcut(inputs)).relu_()


class ResNet(Part):
    """He et al., CVPR 2016."""

    side: int
    stem: Convolution
    blocks: list[ResidualBlock]
    taps: list[int]  # a map is taken after so many blocks

    def forward(self, crops: Tensor) -> list[Tensor]:
        maps, values = [], self.stem(crops.contiguous(memory_format=torch.channels_last))
        values = F.max_pool2d(values, 3, 2, 1).relu_()
        for count, block in enumerate(self.blocks, 1):
            values = block(values)
            maps += [values.permute(0, 2, 3, 1)] * (count in self.taps)
        return maps


class TransformerBlock(Part):
    attend: Dense  # to the queries, keys and values
    mix: Dense
    widen: Dense
    narrow: Dense
    heads: int
    epsilon: float

    def forward(self, tokens: Tensor) -> Tensor:  # (N, T, D)
        parts = self.attend(self.normalised(tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*parts.unbind()).transpose(1, 2)
        tokens = tokens + self.mix(attended.flatten(2))
        return tokens + self.narrow(F.gelu(self.widen(self.normalised(tokens))))

    def normalised(self, tokens: Tensor) -> Tensor:  # (N, T, D)
        return F.layer_norm(tokens, tokens.shape[2:], eps=self.epsilon)


class VisionTransformer(Part):
    """DINOv2: Oquab et al., TMLR 2024."""

    side: int
    patches: Convolution
    embeddings: Tensor  # (T, D): the class and register tokens, then what is added to each patch's
    blocks: list[TransformerBlock]
    taps: list[int]  # the tokens after so many blocks are joined into the one map

    def forward(self, crops: Tensor) -> list[Tensor]:
        patches, taken = self.patches(crops).permute(0, 2, 3, 1), []
        others = len(self.embeddings) - patches.shape[1] * patches.shape[2]
        tokens = F.pad(patches.flatten(1, 2), (0, 0, others, 0)) + self.embeddings
        for count, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if count in self.taps:
                taken.append(block.normalised(tokens[:, others:]))
        return [torch.cat(taken, 2).unflatten(1, patches.shape[1:3])]


Backbone = ResNet | VisionTransformer
