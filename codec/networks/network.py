"""The integer network, run on one tile at a time. codec/training/twin.py is its trainable twin."""

import threading
from collections.abc import Callable

import numpy as np

from segcodec.codec.extras import require
from segcodec.codec.networks.inputs import MAP_AREA, Layer, Tile, new_tile
from segcodec.codec.networks.layers import (
    FRACTION_BITS,
    HEADS,
    SAMPLE_GROUPS,
    VALUE_HEADS,
    Shape,
    layer_shapes,
)
from segcodec.codec.networks.model import Model, Weights
from segcodec.kernels.attention import MAX_UNITS, SLOTS, attend, displace, mix_scales
from segcodec.kernels.convolution import (
    Convolution,
    convolve,
    gate_units,
    multiply_limited,
    pool_units,
    take_magnitudes,
)
from segcodec.kernels.maps import SLACK, UNIT, ZERO, ZEROS, Grid
from segcodec.kernels.plane import extend_edges, new_plane

Convolve = Callable[[np.ndarray, np.ndarray, Grid, Convolution], None]
_UNITS_AREA = 2 * SLACK + 2 * MAX_UNITS
_threads = threading.local()


def new_convolution(layer: Weights, shape: Shape) -> Convolution:
    """Folds rounding, and the offsets of signed bytes, into the bias."""
    outputs, inputs, side, _ = shape.weights
    signed_output = not shape.rectified and not shape.adds
    bias = layer.bias + (1 << layer.shifts >> 1) + (ZERO * signed_output << layer.shifts)
    bias -= ZERO * (not shape.after_rectifier) * layer.weights.sum(axis=(1, 2, 3), dtype=np.int32)
    weights = layer.weights.reshape(outputs // 4, 4, inputs // 4, 4, side, side).transpose(0, 4, 5, 2, 1, 3)
    return Convolution(
        weights=weights.copy().view(np.int32),
        bias=bias,
        shifts=layer.shifts,
        inputs=inputs // 4,
        outputs=outputs // 4,
        radius=shape.radius,
        padding=0 if shape.after_rectifier else ZEROS,
        adds=shape.adds,
    )


class Workspace:
    """A thread's tile and maps."""

    def __init__(self) -> None:
        shapes = layer_shapes(1, True)

        def output_of(name: str, area: int = MAP_AREA) -> np.ndarray:
            return np.zeros((shapes[name].weights[0] // 4, area), np.int32)

        self.tile, self.units = new_tile(), Grid(area=_UNITS_AREA)
        self.filters, self.spare = output_of("filters"), output_of("filters")
        self.state, self.corrections = output_of("blocks"), output_of("collect0")
        self.attended, self.output = np.zeros((HEADS, MAP_AREA), np.int32), output_of("output")
        self.means, self.squeezed, self.excited = (
            output_of(name, _UNITS_AREA) for name in ("blocks", "squeeze", "excite")
        )
        current = self.tile.planes[Layer.CURRENT][0]
        self.moved, self.values = (new_plane(current.width, current.height) for _ in range(2))
        self.planes = [new_plane(current.width, current.height) for _ in range(3)]  # for the result


def workspace() -> Workspace:
    if not hasattr(_threads, "workspace"):
        _threads.workspace = Workspace()
    return _threads.workspace


class Network:
    def __init__(self, model: Model, device: str = "cpu") -> None:
        self.stages, self.attends = model.stages, model.attends
        self.layers = {
            name: new_convolution(model.layers[name], shape) for name, shape in model.shapes.items()
        }
        self.convolve: Convolve = convolve
        if device != "cpu":
            require(f"--device {device}", "torch")
            from segcodec.codec.networks.device import TorchConvolutions

            self.convolve = TorchConvolutions(device)

    def run(self, room: Workspace) -> None:
        """From a gathered tile to `room.output`: corrections to the four luma phases, U and V."""
        layers, grid, features = self.layers, room.tile.grid, room.tile.features

        def apply(name: str, target: np.ndarray, source: np.ndarray) -> None:
            self.convolve(target, source, grid, layers[name])

        def block(number: int) -> None:
            apply(f"spread{number}", room.spare, room.state)
            apply(f"merge{number}", room.state, room.spare)

        apply("filters", room.filters, features)
        apply("blocks", room.state, features[SAMPLE_GROUPS:])
        for stage in range(self.stages):
            if stage:
                apply(f"refilter{stage}", room.filters, room.corrections)
            take_magnitudes(room.spare, room.filters, grid, len(room.filters))
            apply(f"measure{stage}", room.state, room.spare)
            block(2 * stage)
            if stage == 0:
                self._excite(room)
            if stage == 0 and self.attends:
                apply("query", room.spare, room.state)
                _attend(room, room.tile)
                apply("integrate", room.filters, room.attended)
                take_magnitudes(room.spare, room.attended, grid, HEADS)
                apply("notice", room.state, room.spare)
            block(2 * stage + 1)
            apply(f"weigh{stage}", room.spare, room.state)
            multiply_limited(room.spare, room.filters, grid, len(room.filters), FRACTION_BITS)
            apply(f"collect{stage}", room.corrections, room.spare)
        apply("output", room.output, room.corrections)

    def _excite(self, room: Workspace) -> None:
        """Gates the state by unit, and leaves the scores for scale aggregation after the gates' own."""
        grid, units = room.tile.grid, room.units
        units.width, units.height = -(-grid.width // UNIT), -(-grid.height // UNIT)
        units.stride = units.width + 1
        pool_units(room.means, units, room.state, grid, len(room.state))
        self.convolve(room.squeezed, room.means, units, self.layers["squeeze"])
        self.convolve(room.excited, room.squeezed, units, self.layers["excite"])
        gate_units(room.state, grid, room.excited, units, len(room.state))


def _attend(room: Workspace, tile: Tile) -> None:
    """From the queries in `room.spare` to `room.attended`."""
    grid, query, own = tile.grid, room.spare, tile.planes[Layer.CURRENT][0]
    room.moved.width, room.moved.height = own.width, own.height
    for side in range(2):
        reference = tile.planes[Layer.FIRST + side][0]
        extend_edges(reference)
        displace(room.moved, reference, query, grid, 2 * side)
        extend_edges(room.moved)
        for dilation in (1, 2):
            head = 2 * (dilation - 1) + side
            mix_scales(
                room.values, room.moved, grid, room.excited[len(room.state) :], room.units, VALUE_HEADS * head
            )
            attend(room.attended[head], query[1:], SLOTS * head, grid, room.values, own, dilation, tile.gain)
