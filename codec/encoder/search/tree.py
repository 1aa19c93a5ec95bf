"""The search over a unit's partitions."""

import numpy as np

from segcodec.codec.encoder.advice.readout import describe_node, weigh_splits
from segcodec.codec.encoder.search.counting import split_bits
from segcodec.codec.encoder.search.findings import SPLITS, Progress, Trace
from segcodec.codec.encoder.search.guard import is_doubtful
from segcodec.codec.encoder.search.leaf import code_leaf, memory_of
from segcodec.codec.encoder.search.rates import refresh_rates
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.workspace import Search, Snapshot
from segcodec.codec.format.state import (
    CTU,
    Cursor,
    FrameState,
    is_skipped,
    plane_range,
    units_across,
    units_down,
)
from segcodec.codec.recon.block import mark_cells, register_block
from segcodec.codec.syntax.coder import Coder, Role
from segcodec.codec.syntax.contexts import CONTEXTS
from segcodec.codec.syntax.hints import hint_frame
from segcodec.codec.syntax.partition import (
    PART_COUNTS,
    Node,
    Split,
    allowed_splits,
    set_part,
    set_root,
    start_unit,
    tree_range,
)
from segcodec.codec.walk import code_unit
from segcodec.kernels.dense import VALUE_BITS, WIDTH
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block, sample_at
from segcodec.kernels.vector import clear_items, copy_items, local, log2, scratch

ORDER = table(
    [
        Split.NONE,
        Split.BINARY_HORIZONTAL,
        Split.BINARY_VERTICAL,
        Split.QUAD,
        Split.TERNARY_HORIZONTAL,
        Split.TERNARY_VERTICAL,
    ]
)


@unit
def _copy_samples(frame: FrameState, node: Node, saved: I16, restoring: bool) -> None:
    first, end = plane_range(frame, node.tree)
    for plane in range(first, end):
        samples, shift_x, shift_y = frame.picture.planes[plane], frame.shift_x[plane], frame.shift_y[plane]
        width = min(node.width, frame.width - node.x) >> shift_x
        height = min(node.height, frame.height - node.y) >> shift_y
        place = sample_at(samples, node.x >> shift_x, node.y >> shift_y)
        if restoring:
            copy_block(place, samples.stride, saved + plane * BLOCK_AREA, STRIDE, width, height)
        else:
            copy_block(saved + plane * BLOCK_AREA, STRIDE, place, samples.stride, width, height)


@inline
def _save(snapshot: Snapshot, cursor: Cursor, start: Cursor, node: Node) -> None:
    snapshot.block_count, snapshot.level_count = cursor.next_block - start.next_block, 0
    copy_items(snapshot.blocks, cursor.frame.blocks[start.next_block], snapshot.block_count)
    for number in range(snapshot.block_count):
        residual = snapshot.blocks[number].residual
        snapshot.level_count += residual[0].count + residual[1].count + residual[2].count
    copy_items(snapshot.levels, start.next_levels, snapshot.level_count)
    _copy_samples(cursor.frame, node, snapshot.samples, False)


@inline
def _restore(snapshot: Snapshot, cursor: Cursor, node: Node) -> None:
    """The cursor is back at the node's start."""
    copy_items(cursor.frame.blocks[cursor.next_block], snapshot.blocks, snapshot.block_count)
    copy_items(cursor.next_levels, snapshot.levels, snapshot.level_count)
    cursor.next_levels += snapshot.level_count
    for _ in range(snapshot.block_count):
        register_block(cursor)
    _copy_samples(cursor.frame, node, snapshot.samples, True)


@inline
def _is_promising(search: Search, node: Node, progress: Progress, split: int) -> bool:
    effort, costs = search.effort, progress.costs
    if split == Split.NONE or costs[Split.NONE] == NEVER:
        return True
    if costs[Split.NONE] < effort.settled_bits:
        return False
    if 0 < memory_of(search, node).unsplit_depth <= node.depth + 1 and split != Split.QUAD:
        return False
    best = costs[progress.best]
    if split == Split.QUAD:
        binary = min(costs[Split.BINARY_HORIZONTAL], costs[Split.BINARY_VERTICAL])
        return binary == NEVER or binary < costs[Split.NONE] * effort.deeper_margin
    if search.frame.is_key and node.width * node.height > 2048:
        return False
    if is_skipped(progress.unsplit) and node.depth > effort.quiet_splits - (node.width * node.height < 1024):
        return False
    if split >= Split.TERNARY_HORIZONTAL:
        return costs[split - 2] <= best * effort.ternary_margin or (
            progress.best == split - 2 and effort.ternary_margin >= 1
        )
    return True


