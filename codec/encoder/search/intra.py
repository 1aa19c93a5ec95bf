"""Choosing intra modes."""

import numpy as np

from segcodec.codec.encoder.search.counting import header_bits
from segcodec.codec.encoder.search.residual import ANY_TRANSFORM, ONLY_DCT, choose_residual
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.workspace import (
    Search,
    Shortlist,
    Trial,
    add_to_shortlist,
    empty_shortlist,
    error_cost,
    estimated_cost,
    keep_if_best,
)
from segcodec.codec.format.modes import CHROMA_MODES, is_modelled
from segcodec.codec.format.state import Block, Mode, Tree
from segcodec.codec.recon.block import finish_plane
from segcodec.codec.recon.intra import gather_edges, predict_chroma, predict_luma, prepare_guide, survey_edges
from segcodec.codec.syntax.block import code_coded_planes, coded_context
from segcodec.codec.syntax.intra import (
    PROBABLE,
    Ranking,
    code_chroma_mode,
    code_direction,
    code_intra,
    may_model_chroma,
    rank_directions,
)
from segcodec.kernels.chroma_model import Guide
from segcodec.kernels.intra import DC, DIRECTIONS, Edges
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import U8, Record, embed
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block
from segcodec.kernels.vector import clear_items, scratch

PRONOUNCED = 200  # a CDEF variance from which a cell's direction is trusted
DIRECTION_MARGIN = 1.3  # for a direction's estimated cost


class _Survey(Record):
    """The estimates of a block's luma directions."""

    block: Block = embed()
    edges: Edges = embed()
    ranking: Ranking = embed()
    tried: U8 = embed(DIRECTIONS)
    shortlist: Shortlist = embed()


@inline
def _direction_bits(search: Search, survey: _Survey, block: Block) -> float:
    search.coder.bits = 0.0
    code_direction(search.coder, search.frame, block, survey.ranking)
    return search.coder.bits


@unit
def _estimate(search: Search, survey: _Survey, direction: int) -> None:
    if survey.tried[direction]:
        return
    block, prediction = survey.block, search.leaf.trial.prediction
    survey.tried[direction], block.direction = 1, direction
    predict_luma(prediction, search.frame, block, survey.edges)
    add_to_shortlist(
        survey.shortlist,
        block,
        estimated_cost(search, block, 0, prediction) + _direction_bits(search, survey, block),
    )


@inline
def _plausible_angles(search: Search, block: Block) -> int:
    """A bit for each CDEF direction that lies near one of the block's own; all if a cell has none."""
    guidance, across, angles = search.guidance, search.frame.width >> 3, 0
    for y in range(block.y >> 3, (block.y + block.height + 7) >> 3):
        for cell in range(y * across + (block.x >> 3), y * across + ((block.x + block.width + 7) >> 3)):
            angles |= 1 << guidance.angles[cell] if guidance.variances[cell] >= PRONOUNCED else 0
    return (angles | angles << 1 | angles >> 1 | angles << 7 | angles >> 7) & 255 if angles else 255


@inline
def _survey_directions(search: Search, survey: _Survey, ceiling: float) -> bool:
    """Fills the shortlist, unless the first estimates are well above `ceiling`."""
    block, shortlist = survey.block, survey.shortlist
    for rank in range(3):
        _estimate(search, survey, survey.ranking.directions[rank])
    if shortlist.costs[0] > DIRECTION_MARGIN * ceiling:
        return False
    for rank in range(3, PROBABLE):
        _estimate(search, survey, survey.ranking.directions[rank])
    angles = _plausible_angles(search, block)
    for direction in range(2, DIRECTIONS, 4):
        if (angles >> ((direction - 2) >> 3 & 7) | angles >> ((direction + 2) >> 3 & 7)) & 1:
            _estimate(search, survey, direction)
    centres = scratch(np.int64, 3)
    for step in range(2, 0, -1):
        count = min(shortlist.count, 3, search.effort.directions)
        for place in range(count):
            centres[place] = shortlist.blocks[place].direction
        for place in range(count):
            if centres[place] > DC:
                _estimate(search, survey, max(centres[place] - step, 2))
                _estimate(search, survey, min(centres[place] + step, DIRECTIONS - 1))
    return shortlist.costs[0] <= ceiling


@inline
def _plane_cost(search: Search, trial: Trial, plane: int, transforms: int, tries: int) -> float:
    cost = error_cost(search, trial.block, plane, trial.prediction + plane * BLOCK_AREA)
    cost += choose_residual(search, trial, plane, transforms, tries)
    return cost + search.coder.costs[coded_context(trial.block, plane)][trial.block.residual[plane].count > 0]


