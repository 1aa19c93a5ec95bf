"""A plane's transform and levels."""

import numpy as np

from segcodec.codec.format.scan import (
    AFTER_EMPTY_GROUP,
    IN_GROUP,
    LAST_GROUP_X,
    MAX_LEVEL,
    NEXT_STATE,
    Beyond,
    group_bit,
    group_positions,
    odd_quantiser_mask,
    position_xy,
    scan_index,
    scan_position,
)
from segcodec.codec.format.sight import Sight
from segcodec.codec.format.state import (
    SECONDARY_KERNELS,
    Block,
    FrameState,
    Mode,
    Transform,
    plane_size,
    uses,
)
from segcodec.codec.format.tools import Tool
from segcodec.codec.syntax.coder import Coder, Role, code_bin, code_bits, code_golomb, code_tree, code_unary
from segcodec.codec.syntax.contexts import LEVEL_BINS, LEVEL_CLASSES, LEVEL_REGIONS, Context
from segcodec.codec.syntax.hints import Hint, hint, hinting, is_seeing, magnitude_class
from segcodec.codec.syntax.model import Model, add_hint, note_hint, sum_hints
from segcodec.codec.syntax.sight import Tally, code_seen_sign, hint_group, note_level
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.transform import MAX_FREQUENCIES
from segcodec.kernels.vector import (
    Vector,
    bit_length,
    bitmask,
    clear_items,
    lane_numbers,
    load,
    log2,
    scratch,
    splat,
    store,
)

MAP_STRIDE = 36  # of the map of magnitudes, which has zeros right of and below the coefficients
MAP_AREA = MAP_STRIDE * 36
_MAP_ROOM = MAP_STRIDE + MAP_AREA  # with a row of zeros above
# Coordinates of the last level go in classes that grow by half an octave.
_CLASS_STARTS = table([0, 1, 2, 3, 4, 6, 8, 12, 16, 24])
_CLASSES = table(np.searchsorted(_CLASS_STARTS, np.arange(32), side="right") - 1)
_POSITION_CLASSES = table([min(x, 6 + (x >> 2), 11) for x in range(MAX_FREQUENCIES)])
_SIZE_CLASSES = table([min(level, 1 + level.bit_length()) for level in range(33)])
_REGIONS = table([0, 1, 1, 2, 2, 2] + [3] * 58)  # by x + y


@inline
def allowed_transforms(frame: FrameState, block: Block, plane: int) -> int:
    """A set of transforms, as bits."""
    width, height = plane_size(frame, block, plane)
    small = max(width, height) <= MAX_FREQUENCIES
    transforms = 1 << Transform.DCT
    if uses(frame, Tool.MTS) and small and plane == 0:
        transforms |= 15 << Transform.SINE
    if uses(frame, Tool.TSKIP) and small:
        transforms |= 1 << Transform.SKIP
    if uses(frame, Tool.SECONDARY) and (plane == 0 or block.mode == Mode.INTRA):
        transforms |= ((1 << SECONDARY_KERNELS) - 1) << Transform.SECONDARY
    return transforms


