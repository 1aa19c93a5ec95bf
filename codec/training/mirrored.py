"""A convolution whose weights are shared among the four mirror images of its input, and can be rounded."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from segcodec.codec.networks.model import MAX_SHIFT, Weights
from segcodec.codec.networks.operations import FRACTION_BITS, WIDTHS, Shape
from segcodec.kernels.convolution import MAX_WEIGHT

_ONE = 1 << FRACTION_BITS


def limited(x: Tensor) -> Tensor:
    """To the range of a signed byte."""
    return functional.hardtanh(x, -128 / _ONE, 127 / _ONE)


def _mirror(kinds: str, down: int, across: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each channel goes, and its sign, when each axis is kept (1) or reversed (-1)."""
    places: list[int] = []
    signs: list[int] = []
    for kind in kinds:
        side = round(WIDTHS[kind] ** 0.5)
        places += list(len(places) + np.arange(side * side).reshape(side, side)[::down, ::across].ravel())
        signs += [{"x": across, "y": down}.get(kind, 1)] * side * side
    return np.array(places), np.array(signs)


def _sharing(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """For each weight, the first that mirrors it, and the sign between them."""
    numbers = np.arange(np.prod(shape.weights)).reshape(shape.weights)
    images, signs = [], []
    for down, across in itertools.product((1, -1), repeat=2):
        outputs, sign = _mirror(shape.target.channels, down, across)
        images.append(numbers[outputs][:, _mirror(shape.source.channels, down, across)[0], ::down, ::across])
        signs.append(np.broadcast_to(sign[:, None, None, None], shape.weights))
    first = np.argmin(images, axis=0)
    return np.choose(first, images), np.choose(first, signs)


class Start(NamedTuple):
    """How a layer begins. Its first weights multiply a variance by (spread * gain)**2."""

    spread: float = 1
    gain: float = 1  # also scales every update
    biased: bool = True


class MirroredConvolution(nn.Module):
    """It learns four times as fast from the same pictures, and exports an ordinary layer."""

    rows: Tensor
    places: Tensor
    signs: Tensor
    bias_places: Tensor
    bias_mask: Tensor

    def __init__(self, shape: Shape, start: Start) -> None:
        super().__init__()
        spread, gain, biased = start
        self.shape, self.gain, self.rounding = shape, gain, False
        first, signs = _sharing(shape)
        fan = first[0].size
        rows, row_places = np.unique(first // fan, return_inverse=True)
        row_places = row_places.reshape(first.shape)
        buffers = {
            "rows": rows,
            "places": (row_places * fan + first % fan).transpose(0, 2, 3, 1),
            "signs": signs.transpose(0, 2, 3, 1) * np.float32(gain),
            "bias_places": row_places[:, 0, 0, 0],
            "bias_mask": (_mirror(shape.target.channels, -1, -1)[1] > 0) * np.float32(gain * biased),
        }
        for name, values in buffers.items():
            tensor = torch.from_numpy(values.copy())
            self.register_buffer(
                name, tensor.float() if tensor.is_floating_point() else tensor, persistent=False
            )
        self.weight = nn.Parameter(torch.randn(len(rows), fan) * spread / fan**0.5)
        self.bias = nn.Parameter(torch.zeros(len(rows)))

    def _whole(self) -> tuple[Tensor, Tensor]:
        weight = (
            self.weight.view(-1).index_select(0, self.places.view(-1)).view(self.places.shape) * self.signs
        )
        return weight.permute(0, 3, 1, 2), self.bias[self.bias_places] * self.bias_mask

    def forward(self, x: Tensor, earlier: Tensor | None = None) -> Tensor:
        weight, bias = self._whole()
        if self.rounding:
            scale = torch.exp2(_shifts(weight))[:, None, None, None]
            weight = weight + ((weight * scale).round() / scale - weight).detach()
        y = functional.conv2d(x, weight.to(x.dtype), bias.to(x.dtype), padding=self.shape.radius)
        y = y if earlier is None else y.add_(earlier)
        if not self.shape.target.signed:
            return y.clamp(0, 255 / _ONE) if self.rounding else y.relu_()
        return limited(y) if self.rounding else y

    @torch.no_grad()
    def export(self) -> Weights:
        weight, bias = (each.cpu() for each in self._whole())
        shifts = _shifts(weight)
        weight = (weight * torch.exp2(shifts)[:, None, None, None]).round()
        bias = (bias * _ONE * torch.exp2(shifts)).round()
        return Weights(weight.to(torch.int8).contiguous().numpy(), bias.int().numpy(), shifts.int().numpy())

    @torch.no_grad()
    def start_from(self, layer: Weights) -> None:
        scale = 1 / (self.gain * np.exp2(layer.shifts))
        self.weight.copy_(
            torch.tensor(layer.weights.reshape(len(scale), -1) * scale[:, None])[self.rows.cpu()]
        )
        self.bias.copy_(torch.tensor(layer.bias * scale / _ONE)[self.rows.cpu()])


def _shifts(weight: Tensor) -> Tensor:
    """For each output, the power of two that fills the range of its integer weights."""
    return torch.log2(MAX_WEIGHT / (weight.detach().abs().amax((1, 2, 3)) + 1e-9)).floor().clamp(0, MAX_SHIFT)
