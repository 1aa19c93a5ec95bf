"""Finding the wedges worth trying, from each candidate's error on an 8x8 grid over the block."""

import numpy as np

from segcodec.codec.encoder.search.counting import prediction_bits
from segcodec.codec.encoder.search.workspace import (
    Search,
    Shortlist,
    add_to_shortlist,
    empty_shortlist,
    estimated_cost,
    source_of,
)
from segcodec.codec.format.modes import WEDGE_CANDIDATES, WEDGES
from segcodec.codec.format.state import Block, Mode
from segcodec.codec.recon.inter.motion import take_merged
from segcodec.codec.recon.inter.wedges import WEDGE_LINES, blend_wedge
from segcodec.kernels.distortion import ONES
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, table
from segcodec.kernels.plane import BLOCK_AREA, LANES, STRIDE, copy_block
from segcodec.kernels.transform import paired
from segcodec.kernels.vector import (
    lane_numbers,
    least,
    load,
    local,
    log2,
    madd,
    reinterpret,
    scratch,
    splat,
    store,
    total,
)

_ERRORS = WEDGE_CANDIDATES * WEDGES
_v, _u = (np.mgrid[:8, :8].reshape(2, 64, 1) - 3.5) / 4
# By grid cell and wedge: the second motion's share, in quarters.
_SHARES = table(
    paired(
        np.clip(np.round(2 + (WEDGE_LINES[:, 0] * _u + WEDGE_LINES[:, 1] * _v - WEDGE_LINES[:, 2]) / 6), 0, 4)
    )
)


@inline
def _grid_errors(grid: I16, search: Search, block: Block, prediction: I16) -> None:
    """Four times the mean absolute error in each cell, at 10 bits."""
    (source, stride), columns = source_of(search, block, 0), scratch(np.int16, 64)
    across, down = block.width >> 3, block.height >> 3
    shift = log2(across * down) + search.frame.depth - 10
    for row in range(8):
        for x in range(0, block.width, LANES):
            sums = splat(np.int16, LANES, 0)
            for y in range(row * down, (row + 1) * down):
                sums += abs(load(source + y * stride + x, LANES) - load(prediction + y * STRIDE + x, LANES))
            store(columns + x, sums)
        for column in range(8):
            error = 0
            for x in range(column * across, (column + 1) * across):
                error += columns[x]
            grid[8 * row + column] = 4 * error >> shift


@inline
def _second_side_errors(errors: I32, grid: I16) -> None:
    for first in range(0, WEDGES, 16):
        sums = splat(np.int32, 16, 0)
        for cell in range(0, 64, 2):
            sums += madd(load(_SHARES + cell * WEDGES + 2 * first, 32), reinterpret(grid + cell, np.int32)[0])
        store(errors + first, sums)


@inline
def _best_wedge(first: I32, second: I32) -> int:
    """The wedge whose second side gains most from the other motion, plus 128 times the change in error."""
    best = splat(np.int32, 16, 1 << 30)
    for wedge in range(0, WEDGES, 16):
        change = load(second + wedge, 16) - load(first + wedge, 16)
        best = min(best, (change << 7) + lane_numbers(np.int32, 16) + wedge)
    return least(best)


@unit
def list_wedges(search: Search, shortlist: Shortlist, blank: Block, predictions: I16, count: int) -> None:
    """`predictions` are the plain luma of the first `count` merge candidates."""
    grid, errors, wholes = (
        scratch(np.int16, 64),
        scratch(np.int32, _ERRORS),
        scratch(np.int64, WEDGE_CANDIDATES),
    )
    for index in range(count):
        _grid_errors(grid, search, blank, predictions + index * BLOCK_AREA)
        _second_side_errors(errors + index * WEDGES, grid)
        wholes[index] = 4 * total(madd(load(grid, 64), ONES))
    block, pairs = local(Block), empty_shortlist(scratch(Shortlist, 1), search.effort.merges)
    block[0] = blank
    block.mode = Mode.WEDGE
    weight = search.leaf.sad_weight * blank.width * blank.height * (1 << (search.frame.depth - 10)) / 768
    for first in range(count):
        for second in range(count):
            best = _best_wedge(errors + first * WEDGES, errors + second * WEDGES)
            error = wholes[first] + (best >> 7)
            if error < min(wholes[first], wholes[second]):
                block.candidate[0], block.candidate[1], block.variant = first, second, best & 127
                add_to_shortlist(pairs, block, weight * error + first + second)
    blended = scratch(np.int16, BLOCK_AREA)
    for place in range(pairs.count):
        block[0] = pairs.blocks[place]
        copy_block(
            blended, STRIDE, predictions + block.candidate[0] * BLOCK_AREA, STRIDE, block.width, block.height
        )
        blend_wedge(blended, predictions + block.candidate[1] * BLOCK_AREA, block, 0, 0)
        take_merged(search.frame, block, search.leaf.merges)
        add_to_shortlist(
            shortlist, block, estimated_cost(search, block, 0, blended) + prediction_bits(search, block)
        )
