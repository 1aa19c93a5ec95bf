"""The motion search for coded vectors."""

import numpy as np

from segcodec.codec.encoder.search.affine import try_affine
from segcodec.codec.encoder.search.inter import block_estimate, motion_cost, try_inter
from segcodec.codec.encoder.search.rates import difference_bits
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.workspace import (
    Search,
    Shortlist,
    add_to_shortlist,
    cell_in_unit,
    empty_shortlist,
    source_of,
)
from segcodec.codec.format.modes import PRECISION_SHIFTS, PRECISIONS
from segcodec.codec.format.state import MAX_REFERENCES, MAX_VECTOR, Block, Mode, Motion, is_bi, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.candidates import clear_motion, scale_vector, set_vector, vector_predictors
from segcodec.codec.syntax.inter import may_warp
from segcodec.kernels.distortion import sad
from segcodec.kernels.motion_field import RING
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record
from segcodec.kernels.plane import Plane, block_at
from segcodec.kernels.vector import clip, local, round_shift, scratch, symmetric_shift

_SINGLES = 2 * MAX_REFERENCES
_LIMIT = MAX_VECTOR - 128  # leaves room to round to any precision


class _Hunt(Record):
    """A search over whole samples in one reference."""

    block: Block
    plane: Plane
    predictor: I16
    x: int
    y: int
    cost: float


@unit
def vector_cost(search: Search, block: Block) -> float:
    """Rounds a block's vectors to its precision, finds their differences, and estimates its cost."""
    shift, bits = PRECISION_SHIFTS[0][block.precision], 0.0
    for side in range(2):
        reference, vector = block.motion.reference[side], block.motion.vector[side]
        if reference < 0:
            continue
        x, y = (
            round_shift(clip(vector[0], -_LIMIT, _LIMIT), shift),
            round_shift(clip(vector[1], -_LIMIT, _LIMIT), shift),
        )
        vector[0], vector[1], fewest = x << shift, y << shift, NEVER
        for index in range(2):
            predictor = search.leaf.predictors[side][reference] + 2 * index
            dx, dy = x - symmetric_shift(predictor[0], shift), y - symmetric_shift(predictor[1], shift)
            needed = difference_bits(search.unit.rates, dx) + difference_bits(search.unit.rates, dy)
            if needed < fewest:
                fewest, block.candidate[side] = needed, index
                block.difference[side][0], block.difference[side][1] = dx, dy
        bits += fewest
    return motion_cost(search, block, block.motion) + bits


@inline
def _moved_cost(search: Search, moved: Block, block: Block, sides: int, x: int, y: int) -> float:
    """`sides` is 0 or 1 to move that list's vector, and 2 to move both oppositely."""
    moved[0] = block
    for side in range(2):
        sign = 1 if side == sides else 0 if sides < 2 else 1 - 2 * side
        vector = moved.motion.vector[side]
        set_vector(vector, vector[0] + sign * x, vector[1] + sign * y)
    return vector_cost(search, moved)


@unit
def _descend(search: Search, block: Block, cost: float, sides: int, step: int, rounds: int) -> float:
    """Tries the four neighbours and the corner between the better two, until none improves."""
    moved, best, around = local(Block), local(Block), scratch(np.float64, 5)
    for _ in range(rounds):
        lowest = cost
        for turn in range(5):
            x, y = RING[turn][0], RING[turn][1]
            if turn == 4:
                x, y = -1 if around[0] < around[1] else 1, -1 if around[2] < around[3] else 1
            around[turn] = _moved_cost(search, moved, block, sides, x * step, y * step)
            if around[turn] < lowest:
                lowest, best[0] = around[turn], moved
        if lowest == cost:
            break
        cost, block[0] = lowest, best
    return cost


@unit
def _probe(search: Search, hunt: _Hunt, x: int, y: int) -> bool:
    block = hunt.block
    if max(abs(x), abs(y)) > _LIMIT >> 4:
        return False
    cost = difference_bits(search.unit.rates, 4 * x - (hunt.predictor[0] >> 2))
    cost += difference_bits(search.unit.rates, 4 * y - (hunt.predictor[1] >> 2))
    if cost >= hunt.cost:
        return False
    (source, stride), skip = source_of(search, block, 0), int(block.height >= 16)
    target = block_at(hunt.plane, block.x + x, block.y + y)
    gap = sad(source, stride << skip, target, hunt.plane.stride << skip, block.width, block.height >> skip)
    cost += search.leaf.sad_weight * (gap << skip)
    if cost >= hunt.cost:
        return False
    hunt.x, hunt.y, hunt.cost = x, y, cost
    return True