@inline
def _share_of(progress: Progress, node: Node, part: Node) -> float:
    left, top = 4 * (part.x - node.x) // node.width, 4 * (part.y - node.y) // node.height
    share = 0.0
    for y in range(top, top + 4 * part.height // node.height):
        for x in range(left, left + 4 * part.width // node.width):
            share += progress.shares[4 * y + x]
    return share


@inline
def _try_parts(
    search: Search, node: Node, progress: Progress, split: int, cost: float, ceiling: float
) -> float:
    """Codes a split's parts until they cannot come in under `ceiling`. Then returns a guess above it."""
    part, ahead, prospect = local(Node), 0.0, search.unit.prospect
    scale = ceiling / progress.costs[Split.NONE]  # the other parts are expected to gain as the best split did
    for cell in range(16):
        ahead += scale * progress.shares[cell]
    for number in range(PART_COUNTS[split]):
        if cost + (search.effort.outlook * ahead if number else 0.0) >= ceiling:
            return max(cost + ahead, ceiling)
        if set_part(part, search.frame, node, split, number):
            prospect.share, prospect.rival = _share_of(progress, node, part), scale
            prospect.standing, prospect.doubted = (cost + ahead) / ceiling, progress.doubted
            ahead = max(ahead - scale * prospect.share, 0.0)
            cost += _search_node(search, part)
    return cost


@inline
def _advised_splits(search: Search, node: Node, progress: Progress, allowed: int) -> int:
    """Those whose odds pass the preset's threshold. Until one has been tried, also the likeliest."""
    odds, guidance, splits, likeliest = scratch(np.int16, WIDTH), search.guidance, 0, log2(allowed)
    weigh_splits(odds, guidance.advisor, guidance.graph.embeddings, progress, progress.tried)
    for split in range(SPLITS):
        least = search.effort.least_odds if split else search.effort.least_unsplit_odds
        splits |= (odds[split] >= least * (1 << VALUE_BITS)) << split
        likeliest = split if allowed >> split & 1 and odds[split] > odds[likeliest] else likeliest
    return splits if progress.tried else splits | 1 << likeliest


@inline
def _note_trace(trace: Trace, progress: Progress, node: Node) -> None:
    if trace.count < trace.room:
        progress.level, progress.parent_split = node.level, node.parent_split
        trace.nodes[trace.count] = progress
        trace.count += 1


@unit
def _search_node(search: Search, node: Node) -> float:
    """Leaves the node coded in the best way found, and returns its cost."""
    frame, cursor, snapshot = search.frame, search.cursor, search.unit.snapshots[node.level]
    progress, start, allowed = local(Progress), scratch(Cursor, 1), allowed_splits(frame, node)
    start[0] = cursor
    for split in range(SPLITS):
        progress.costs[split] = NEVER
    progress.doubted, gated = search.unit.prospect.doubted, False
    progress.described = search.guidance.advised and allowed & 1 != 0 and allowed > 1 and not progress.doubted
    if progress.described and describe_node(progress, search, node, memory_of(search, node)):
        gated, progress.described = True, False
    current = advised = -1  # the split whose result the frame holds, and those worth trying after it
    wrong = False  # whether the best so far is doubtful. If so, a second round tries what was passed over
    for turn in range(2 * SPLITS):
        split, lowest, work = ORDER[turn % SPLITS], progress.costs[progress.best], search.unit.work
        if turn >= SPLITS and not wrong:
            break
        if not (allowed & ~progress.tried) >> split & 1:
            continue
        if not (wrong and split == Split.QUAD) and not _is_promising(search, node, progress, split):
            continue
        if not wrong and advised < 0 and (gated or progress.described):
            advised = 1 << Split.NONE if gated else _advised_splits(search, node, progress, allowed)
        if not advised >> split & 1:
            continue
        if current >= 0:
            if current == progress.best:
                _save(snapshot, cursor, start, node)
            cursor[0] = start
            mark_cells(frame, node.tree, node.x, node.y, node.width, node.height, 0)
        cost, current, advised = split_bits(search, node, split), split, -1
        if split == Split.NONE:
            cost += code_leaf(search, node, progress)
        else:
            cost = _try_parts(search, node, progress, split, cost, lowest)
        progress.costs[split], progress.work[split] = cost, search.unit.work - work
        progress.best, progress.tried = split if cost < lowest else progress.best, progress.tried | 1 << split
        if cost < lowest and allowed & ~progress.tried:
            wrong = is_doubtful(search, node, cost)
            progress.doubted |= wrong
    if current != progress.best:
        cursor[0] = start
        _restore(snapshot, cursor, node)
    if progress.best == Split.NONE and current != Split.NONE:
        memory_of(search, node).unsplit_depth = node.depth + 1
    _note_trace(search.guidance.trace, progress, node)
    return progress.costs[progress.best]


@unit
def _search_unit(search: Search, x: int, y: int) -> None:
    """Chooses and reconstructs a unit's blocks, and adapts the coder's counters to them."""
    frame, cursor, coder, root = search.frame, search.cursor, search.coder, local(Node)
    coder.role = Role.WEIGH
    hint_frame(coder, frame)
    search.leaf.best, search.leaf.trial, coder.role = search.leaf.trials[0], search.leaf.trials[1], Role.COUNT
    refresh_rates(search.unit.rates, coder)
    clear_items(search.unit.seeds, 2)
    search.unit.knee = 0
    start_unit(cursor, x, y)
    first_block, (first_tree, end_tree) = cursor.next_block, tree_range(frame)
    for tree in range(first_tree, end_tree):
        search.unit.stamp, search.unit.prospect.share, search.unit.prospect.doubted = (
            search.unit.stamp + 1,
            0.0,
            False,
        )
        set_root(root, tree, x, y)
        _search_node(search, root)
    coder.role, cursor.next_block = Role.ADAPT, first_block
    code_unit(coder, cursor, x, y)


@unit
def search_units(search: Search, cursors: Cursor, counters: Coder, row: int, left: int, right: int) -> None:
    """Each row has its own cursor, and counters that start from those after the second unit above."""
    frame = search.frame
    search.cursor, search.coder = cursors[row], counters[row]
    for column in range(left, right):
        _search_unit(search, column * CTU, row * CTU)
        if row + 1 < units_down(frame) and column == min(1, units_across(frame) - 1):
            copy_items(
                counters[row + 1].model.state.counters[0], counters[row].model.state.counters[0], 2 * CONTEXTS
            )
