"""Choosing intra modes."""

import numpy as np

from segcodec.codec.encoder.search.counting import header_bits
from segcodec.codec.encoder.search.intra_copies import find_copies
from segcodec.codec.encoder.search.residual import ANY_TRANSFORM, ONLY_DCT, choose_residual, improve_residual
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
from segcodec.codec.format.intra import IntraChoice, IntraKind
from segcodec.codec.format.modes import CHROMA_MODES, ChromaMode, is_modelled
from segcodec.codec.format.state import Block, Mode, Tree, above_of, left_of, plane_size, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.block import PLANES_AREA, finish_plane
from segcodec.codec.recon.intra.copies import may_copy
from segcodec.codec.recon.intra.neighbours import gather_edges, prepare_guide, survey_edges
from segcodec.codec.recon.intra.prediction import predict_chroma, predict_luma
from segcodec.codec.syntax.block import code_coded_planes, coded_context
from segcodec.codec.syntax.intra import (
    PROBABLE,
    Ranking,
    code_chroma_mode,
    code_intra,
    code_luma_mode,
    may_learn,
    may_learn_chroma,
    may_model_chroma,
    rank_directions,
)
from segcodec.kernels.chroma_model import Guide
from segcodec.kernels.intra import DC, DIRECTIONS, PLANAR, Edges
from segcodec.kernels.matching import NO_MATCH, Matches, displacement, take_match
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, U8, Record, embed
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block
from segcodec.kernels.vector import clear_items, scratch

PRONOUNCED = 200  # a CDEF variance from which a cell's direction is trusted
LEARNED_FAVOUR = 0.88  # of its estimate: other modes are the luckiest of many, and code worse than they look
MODE_WEIGHT = 1.5  # of a mode's bits beside an estimate, which overstates differences
COPIES = 8  # of the matches, those that are estimated
DIRECTION_MARGIN = 1.3  # for a direction's estimated cost


class _Survey(Record):
    """The estimates of a block's luma directions."""

    block: Block = embed()
    edges: Edges = embed()
    ranking: Ranking = embed()
    tried: U8 = embed(DIRECTIONS)
    shortlist: Shortlist = embed()
    learned: I16 = embed(BLOCK_AREA)  # the network's prediction, which is too dear to repeat


@inline
def _luma_mode_bits(search: Search, survey: _Survey, block: Block) -> float:
    search.coder.bits = 0.0
    code_luma_mode(search.coder, search.frame, block, survey.ranking)
    return search.coder.bits


@unit
def _estimate_block(search: Search, survey: _Survey, prediction: I16) -> None:
    """Lists the survey's block, and then clears its choice."""
    block = survey.block
    predict_luma(prediction, search.frame, block, survey.edges)
    cost = estimated_cost(search, block, 0, prediction) + MODE_WEIGHT * _luma_mode_bits(search, survey, block)
    add_to_shortlist(
        survey.shortlist, block, cost * (LEARNED_FAVOUR if block.intra.kind == IntraKind.LEARNED else 1.0)
    )
    block.direction = PLANAR
    clear_items(block.intra, 1)


@inline
def _estimate(search: Search, survey: _Survey, direction: int) -> None:
    if not survey.tried[direction]:
        survey.tried[direction], survey.block.direction = 1, direction
        _estimate_block(search, survey, search.leaf.trial.prediction)


@inline
def _estimate_learned(search: Search, survey: _Survey) -> None:
    if may_learn(search.frame):
        survey.block.intra.kind = IntraKind.LEARNED
        _estimate_block(search, survey, survey.learned)


@unit
def _estimate_copy(search: Search, survey: _Survey, x: int, y: int) -> None:
    choice, shortlist = survey.block.intra, survey.shortlist
    for place in range(shortlist.count):
        if shortlist.blocks[place].intra.x == x and shortlist.blocks[place].intra.y == y:
            return
    if may_copy(search.frame, survey.block, x, y):
        choice.kind, choice.x, choice.y = IntraKind.COPY, x, y
        _estimate_block(search, survey, search.leaf.trial.prediction)


@inline
def _repeat_copy(search: Search, survey: _Survey, other: IntraChoice) -> None:
    if other.kind == IntraKind.COPY:
        _estimate_copy(search, survey, other.x, other.y)