@unit
def _choose_luma(search: Search, blank: Block, known: Block, ceiling: float) -> float:
    """Leaves the best luma in the trial, and returns its cost, or NEVER if none looks below `ceiling`."""
    survey, frame, trial = scratch(_Survey, 1), search.frame, search.leaf.trial
    survey.block = blank
    survey.block.mode = Mode.INTRA
    shortlist = empty_shortlist(survey.shortlist, search.effort.directions)
    clear_items(survey.tried, DIRECTIONS)
    rank_directions(survey.ranking, frame, blank)
    gather_edges(survey.edges, frame, blank, 0)
    if known.mode == Mode.INTRA:
        shortlist.size = min(shortlist.size, 2)
        _estimate(search, survey, known.direction)
        for rank in range(3):
            _estimate(search, survey, survey.ranking.directions[rank])
    elif not _survey_directions(search, survey, ceiling):
        return NEVER
    best, winner, count = NEVER, 0, 1
    while count < shortlist.count and shortlist.costs[count] < DIRECTION_MARGIN * shortlist.costs[0]:
        count += 1
    # Each direction gets its most promising transform, and the winner then gets more.
    for turn in range(count + (count > 1)):
        final = turn == count or count == 1
        if turn == count and winner == count - 1 and search.effort.transforms == 1:
            break
        trial.block = shortlist.blocks[winner if final else turn]
        predict_luma(trial.prediction, frame, trial.block, survey.edges)
        cost = _plane_cost(search, trial, 0, ANY_TRANSFORM, search.effort.transforms if final else 1)
        cost += _direction_bits(search, survey, trial.block)
        if cost < best or final:
            best, winner = cost, turn
    return best


@inline
def _chroma_mode_bits(search: Search, block: Block) -> float:
    search.coder.bits = 0.0
    code_chroma_mode(search.coder, search.frame, block)
    return search.coder.bits


@unit
def _choose_chroma(search: Search) -> float:
    """Leaves the best chroma in the trial, whose luma is in the picture, and returns its cost."""
    frame, trial = search.frame, search.leaf.trial
    block, edges, guide = trial.block, scratch(Edges, 2), scratch(Guide, 1)
    shortlist = empty_shortlist(scratch(Shortlist, 1), search.effort.chroma_modes)
    gather_edges(edges[0], frame, block, 1)
    gather_edges(edges[1], frame, block, 2)
    prepare_guide(guide, frame, block)
    for mode in range(CHROMA_MODES):
        if may_model_chroma(frame, block) or not is_modelled(mode):
            block.chroma_mode = mode
            predict_chroma(trial.prediction, frame, block, edges, guide)
            cost = estimated_cost(search, block, 1, trial.prediction + BLOCK_AREA)
            cost += estimated_cost(search, block, 2, trial.prediction + 2 * BLOCK_AREA)
            add_to_shortlist(shortlist, block, cost + _chroma_mode_bits(search, block))
    best, winner = NEVER, 0
    for turn in range(shortlist.count + 1):
        final = turn == shortlist.count
        if final or shortlist.costs[turn] < DIRECTION_MARGIN * shortlist.costs[0]:
            block.chroma_mode = shortlist.blocks[winner if final else turn].chroma_mode
            predict_chroma(trial.prediction, frame, block, edges, guide)
            cost = _chroma_mode_bits(search, block)
            for plane in range(1, 3):
                cost += _plane_cost(
                    search, trial, plane, ANY_TRANSFORM if final else ONLY_DCT, search.effort.transforms
                )
            if cost < best or final:
                best, winner = cost, turn
    return best


@unit
def try_intra(search: Search, blank: Block, known: Block, ceiling: float) -> None:
    """`known` is the block's earlier choice, if it had one. `ceiling` bounds the estimated cost of luma."""
    survey_edges(search.frame, blank)
    frame, trial, cost = search.frame, search.leaf.trial, 0.0
    if blank.tree == Tree.CHROMA:
        trial.block = blank
        trial.block.mode = Mode.INTRA
    else:
        cost = _choose_luma(search, blank, known, ceiling)
    if cost >= search.leaf.best.cost:
        return
    block = trial.block
    if blank.tree == Tree.JOINT and frame.plane_count > 1:
        luma = scratch(np.int16, BLOCK_AREA)
        copy_block(luma, STRIDE, trial.prediction, STRIDE, block.width, block.height)
        finish_plane(frame, block, 0, luma)
    if blank.tree != Tree.LUMA and frame.plane_count > 1:
        cost += _choose_chroma(search)
    trial.cost = cost + (0.0 if frame.is_key else _mode_bits(search, block))
    keep_if_best(search)


@inline
def _mode_bits(search: Search, block: Block) -> float:
    """What it costs to say that a block of an inter frame is intra."""
    bits = header_bits(search, block)
    search.coder.bits = 0.0
    code_intra(search.coder, search.frame, block)
    code_coded_planes(search.coder, search.frame, block)
    return bits - search.coder.bits
