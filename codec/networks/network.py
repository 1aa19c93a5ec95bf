"""A model made ready to run. codec/training/twin.py is its trainable twin."""

import threading

import numpy as np

from segcodec.codec.extras import require
from segcodec.codec.networks.inputs import TILE, Tile, new_tile
from segcodec.codec.networks.interpreter import Program, Step, run_program
from segcodec.codec.networks.model import Model, Weights
from segcodec.codec.networks.operations import Graph, Kind, Shape
from segcodec.kernels.attention import Sight
from segcodec.kernels.convolution import Convolution, new_convolution
from segcodec.kernels.maps import MAX_SIDE, UNIT, ZERO, ZEROS, Map, new_map
from segcodec.kernels.native.memory import Record, embed
from segcodec.kernels.plane import Plane, new_plane


class Workspace(Record):
    """What one thread needs to run one network."""

    tile: Tile
    program: Program
    corrections: Plane = embed(3)


def byte_convolution(layer: Weights, shape: Shape) -> Convolution:
    """Folds rounding, and the offsets of signed bytes, into the bias."""
    offset = ZERO * (shape.target.signed - shape.adds)
    bias = layer.bias + (1 << layer.shifts >> 1) + (offset << layer.shifts)
    bias -= ZERO * shape.source.signed * layer.weights.sum(axis=(1, 2, 3), dtype=np.int32)
    return new_convolution(layer.weights, bias, layer.shifts, ZEROS * shape.source.signed, shape.adds)


def new_program(
    graph: Graph, layers: dict[str, Convolution], inputs: dict[str, Map], sight: Sight
) -> Program:
    buffers = [
        new_map(count // 4, height=MAX_SIDE // UNIT if by_unit else MAX_SIDE)
        for count, by_unit in graph.buffers
    ]
    maps = inputs | {name: buffers[index] for name, index in graph.places.items()}
    operations, margin = graph.operations, 0
    steps = Step(len(operations))
    for index, each in reversed(list(enumerate(operations))):
        step, by_unit = steps[index], graph.forms[each.name].by_unit
        step.kind, step.shrink = each.kind, UNIT if by_unit else 1
        step.target, step.source, step.second = maps[each.name], maps[each.sources[0]], maps[each.sources[-1]]
        if each.name in layers:
            step.layer = layers[each.name]
        step.whole = by_unit or each.kind == Kind.ATTEND
        # A step may read what the one before writes, and may write what that one has yet to read.
        step.lag = MAX_SIDE if step.whole else max(each.radius, operations[index - 1].radius)
        step.margin = MAX_SIDE if step.whole else margin
        margin = step.margin + each.radius
    return Program(steps=steps, count=len(operations), result=maps[operations[-1].name], sight=sight)


class Network:
    def __init__(self, model: Model, device: str = "cpu") -> None:
        self.model, self.on_cpu, self._threads = model, device == "cpu", threading.local()
        self.layers = {
            name: byte_convolution(model.layers[name], shape) for name, shape in model.graph.shapes.items()
        }
        self.run = run_program
        if not self.on_cpu:
            require(f"--device {device}", "torch")
            from segcodec.codec.networks.device import DeviceRunner

            self.run = DeviceRunner(model, device).run

    def workspace(self) -> Workspace:
        """The calling thread's own."""
        if not hasattr(self._threads, "workspace"):
            tile = new_tile()
            inputs = {name: getattr(tile, name) for name in self.model.graph.inputs}
            room = Workspace(
                tile=tile, program=new_program(self.model.graph, self.layers, inputs, tile.sight)
            )
            for plane in range(3):
                room.corrections[plane] = new_plane(TILE, TILE)
            self._threads.workspace = room
        return self._threads.workspace
