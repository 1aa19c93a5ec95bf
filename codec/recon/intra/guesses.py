"""What the intra networks are shown: a block's neighbours, and three cheap guesses at it."""

import enum

import numpy as np

from segcodec.codec.format.intra import SIDES, Role
from segcodec.codec.format.state import MAX_QP, Block, FrameState, plane_size
from segcodec.codec.recon.intra.copies import Area, highest_displacement, scan_coded
from segcodec.codec.recon.intra.neighbours import block_samples, luma_direction
from segcodec.kernels.chroma_attention import attend_to_neighbours
from segcodec.kernels.chroma_model import FEATURES, Guide, predict_from_guide
from segcodec.kernels.intra import DC, PLANAR, Edges, predict_intra, widened_direction
from segcodec.kernels.learned import CLUES, ONE, Scene, describe
from segcodec.kernels.matching import (
    NO_MATCH,
    Matches,
    add_probe,
    displacement,
    match_error,
    start_matching,
    take_match,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.orientation import Tensor, add_gradients, orientation
from segcodec.kernels.plane import BLOCK_AREA, LANES, STRIDE, copy_block
from segcodec.kernels.vector import clear_items, clip, load, local, log2, scratch, store

# By QP, in 1/16 of a 10-bit sample.
_NOISES = table(np.round(28 * 2 ** ((np.arange(MAX_QP + 1) - 12) / 6)))
NETWORK_SIDES = table([SIDES[role] for role in Role])
_SIDE_PROBES = 16
_REACH_LEFT, _REACH_UP, _REACH_DOWN = 24, 16, 4  # of template matching, beyond the block's own size
_RUNNERS_UP = 4


class Clue(enum.IntEnum):
    """What a luma network is told about its guesses."""

    COHERENCE = 0
    SHARE_ABOVE = 1  # of the gradients' energy
    SHARE_ACROSS = 2
    SLANT = 3
    UNMATCHED = 4
    LEAD = 5  # the best match's error over that of the next few
    IN_LINE = 6  # whether it lies straight to the left or above
    DISTANCE = 7


_IS_RED, _IS_ANGULAR = 0, 1  # and a chroma network's clues


@inline
def luma_role(block: Block) -> int:
    return Role.LARGE if max(block.width, block.height) > 8 else Role.SMALL


@inline
def _start_scene(scene: Scene, frame: FrameState, block: Block, plane: int) -> None:
    scene.width, scene.height = plane_size(frame, block, plane)
    scene.above = block.width + block.above_run >> frame.shift_x[plane] if block.y else 0
    scene.left = block.height + block.left_run >> frame.shift_y[plane] if block.x else 0
    # A block's own QP is not settled until it has a residual.
    noise = _NOISES[clip(frame.qp + frame.qp_offset[plane], 0, MAX_QP)]
    scene.depth, scene.noise, scene.error = frame.depth, max(noise << frame.depth - 10 >> 4, 1), 0
    clear_items(scene.clues, CLUES)


@inline
def direction_along(direction: int, width: int, height: int) -> int:
    """The one to ask for, so that an oblong's wide angles run as a square's `direction` does."""
    widened = widened_direction(direction, width, height)
    if widened == direction:
        return direction
    return direction + 1 if widened < direction else direction - 1 if direction > 2 else 66


@inline
def _guess_direction(scene: Scene, origin: I16, stride: int, edges: Edges) -> None:
    """The first guess continues the gradients of the three nearest lines."""
    above, left, both = local(Tensor), local(Tensor), local(Tensor)
    for x in range(-2 if scene.left else 2, min(scene.above, scene.width + 4) - 4, 4):
        add_gradients(above, origin - 3 * stride + x, stride, 4, 2)
    for y in range(-2 if scene.above else 2, min(scene.left, scene.height + 4) - 4, 4):
        add_gradients(left, origin + y * stride - 3, stride, 2, 4)
    both.xx, both.xy, both.yy = above.xx + left.xx, above.xy + left.xy, above.yy + left.yy
    direction, coherence = orientation(both)
    energy = both.xx + both.yy + 1
    scene.clues[Clue.COHERENCE], scene.clues[Clue.SHARE_ABOVE] = (
        coherence,
        ONE * (above.xx + above.yy) // energy,
    )
    scene.clues[Clue.SHARE_ACROSS], scene.clues[Clue.SLANT] = (
        ONE * both.xx // energy,
        (ONE + 2 * ONE * both.xy // energy) >> 1,
    )
    direction = direction_along(direction, scene.width, scene.height) if coherence else PLANAR
    predict_intra(scene.guesses, edges, scene.width, scene.height, direction, True, scene.depth)


@inline
def _probe_side(matches: Matches, length: int, along: int, outwards: int) -> int:
    """Four lines of a side of 4, or two of a longer one, staggered. Returns how many."""
    count = min(length, 8)
    step, lines = length // count, _SIDE_PROBES // count
    for line in range(lines):
        for number in range(count):
            add_probe(matches, (line + 1) * outwards + (number * step + (line % 2 * step >> 1)) * along)
    return lines


@inline
def _guess_matches(scene: Scene, frame: FrameState, block: Block, origin: I16, stride: int) -> None:
    """The second guess is the block whose neighbours match best, and the third the mean of the next few."""
    matches, area, width, height = scratch(Matches, 1), scratch(Area, 1), block.width, block.height
    start_matching(matches)
    above = _probe_side(matches, width, 1, -stride) if block.y else 0
    left = _probe_side(matches, height, stride, -1) if block.x else 0
    area.left = max(-max(width, 8) - _REACH_LEFT, left - block.x)
    area.top = max(-height - _REACH_UP, highest_displacement(block) + above)
    area.right, area.bottom = area.left + 63, _REACH_DOWN
    scan_coded(matches, frame, block, origin, area)
    best, second, third = take_match(matches), scene.guesses + BLOCK_AREA, scene.guesses + 2 * BLOCK_AREA
    if best == NO_MATCH:
        copy_block(second, STRIDE, scene.guesses, STRIDE, width, height)
        copy_block(third, STRIDE, scene.guesses, STRIDE, width, height)
        scene.clues[Clue.UNMATCHED] = ONE
        return
    x, y = displacement(best)
    copy_block(second, STRIDE, origin + y * stride + x, stride, width, height)
    offsets, match, errors = scratch(np.int64, _RUNNERS_UP), best, 0
    for number in range(_RUNNERS_UP):
        other = take_match(matches)
        match = match if other == NO_MATCH else other
        x, y = displacement(match)
        offsets[number], errors = y * stride + x, errors + match_error(match)
    for y in range(height):
        for x in range(0, width, LANES):
            at = origin + y * stride + x
            sums = load(at + offsets[0], LANES) + load(at + offsets[1], LANES)
            sums += load(at + offsets[2], LANES) + load(at + offsets[3], LANES)
            store(third + y * STRIDE + x, (sums + 2) >> 2)
    x, y = displacement(best)
    scene.error = match_error(best) // matches.count
    scene.clues[Clue.LEAD] = ONE * (_RUNNERS_UP * match_error(best) + 1) // (errors + 1)
    scene.clues[Clue.IN_LINE], scene.clues[Clue.DISTANCE] = (
        ONE * (x == 0 or y == 0),
        ONE * log2(abs(x) + abs(y)) >> 3,
    )


@unit
def show_luma(scene: Scene, frame: FrameState, block: Block, edges: Edges) -> None:
    origin, stride = block_samples(frame.picture.planes, frame, block, 0), frame.picture.planes.stride
    _start_scene(scene, frame, block, 0)
    _guess_direction(scene, origin, stride, edges)
    _guess_matches(scene, frame, block, origin, stride)
    describe(scene, origin, stride, NETWORK_SIDES[luma_role(block)])


@unit
def show_chroma(scenes: Scene, frame: FrameState, block: Block, edges: Edges, guide: Guide) -> None:
    """Both planes. Their guesses are the model from luma, attention by luma, and luma's direction."""
    planes, direction = frame.picture.planes, luma_direction(frame, block)
    u, v = block_samples(planes, frame, block, 1), block_samples(planes, frame, block, 2)
    blue, red, stride, left, top = (
        scenes[0].guesses,
        scenes[1].guesses,
        planes[1].stride,
        block.x > 0,
        block.y > 0,
    )
    predict_from_guide(blue, red, guide, u, v, stride, left, top, FEATURES)
    attend_to_neighbours(blue + BLOCK_AREA, red + BLOCK_AREA, guide, u, v, stride, left, top)
    for plane in range(1, 3):
        scene = scenes[plane - 1]
        _start_scene(scene, frame, block, plane)
        scene.clues[_IS_RED], scene.clues[_IS_ANGULAR] = ONE * (plane - 1), ONE * (direction > DC)
        predict_intra(
            scene.guesses + 2 * BLOCK_AREA,
            edges[plane - 1],
            scene.width,
            scene.height,
            direction,
            False,
            frame.depth,
        )
        describe(scene, u if plane == 1 else v, stride, NETWORK_SIDES[Role.CHROMA])
