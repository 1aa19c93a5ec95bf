"""Running the network over a frame's tiles, and adding its corrections with each unit's strength."""

from functools import partial

import numpy as np

from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import CTU, FrameState, unit_index
from segcodec.codec.networks.inputs import QUANTA, TILE, gather_tile
from segcodec.codec.networks.layers import FRACTION_BITS
from segcodec.codec.networks.network import Network, workspace
from segcodec.codec.recon.filters.chain import Choice
from segcodec.codec.scheduler import spread
from segcodec.kernels.maps import unpack_chroma, unpack_luma
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import U8
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import clip, load, round_shift, store

STRENGTHS = (4, 3, 2, 5, 1)  # in quarters, the likeliest first
EXTRA_BITS = 2  # corrections are this much finer than samples


def tile_corners(frame: FrameState) -> list[tuple[int, int]]:
    return [(x, y) for y in range(0, frame.height, TILE) for x in range(0, frame.width, TILE)]


def tile_corrections(out: list[Plane], frame: FrameState, network: Network, x: int, y: int) -> None:
    """Sets the top left of each plane of `out`, and its size."""
    room = workspace()
    gather_tile(room.tile, frame, x, y)
    network.run(room)
    grid, step = room.tile.grid, int(QUANTA[frame.qp]) << frame.depth - 10 + EXTRA_BITS
    for index, plane in enumerate(out):
        plane.width, plane.height = (
            2 * grid.width >> int(frame.shift_x[index]),
            2 * grid.height >> int(frame.shift_y[index]),
        )
        if index:
            unpack_chroma(plane, room.output[1], grid, step, 6 + FRACTION_BITS, index - 1)
        else:
            unpack_luma(plane, room.output[0], grid, step, 6 + FRACTION_BITS)


@unit
def add_corrections(frame: FrameState, plane: int, corrections: Plane, x: int, y: int, strengths: U8) -> None:
    """Adds those of the tile at luma (x, y). `strengths` has one for each of the frame's units."""
    target, shift_x, shift_y = frame.picture.planes[plane], frame.shift_x[plane], frame.shift_y[plane]
    for row in range(corrections.height):
        for column in range(0, corrections.width, 32):
            strength = strengths[unit_index(frame, x + (column << shift_x), y + (row << shift_y))]
            samples = sample_at(target, (x >> shift_x) + column, (y >> shift_y) + row)
            change = round_shift(load(sample_at(corrections, column, row), 32) * strength, 2 + EXTRA_BITS)
            store(samples, clip(load(samples, 32) + change, 0, (1 << frame.depth) - 1))


def unit_strengths(frame: FrameState, choices: list[Choice[int]]) -> np.ndarray:
    """By plane, row and column of units. 0 leaves a unit alone."""
    strengths = np.zeros((3, *unit_grid(frame.width, frame.height)), np.uint8)
    for plane, choice in enumerate(choices):
        if choice.options:
            strengths[plane].flat = choice.by_unit
    return strengths


def tile_rows(frame: FrameState) -> int:
    return -(-frame.height // TILE)


def correct_row(frame: FrameState, network: Network, strengths: np.ndarray, row: int) -> None:
    """Filters one row of tiles in place. Of the frame's samples it reads only those that it may change."""
    y = row * TILE
    for x in range(0, frame.width, TILE):
        if strengths[:, y // CTU : (y + TILE) // CTU, x // CTU : (x + TILE) // CTU].any():
            corrections = workspace().planes[: frame.plane_count]
            tile_corrections(corrections, frame, network, x, y)
            for plane, own in enumerate(corrections):
                add_corrections(frame, plane, own, x, y, strengths[plane])


def correct_frame(frame: FrameState, network: Network, strengths: list[np.ndarray]) -> None:
    """Filters the picture in place. A plane's strengths are by unit, or empty where it is left alone."""
    whole = np.zeros((3, *unit_grid(frame.width, frame.height)), np.uint8)
    for plane, own in enumerate(strengths):
        if len(own):
            whole[plane].flat = own
    spread(partial(correct_row, frame, network, whole), range(tile_rows(frame)))
