"""Interpolation, blending and optical flow."""

from itertools import product

import numpy as np
import pytest
from blocks import (
    SIZES,
    assert_block,
    each_depth,
    each_kind,
    precise_block,
    random_samples,
    rms,
    rounded_shift,
    scratch_block,
    shifted_texture,
    texture,
)
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from segcodec.kernels.flow import (
    FLOW_DAMPING,
    MAX_FLOW,
    average_along_flow,
    follow_offsets,
    tiles_agree,
    warp_offsets,
)
from segcodec.kernels.interpolate import (
    FINE_TAPS,
    LONG_TAPS,
    PHASES,
    PRECISE_BITS,
    SHORT_TAPS,
    TAP_BITS,
    average_blocks,
    blend_edge,
    blend_ramp,
    interpolate,
    interpolate_finely,
    interpolate_roughly,
)
from segcodec.kernels.plane import LANES

each_filter = pytest.mark.parametrize(
    ("kernel", "taps"),
    [(interpolate_finely, FINE_TAPS), (interpolate, LONG_TAPS), (interpolate_roughly, SHORT_TAPS)],
    ids=["fine", "long", "short"],
)
each_tile = pytest.mark.parametrize(("width", "height"), list(product((8, 16), (8, 16))))
PRECISE_LIMIT = 32000