@inline
def _probe_vector(search: Search, hunt: _Hunt, vector: I16) -> None:
    x, y = round_shift(vector[0], 4), round_shift(vector[1], 4)
    if x != hunt.x or y != hunt.y or hunt.cost == NEVER:
        _probe(search, hunt, x, y)


@inline
def _seed_of(search: Search, side: int, reference: int, x: int, y: int) -> I16:
    return search.unit.seeds[side][reference][cell_in_unit(y)][cell_in_unit(x)]


@unit
def _hunt(search: Search, hunt: _Hunt, side: int, reference: int) -> None:
    frame, block, start = search.frame, hunt.block, scratch(np.int16, 2)
    distances, centre_x, centre_y = (
        frame.picture.distances,
        block.x + block.width // 2,
        block.y + block.height // 2,
    )
    hunt.plane, hunt.predictor = (
        frame.references[side][reference].planes,
        search.leaf.predictors[side][reference],
    )
    hunt.cost = NEVER
    _probe(search, hunt, 0, 0)
    _probe_vector(search, hunt, hunt.predictor)
    _probe_vector(search, hunt, hunt.predictor + 2)
    _probe_vector(search, hunt, _seed_of(search, side, reference, centre_x, centre_y))
    across, down = (frame.width + 15) >> 4, (frame.height + 15) >> 4
    foreseen = search.guidance.vectors + 2 * ((side * down + (centre_y >> 4)) * across + (centre_x >> 4))
    scale_vector(start, foreseen, distances[side][reference], distances[side][0])
    _probe_vector(search, hunt, start)
    for index in range(search.leaf.merge_count):
        motion = search.leaf.merges[index]
        if motion.reference[side] >= 0:
            scale_vector(
                start,
                motion.vector[side],
                distances[side][reference],
                distances[side][motion.reference[side]],
            )
            _probe_vector(search, hunt, start)
    for _ in range(8):
        x, y, reach, misses = hunt.x, hunt.y, 1, 0
        while misses < 3 and reach <= 64:
            misses += 1
            for turn in range(8):
                misses = (
                    0
                    if _probe(search, hunt, x + reach * RING[turn][0], y + reach * RING[turn][1])
                    else misses
                )
            reach *= 2
        if abs(hunt.x - x) + abs(hunt.y - y) <= 1:
            break


