"""The trainable twin of any network, in floating point. codec/networks/interpreter.py runs it in integers."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from segcodec.codec.networks.model import Model
from segcodec.codec.networks.operations import FRACTION_BITS, Graph, Kind, Operation
from segcodec.codec.training.mirrored import MirroredConvolution, Start, limited
from segcodec.kernels.attention import OFFSET_BITS, SCALE_SCORES, SLOTS, VALUE_HEADS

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
    shares = mixes.float().reshape(-1, 2, 2, VALUE_HEADS).softmax(-1)
    sharpness, heads = (shares[..., 0] - shares[..., 2]) / 8, []
    for index, head in enumerate(scores):
        values = torch.addcmul(plain, detail, sharpness[:, index, :, None, None])
        mean = Window.apply(values, own, head.unflatten(1, (2, SLOTS)) * _SCORE_SCALE, index + 1)
        heads.append((mean - own).flatten(2, 3))
    attended = (torch.cat(heads, 1) * (2 / (1 << FRACTION_BITS))).to(query.dtype).clamp(-8, 8)
    return functional.pixel_unshuffle(attended, 2).contiguous(memory_format=torch.channels_last)


class Twin(nn.Module):
    """It sees one unit at a time."""

    def __init__(self, graph: Graph, start: Callable[[str], Start] = lambda name: Start()) -> None:
        super().__init__()
        self.graph, self.rounding = graph, False  # the graph may give way to one that has fewer of its layers
        self.layers = {name: MirroredConvolution(shape, start(name)) for name, shape in graph.shapes.items()}
        self.parts = nn.ModuleList(self.layers.values())

    def start_from(self, model: Model) -> None:
        """Takes the weights of the layers that have the same name and shape."""
        for name, shape in model.graph.shapes.items():
            if name in self.layers and self.layers[name].shape == shape:
                self.layers[name].start_from(model.layers[name])

    def set_rounding(self, rounding: bool) -> None:
        """Whether weights are rounded, and activations limited, as in the integer network."""
        self.rounding = rounding
        for layer in self.layers.values():
            layer.rounding = rounding

    def export(self) -> Model:
        return Model.listed(self.graph, {name: self.layers[name].export() for name in self.graph.shapes})

    def _apply_operation(self, operation: Operation, sources: list[Tensor], luma: Tensor) -> Tensor:
        first, last = sources[0], sources[-1]
        match operation.kind:
            case Kind.CONVOLVE:
                return self.layers[operation.name](*sources)
            case Kind.MAGNITUDE:
                return first.abs()
            case Kind.MULTIPLY:
                return first * functional.hardtanh(last)
            case Kind.POOL:
                return first.mean((2, 3), keepdim=True)
            case Kind.GATE:
                gated = first * (0.5 + last[:, : first.shape[1]].sigmoid())
                return limited(gated) if self.rounding else gated
            case Kind.ATTEND:
                return _attended(luma, first, last[:, -SCALE_SCORES:])

    def forward(self, features: Tensor, luma: Tensor) -> Tensor:
        """The last map, from the channels of all the inputs, and the three luma planes in quanta."""
        parts = features.split([form.count for form in self.graph.inputs.values()], 1)
        maps = {
            name: part.contiguous(memory_format=torch.channels_last)
            for name, part in zip(self.graph.inputs, parts, strict=True)
        }
        for each in self.graph.operations:
            maps[each.name] = self._apply_operation(each, [maps[name] for name in each.sources], luma)
        return maps[each.name].float()
