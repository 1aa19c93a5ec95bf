"""From levels to samples."""

from functools import cache

import numpy as np

from segcodec.codec.format.scan import (
    NEXT_STATE,
    group_positions,
    odd_quantiser_mask,
    position_xy,
    scan_position,
)
from segcodec.codec.format.state import (
    MAX_QP,
    SECONDARY_KERNELS,
    SECONDARY_SETS,
    SECONDARY_SPAN,
    Block,
    FrameState,
    Mode,
    Transform,
    Transforms,
    plane_size,
)
from segcodec.codec.format.tables import Tables
from segcodec.codec.recon.intra import plane_direction
from segcodec.kernels.intra import DC, DIAGONAL, widened_direction
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.transform import (
    COEFFICIENT_AREA,
    COEFFICIENT_STRIDE,
    Basis,
    add_inverse_transform,
    coefficient_shift,
    multiply_vector,
    paired,
)
from segcodec.kernels.vector import clear_items, clip, round_shift, scratch

STEP_BITS = 9
TCQ_QP_OFFSET = 3  # the two quantisers together are finer than one
# Half the quantiser's step for 8-bit samples, with STEP_BITS fraction bits. The step is 1 at QP 4.
HALF_STEPS = table(np.round(2 ** ((np.arange(MAX_QP + TCQ_QP_OFFSET + 1) - 4) / 6 + STEP_BITS - 1)), np.int32)
_LIFTS = table([0, 8, 6, 3])  # by half steps, in eighths of `level_lift`
# By transform: the bases across and down.
BASES = table(
    [(Basis.DCT2, Basis.DCT2)]
    + [(across, down) for down in (Basis.DST7, Basis.DCT8) for across in (Basis.DST7, Basis.DCT8)]
    + [(Basis.IDENTITY, Basis.IDENTITY)]
    + [(Basis.DCT2, Basis.DCT2)] * SECONDARY_KERNELS
)


@cache
def trained_transforms(tables: Tables) -> Transforms:
    transforms = Transforms()
    for size, name in enumerate(("small", "large")):
        kernels = tables["secondary"][name]  # [set][kernel][output][input]
        area = kernels.shape[-1] ** 2
        transforms.forward[size, :, :, :area] = paired(kernels.swapaxes(-1, -2))
        transforms.inverse[size, :, :, :area] = paired(kernels)
    return transforms


@inline
def half_step(frame: FrameState, block: Block, plane: int) -> tuple[int, int]:
    """Half a step in the transform's units, and its fraction bits."""
    width, height = plane_size(frame, block, plane)
    qp = clip(block.qp + frame.qp_offset[plane], 0, MAX_QP) + TCQ_QP_OFFSET * odd_quantiser_mask(frame)
    return HALF_STEPS[qp], STEP_BITS + 8 - frame.depth - coefficient_shift(width * height, frame.depth)


@inline
def secondary_span(width: int, height: int) -> int:
    """How many coefficients, from the start of the scan, a secondary transform mixes."""
    return SECONDARY_SPAN if min(width, height) >= 8 else 16


@unit
def secondary_set(frame: FrameState, block: Block, plane: int) -> int:
    """Twice the set of kernels that suits a block, plus 1 if they apply to its transpose."""
    width, height = plane_size(frame, block, plane)
    if block.mode != Mode.INTRA:
        return 2 * (SECONDARY_SETS - 1) + (height > width)
    direction = plane_direction(frame, block, plane)
    if direction <= DC:
        return 2 * direction + (height > width)
    direction = widened_direction(direction, width, height)
    mirrored = direction > DIAGONAL
    return 2 * (2 + clip(((2 * DIAGONAL - direction if mirrored else direction) - 1) >> 1, 0, 16)) + mirrored


@inline
def secondary_position(groups: I16, index: int, transposed: int) -> int:
    """Where input `index` of a secondary transform lies. Transposing maps its span onto itself."""
    x, y = position_xy(scan_position(groups, index))
    return x * COEFFICIENT_STRIDE + y if transposed else y * COEFFICIENT_STRIDE + x


@inline
def _dequantise(values: I16, frame: FrameState, block: Block, plane: int) -> None:
    residual, odd_mask = block.residual[plane], odd_quantiser_mask(frame)
    step, shift = half_step(frame, block, plane)
    state = 0
    for index in range(residual.count - 1, -1, -1):
        level = residual.levels[index]
        halves = 2 * abs(level) - (state >> 1 & odd_mask)
        lift = frame.level_lift * _LIFTS[clip(halves, 0, 3)] >> 3
        size = min(round_shift((64 * halves + lift) * step, shift + 6), 32767)
        values[index] = size if level > 0 else -size if level < 0 else 0
        state = NEXT_STATE[state][level & 1]


@unit
def add_residual(samples: I16, frame: FrameState, block: Block, plane: int) -> None:
    """Adds a plane's residual, if it has one, to its prediction in a scratch block."""
    count, transform = block.residual[plane].count, block.residual[plane].transform
    if count == 0:
        return
    width, height = plane_size(frame, block, plane)
    groups = group_positions(width, height)
    values, coefficients = scratch(np.int16, COEFFICIENT_AREA), scratch(np.int16, COEFFICIENT_AREA)
    clear_items(values, SECONDARY_SPAN)
    _dequantise(values, frame, block, plane)
    span = secondary_span(width, height) if transform >= Transform.SECONDARY else 0
    used_width = used_height = 0
    for group in range((max(count, span) + 15) >> 4):
        x, y = position_xy(groups[group])
        used_width, used_height = max(used_width, x + 4), max(used_height, y + 4)
    clear_items(coefficients, used_height * COEFFICIENT_STRIDE)
    for index in range(span, count):
        coefficients[scan_position(groups, index)] = values[index]
    if span:
        choice, mixed = secondary_set(frame, block, plane), scratch(np.int16, SECONDARY_SPAN)
        kernel = frame.transforms.inverse[span > 16][choice >> 1][transform - Transform.SECONDARY]
        multiply_vector(mixed, values, kernel, span)
        for index in range(span):
            coefficients[secondary_position(groups, index, choice & 1)] = mixed[index]
    across, down = BASES[transform][0], BASES[transform][1]
    add_inverse_transform(
        samples, coefficients, width, height, used_width, used_height, across, down, frame.depth
    )
