"""Intra modes."""

from segcodec.codec.format.intra import DISTANCE_CONTEXTS, IntraChoice, IntraContext, IntraHint, IntraKind
from segcodec.codec.format.modes import ChromaMode, is_modelled
from segcodec.codec.format.state import Block, FrameState, Mode, Tree, above_of, block_covering, left_of, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.syntax.coder import (
    Coder,
    code_bin,
    code_bits,
    code_golomb,
    code_tree,
    code_unary,
    code_uniform,
)
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint, hint, hinting, magnitude_class
from segcodec.kernels.intra import DC, DIRECTIONS, HORIZONTAL, PLANAR, VERTICAL
from segcodec.kernels.matching import FARTHEST_LEFT, FARTHEST_UP
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I8, Record, embed, table
from segcodec.kernels.vector import clear_items, clip, scratch

PROBABLE = 6  # planar, and five from the neighbours
NEARBY = 16
_DEFAULTS = table(
    [DC, VERTICAL, HORIZONTAL, 46, 54, 14, 22, 42, 58, 10, 26, 38, 62, 6, 30, 34, 66, 2, 48, 52, 16]
)


class Ranking(Record):
    """All directions, the most probable first."""

    directions: I8 = embed(DIRECTIONS)
    ranks: I8 = embed(DIRECTIONS)  # plus one; 0 while a direction has none
    count: int


@inline
def _append(ranking: Ranking, direction: int) -> None:
    if ranking.ranks[direction] == 0:
        ranking.directions[ranking.count] = direction
        ranking.count += 1
        ranking.ranks[direction] = ranking.count


@unit
def rank_directions(ranking: Ranking, frame: FrameState, block: Block) -> None:
    clear_items(ranking, 1)
    _append(ranking, PLANAR)
    left, above = left_of(frame, block).direction, above_of(frame, block).direction
    _append(ranking, above if block.height > block.width else left)
    _append(ranking, left if block.height > block.width else above)
    _append(ranking, block_covering(frame, block.tree, block.x - 1, block.y).direction)
    _append(ranking, block_covering(frame, block.tree, block.x, block.y - 1).direction)
    _append(ranking, block_covering(frame, block.tree, block.x - 1, block.y - 1).direction)
    seeds = ranking.count
    for distance in range(1, 5):
        for rank in range(1, seeds):
            seed = ranking.directions[rank]
            if seed > DC:
                _append(ranking, 2 + (seed - 2 - distance) % 65)
                _append(ranking, 2 + (seed - 2 + distance) % 65)
        _append(ranking, DC)
    for index in range(21):
        _append(ranking, _DEFAULTS[index])
    for direction in range(DIRECTIONS):
        _append(ranking, direction)


@inline
def _direction_class(direction: int) -> int:
    return direction if direction <= DC else 2 + (direction >> 1)


@inline
def _hint_neighbours(coder: Coder, frame: FrameState, block: Block, ranking: Ranking) -> None:
    left, above = left_of(frame, block), above_of(frame, block)
    gap = abs(left.direction - above.direction)
    hint(coder, Hint.PROBABLE, 3 * min(left.direction, 2) + min(above.direction, 2))
    hint(coder, Hint.PROBABLE + 9, magnitude_class(gap, 7))
    hint(coder, Hint.PROBABLE + 16, (ranking.directions[1] + 2) >> 2)


@inline
def _code_direction(coder: Coder, block: Block, ranking: Ranking) -> None:
    rank = ranking.ranks[block.direction] - 1
    if code_bin(coder, Context.PLANAR, rank == 0):
        rank = 0
    elif code_bin(coder, Context.PROBABLE, rank < PROBABLE):
        rank = 1 + code_unary(coder, Context.PROBABLE_INDEX, 5, PROBABLE - 2, rank - 1)
    elif code_bin(coder, Context.NEARBY, rank < PROBABLE + NEARBY):
        rank = PROBABLE + code_tree(coder, Context.NEARBY_INDEX, 4, rank - PROBABLE)
    else:
        rank = (
            PROBABLE + NEARBY + code_uniform(coder, DIRECTIONS - PROBABLE - NEARBY, rank - PROBABLE - NEARBY)
        )
    block.direction = ranking.directions[rank]


@inline
def _code_distance(coder: Coder, context: int, order: int, value: int) -> int:
    """A number that is not zero."""
    size = 1 + code_golomb(coder, Context.INTRA_CHOICE + context, DISTANCE_CONTEXTS, order, abs(value) - 1)
    return -size if code_bits(coder, 1, value < 0) else size


@inline
def _repeats(coder: Coder, context: int, choice: IntraChoice, other: IntraChoice) -> bool:
    if other.kind != IntraKind.COPY:
        return False
    if code_bin(coder, context, choice.x == other.x and choice.y == other.y):
        choice.x, choice.y = other.x, other.y
        return True
    return False


