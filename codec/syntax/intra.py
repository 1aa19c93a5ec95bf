"""Intra modes."""

from segcodec.codec.format.modes import ChromaMode, is_modelled
from segcodec.codec.format.state import Block, FrameState, Mode, Tree, above_of, block_covering, left_of, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.syntax.coder import Coder, code_bin, code_tree, code_unary, code_uniform
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint, hint, hinting, magnitude_class
from segcodec.kernels.intra import DC, DIRECTIONS, HORIZONTAL, PLANAR, VERTICAL
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I8, Record, embed, table
from segcodec.kernels.vector import clear_items, scratch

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


@unit
def code_direction(coder: Coder, frame: FrameState, block: Block, ranking: Ranking) -> None:
    if hinting(coder):
        _hint_neighbours(coder, frame, block, ranking)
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
    hint(coder, Hint.DIRECTION, _direction_class(block.direction))


@inline
def may_model_chroma(frame: FrameState, block: Block) -> bool:
    return uses(frame, Tool.CFL) and (block.x > 0 or block.y > 0)


@unit
def code_chroma_mode(coder: Coder, frame: FrameState, block: Block) -> None:
    mode, context = block.chroma_mode, Context.CHROMA_MODE
    modelled = is_modelled(left_of(frame, block).chroma_mode) + is_modelled(
        above_of(frame, block).chroma_mode
    )
    if may_model_chroma(frame, block) and code_bin(coder, context + min(modelled, 1), is_modelled(mode)):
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
        code_direction(coder, frame, block, ranking)
    if block.tree != Tree.LUMA and frame.plane_count > 1:
        code_chroma_mode(coder, frame, block)