@unit
def code_transform(coder: Coder, frame: FrameState, block: Block, plane: int, transform: int) -> int:
    allowed, chroma, inter = (
        allowed_transforms(frame, block, plane),
        int(plane > 0),
        int(block.mode != Mode.INTRA),
    )
    size = min((log2(block.width * block.height) - 4) // 2, 2)
    if allowed >> Transform.SKIP & 1 and code_bin(
        coder, Context.TRANSFORM_SKIP + chroma, transform == Transform.SKIP
    ):
        return Transform.SKIP
    context = Context.SECONDARY + 6 * chroma + 3 * inter + size
    if allowed >> Transform.SECONDARY & 1 and code_bin(coder, context, transform >= Transform.SECONDARY):
        context, kernel = Context.SECONDARY_INDEX + 2 * inter, transform - Transform.SECONDARY
        return Transform.SECONDARY + code_unary(coder, context, 2, SECONDARY_KERNELS - 1, kernel)
    if allowed >> Transform.SINE & 1 and code_bin(
        coder, Context.SINE + 3 * inter + size, transform != Transform.DCT
    ):
        return Transform.SINE + code_tree(
            coder, Context.SINE_INDEX + 3 * inter, 2, transform - Transform.SINE
        )
    return Transform.DCT


@unit
def code_last_coordinate(coder: Coder, chroma: int, axis: int, size: int, value: int) -> int:
    """One coordinate of the last level, in a transform block of at most 32 along that axis."""
    context = Context.LAST + 9 * (8 * chroma + 4 * axis + log2(size) - 2)
    kind = code_unary(coder, context, 9, _CLASSES[size - 1], _CLASSES[value])
    hint(coder, Hint.LAST_Y if axis else Hint.LAST_X, kind)
    return _CLASS_STARTS[kind] + code_bits(coder, max((kind >> 1) - 1, 0), value - _CLASS_STARTS[kind])


@inline
def neighbour_class(capped_sum: Vector) -> Vector:
    """The context class of the five nearest coded levels, each counted up to 3."""
    return min(capped_sum, (capped_sum + 4) >> 1, LEVEL_CLASSES - 1)


@inline
def level_region(chroma: int, x: int, y: int) -> int:
    return LEVEL_REGIONS * chroma + _REGIONS[x + y]


@inline
def level_context(region: int, odd_quantiser: int, neighbours: int) -> int:
    return Context.LEVEL + ((2 * region + odd_quantiser) * LEVEL_CLASSES + neighbours) * LEVEL_BINS


@inline
def escape_order(neighbour_sum: int) -> int:
    """The Golomb order for what a level has beyond LEVEL_BINS."""
    return bit_length(neighbour_sum // 28)


@inline
def _note_surroundings(model: Model, count: int, near: I16, x: int, y: int) -> int:
    count = note_hint(model, count, Hint.POSITION + 12 * _POSITION_CLASSES[x] + _POSITION_CLASSES[y])
    count = note_hint(model, count, Hint.NEAR + 8 * _size_class(near[1]) + _size_class(near[MAP_STRIDE]))
    count = note_hint(model, count, Hint.DIAGONAL + _size_class(near[MAP_STRIDE + 1]))
    far = 6 * min(_size_class(near[2]), 5) + min(_size_class(near[2 * MAP_STRIDE]), 5)
    outer = near[3] + near[MAP_STRIDE + 2] + near[2 * MAP_STRIDE + 1] + near[3 * MAP_STRIDE]
    outer += near[2 * MAP_STRIDE + 2] + near[1 - MAP_STRIDE]
    count = note_hint(model, count, Hint.FAR + far)
    return note_hint(model, count, Hint.OUTER + min(outer, 4 + (outer >> 1), 15))


@inline
def _size_class(level: int) -> int:
    return _SIZE_CLASSES[min(level, 32)]


@inline
def _eighths(part: int, whole: int) -> int:
    """min(8 * part // whole, 7), without a division."""
    return bit_length(bitmask(lane_numbers(np.int32, 8) * whole <= 8 * part)) - 1


@inline
def _code_magnitude(
    coder: Coder, near: I16, region: int, odd_quantiser: int, least: int, magnitude: int
) -> int:
    right, below, diagonal = near[1], near[MAP_STRIDE], near[MAP_STRIDE + 1]
    far_right, far_below = near[2], near[2 * MAP_STRIDE]
    capped = min(right, 3) + min(below, 3) + min(diagonal, 3) + min(far_right, 3) + min(far_below, 3)
    context, count = level_context(region, odd_quantiser, neighbour_class(capped)), least
    while count < LEVEL_BINS and code_bin(coder, context + count, magnitude > count):
        count += 1
    if count == LEVEL_BINS:
        order = escape_order(right + below + diagonal + far_right + far_below)
        count += code_golomb(coder, Context.ESCAPE + 8 * min(order, 3), 8, order, magnitude - LEVEL_BINS)
    return min(count, MAX_LEVEL)


@inline
def _code_sign(coder: Coder, context: int, guess: int, level: int) -> int:
    """Whether a level is negative: a plain bit, or against another level's sign if there is one."""
    if guess:
        return code_bin(coder, context, (level < 0) != (guess < 0)) ^ (guess < 0)
    return code_bits(coder, 1, level < 0)


@inline
def _code_group_flag(coder: Coder, chroma: int, coded: int, position: int, levels: I16) -> int:
    """`coded` is the set of groups with levels."""
    x, y = position_xy(position)
    after = coded >> group_bit(x, y)
    right, below = int(after & Beyond.RIGHT != 0 and x < LAST_GROUP_X), int(after & Beyond.BELOW != 0)
    farther = (after & Beyond.DIAGONAL != 0) + 2 * (after & Beyond.SECOND != 0)
    hint(coder, Hint.GROUP, group_bit(x, y))
    hint(coder, Hint.GROUP_NEIGHBOURS, right + 2 * below + 4 * farther)
    return code_bin(coder, Context.GROUP + 2 * chroma + (right | below), bitmask(load(levels, 16) != 0) != 0)


@unit
def _code_levels(
    coder: Coder, frame: FrameState, block: Block, plane: int, groups: I16, sight: Sight
) -> None:
    seeing, tally = is_seeing(coder, frame), scratch(Tally, 1)
    clear_items(tally, int(seeing))
    residual, earlier = block.residual[plane], block.residual[max(plane - 1, 0)]
    levels, last, chroma = residual.levels, residual.count - 1, int(plane > 0)
    earlier_count = earlier.count if plane == 2 else 0
    magnitudes, rows = (
        scratch(np.int16, _MAP_ROOM) + MAP_STRIDE,
        min(plane_size(frame, block, plane)[1], MAX_FREQUENCIES),
    )
    clear_items(magnitudes - MAP_STRIDE, (rows + 5) * MAP_STRIDE)
    hints, odd_mask = coder.model.hint_count, odd_quantiser_mask(frame)
    state = coded = nonzero = 0
    for group in range(last >> 4, -1, -1):
        coder.model.hint_count = hints
        if seeing:
            hint_group(coder, sight, group)
        shared = coder.model.hint_count
        if 0 < group < last >> 4 and not _code_group_flag(
            coder, chroma, coded, groups[group], levels + 16 * group
        ):
            state = AFTER_EMPTY_GROUP[state]
            continue
        before_group = nonzero
        for index in range(min(16 * group + 15, last), 16 * group - 1, -1):
            x, y = position_xy(groups[group] + IN_GROUP[index & 15])
            near, other = (
                magnitudes + y * MAP_STRIDE + x,
                earlier.levels[index] if index < earlier_count else 0,
            )
            if hinting(coder):
                model, density = coder.model, _eighths(nonzero, last - index + 1)
                count = _note_surroundings(model, shared, near, x, y)
                count = note_hint(
                    model, count, Hint.PROGRESS + 12 * density + magnitude_class(last - index, 12)
                )
                count = note_hint(
                    model, count, Hint.IN_GROUP + 3 * (index & 15) + min(nonzero - before_group, 2)
                )
                if seeing:
                    count = note_level(model, count, sight, tally, index, x, y)
                sum_hints(model, shared, note_hint(model, count, Hint.STATE + state * odd_mask))
                if earlier_count:
                    add_hint(model, Hint.OTHER_PLANE + _size_class(abs(other)))
            region, level = level_region(chroma, x, y), levels[index]
            magnitude = _code_magnitude(coder, near, region, state >> 1 & odd_mask, index == last, abs(level))
            if magnitude:
                skipped = residual.transform == Transform.SKIP and other == 0 and index < last
                context, guess = Context.SIGN + skipped, levels[index + 1] if skipped else other
                if seeing:
                    position, halves = (
                        groups[group] + IN_GROUP[index & 15],
                        2 * magnitude - (state >> 1 & odd_mask),
                    )
                    coder.model.hint_count = shared
                    negative = code_seen_sign(
                        coder, sight, tally, index, position, halves, context, guess, level
                    )
                else:
                    negative = _code_sign(coder, context, guess, level)
                levels[index], near[0] = -magnitude if negative else magnitude, magnitude
                coded |= 1 << group_bit(x, y)
                nonzero += 1
            state = NEXT_STATE[state][magnitude & 1]


@unit
def start_residual(coder: Coder, frame: FrameState, block: Block, plane: int) -> None:
    """Codes the transform of a residual that is known to have levels, and leaves hints for those."""
    residual = block.residual[plane]
    others = (
        (block.residual[0].count > 0) + 2 * (block.residual[1].count > 0) + 4 * (block.residual[2].count > 0)
    )
    hint(coder, Hint.PLANE, 8 * plane + others)
    for before in range(plane):
        hint(coder, Hint.EARLIER_LEVELS + 12 * before, magnitude_class(block.residual[before].count, 12))
    residual.transform = code_transform(coder, frame, block, plane, residual.transform)
    hint(coder, Hint.TRANSFORM, residual.transform)


@unit
def finish_residual(coder: Coder, frame: FrameState, block: Block, plane: int, sight: Sight) -> None:
    """Room for the levels, in whole groups, is already assigned. `sight` is read only by a seeing coder."""
    residual, chroma, (width, height) = block.residual[plane], int(plane > 0), plane_size(frame, block, plane)
    groups = group_positions(width, height)
    x, y = position_xy(scan_position(groups, residual.count - 1))
    x = code_last_coordinate(coder, chroma, 0, min(width, MAX_FREQUENCIES), x)
    y = code_last_coordinate(coder, chroma, 1, min(height, MAX_FREQUENCIES), y)
    if coder.role == Role.READ:
        residual.count = scan_index(groups, x, y) + 1
        for index in range(0, residual.count, 16):
            store(residual.levels + index, splat(np.int16, 16, 0))
    _code_levels(coder, frame, block, plane, groups, sight)


@unit
def code_residual(coder: Coder, frame: FrameState, block: Block, plane: int) -> None:
    """Both parts, for a coder that is not seeing."""
    hints = coder.model.hint_count
    start_residual(coder, frame, block, plane)
    finish_residual(coder, frame, block, plane, scratch(Sight, 1))
    coder.model.hint_count = hints