@unit
def _code_displacement(coder: Coder, choice: IntraChoice, left: IntraChoice, above: IntraChoice) -> None:
    first, x, y = Context.INTRA_CHOICE, 0, 0
    if _repeats(coder, first + IntraContext.REPEATED, choice, left):
        return
    if (above.x != left.x or above.y != left.y) and _repeats(
        coder, first + IntraContext.REPEATED + 1, choice, above
    ):
        return
    if not code_bin(coder, first + IntraContext.LEVEL, choice.y == 0):
        y = _code_distance(coder, IntraContext.DOWN, 2, choice.y)
    if y == 0 or not code_bin(coder, first + IntraContext.UPRIGHT, choice.x == 0):
        x = _code_distance(coder, IntraContext.ACROSS, 3, choice.x)
    choice.x, choice.y = clip(x, -FARTHEST_LEFT, FARTHEST_LEFT), clip(y, -FARTHEST_UP, FARTHEST_UP)


@inline
def may_learn(frame: FrameState) -> bool:
    """A header may also name a set of tables that has no networks."""
    is_wanted = uses(frame, Tool.LEARNED) and (frame.is_key or uses(frame, Tool.INFILL))
    return is_wanted and frame.intra_tables.networks.side > 0


@inline
def _is_kind(coder: Coder, context: int, kind: int, own: int, left: int, above: int) -> bool:
    return (
        code_bin(coder, Context.INTRA_CHOICE + context + (left == kind) + (above == kind), own == kind) != 0
    )


@unit
def code_luma_mode(coder: Coder, frame: FrameState, block: Block, ranking: Ranking) -> None:
    """A learned block hands its likeliest direction on to its neighbours, and a copy counts as planar."""
    choice, left, above = block.intra, left_of(frame, block).intra, above_of(frame, block).intra
    if hinting(coder):
        _hint_neighbours(coder, frame, block, ranking)
        hint(coder, Hint.INTRA_CHOICE + IntraHint.NEIGHBOURS, 3 * left.kind + above.kind)
    if may_learn(frame) and _is_kind(
        coder, IntraContext.LEARNED, IntraKind.LEARNED, choice.kind, left.kind, above.kind
    ):
        choice.kind, block.direction = IntraKind.LEARNED, ranking.directions[1]
    elif uses(frame, Tool.COPY) and _is_kind(
        coder, IntraContext.COPY, IntraKind.COPY, choice.kind, left.kind, above.kind
    ):
        choice.kind = IntraKind.COPY
        _code_displacement(coder, choice, left, above)
    else:
        _code_direction(coder, block, ranking)
    hint(coder, Hint.DIRECTION, _direction_class(block.direction))
    if choice.kind != IntraKind.DIRECTION:
        hint(coder, Hint.INTRA_CHOICE + IntraHint.KIND, choice.kind)


@inline
def may_model_chroma(frame: FrameState, block: Block) -> bool:
    return uses(frame, Tool.CFL) and (block.x > 0 or block.y > 0)


@inline
def may_learn_chroma(frame: FrameState, block: Block) -> bool:
    return may_learn(frame) and may_model_chroma(frame, block)


@inline
def _code_learned_chroma(coder: Coder, frame: FrameState, block: Block) -> bool:
    left, above = (
        int(left_of(frame, block).intra.learned_chroma),
        int(above_of(frame, block).intra.learned_chroma),
    )
    hint(coder, Hint.INTRA_CHOICE + IntraHint.CHROMA_NEIGHBOURS, 2 * left + above)
    context = Context.INTRA_CHOICE + IntraContext.LEARNED_CHROMA + left + above
    block.intra.learned_chroma = code_bin(coder, context, block.intra.learned_chroma) != 0
    return block.intra.learned_chroma


@unit
def code_chroma_mode(coder: Coder, frame: FrameState, block: Block) -> None:
    mode, context = block.chroma_mode, Context.CHROMA_MODE
    modelled = is_modelled(left_of(frame, block).chroma_mode) + is_modelled(
        above_of(frame, block).chroma_mode
    )
    if may_learn_chroma(frame, block) and _code_learned_chroma(coder, frame, block):
        mode = ChromaMode.MODEL
        hint(coder, Hint.INTRA_CHOICE, IntraHint.LEARNED_CHROMA)
    elif may_model_chroma(frame, block) and code_bin(coder, context + min(modelled, 1), is_modelled(mode)):
        mode = ChromaMode.MODEL + code_tree(coder, context + 2, 2, mode - ChromaMode.MODEL)
    elif code_bin(coder, context + 5, mode != ChromaMode.AS_LUMA):
        mode = ChromaMode.PLANAR + code_tree(coder, context + 6, 2, mode - ChromaMode.PLANAR)
    else:
        mode = ChromaMode.AS_LUMA
    block.chroma_mode = mode
    hint(coder, Hint.CHROMA_MODE, mode)


@unit
def code_intra(coder: Coder, frame: FrameState, block: Block) -> None:
    block.mode = Mode.INTRA
    if block.tree != Tree.CHROMA:
        ranking = scratch(Ranking, 1)
        rank_directions(ranking, frame, block)
        code_luma_mode(coder, frame, block, ranking)
    if block.tree != Tree.LUMA and frame.plane_count > 1:
        code_chroma_mode(coder, frame, block)