@inline
def _survey_copies(search: Search, survey: _Survey) -> None:
    matches = scratch(Matches, 1)
    find_copies(matches, search, survey.block)
    for _ in range(COPIES):
        match = take_match(matches)
        if match == NO_MATCH:
            break
        x, y = displacement(match)
        _estimate_copy(search, survey, x, y)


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
    if uses(search.frame, Tool.COPY):
        _survey_copies(search, survey)
    if shortlist.costs[0] > DIRECTION_MARGIN * ceiling:
        return False
    _estimate_learned(search, survey)
    for rank in range(3, PROBABLE):
        _estimate(search, survey, survey.ranking.directions[rank])
    angles = _plausible_angles(search, block)
    for direction in range(2, DIRECTIONS, 4):
        if (angles >> ((direction - 2) >> 3 & 7) | angles >> ((direction + 2) >> 3 & 7)) & 1:
            _estimate(search, survey, direction)
    centres = scratch(np.int64, 3)
    for step in range(2, 0, -1):
        count = 0
        for place in range(min(shortlist.count, 3)):
            listed = shortlist.blocks[place]
            if listed.intra.kind == IntraKind.DIRECTION and listed.direction > DC:
                centres[count] = listed.direction
                count += 1
        for place in range(count):
            _estimate(search, survey, max(centres[place] - step, 2))
            _estimate(search, survey, min(centres[place] + step, DIRECTIONS - 1))
    return shortlist.costs[0] <= ceiling


@inline
def _plane_cost(search: Search, trial: Trial, plane: int, change: float) -> float:
    """`change` is what its residual makes."""
    cost = error_cost(search, trial.block, plane, trial.prediction + plane * BLOCK_AREA) + change
    return cost + search.coder.costs[coded_context(trial.block, plane)][trial.block.residual[plane].count > 0]


@inline
def _contenders(shortlist: Shortlist) -> int:
    count = 1
    while count < shortlist.count and shortlist.costs[count] < DIRECTION_MARGIN * shortlist.costs[0]:
        count += 1
    return count


@unit
def _try_luma(search: Search, survey: _Survey, place: int) -> float:
    """Codes a listed block with its most promising transform."""
    trial = search.leaf.trial
    block, trial.block = trial.block, survey.shortlist.blocks[place]
    if block.intra.kind == IntraKind.LEARNED:
        copy_block(trial.prediction, STRIDE, survey.learned, STRIDE, block.width, block.height)
    else:
        predict_luma(trial.prediction, search.frame, block, survey.edges)
    cost = _plane_cost(search, trial, 0, choose_residual(search, trial, 0, ANY_TRANSFORM, 1))
    return cost + _luma_mode_bits(search, survey, block)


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
    for rank in range(3):
        _estimate(search, survey, survey.ranking.directions[rank])
    _repeat_copy(search, survey, left_of(frame, blank).intra)
    _repeat_copy(search, survey, above_of(frame, blank).intra)
    if known.mode == Mode.INTRA:
        _estimate(search, survey, known.direction)
        _repeat_copy(search, survey, known.intra)
        _estimate_learned(search, survey)
    elif not _survey_directions(search, survey, ceiling):
        return NEVER
    best, winner = NEVER, 0
    for place in range(_contenders(shortlist) - 1, -1, -1):  # so the likely winner is left in the trial
        cost = _try_luma(search, survey, place)
        if cost < best:
            best, winner = cost, place
    if winner:
        _try_luma(search, survey, winner)
    if search.effort.transforms == 1:
        return best
    change = improve_residual(search, trial, 0, ANY_TRANSFORM, search.effort.transforms)
    return _plane_cost(search, trial, 0, change) + _luma_mode_bits(search, survey, trial.block)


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
    learned, (width, height) = scratch(np.int16, PLANES_AREA), plane_size(frame, block, 1)
    for mode in range(CHROMA_MODES + may_learn_chroma(frame, block)):
        if may_model_chroma(frame, block) or not is_modelled(mode):
            block.intra.learned_chroma = mode == CHROMA_MODES
            block.chroma_mode = ChromaMode.MODEL if mode == CHROMA_MODES else mode
            prediction = learned if mode == CHROMA_MODES else trial.prediction
            predict_chroma(prediction, frame, block, edges, guide)
            cost = estimated_cost(search, block, 1, prediction + BLOCK_AREA)
            cost += estimated_cost(search, block, 2, prediction + 2 * BLOCK_AREA)
            add_to_shortlist(shortlist, block, cost + _chroma_mode_bits(search, block))
    best, winner, count = NEVER, 0, _contenders(shortlist)
    for turn in range(count + 1 if count > 1 else 1):  # the last is the winner's, with every transform
        final = turn == count or count == 1
        listed = shortlist.blocks[winner if final else turn]
        block.chroma_mode, block.intra = listed.chroma_mode, listed.intra
        if block.intra.learned_chroma:
            for at in range(BLOCK_AREA, PLANES_AREA, BLOCK_AREA):
                copy_block(trial.prediction + at, STRIDE, learned + at, STRIDE, width, height)
        else:
            predict_chroma(trial.prediction, frame, block, edges, guide)
        cost, transforms = _chroma_mode_bits(search, block), ANY_TRANSFORM if final else ONLY_DCT
        for plane in range(1, 3):
            change = choose_residual(search, trial, plane, transforms, search.effort.transforms)
            cost += _plane_cost(search, trial, plane, change)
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
