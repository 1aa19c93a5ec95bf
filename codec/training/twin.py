"""SEDA's trainable twin, in floating point. codec/networks/network.py is the integer network."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from segcodec.codec.networks.layers import (
    ATTENTION,
    FRACTION_BITS,
    HEADS,
    SAMPLE_GROUPS,
    VALUE_HEADS,
    layer_shapes,
)
from segcodec.codec.networks.model import Model
from segcodec.codec.training.mirrored import MirroredConvolution
from segcodec.kernels.attention import OFFSET_BITS, SLOTS

# By kind of layer: the spread of its first weights, its gain, and whether it has a bias. Layers that carry
# samples have none, so that negating the picture negates the correction.
_STARTS = {
    "filters": (1, 0.5, False),
    "refilter": (0.5, 0.5, False),
    "blocks": (0.5, 0.5, True),
    "merge": (0.3, 1, True),
    "weigh": (0.5, 1, True),
    "collect": (1, 1, False),
    "output": (0.3, 0.4, False),
    "excite": (0.1, 0.5, True),
    "query": (0.1, 1, True),
    "integrate": (0, 0.5, False),
    "notice": (0, 0.5, True),
}
_SCORE_SCALE = math.log(2) * (1 << FRACTION_BITS) / 8


def _taps(values: Tensor, dilation: int) -> list[Tensor]:
    """Views of a plane with a margin of 2, as [..., position's row, sample's row, column]."""
    height, width = values.shape[-2] - 4, values.shape[-1] - 4
    starts = itertools.product((2 - dilation, 2, 2 + dilation), repeat=2)
    return [values[..., y : y + height, x : x + width].unflatten(-2, (-1, 2)) for y, x in starts]


class Window(torch.autograd.Function):
    """The softmax-weighted mean of a window and the own sample. Autograd takes three times as long."""

    @staticmethod
    def forward(context: Any, values: Tensor, own: Tensor, scores: Tensor, dilation: int) -> Tensor:
        weights = scores.softmax(2)
        doubled = torch.complex(weights, weights).view(torch.float32)[..., None, :]
        mean = own * doubled[:, :, -1]
        for tap, weight in zip(_taps(values, dilation), doubled.unbind(2), strict=False):
            mean.addcmul_(tap, weight)
        context.save_for_backward(values, own, weights, doubled)
        context.dilation = dilation
        return mean

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, None]:
        values, own, weights, doubled = context.saved_tensors
        gradient = gradient.contiguous()
        by_value, by_weight = torch.zeros_like(values), torch.empty_like(doubled[..., 0, :])
        for tap, weight in zip(_taps(by_value, context.dilation), doubled.unbind(2), strict=False):
            tap.addcmul_(gradient, weight)
        upper, lower = gradient.unbind(3)
        for tap, out in zip([*_taps(values, context.dilation), own], by_weight.unbind(2), strict=True):
            torch.mul(tap[:, :, :, 0], upper, out=out).addcmul_(tap[:, :, :, 1], lower)
        by_score = (by_weight[..., 0::2] + by_weight[..., 1::2]).mul_(weights)
        return by_value, None, by_score.addcmul_(weights, by_score.sum(2, keepdim=True), value=-1), None


def _displaced(references: Tensor, offsets: Tensor) -> Tensor:
    count, _, side, _ = references.shape
    axis = torch.linspace(-1, 1, side, device=references.device)
    offsets = offsets.reshape(2 * count, 2, side // 2, side // 2) * (
        2 ** (FRACTION_BITS - OFFSET_BITS) * 2 / (side - 1)
    )
    grid = functional.interpolate(offsets, scale_factor=2.0) + torch.stack(
        torch.meshgrid(axis, axis, indexing="xy")
    )
    planes = references.reshape(2 * count, 1, side, side)
    moved = functional.grid_sample(
        planes, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=True
    )
    return moved.view(references.shape)


def _attended(luma: Tensor, query: Tensor, mixes: Tensor) -> Tensor:
    """Each head's luma less the current frame's, by dilation and then by reference."""
    offsets, *scores = query.contiguous().float().split([4, 2 * SLOTS, 2 * SLOTS], 1)
    padded = functional.pad(_displaced(luma[:, 1:], offsets), (3, 3, 3, 3), "replicate")
    plain, own = padded[..., 1:-1, 1:-1], luma[:, :1].unflatten(2, (-1, 2))
    detail = (
        4 * plain
        - padded[..., :-2, 1:-1]
        - padded[..., 2:, 1:-1]
        - padded[..., 1:-1, :-2]
        - padded[..., 1:-1, 2:]
    )
    shares = mixes.float().view(-1, 2, 2, VALUE_HEADS).softmax(-1)
    sharpness, heads = (shares[..., 0] - shares[..., 2]) / 8, []
    for index, head in enumerate(scores):
        values = torch.addcmul(plain, detail, sharpness[:, index, :, None, None])
        mean = Window.apply(values, own, head.unflatten(1, (2, SLOTS)) * _SCORE_SCALE, index + 1)
        heads.append((mean - own).flatten(2, 3))
    attended = (torch.cat(heads, 1) * (2 / (1 << FRACTION_BITS))).to(query.dtype).clamp(-8, 8)
    return functional.pixel_unshuffle(attended, 2).contiguous(memory_format=torch.channels_last)


class Twin(nn.Module):
    def __init__(self, stages: int, attends: bool) -> None:
        super().__init__()
        self.stages, self.attending = stages, attends
        self.layers = {
            name: MirroredConvolution(shape, *_STARTS.get(name.rstrip("0123456789"), (1, 1, True)))
            for name, shape in layer_shapes(stages, attends).items()
        }
        self.parts = nn.ModuleDict(self.layers)
        with torch.no_grad():
            for stage in range(1, stages):  # so that a later stage can join a trained network
                self.layers[f"collect{stage}"].weight.zero_()
            if attends:
                query = self.layers["query"]
                query.bias[query.bias_places[4:].view(HEADS, SLOTS)[:, 4]] = 1.5

    def start_from(self, model: Model) -> None:
        for name in self.layers.keys() & model.layers.keys():
            self.layers[name].start_from(model.layers[name])

    def set_rounding(self, rounding: bool) -> None:
        """Whether weights are rounded, and activations limited, as in the integer network."""
        for layer in self.layers.values():
            layer.rounding = rounding

    def export(self) -> Model:
        names = [name for name in self.layers if self.attending or name not in ATTENTION]
        return Model({name: self.layers[name].export() for name in names})

    def _block(self, state: Tensor, number: int) -> Tensor:
        return self.layers[f"merge{number}"](self.layers[f"spread{number}"](state), state)

    def _attend(self, filters: Tensor, state: Tensor, luma: Tensor) -> tuple[Tensor, Tensor]:
        layers = self.layers
        excited = layers["excite"](layers["squeeze"](state.mean((2, 3), keepdim=True)))
        gates, mixes = excited.split([state.shape[1], HEADS * VALUE_HEADS], 1)
        state = layers["excite"].limited(state * (0.5 + gates.sigmoid()))
        if not self.attending:
            return filters, state
        attended = _attended(luma, layers["query"](state), mixes)
        return layers["integrate"](attended, filters), layers["notice"](attended.abs(), state)

    def forward(self, features: Tensor, luma: Tensor) -> Tensor:
        """Corrections in quanta, from one unit's input map and its three luma planes in quanta."""
        layers, corrections = self.layers, None
        samples, blocks = (
            part.contiguous(memory_format=torch.channels_last)
            for part in features.split(4 * SAMPLE_GROUPS, 1)
        )
        filters, state = layers["filters"](samples), layers["blocks"](blocks)
        for stage in range(self.stages):
            if stage:
                filters = layers[f"refilter{stage}"](corrections, filters)
            state = self._block(layers[f"measure{stage}"](filters.abs(), state), 2 * stage)
            if stage == 0:
                filters, state = self._attend(filters, state, luma)
            state = self._block(state, 2 * stage + 1)
            weights = layers[f"weigh{stage}"](state)
            corrections = layers[f"collect{stage}"](functional.hardtanh(filters) * weights, corrections)
        return layers["output"](corrections)[:, :6].float()
