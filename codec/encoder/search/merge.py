"""Choosing among the merge modes."""

import numpy as np

from segcodec.codec.encoder.search.counting import prediction_bits
from segcodec.codec.encoder.search.inter import block_estimate, predict_plainly, try_inter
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
from segcodec.codec.recon.inter.candidates import merge_candidates
from segcodec.codec.recon.inter.motion import take_merged, take_subblocks
from segcodec.codec.recon.inter.prediction import predict_inter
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
    block, predicted = local(Block), scratch(np.int16, BLOCK_AREA)
    block[0] = blank
    for index in range(min(search.leaf.warp_count, search.effort.merges)):
        block.mode, block.candidate[0] = Mode.SUBBLOCK, index
        take_subblocks(block, search.leaf.warps)
        predict_inter(predicted, search.frame, block, 1)
        add_to_shortlist(
            shortlist, block, estimated_cost(search, block, 0, predicted) + prediction_bits(search, block)
        )


@unit
def try_merges(search: Search, blank: Block, known: Block) -> None:
    """`known` is the block's earlier choice, if it had one: then only its kind of merge is added."""
    frame, block, fresh = search.frame, local(Block), known.mode == Mode.ABSENT
    shortlist = empty_shortlist(
        scratch(Shortlist, 1), search.effort.merges if fresh else (search.effort.merges + 1) >> 1
    )
    search.leaf.merge_count, search.leaf.warp_count = (
        merge_candidates(search.leaf.merges, search.cursor, blank, MERGE_CANDIDATES),
        0,
    )
    costs = scratch(np.float64, MERGE_CANDIDATES)
    block[0] = blank
    for index in range(search.leaf.merge_count):
        block.mode, block.candidate[0] = Mode.MERGE, index
        costs[index] = _merged_cost(search, block)
        add_to_shortlist(shortlist, block, costs[index])
    if uses(frame, Tool.MMVD) and (fresh or known.mode == Mode.OFFSET):
        for base in range(min(search.leaf.merge_count, 2)):
            if costs[base] < 1.25 * shortlist.costs[0]:
                _list_offsets(search, shortlist, block, base, costs[base])
    if may_use_subblocks(frame, blank) and (
        fresh or known.mode == Mode.SUBBLOCK or known.mode == Mode.AFFINE
    ):
        search.leaf.warp_count = subblock_candidates(search.leaf.warps, frame, blank)
        _list_subblocks(search, shortlist, blank)
    count = min(search.leaf.merge_count, WEDGE_CANDIDATES)
    if may_use_wedge(frame, blank) and count > 1 and (fresh or known.mode == Mode.WEDGE):
        predictions = scratch(np.int16, _WEDGE_PREDICTIONS)
        for index in range(count):
            predict_plainly(predictions + index * BLOCK_AREA, search, blank, search.leaf.merges[index])
        list_wedges(search, shortlist, blank, predictions, count)
    for place in range(shortlist.count):
        if shortlist.costs[place] <= shortlist.costs[0] * search.effort.shortlist_margin + 2:
            try_inter(search, shortlist.blocks[place])
