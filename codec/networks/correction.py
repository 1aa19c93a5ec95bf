"""Running the network over a frame's tiles, and adding its corrections with each unit's strength."""

import numpy as np

from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import CTU, FrameState, unit_index
from segcodec.codec.networks.inputs import QUANTA, TILE, gather_tile
from segcodec.codec.networks.layers import FRACTION_BITS
from segcodec.codec.networks.network import Network, workspace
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


def correct_frame(frame: FrameState, network: Network, strengths: list[np.ndarray]) -> None:
    """Filters the picture in place. A plane's strengths are by unit, or empty where it is left alone."""
    planes = [plane for plane in range(frame.plane_count) if len(strengths[plane])]
    wanted = np.max([strengths[plane] for plane in planes], axis=0).reshape(
        unit_grid(frame.width, frame.height)
    )

    def correct(corner: tuple[int, int]) -> None:
        x, y = corner
        if wanted[y // CTU : (y + TILE) // CTU, x // CTU : (x + TILE) // CTU].any():
            corrections = workspace().planes[: frame.plane_count]
            tile_corrections(corrections, frame, network, x, y)
            for plane in planes:
                add_corrections(frame, plane, corrections[plane], x, y, strengths[plane])

    spread(correct, tile_corners(frame))
