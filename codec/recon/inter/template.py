"""Ordering motions by how well they predict the samples just above a block and just left of it."""

import numpy as np

from segcodec.codec.format.modes import MERGE_CANDIDATES
from segcodec.codec.format.state import Block, FrameState, Motion, is_bi
from segcodec.codec.recon.inter.compensate import Area, Taps, compensate, locate, set_area
from segcodec.kernels.distortion import sad
from segcodec.kernels.interpolate import interpolate_column, rounded_mean
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import MAX_BLOCK, STRIDE, sample_at
from segcodec.kernels.vector import (
    clip,
    eighth_octaves,
    load,
    load_rows,
    local,
    madd,
    pair,
    scratch,
    splat,
    store,
    total,
)

_ROWS, _COLUMNS = 2, 4
_ROW_WEIGHT = 3
_ABOVE_AREA, LEFT_AREA = _ROWS * STRIDE, _COLUMNS * MAX_BLOCK


@inline
def _gap_above(frame: FrameState, block: Block, motion: Motion) -> int:
    luma, predicted = frame.picture.planes[0], scratch(np.int16, _ABOVE_AREA)
    area = set_area(local(Area), block.x, block.y - _ROWS, block.width, _ROWS)
    compensate(predicted, frame, motion, 0, area, Taps.SHORT)
    return sad(predicted, STRIDE, sample_at(luma, area.x, area.y), luma.stride, block.width, _ROWS)


@inline
def _gap_left(frame: FrameState, block: Block, motion: Motion, actual: I16) -> int:
    area = set_area(local(Area), block.x - _COLUMNS, block.y, _COLUMNS, block.height)
    first, second, stride = (
        scratch(np.int16, LEFT_AREA),
        scratch(np.int16, LEFT_AREA),
        frame.picture.planes[0].stride,
    )
    for side in range(2):
        if motion.reference[side] >= 0:
            start, x, y = locate(frame, motion, side, 0, area)
            interpolate_column(second if side else first, start, stride, block.height, x, y, frame.depth)
    one, other = first if motion.reference[0] >= 0 else second, second if motion.reference[1] >= 0 else first
    gaps = splat(np.int32, 16, 0)
    for at in range(0, _COLUMNS * block.height, 32):
        predicted = rounded_mean(load(one + at, 32), load(other + at, 32), frame.depth)
        gaps += madd(abs(predicted - load(actual + at, 32)), pair(1, 1))
    return total(gaps)


@inline
def gather_left(left: I16, frame: FrameState, block: Block) -> None:
    luma = frame.picture.planes[0]
    for y in range(0, block.height if block.x else 0, 8):
        store(
            left + _COLUMNS * y,
            load_rows(sample_at(luma, block.x - _COLUMNS, block.y + y), luma.stride, _COLUMNS, 8),
        )


@inline
def fit_of(error: int, samples: int, depth: int) -> int:
    """For `Fits`, from the sum of so many absolute errors. It is 32 for a mean of one 10-bit step."""
    return clip(eighth_octaves((error << 16 - depth) // samples + 4) - 16, 1, 255)


@inline
def _template_area(block: Block) -> int:
    """With each sample counted by its weight."""
    return max(_ROW_WEIGHT * _ROWS * block.width * (block.y > 0) + _COLUMNS * block.height * (block.x > 0), 1)


@unit
def template_fit(frame: FrameState, block: Block, motion: Motion, left: I16) -> int:
    error = _ROW_WEIGHT * _gap_above(frame, block, motion) if block.y else 0
    error += _gap_left(frame, block, motion, left) if block.x else 0
    return fit_of(error, _template_area(block), frame.depth)


@unit
def order_by_template(candidates: Motion, count: int, wanted: int, frame: FrameState, block: Block) -> None:
    """Only the first `wanted` are sure to be in their places. Notes the fits of the first few."""
    costs, moved, left = scratch(np.int64, MERGE_CANDIDATES), local(Motion), scratch(np.int16, LEFT_AREA)
    gather_left(left, frame, block)
    for index in range(count):
        moved[0] = candidates[index]
        handicap = 32 + index + (0 if is_bi(moved) else 2)
        cost = handicap * _ROW_WEIGHT * _gap_above(frame, block, moved) if block.y else 0
        if block.x and (index < wanted or cost < costs[wanted - 1]):
            cost += handicap * _gap_left(frame, block, moved, left)
        place = index
        while place and costs[place - 1] > cost:
            costs[place], candidates[place] = costs[place - 1], candidates[place - 1]
            place -= 1
        costs[place], candidates[place] = cost, moved
    for index in range(min(count, 3) * frame.sees):
        block.fits.merges[index] = fit_of(costs[index], 32 * _template_area(block), frame.depth)
