"""Block matching between source pictures, from coarse to fine."""

import numpy as np

from segcodec.kernels.distortion import ONES, sad
from segcodec.kernels.interpolate import average_blocks, interpolate, interpolate_roughly
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, Record, table
from segcodec.kernels.plane import LANES, STRIDE, Plane, block_at, sample_at
from segcodec.kernels.vector import clip, load, local, madd, round_shift, scratch, store

MAX_SHIFT = 16000  # in 1/16 sample
TOP_RANGE = 6  # of the full search on the coarsest level
TILE_AREA = 16 * STRIDE
# The eight neighbours as (x, y): left, right, above, below, and then the corners.
RING = table([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, 1), (-1, 1), (1, -1)])


class Field(Record):
    """A vector for each square block of a plane."""

    vectors: I16  # [row][column][axis], in 1/16 sample
    errors: I32  # [row][column]: the SAD
    size: int  # 8 or 16
    rows: int
    across: int


class _Match(Record):
    source: I16
    reference: Plane
    left: int
    top: int
    size: int
    depth: int
    expected_x: int  # straying from here is penalised, so that flat areas follow their neighbours
    expected_y: int
    x: int
    y: int
    error: int
    cost: int


@unit
def halve(out: Plane, plane: Plane) -> None:
    """The mean of each 2x2 square."""
    for y in range(out.height):
        upper = sample_at(plane, 0, 2 * y)
        for x in range(0, out.width, LANES):
            both = load(upper + 2 * x, 32) + load(upper + plane.stride + 2 * x, 32)
            store(sample_at(out, x, y), round_shift(madd(both, ONES), 2))


@unit
def displaced_tile(
    out: I16, plane: Plane, x: int, y: int, width: int, height: int, depth: int, rough: bool
) -> None:
    """The samples at a position given in 1/32 sample, as a scratch block."""
    start = block_at(plane, x >> 5, y >> 5)
    if rough:
        interpolate_roughly(out, start, plane.stride, width, height, x & 31, y & 31, depth)
    else:
        interpolate(out, start, plane.stride, width, height, x & 31, y & 31, depth)
    average_blocks(out, out, out, width, height, depth)


@unit
def _try(match: _Match, x: int, y: int) -> bool:
    reference, size, tile = match.reference, match.size, scratch(np.int16, TILE_AREA)
    x, y = clip(x, -MAX_SHIFT, MAX_SHIFT), clip(y, -MAX_SHIFT, MAX_SHIFT)
    if x == match.x and y == match.y:
        return False
    if (x | y) & 15:
        displaced_tile(
            tile, reference, 32 * match.left + 2 * x, 32 * match.top + 2 * y, size, size, match.depth, True
        )
        error = sad(match.source, reference.stride, tile, STRIDE, size, size)
    else:
        target = block_at(reference, match.left + (x >> 4), match.top + (y >> 4))
        error = sad(match.source, reference.stride, target, reference.stride, size, size)
    stray = min(abs(x - match.expected_x) + abs(y - match.expected_y), 64)
    cost = error + (stray * (error + (256 << (match.depth - 10))) >> 9)
    if cost >= match.cost:
        return False
    match.x, match.y, match.error, match.cost = x, y, error, cost
    return True


@inline
def _descend(match: _Match, step: int, points: int, rounds: int) -> None:
    for _ in range(rounds):
        x, y, moved = match.x, match.y, False
        for turn in range(points):
            moved |= _try(match, x + step * RING[turn][0], y + step * RING[turn][1])
        if not moved:
            break


@inline
def _vector_at(field: Field, row: int, column: int) -> I16:
    return field.vectors + 2 * (
        clip(row, 0, field.rows - 1) * field.across + clip(column, 0, field.across - 1)
    )


@unit
def bridge_fields(field: Field, to_source: Field, to_reference: Field) -> None:
    """Guesses an empty field from those of a frame between its two. Where blocks collide, the best wins."""
    for cell in range(field.rows * field.across):
        near, far = to_source.vectors + 2 * cell, to_reference.vectors + 2 * cell
        column = cell % field.across + (near[0] + 8 * field.size) // (16 * field.size)
        row = cell // field.across + (near[1] + 8 * field.size) // (16 * field.size)
        at, error = row * field.across + column, 1 + to_source.errors[cell] + to_reference.errors[cell]
        if 0 <= row < field.rows and 0 <= column < field.across and not 0 < field.errors[at] < error:
            field.errors[at] = error
            for axis in range(2):
                field.vectors[2 * at + axis] = clip(far[axis] - near[axis], -MAX_SHIFT, MAX_SHIFT)


@unit
def match_field(
    field: Field, source: Plane, reference: Plane, coarse: Field, scale: int, finest: int, depth: int
) -> None:
    """Refines `coarse`, whose plane is `scale` times smaller, to steps of `finest`. Scale 0 starts afresh.

    What the field already holds is tried too.
    """
    match, grid = local(_Match), -16 if scale != 1 else -1
    match.reference, match.size, match.depth = reference, field.size, depth
    for row in range(field.rows):
        for column in range(field.across):
            match.left, match.top = column * field.size, row * field.size
            match.source, match.cost, match.x = sample_at(source, match.left, match.top), 1 << 62, 1 << 30
            span = coarse.size * max(scale, 1)
            parent_row, parent_column = match.top // span, match.left // span
            parent = _vector_at(coarse, parent_row, parent_column)
            match.expected_x, match.expected_y = parent[0] * scale, parent[1] * scale
            _try(match, match.expected_x & grid, match.expected_y & grid)
            _try(match, 0, 0)
            found = _vector_at(field, row, column)
            if found[0] | found[1]:
                _try(match, found[0] + 8 & grid, found[1] + 8 & grid)
            if scale:
                for turn in range(4):
                    other = _vector_at(coarse, parent_row + RING[turn][1], parent_column + RING[turn][0])
                    _try(match, other[0] * scale & grid, other[1] * scale & grid)
            else:
                for y in range(-TOP_RANGE, TOP_RANGE + 1):
                    for x in range(-TOP_RANGE, TOP_RANGE + 1):
                        _try(match, 16 * x, 16 * y)
            if scale != 1:
                _descend(match, 16, 8, 8)
            for turn in range(0, 4, 2):
                if (row if turn else column) > 0:
                    other = _vector_at(field, row + RING[turn][1], column + RING[turn][0])
                    _try(match, other[0], other[1])
            step = 8
            while step >= finest:
                _descend(match, step, 4, 2)
                step >>= 1
            found[0], found[1], field.errors[row * field.across + column] = match.x, match.y, match.error
