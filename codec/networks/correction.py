"""Running the network over a frame's tiles, and adding its corrections with each unit's strength."""

import numpy as np

from segcodec.codec.format.filters import Choice
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import CTU, FrameState, unit_index
from segcodec.codec.networks.inputs import QUANTA, TILE, gather_tile
from segcodec.codec.networks.interpreter import run_program, start_program
from segcodec.codec.networks.network import Network, Workspace
from segcodec.codec.networks.operations import FRACTION_BITS
from segcodec.kernels.maps import unpack_chroma, unpack_luma
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import U8
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import clip, load, round_shift, store

EXTRA_BITS = 2  # corrections are this much finer than samples


@unit
def _start_tile(room: Workspace, frame: FrameState, x: int, y: int, top: int, bottom: int) -> None:
    """Corrections are wanted for these luma rows of the tile."""
    gather_tile(room.tile, frame, x, y)
    start_program(room.program, room.tile.samples.width, room.tile.samples.height, top >> 1, bottom >> 1)


@unit
def _unpack(room: Workspace, frame: FrameState) -> None:
    result, step = room.program.result, QUANTA[frame.qp] << frame.depth - 10 + EXTRA_BITS
    for index in range(frame.plane_count):
        plane = room.corrections[index]
        plane.width = 2 * result.width >> frame.shift_x[index]
        plane.height = 2 * result.height >> frame.shift_y[index]
        if index:
            unpack_chroma(plane, result, step, 6 + FRACTION_BITS, index - 1)
        else:
            unpack_luma(plane, result, step, 6 + FRACTION_BITS)


def tile_corrections(frame: FrameState, network: Network, x: int, y: int) -> Plane:
    """By plane. They last until this thread uses the network again."""
    room = network.workspace()
    _start_tile(room, frame, x, y, 0, TILE)
    network.run(room.program)
    _unpack(room, frame)
    return room.corrections


@unit
def add_corrections(frame: FrameState, plane: int, corrections: Plane, x: int, y: int, strengths: U8) -> None:
    """Adds those of the tile at luma (x, y). `strengths` has one for each of the frame's units."""
    target, shift_x, shift_y = frame.picture.planes[plane], frame.shift_x[plane], frame.shift_y[plane]
    height, highest = CTU >> shift_y, (1 << frame.depth) - 1
    for top in range(0, corrections.height, height):
        for column in range(0, corrections.width, 32):
            strength = strengths[unit_index(frame, x + (column << shift_x), y + (top << shift_y))]
            samples = sample_at(target, (x >> shift_x) + column, (y >> shift_y) + top)
            changes = sample_at(corrections, column, top)
            for _ in range(min(height, corrections.height - top) if strength else 0):
                change = round_shift(load(changes, 32) * strength, 2 + EXTRA_BITS)
                store(samples, clip(load(samples, 32) + change, 0, highest))
                samples, changes = samples + target.stride, changes + corrections.stride


@inline
def _unit_count(frame: FrameState) -> int:
    return unit_index(frame, frame.width - 1, frame.height - 1) + 1


@unit
def _start_if_wanted(room: Workspace, frame: FrameState, strengths: U8, x: int, y: int) -> bool:
    top, bottom, count = TILE, 0, _unit_count(frame)
    for row in range(0, min(frame.height - y, TILE), CTU):
        for column in range(x, min(x + TILE, frame.width), CTU):
            own = strengths + unit_index(frame, column, y + row)
            if own[0] | own[count] | own[2 * count]:
                top, bottom = min(top, row), row + CTU
    if bottom:
        _start_tile(room, frame, x, y, top, bottom)
    return bottom > 0


@unit
def _finish_tile(room: Workspace, frame: FrameState, strengths: U8, x: int, y: int) -> None:
    _unpack(room, frame)
    for plane in range(frame.plane_count):
        add_corrections(frame, plane, room.corrections[plane], x, y, strengths + plane * _unit_count(frame))


@unit
def _correct_row(room: Workspace, frame: FrameState, strengths: U8, y: int) -> None:
    for x in range(0, frame.width, TILE):
        if _start_if_wanted(room, frame, strengths, x, y):
            run_program(room.program)
            _finish_tile(room, frame, strengths, x, y)


def unit_strengths(frame: FrameState, choices: list[Choice[int]]) -> np.ndarray:
    """By plane, row and column of units. 0 leaves a unit alone."""
    strengths = np.zeros((3, *unit_grid(frame.width, frame.height)), np.uint8)
    for plane, choice in enumerate(choices):
        if choice.options:
            strengths[plane].flat = choice.by_unit
    return strengths


def correct_row(frame: FrameState, network: Network, strengths: np.ndarray, row: int) -> None:
    """Filters one row of tiles in place. Of the frame's samples it reads only those that it may change."""
    room, y = network.workspace(), row * TILE
    if network.on_cpu:
        _correct_row(room, frame, strengths, y)
        return
    for x in range(0, frame.width, TILE):
        if _start_if_wanted(room, frame, strengths, x, y):
            network.run(room.program)
            _finish_tile(room, frame, strengths, x, y)
