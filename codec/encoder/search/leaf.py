"""Choosing how to code one block, and adding it to the frame."""

from segcodec.codec.encoder.advice.evidence import note_evidence
from segcodec.codec.encoder.search.counting import block_bits
from segcodec.codec.encoder.search.findings import Progress
from segcodec.codec.encoder.search.guidance import cell_weights
from segcodec.codec.encoder.search.inter import try_corrections
from segcodec.codec.encoder.search.intra import try_intra
from segcodec.codec.encoder.search.merge import try_merges
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.vectors import try_vectors
from segcodec.codec.encoder.search.workspace import Memory, Search, source_of
from segcodec.codec.format.state import (
    CTU,
    QP_REGIONS,
    Block,
    Mode,
    Tree,
    is_skipped,
    plane_range,
    qp_region,
    unit_index,
)
from segcodec.codec.recon.block import finish_plane, register_block
from segcodec.codec.recon.inter.candidates import clear_motion
from segcodec.codec.recon.inter.fits import fit_vectors
from segcodec.codec.recon.intra import block_samples
from segcodec.codec.syntax.inter import defers_signs, may_correct
from segcodec.codec.syntax.partition import Node, start_block
from segcodec.kernels.distortion import MAX_KNEE, sse
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F64
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.vector import clear_items, clip, copy_items, local, log2, sqrt

SAD_SCALE = 0.7
KNEE = 0.5  # in errors whose square is worth a bit


@inline
def memory_of(search: Search, node: Node) -> Memory:
    of_size = search.unit.memories[log2(node.width) - 2][log2(node.height) - 2]
    memory = of_size[node.y % CTU >> 2][node.x % CTU >> 2]
    if memory.stamp != search.unit.stamp:
        memory.stamp, memory.unsplit_depth, memory.block.mode = search.unit.stamp, 0, Mode.ABSENT
    return memory


@inline
def _set_weights(search: Search, block: Block) -> None:
    across, down = max(block.width >> 3, 1), max(block.height >> 3, 1)
    for plane in range(search.frame.plane_count):
        weight = 0.0
        for row in range(down):
            weights = cell_weights(search.guidance, search.frame, plane, block.x, block.y + 8 * row)
            for column in range(across):
                weight += weights[column]
        search.leaf.weights[plane] = weight / (across * down)
    search.leaf.sad_weight = SAD_SCALE * sqrt(search.leaf.weights[0])
    if search.unit.knee == 0:  # one for the unit, so that its cached errors stay comparable
        search.unit.knee = clip(
            int(4 * KNEE / sqrt(search.leaf.weights[0])) >> (search.frame.depth - 10), 1, MAX_KNEE
        )


@inline
def _distortion(search: Search, block: Block, shares: F64) -> float:
    """Of the block in the picture, each part with its own weight. `shares` gets it on a 4x4 grid."""
    frame, (first, end) = search.frame, plane_range(search.frame, block.tree)
    width, height = min(block.width, max(block.width >> 2, 8)), min(block.height, max(block.height >> 2, 8))
    across, down, whole = 4 * width // block.width, 4 * height // block.height, 0.0
    clear_items(shares, 16)
    for plane in range(first, end):
        (source, stride), shift_x, shift_y = (
            source_of(search, block, plane),
            frame.shift_x[plane],
            frame.shift_y[plane],
        )
        coded = block_samples(frame.picture.planes, frame, block, plane)
        for y in range(0, block.height, height):
            for x in range(0, block.width, width):
                at = (y >> shift_y) * stride + (x >> shift_x)
                error = sse(source + at, stride, coded + at, stride, width >> shift_x, height >> shift_y)
                cost = error * cell_weights(search.guidance, search.frame, plane, block.x + x, block.y + y)[0]
                shares[4 * (4 * y >> log2(block.height)) + (4 * x >> log2(block.width))] += cost
                whole += cost
    for cell in range(15, -1, -1):
        corner = 4 * (cell >> 2 & -down) + (cell & 3 & -across)
        shares[cell] = shares[corner] / (across * down)
    return whole


@inline
def _choose(search: Search, blank: Block, known: Block) -> None:
    search.leaf.best.cost = search.leaf.best_estimate = NEVER
    if search.frame.is_key:
        try_intra(search, blank, known, NEVER)
        return
    search.leaf.overlap.ready = search.leaf.tried_count = 0
    clear_motion(search.leaf.fetched)
    try_merges(search, blank, known)
    if is_skipped(search.leaf.best.block) and search.leaf.best.cost < search.effort.motion_bits:
        return
    if (
        known.mode == Mode.ABSENT
        or known.mode == Mode.VECTOR
        or known.mode == Mode.AFFINE
        or known.mode == Mode.OFFSET
    ):
        try_vectors(search, blank, known)
    if may_correct(search.frame, search.leaf.best.block):
        try_corrections(search)
    if known.mode <= Mode.INTRA and not is_skipped(search.leaf.best.block):
        try_intra(search, blank, known, search.leaf.best_estimate * search.effort.intra_margin)


@inline
def _work(block: Block, bits: float, is_new: bool) -> float:
    """Roughly in proportion to the time that a block's search takes."""
    work = (80 if is_skipped(block) else 230) + block.width * block.height + 5 * bits
    return work * (1.0 if is_new else 0.65) * (1.0 if block.tree == Tree.JOINT else 0.6)


@unit
def code_leaf(search: Search, node: Node, progress: Progress) -> float:
    """Returns the block's cost, and describes the block in `progress`."""
    frame, cursor, blank = search.frame, search.cursor, local(Block)
    start_block(blank, node)
    blank.qp = search.guidance.qps[QP_REGIONS * unit_index(frame, node.x, node.y) + qp_region(blank)]
    _set_weights(search, blank)
    known = memory_of(search, node).block
    shares, is_new = progress.shares, known.mode == Mode.ABSENT
    _choose(search, blank, known)
    block, (first, end) = frame.blocks[cursor.next_block], plane_range(frame, node.tree)
    block[0] = known[0] = search.leaf.best.block
    if defers_signs(frame, block):
        fit_vectors(cursor, block)
    if progress.described:
        note_evidence(progress, search, block)
    for plane in range(first, end):
        residual = block.residual[plane]
        copy_items(cursor.next_levels, search.leaf.best.levels[plane], residual.count)
        residual.levels = cursor.next_levels
        cursor.next_levels += residual.count
        finish_plane(frame, block, plane, search.leaf.best.prediction + plane * BLOCK_AREA)
    bits = block_bits(search, block)
    block.bits = int(bits + 0.5)
    cost = bits + _distortion(search, block, shares)
    for cell in range(16):
        shares[cell] *= cost / max(cost - bits, 1.0)
    progress.unsplit, progress.bits = block, bits
    search.unit.work += _work(block, bits, is_new)
    register_block(cursor)
    return cost
