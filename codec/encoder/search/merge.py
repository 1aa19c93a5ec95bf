"""Choosing among the merge modes."""

import numpy as np

from segcodec.codec.encoder.search.counting import prediction_bits
from segcodec.codec.encoder.search.inter import block_estimate, predict_plainly, try_inter
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.wedges import list_wedges
from segcodec.codec.encoder.search.workspace import (
    Search,
    Shortlist,
    add_to_shortlist,
    empty_shortlist,
    estimated_cost,
)
from segcodec.codec.format.modes import MERGE_CANDIDATES, OFFSET_DISTANCES, WEDGE_CANDIDATES
from segcodec.codec.format.state import Block, Mode, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.bilateral import refine_block
from segcodec.codec.recon.inter.fits import list_merges
from segcodec.codec.recon.inter.motion import take_merged, take_subblocks
from segcodec.codec.recon.inter.prediction import follows_flow, predict_inter
from segcodec.codec.recon.inter.warps import subblock_candidates
from segcodec.codec.syntax.inter import may_use_subblocks, may_use_wedge
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.vector import local, scratch

_WEDGE_PREDICTIONS = WEDGE_CANDIDATES * BLOCK_AREA


@inline
def _merged_cost(search: Search, block: Block) -> float:
    take_merged(search.frame, block, search.leaf.merges)
    return block_estimate(search, block)


@unit
def _full_estimate(search: Search, block: Block) -> float:
    """From its luma with every refinement."""
    predicted = scratch(np.int16, BLOCK_AREA)
    predict_inter(predicted, search.frame, block, 1)
    return estimated_cost(search, block, 0, predicted) + prediction_bits(search, block)


@inline
def _list_offsets(search: Search, shortlist: Shortlist, block: Block, base: int, base_cost: float) -> None:
    """Goes further in each direction for as long as that helps."""
    block.mode, block.candidate[0] = Mode.OFFSET, base
    for direction in range(4):
        previous = base_cost + 8
        for distance in range(OFFSET_DISTANCES):
            block.variant = 4 * distance + direction
            cost = _merged_cost(search, block)
            add_to_shortlist(shortlist, block, cost)
            if cost > previous:
                break
            previous = cost + 1


@inline
def _list_subblocks(search: Search, shortlist: Shortlist, blank: Block) -> None:
    block = local(Block)
    block[0] = blank
    for index in range(min(search.leaf.warp_count, search.effort.merges)):
        block.mode, block.candidate[0] = Mode.SUBBLOCK, index
        take_subblocks(block, search.leaf.warps)
        add_to_shortlist(shortlist, block, _full_estimate(search, block))


@unit
def try_merges(search: Search, blank: Block, known: Block) -> None:
    """`known` is the block's earlier choice, if it had one: then only its kind of merge is added."""
    frame, block, fresh = search.frame, local(Block), known.mode == Mode.ABSENT
    shortlist = empty_shortlist(
        scratch(Shortlist, 1), search.effort.merges if fresh else (search.effort.merges + 1) >> 1
    )
    count = list_merges(search.leaf.merges, search.cursor, blank)
    search.leaf.merge_count, search.leaf.warp_count = min(count, search.effort.estimated_merges), 0
    costs = scratch(np.float64, MERGE_CANDIDATES)
    block[0], lowest = blank, NEVER
    refined = search.effort.refined_merges if fresh or known.mode == Mode.MERGE else 0
    for index in range(search.leaf.merge_count):
        block.mode, block.candidate[0] = Mode.MERGE, index
        costs[index] = _merged_cost(search, block)
        lowest = min(lowest, costs[index])
    for index in range(search.leaf.merge_count):
        block.candidate[0], block.motion, cost = index, search.leaf.merges[index], costs[index]
        block.refined = False
        if index < refined and cost < search.effort.refined_margin * lowest:
            refine_block(frame, block)
            if block.refined or follows_flow(frame, block.motion):
                cost = _full_estimate(search, block)
        add_to_shortlist(shortlist, block, cost)
    block.refined = False
    if uses(frame, Tool.MMVD) and (fresh or known.mode == Mode.OFFSET):
        for base in range(min(search.leaf.merge_count, 2)):
            if costs[base] < 1.25 * shortlist.costs[0]:
                _list_offsets(search, shortlist, block, base, costs[base])
    if may_use_subblocks(frame, blank) and (
        fresh or known.mode == Mode.SUBBLOCK or known.mode == Mode.AFFINE
    ):
        search.leaf.warp_count = subblock_candidates(search.leaf.warps, frame, blank)
        _list_subblocks(search, shortlist, blank)
    count = min(search.leaf.merge_count, search.effort.wedge_merges)
    if may_use_wedge(frame, blank) and count > 1 and (fresh or known.mode == Mode.WEDGE):
        predictions = scratch(np.int16, _WEDGE_PREDICTIONS)
        for index in range(count):
            predict_plainly(predictions + index * BLOCK_AREA, search, blank, search.leaf.merges[index])
        list_wedges(search, shortlist, blank, predictions, count)
    for place in range(shortlist.count):
        if shortlist.costs[place] <= shortlist.costs[0] * search.effort.shortlist_margin + 2:
            try_inter(search, shortlist.blocks[place])