@each_depth
@each_kind
@each_filter
def test_interpolation(kernel, taps, kind, depth):
    source, count = random_samples(kind, (80, 128), depth), taps.shape[1]
    random, first = np.random.default_rng(0), 8 - (count // 2 - 1)
    for width, height in [*SIZES, (12, 12), (20, 20), (24, 8), (16, 2)]:
        x, y = random.integers(1, PHASES, 2)
        for phase_x, phase_y in [(0, 0), (x, 0), (0, y), (x, y), (PHASES // 2, PHASES // 2)]:
            out = scratch_block()
            kernel(out, source[8:, 8:], 128, width, height, phase_x, phase_y, depth)
            rows = sliding_window_view(source[first:, first:].astype(int), count, 1) @ taps[phase_x]
            rows = rounded_shift(rows, TAP_BITS + depth - PRECISE_BITS)
            exact = rounded_shift(sliding_window_view(rows, count, 0) @ taps[phase_y], TAP_BITS)
            assert_block(out, exact[:height, :width].clip(None, PRECISE_LIMIT))


@each_filter
def test_each_phase_lands_where_it_says(kernel, taps):
    assert (taps.sum(axis=1) == 1 << TAP_BITS).all()
    source, out = shifted_texture(64, 32, -8, -8, 12).round().astype(np.int16), scratch_block()
    for phase in range(PHASES):
        kernel(out, source[8:, 8:], 64, 16, 16, phase, PHASES - 1 - phase, 12)
        right, down = phase / PHASES, 1 - (phase + 1) / PHASES
        error = out[:16, :16] - shifted_texture(16, 16, right, down, PRECISE_BITS)
        one_phase = precise_block(16, 16, 1 / PHASES, 1 / PHASES) - precise_block(16, 16)
        assert rms(error) < 1.5 * rms(one_phase[:16, :16])


def precise_pair(kind, width, height):
    """With all the overshoot that interpolation may leave."""
    return (
        -PRECISE_LIMIT + 2 * PRECISE_LIMIT * random_samples(kind, (2, height, width), 12).astype(int) // 4095
    )


@each_depth
@each_kind
def test_rounding_and_averaging(kind, depth):
    out, top = scratch_block(), (1 << depth) - 1
    for width, height in SIZES:
        a, b = precise_pair(kind, width, height)
        average_blocks(out, scratch_block(a), scratch_block(a), width, height, depth)
        assert_block(out, rounded_shift(a, PRECISE_BITS - depth).clip(0, top))
        average_blocks(out, scratch_block(a), scratch_block(b), width, height, depth)
        exact = rounded_shift(a + b, PRECISE_BITS - depth + 1)
        assert_block(out, exact.clip(0, top))


@each_depth
@each_kind
def test_blending(kind, depth):
    random = np.random.default_rng(0)
    for width, height in SIZES:
        a, b = random_samples(kind, (2, height, width), depth).astype(int)
        out, (y, x), (step_x, step_y) = scratch_block(a), np.indices(a.shape), random.integers(-3000, 3000, 2)
        start = 8192 - (step_x * width + step_y * height) // 2
        blend_ramp(out, scratch_block(b), width, height, start, step_x, step_y)
        assert_block(
            out, a + rounded_shift((b - a) * ((start + x * step_x + y * step_y) >> 8).clip(0, 64), 6)
        )
        out, (across, down) = scratch_block(a), random.integers(65, size=(2, 64), dtype=np.int32)
        limit = random.choice([1 << 12, 40])
        blend_edge(out, scratch_block(b), min(width, LANES), height, across, down, limit)
        shares = (across[x] * down[y] >> 6) * (x < LANES)
        assert_block(out, scratch_block(a + rounded_shift((b - a).clip(-limit, limit) * shares, 6)))


def offsets_of(warp):
    offsets = np.zeros((2, 8, 8), np.int16)
    warp_offsets(offsets, np.array(warp, np.int16))
    return offsets


def true_offsets(warp):
    """In samples."""
    y, x = np.indices((8, 8)) - 3.5
    return np.tensordot(np.reshape(warp, (2, 2)) / 4096, [x, y], 1)


WARPS = [(300, 0, 0, 300), (0, -400, 400, 0), (-200, 350, 90, 0), (0, 0, -500, 100)]


@pytest.mark.parametrize("warp", [*WARPS, (2047, 2047, -2047, -2047)])
@each_kind
def test_offsets_are_followed_to_first_order(kind, warp):
    offsets = offsets_of(warp)
    assert_allclose(offsets, (64 * true_offsets(warp)).clip(-63, 63), 0, 0.5)
    tile = random_samples(kind, (8, 8), PRECISE_BITS)
    out, (down, across) = scratch_block(tile), np.gradient(tile.astype(float))
    follow_offsets(out, offsets)
    exact = tile + (across * offsets[0] + down * offsets[1]) / 64
    assert_block(out, scratch_block(exact.clip(-PRECISE_LIMIT, PRECISE_LIMIT)), 7)


@pytest.mark.parametrize("warp", WARPS)
def test_following_offsets_approaches_true_motion_of_each_sample(warp):
    (y, x), (right, down) = np.indices((8, 8)), true_offsets(warp)
    wanted, out = texture(x + right, y + down, PRECISE_BITS), precise_block(8, 8)
    before = rms(out[:8, :8] - wanted)
    follow_offsets(out, offsets_of(warp))
    assert rms(out[:8, :8] - wanted) < 0.3 * before


def flow_average(first, second):
    """Damped least squares for each 4x4 cell, over the 8x8 window around it, at 10 bits."""
    one, other = (np.array(np.gradient(block / 16)[::-1]) for block in (first, second))
    mean, gap, out = (one + other) / 2, (second - first) / 32, (first + second) / 32
    for y, x in product(range(0, first.shape[0], 4), range(0, first.shape[1], 4)):
        window, cell = (
            np.s_[..., max(y - 2, 0) : y + 6, max(x - 2, 0) : x + 6],
            np.s_[..., y : y + 4, x : x + 4],
        )
        slopes = mean[window].reshape(2, -1)
        system = slopes @ slopes.T * [[1, 7 / 8], [7 / 8, 1]] + FLOW_DAMPING * np.eye(2)
        flow = np.linalg.solve(system, slopes @ gap[window].ravel()).clip(-MAX_FLOW / 32, MAX_FLOW / 32)
        out[cell] += np.tensordot(flow, (one - other)[cell], 1) / 4
    return out


@each_depth
@each_kind
@each_tile
def test_flow_is_least_squares(width, height, kind, depth):
    (first, second), out = random_samples(kind, (2, height, width), PRECISE_BITS).astype(int), scratch_block()
    average_along_flow(out, scratch_block(first), scratch_block(second), width, height, depth)
    exact = (flow_average(first, second) * 2 ** (depth - 10)).clip(0, (1 << depth) - 1)
    assert_block(
        out, exact, 2**depth * 2.5 / 64
    )  # the flow is rounded to 1/32 sample, on the steepest slopes
    assert rms(out[:height, :width] - exact) < 2**depth / 128


@each_depth
@each_tile
@pytest.mark.parametrize(("right", "down"), [(0.6, 0), (0, -0.6), (-0.5, 0.7), (0.5, 0.5)])
def test_flow_finds_the_picture_midway(right, down, width, height, depth):
    first, second = precise_block(width, height, -right, -down), precise_block(width, height, right, down)
    flowed, plain, wanted = scratch_block(), scratch_block(), shifted_texture(width, height, depth=depth)
    average_along_flow(flowed, first, second, width, height, depth)
    average_blocks(plain, first, second, width, height, depth)
    assert rms(flowed[:height, :width] - wanted) < 0.5 * rms(plain[:height, :width] - wanted)


@pytest.mark.parametrize("size", [(8, 8), (8, 16), (16, 8), (16, 16)], ids=str)
def test_tiles_agree_below_a_mean_gap(size):
    tile = 2 * random_samples("noise", size[::-1], 12)
    first, second = scratch_block(tile), scratch_block(tile + 40 * (-1) ** np.arange(size[0]))
    second[:, size[0] :] = second[size[1] :] = 9999
    assert [tiles_agree(first, second, *size, gap) for gap in (40, 41)] == [False, True]
