"""Optical flow on interpolated blocks: corrections too fine for a block's vector."""

import numpy as np

from segcodec.kernels.interpolate import PRECISE_BITS
from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, I32
from segcodec.kernels.plane import STRIDE
from segcodec.kernels.vector import (
    Vector,
    clip,
    convert,
    evens,
    lane_numbers,
    load,
    load_rows,
    madd,
    odds,
    permute,
    repeat,
    round_shift,
    scratch,
    select,
    splat,
    store,
    store_rows,
)

FLOW_TILE = 16
MAX_FLOW = 31  # in 1/32 sample
FLOW_DAMPING = 256  # added to a window's gradient energy, so that flat areas stay still


@inline
def tile_gradients(tile: Vector) -> tuple[Vector, Vector]:
    """Twice the gradients across and down an 8x8 tile, one-sided at its borders."""
    lane = lane_numbers(np.int16, 64)
    across = permute(tile, min(lane + 1, lane | 7)) - permute(tile, max(lane - 1, lane & ~7))
    down = permute(tile, min(lane + 8, lane | 56)) - permute(tile, max(lane - 8, lane & 7))
    return select((lane + 1) & 6 == 0, across << 1, across), select((lane + 8) & 48 == 0, down << 1, down)


@unit
def warp_offsets(offsets: I16, warp: I16) -> None:
    """How far each sample of an 8x8 tile moves beyond its centre, in 1/64 sample: 64 x, then 64 y."""
    lane = lane_numbers(np.int32, 64)
    x, y = 2 * (lane & 7) - 7, 2 * (lane >> 3) - 7
    store(offsets, clip(round_shift(x * warp[0] + y * warp[1], 7), -63, 63))
    store(offsets + 64, clip(round_shift(x * warp[2] + y * warp[3], 7), -63, 63))


@unit
def follow_offsets(precise: I16, offsets: I16) -> None:
    """Moves each sample of an interpolated 8x8 tile by its offset, to first order."""
    tile = load_rows(precise, STRIDE, 8, 8)
    across, down = tile_gradients(tile >> 2)
    change = convert(across, np.int32) * convert(load(offsets, 64), np.int32)
    change += convert(down, np.int32) * convert(load(offsets + 64, 64), np.int32)
    store_rows(precise, STRIDE, 8, clip(convert(tile, np.int32) + round_shift(change, 5), -32000, 32000))


@inline
def _row_gradients(block: I16, y: int, height: int, lanes: Constant) -> tuple[Vector, Vector]:
    """The gradients along a row, in 1/16 of the block's units, one-sided at the borders."""
    lane, row = lane_numbers(np.int16, lanes), load(block + y * STRIDE, lanes) >> 4
    across = permute(row, min(lane + 1, lanes - 1)) - permute(row, max(lane - 1, 0))
    above, below = max(y - 1, 0), min(y + 1, height - 1)
    down = (load(block + below * STRIDE, lanes) >> 4) - (load(block + above * STRIDE, lanes) >> 4)
    return select((lane == 0) | (lane == lanes - 1), across, across >> 1), down >> (below - above - 1)


@inline
def _window_sums(moments: I32, top: int, bottom: int) -> Vector:
    """For four 4x4 cells in a row, one moment summed over the 8x8 window around each."""
    sums = load(moments + 16 * top, 16)
    for row in range(top + 1, bottom):
        sums += load(moments + 16 * row, 16)
    halves = evens(sums) + odds(sums)
    return convert(halves + permute(halves, min(lane_numbers(np.int32, 8) + 1, 7)), np.int64)


@inline
def _flow_tile(out: I16, first: I16, second: I16, height: int, depth: int, lanes: Constant) -> None:
    # Five moments of 2x2 cells. A row of them starts one in, between zeros.
    moments, spread = scratch(np.int32, 5 * 128), scratch(np.int16, 2 * 256)
    for y in range(0, height, 2):
        xx = yy = xy = xd = yd = madd(splat(np.int16, lanes, 0), 0)
        for row in range(y, y + 2):
            x0, y0 = _row_gradients(first, row, height, lanes)
            x1, y1 = _row_gradients(second, row, height, lanes)
            store(spread + 32 * row, x0 - x1)
            store(spread + 32 * row + 16, y0 - y1)
            gx, gy = (x0 + x1) >> 1, (y0 + y1) >> 1
            gap = (load(second + row * STRIDE, lanes) >> 5) - (load(first + row * STRIDE, lanes) >> 5)
            xx, yy, xy = xx + madd(gx, gx), yy + madd(gy, gy), xy + madd(gx, gy)
            xd, yd = xd + madd(gx, gap), yd + madd(gy, gap)
        sums = (xx, yy, xy, xd, yd)
        for k in range(5):
            store(moments + 128 * k + 8 * y, splat(np.int32, 16, 0))
            store(moments + 128 * k + 8 * y + 1, sums[k])
    flow = scratch(np.int32, 8)
    for y in range(0, height, 4):
        top, bottom = max((y >> 1) - 1, 0), min((y >> 1) + 3, height >> 1)
        a = _window_sums(moments, top, bottom) + FLOW_DAMPING
        c = _window_sums(moments + 128, top, bottom) + FLOW_DAMPING
        b = _window_sums(moments + 256, top, bottom)
        b -= b >> 3  # keeps the system well conditioned along straight edges
        d, e = _window_sums(moments + 384, top, bottom), _window_sums(moments + 512, top, bottom)
        determinant: Vector = max((a * c - b * b) >> 6, 1)
        along_x, along_y = c * d - b * e, a * e - b * d
        for cell in range(lanes >> 2):
            flow[cell] = (clip(along_x[cell] // determinant[cell], -2 * MAX_FLOW, 2 * MAX_FLOW) + 1) >> 1
            flow[4 + cell] = (clip(along_y[cell] // determinant[cell], -2 * MAX_FLOW, 2 * MAX_FLOW) + 1) >> 1
        flow_x, flow_y = repeat(load(flow, 4), 4), repeat(load(flow + 4, 4), 4)
        for row in range(y, y + 4):
            change = flow_x * convert(load(spread + 32 * row, 16), np.int32)
            change += flow_y * convert(load(spread + 32 * row + 16, 16), np.int32)
            at = row * STRIDE
            both = convert(load(first + at, 16), np.int32) + convert(load(second + at, 16), np.int32)
            # Half of the first-order step: the mean blurs by as much as the whole step would sharpen.
            store(
                out + at,
                clip(round_shift(both + (change >> 2), PRECISE_BITS + 1 - depth), 0, (1 << depth) - 1),
            )


@unit
def average_along_flow(out: I16, first: I16, second: I16, width: int, height: int, depth: int) -> None:
    """Averages two interpolated tiles, 8 or 16 a side, after moving each 4x4 cell so that they meet."""
    if width == FLOW_TILE:
        _flow_tile(out, first, second, height, depth, 16)
    else:
        _flow_tile(out, first, second, height, depth, 8)
