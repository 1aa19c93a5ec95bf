"""The network's fully connected head: the odds that each split of a node repays the time that it takes.

It reads the graph's embeddings under the node, the node's own texture and surroundings, and the costs that
the search has found for it so far.
"""

import numpy as np

from segcodec.codec.encoder.advice.features import Finding, Situation
from segcodec.codec.encoder.advice.graph import node_at, trained_layer
from segcodec.codec.encoder.advice.texture import (
    BAND_ITEMS,
    BANDS,
    Measure,
    as_features,
    band_mean,
    measure_bands,
)
from segcodec.codec.encoder.search.findings import NODE_FEATURES, SPLITS, Advisor, Progress
from segcodec.codec.encoder.search.guidance import LEVELS, cell_weights
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.workspace import Memory, Search
from segcodec.codec.format.state import Mode, Tree, block_covering, is_skipped
from segcodec.codec.recon.inter.compensate import Area, set_area
from segcodec.codec.syntax.partition import Node, Split
from segcodec.kernels.dense import WIDTH, apply_dense
from segcodec.kernels.intra import DC, DIAGONAL
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, I16
from segcodec.kernels.vector import clip, copy_items, load, local, log2, scratch, splat, store

PROGRESS_FEATURES = 48
FEATURES = NODE_FEATURES + PROGRESS_FEATURES
INPUTS = FEATURES + WIDTH
HIDDEN = 64
_CONTEXT = NODE_FEATURES - BAND_ITEMS
PARENT_FEATURES = slice(BAND_ITEMS + Situation.HAS_PROSPECT, BAND_ITEMS + Situation.RIVAL + 1)
_TRUE = 20  # a flag as a quantity; 1 is false
_SHARP = 12  # the gain on ratios that lie near 1


def new_advisor() -> Advisor:
    return Advisor(lower=trained_layer("lower"), upper=trained_layer("upper"), odds=trained_layer("odds"))


@inline
def _flag(value: bool) -> float:
    return float(_TRUE if value else 1)


@inline
def _sharpened(ratio: float) -> float:
    excess = min(_SHARP * abs(ratio - 1), 20.0)
    return (1 + excess) * (1 + excess) if ratio > 1 else 1 / ((1 + excess) * (1 + excess))


@inline
def _describe_context(out: F32, search: Search, node: Node, memory: Memory) -> None:
    frame, prospect = search.frame, search.unit.prospect
    left = block_covering(frame, node.tree, node.x - 1, node.y + (node.height >> 1))
    above = block_covering(frame, node.tree, node.x + (node.width >> 1), node.y - 1)
    out[Situation.WIDTH], out[Situation.HEIGHT], out[Situation.PART] = node.width, node.height, 1 + node.part
    out[Situation.DEPTH], out[Situation.DEPTH_LEFT] = 1 << node.depth, 1 << frame.split_depth - node.depth
    out[Situation.AFTER_QUAD] = _flag(node.parent_split == Split.QUAD)
    out[Situation.AFTER_TERNARY] = _flag(node.parent_split >= Split.TERNARY_HORIZONTAL)
    out[Situation.AFTER_HORIZONTAL] = _flag(node.parent_split & 1 == 0)
    out[Situation.IS_CHROMA], out[Situation.IS_KEY] = _flag(node.tree == Tree.CHROMA), _flag(frame.is_key)
    out[Situation.LAYER], out[Situation.QP] = 1 << frame.layer, 1 << (frame.qp >> 2)
    out[Situation.SEEN_BEFORE] = _flag(memory.block.mode != Mode.ABSENT)
    out[Situation.SEEN_UNSPLIT] = _flag(memory.unsplit_depth > 0)
    out[Situation.SEEN_SKIPPED] = _flag(memory.block.mode != Mode.ABSENT and is_skipped(memory.block))
    for side in range(2):
        other, at = above if side else left, out + (Situation.ABOVE if side else Situation.LEFT)
        if other.mode != Mode.ABSENT:
            at[0], at[1] = other.width / node.width, other.height / node.height
            at[2] = _flag(is_skipped(other))
    if prospect.share:
        out[Situation.HAS_PROSPECT], out[Situation.SHARE] = _TRUE, prospect.share
        out[Situation.STANDING] = _sharpened(prospect.standing)
        out[Situation.RIVAL] = _sharpened(prospect.rival)


