"""Bilateral refinement: moving a tile's two vectors, oppositely, to where their references agree."""

import numpy as np

from segcodec.codec.format.state import TILE, Block, FrameState, Mode, Motion, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.candidates import set_vector
from segcodec.codec.recon.inter.compensate import Area, set_area, straddles
from segcodec.kernels.distortion import sad
from segcodec.kernels.motion_field import RING
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I8, I16
from segcodec.kernels.plane import block_at
from segcodec.kernels.vector import clip, local, round_shift, scratch

_ROUNDS = 6  # of one sample each, so that a parting fits a byte
_QUIET = 6  # a mean difference, at 10 bits, below which nothing is searched
_GAIN = 13  # the sixteenths of its mismatch that a tile may keep


@inline
def _whole_tile(frame: FrameState, motion: Motion, side: int, tile: Area, x: int, y: int) -> I16:
    reference, vector = motion.reference[side], motion.vector[side]
    down = min(round_shift(vector[1], 4) + y, frame.reach[side][reference])
    return block_at(
        frame.references[side][reference].planes, tile.x + round_shift(vector[0], 4) + x, tile.y + down
    )


@unit
def mismatch(frame: FrameState, motion: Motion, tile: Area, x: int, y: int) -> int:
    """With the vectors rounded to whole samples, and then drawn so far apart."""
    first = _whole_tile(frame, motion, 0, tile, x - (x >> 1), y - (y >> 1))
    second, stride = _whole_tile(frame, motion, 1, tile, -(x >> 1), -(y >> 1)), frame.picture.planes.stride
    return sad(first, stride, second, stride, tile.width, tile.height)


@inline
def _vertex(before: int, middle: int, after: int) -> int:
    """Of the parabola through three costs, in 1/16 sample."""
    return clip((16 * (before - after) // max(before + after - 2 * middle, 1) + 1) >> 1, -8, 8)


@inline
def _find_parting(parting: I8, frame: FrameState, motion: Motion, tile: Area) -> bool:
    """Says whether there is one. Less than half a sample is left to optical flow."""
    around, x, y = scratch(np.int64, 4), 0, 0
    start = cost = mismatch(frame, motion, tile, 0, 0)
    if start < tile.width * tile.height * _QUIET << frame.depth - 10:
        return False
    for _ in range(_ROUNDS):
        best = 0
        for turn in range(4):
            around[turn] = mismatch(frame, motion, tile, x + RING[turn][0], y + RING[turn][1])
            best = turn if around[turn] < around[best] else best
        if around[best] >= cost:
            break
        x, y, cost = x + RING[best][0], y + RING[best][1], around[best]
    if 16 * cost >= _GAIN * start:
        return False
    for axis in range(2):
        first, second = motion.vector[0][axis], motion.vector[1][axis]
        rounding = 16 * (round_shift(first, 4) - round_shift(second, 4)) - first + second
        parting[axis] = (
            16 * (y if axis else x) + rounding + _vertex(around[2 * axis], cost, around[2 * axis + 1])
        )
    return max(abs(parting[0]), abs(parting[1])) >= 8


@unit
def refine_block(frame: FrameState, block: Block) -> None:
    """Sets the partings of a block whose motion is known. It reads only the references."""
    block.refined = False
    if not (uses(frame, Tool.BILATERAL) and block.mode == Mode.MERGE and straddles(frame, block.motion)):
        return
    tile, width, height = local(Area), min(block.width, TILE), min(block.height, TILE)
    for y in range(0, block.height, TILE):
        for x in range(0, block.width, TILE):
            parting = block.partings[y // TILE][x // TILE]
            if _find_parting(
                parting, frame, block.motion, set_area(tile, block.x + x, block.y + y, width, height)
            ):
                block.refined = True
            else:
                parting[0] = parting[1] = 0


@unit
def refined_motion(out: Motion, frame: FrameState, block: Block, x: int, y: int) -> None:
    """At (x, y) within a refined block. Each vector takes a share of the parting, by its distance."""
    parting, motion, distances = block.partings[y // TILE][x // TILE], block.motion, frame.picture.distances
    past, future = distances[0][motion.reference[0]], -distances[1][motion.reference[1]]
    share_x, share_y = parting[0] * past // (past + future), parting[1] * past // (past + future)
    out[0] = motion
    set_vector(out.vector[0], motion.vector[0][0] + share_x, motion.vector[0][1] + share_y)
    set_vector(
        out.vector[1], motion.vector[1][0] + share_x - parting[0], motion.vector[1][1] + share_y - parting[1]
    )