@unit
def _search_reference(search: Search, block: Block, side: int, reference: int, rival: float) -> float:
    """Makes `block` the best single vector to one reference, refined if it comes near `rival`."""
    hunt, other = local(_Hunt), local(Block)
    hunt.block = block
    _hunt(search, hunt, side, reference)
    clear_motion(block.motion)
    block.motion.reference[side] = reference
    set_vector(block.motion.vector[side], 16 * hunt.x, 16 * hunt.y)
    cost, whole = vector_cost(search, block), True
    seed = _seed_of(search, side, reference, block.x + block.width // 2, block.y + block.height // 2)
    for index in range(2):
        start = seed if index else hunt.predictor
        other[0] = block
        set_vector(other.motion.vector[side], start[0], start[1])
        started = vector_cost(search, other)
        if started < cost:
            cost, block[0], whole = started, other, False
    if cost < 1.3 * rival:
        cost = _descend(search, block, cost, side, 8, 1) if whole else cost
        cost = _descend(search, block, cost, side, 4, 2)
    for y in range(block.y, block.y + block.height, 8):
        for x in range(block.x, block.x + block.width, 8):
            set_vector(
                _seed_of(search, side, reference, x, y),
                block.motion.vector[side][0],
                block.motion.vector[side][1],
            )
    return cost


@inline
def _copy_list(target: Motion, side: int, reference: int, vector: I16) -> None:
    target.reference[side] = reference
    set_vector(target.vector[side], vector[0], vector[1])


@unit
def _search_pair(search: Search, block: Block, singles: Block) -> None:
    """Makes `block` the best bi-prediction, from each list's single vectors and from the merge list."""
    frame, other, cost = search.frame, local(Block), NEVER
    pairs = frame.reference_count[0] * frame.reference_count[1]
    for start in range(pairs + min(search.leaf.merge_count, 3)):
        other[0] = block
        if start < pairs:
            first, second = start // frame.reference_count[1], start % frame.reference_count[1]
            _copy_list(other.motion, 0, first, singles[first].motion.vector[0])
            _copy_list(other.motion, 1, second, singles[MAX_REFERENCES + second].motion.vector[1])
            if first and second:
                continue
        else:
            other.motion = search.leaf.merges[start - pairs]
        started = vector_cost(search, other) if is_bi(other.motion) else NEVER
        if started < cost:
            cost, block[0] = started, other
    for _ in range(search.effort.bi_rounds):
        before = cost
        for side in range(1, -1, -1):
            cost = _descend(search, block, cost, side, 4, 3)
        if cost == before:
            break
    if search.effort.bi_rounds > 1:
        _descend(search, block, cost, 2, 4, 2)


@unit
def _list_precisions(search: Search, shortlist: Shortlist, block: Block) -> None:
    coarser, best, lowest = local(Block), local(Block), block_estimate(search, block)
    best[0] = block
    for precision in range(1, PRECISIONS if uses(search.frame, Tool.AMVR) else 0):
        coarser[0] = block
        coarser.precision = precision
        cost = vector_cost(search, coarser)
        for side in range(2):
            if coarser.motion.reference[side] >= 0 and cost < 1.05 * lowest and search.effort.bi_rounds > 1:
                cost = _descend(search, coarser, cost, side, 1 << PRECISION_SHIFTS[0][precision], 1)
        cost = block_estimate(search, coarser)
        if cost < lowest:
            lowest, best[0] = cost, coarser
    add_to_shortlist(shortlist, best, lowest)


@inline
def _list_searched(search: Search, shortlist: Shortlist, block: Block) -> None:
    frame, singles, lowest, best = search.frame, scratch(Block, _SINGLES), NEVER, 0
    for side in range(2):
        rival = NEVER
        for reference in range(frame.reference_count[side]):
            single, twin = singles[MAX_REFERENCES * side + reference], -1
            single[0] = block
            for earlier in range(side * frame.reference_count[0]):
                twin = (
                    earlier
                    if frame.picture.distances[0][earlier] == frame.picture.distances[1][reference]
                    else twin
                )
            if twin >= 0:
                _copy_list(single.motion, 1, reference, singles[twin].motion.vector[0])
                cost = vector_cost(search, single) + reference
            else:
                cost = _search_reference(search, single, side, reference, rival) + reference
            rival = min(rival, cost)
            if cost < lowest:
                lowest, best = cost, MAX_REFERENCES * side + reference
    _list_precisions(search, shortlist, singles[best])
    _search_pair(search, block, singles)
    _list_precisions(search, shortlist, block)


@unit
def try_vectors(search: Search, blank: Block, known: Block) -> None:
    """`known` is the block's earlier choice, if it had one: then only its motion is tried."""
    frame, block, shortlist = search.frame, local(Block), empty_shortlist(scratch(Shortlist, 1), 2)
    for side in range(2):
        for reference in range(frame.reference_count[side]):
            vector_predictors(search.leaf.predictors[side][reference], search.cursor, blank, side, reference)
    if known.mode == Mode.AFFINE:
        try_affine(search, blank, known, 0)
        return
    block[0] = blank
    block.mode = Mode.VECTOR
    if known.mode == Mode.ABSENT:
        _list_searched(search, shortlist, block)
    else:
        block.motion = known.motion
        vector_cost(search, block)
        _list_precisions(search, shortlist, block)
    for place in range(shortlist.count):
        if (
            shortlist.costs[place]
            < min(search.leaf.best_estimate, shortlist.costs[0]) * search.effort.shortlist_margin + 2
        ):
            try_inter(search, shortlist.blocks[place])
    if known.mode == Mode.ABSENT and may_warp(frame, blank):
        start = search.leaf.best.block if search.leaf.best.block.warped else shortlist.blocks[0]
        try_affine(search, blank, start, search.effort.affine_rounds)