@unit
def describe_node(progress: Progress, search: Search, node: Node, memory: Memory) -> bool:
    """Sets the features that hold throughout a node's search. Returns whether the texture gates end it."""
    frame, guidance, chroma = search.frame, search.guidance, int(node.tree == Tree.CHROMA)
    quantities, area = (
        scratch(np.float32, NODE_FEATURES),
        set_area(local(Area), node.x, node.y, node.width, node.height),
    )
    weight = cell_weights(guidance, frame, chroma, node.x + (node.width >> 1), node.y + (node.height >> 1))[0]
    measure_bands(
        quantities,
        guidance.cells + chroma * (frame.width * frame.height >> 2),
        frame.width >> 2,
        area,
        weight,
    )
    cells = node.width * node.height >> 4
    energy = band_mean(quantities, Measure.RESIDUAL) * cells
    for band in range(BANDS if frame.is_key else 0):
        energy += quantities[4 * band + Measure.LEVEL] * cells / 4
    context = quantities + BAND_ITEMS
    store(context, splat(np.float32, _CONTEXT, 1))
    _describe_context(context, search, node, memory)
    context[Situation.WEIGHT], context[Situation.ENERGY] = weight * (256 << 2 * frame.depth - 20), energy
    store(progress.features, as_features(load(quantities, NODE_FEATURES)))
    level = clip(log2(min(node.width, node.height)) - 4, 0, LEVELS - 1)
    for end in range(2):
        x, y = node.x + ((1 + 2 * end) * node.width >> 2), node.y + ((1 + 2 * end) * node.height >> 2)
        progress.nodes[end] = node_at(guidance.graph, frame, level, x, y)
    return energy < search.effort.gate_bits


@inline
def _describe_unsplit(out: F32, progress: Progress) -> None:
    block, cost = progress.unsplit, progress.costs[Split.NONE]
    out[Finding.BITS], out[Finding.DISTORTION] = progress.bits, cost - progress.bits
    out[Finding.IS_SKIPPED], out[Finding.IS_INTRA] = _flag(is_skipped(block)), _flag(block.mode == Mode.INTRA)
    out[Finding.IS_UNMERGED], out[Finding.IS_WARPED] = _flag(block.mode < Mode.MERGE), _flag(block.warped)
    out[Finding.IS_WEDGE] = _flag(block.mode == Mode.WEDGE)
    out[Finding.LUMA_LEVELS] = 1 + block.residual[0].count
    out[Finding.CHROMA_LEVELS] = 1 + block.residual[1].count + block.residual[2].count
    out[Finding.IS_ANGULAR] = _flag(block.direction > DC)
    out[Finding.IS_STEEP] = _flag(block.direction > DIAGONAL)
    scale = 4 / (cost + 1)
    for band in range(4):
        row = column = 0.0
        for cell in range(4):
            row, column = row + progress.shares[4 * band + cell], column + progress.shares[band + 4 * cell]
        out[Finding.ROW_COSTS + band], out[Finding.COLUMN_COSTS + band] = row * scale, column * scale
    store(out + Finding.MISSES, load(progress.misses, BANDS))
    for split in range(SPLITS):
        out[Finding.MOTION_GAINS + split] = 1 + progress.motion_gains[split]


@unit
def describe_progress(features: I16, progress: Progress, tried: int) -> None:
    """All FEATURES, once this set of splits has been tried."""
    out, best = scratch(np.float32, PROGRESS_FEATURES), NEVER
    store(out, splat(np.float32, PROGRESS_FEATURES, 1))
    for split in range(SPLITS):
        best = min(best, progress.costs[split]) if tried >> split & 1 else best
    for split in range(SPLITS):
        if tried >> split & 1:
            out[Finding.TRIED + split], out[Finding.BEST_COST] = _TRUE, best
            out[Finding.COSTS + split] = _sharpened((progress.costs[split] + 1) / (best + 1))
    if tried >> Split.NONE & 1:
        _describe_unsplit(out, progress)
    copy_items(features, progress.features, NODE_FEATURES)
    store(features + NODE_FEATURES, as_features(load(out, PROGRESS_FEATURES)))


@unit
def weigh_splits(odds: I16, advisor: Advisor, embeddings: I16, progress: Progress, tried: int) -> None:
    """Sets WIDTH log-odds, of which the first are the splits'."""
    inputs, lower, upper = scratch(np.int16, INPUTS), scratch(np.int16, HIDDEN), scratch(np.int16, HIDDEN)
    describe_progress(inputs, progress, tried)
    first, second = embeddings + WIDTH * progress.nodes[0], embeddings + WIDTH * progress.nodes[1]
    store(inputs + FEATURES, (load(first, WIDTH) >> 1) + (load(second, WIDTH) >> 1))
    apply_dense(lower, inputs, advisor.lower, 0)
    apply_dense(upper, lower, advisor.upper, 0)
    apply_dense(odds, upper, advisor.odds, -32767)
