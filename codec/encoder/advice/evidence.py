"""What the search for a node's unsplit block has shown about splitting it."""

import numpy as np

from segcodec.codec.encoder.search.findings import SPLITS, Progress
from segcodec.codec.encoder.search.workspace import Search, cell_in_unit, cells_of, source_of
from segcodec.codec.format.state import Block, Tree, plane_size
from segcodec.codec.syntax.partition import PART_COUNTS, PARTS
from segcodec.kernels.distortion import sse
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import table
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import load, log2, scratch, splat, store

_LANES = 16
# Lane 0 is the whole block, and the others are the splits' parts in turn.
_RECTANGLES = [(0, 0, 4, 4)] + [
    part for split in range(SPLITS) for part in PARTS[split][: PART_COUNTS[split]]
]
_COVERS = table(
    [
        [x <= column < x + width and y <= row < y + height for x, y, width, height in _RECTANGLES] + [0]
        for row, column in np.ndindex(4, 4)
    ],
    np.int32,
)


@inline
def _note_motion_gains(progress: Progress, search: Search, block: Block) -> None:
    """What each split would save if every part took the best of the motions that were tried on the whole."""
    left, top = cell_in_unit(block.x), cell_in_unit(block.y)
    across, down = block.width >> 3, block.height >> 3
    lowest, cells = splat(np.int32, _LANES, 1 << 30), cells_of(block)
    for number in range(search.leaf.tried_count):
        entry, sums = search.unit.cell_costs[search.leaf.tried_motions[number]], splat(np.int32, _LANES, 0)
        if cells & ~entry.known == 0:
            for y in range(down):
                for x in range(across):
                    covers = _COVERS[4 * (4 * y >> log2(down)) + (4 * x >> log2(across))]
                    sums += load(covers, _LANES) * entry.costs[top + y][left + x]
            lowest = min(lowest, sums)
    costs, lane = scratch(np.int32, _LANES), 1
    store(costs, lowest)
    progress.motion_gains[0] = search.leaf.weights[0] * costs[0]
    for split in range(1, SPLITS):
        gain = costs[0]
        for _ in range(PART_COUNTS[split]):
            gain, lane = gain - costs[lane], lane + 1
        progress.motion_gains[split] = search.leaf.weights[0] * max(gain, 0)


@unit
def note_evidence(progress: Progress, search: Search, block: Block) -> None:
    """`search.leaf.best` still has the block's prediction."""
    plane = int(block.tree == Tree.CHROMA)
    (source, stride), (width, height) = (
        source_of(search, block, plane),
        plane_size(search.frame, block, plane),
    )
    predicted, across, down = (
        search.leaf.best.prediction + plane * BLOCK_AREA,
        min(width >> 2, 4),
        min(height >> 2, 4),
    )
    width, height = width >> log2(across), height >> log2(down)
    for row in range(down):
        for column in range(across):
            x, y = column * width, row * height
            error = sse(source + y * stride + x, stride, predicted + y * STRIDE + x, STRIDE, width, height)
            for band in range(4 * row // down, 4 * (row + 1) // down):
                progress.misses[band] += search.leaf.weights[plane] * error * down
            for band in range(4 * column // across, 4 * (column + 1) // across):
                progress.misses[4 + band] += search.leaf.weights[plane] * error * across
    if not search.frame.is_key:
        _note_motion_gains(progress, search, block)
