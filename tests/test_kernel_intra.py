"""Intra prediction, chroma from luma, and deblocking."""

from itertools import product

import numpy as np
import pytest
from blocks import (
    SIZES,
    assert_block,
    each_depth,
    each_kind,
    random_samples,
    rms,
    rounded_shift,
    scratch_block,
)
from filter_frames import plane_of
from numpy.testing import assert_allclose, assert_array_equal

from segcodec.kernels import intra
from segcodec.kernels.chroma_model import (
    FEATURES,
    GUIDE_ORIGIN,
    TEMPLATE,
    Guide,
    build_guide,
    predict_from_guide,
)
from segcodec.kernels.deblock import BATCH, MAX_REACH, Segments, deblock_segments
from segcodec.kernels.interpolate import SHORT_TAPS, TAP_BITS
from segcodec.kernels.intra import DC, DIAGONAL, DIRECTIONS, EDGE_LENGTH, HORIZONTAL, PLANAR, SLOPES, VERTICAL
from segcodec.kernels.plane import STRIDE


def predicted(above, left, width, height, direction, luma, depth):
    out, edges = scratch_block(), intra.Edges(above=above, left=left)
    intra.predict_intra(out, edges, width, height, direction, luma, depth)
    return out[:height, :width]


def random_edges(kind, depth):
    above, left = random_samples(kind, (2, EDGE_LENGTH), depth).astype(int)
    left[0] = above[0]
    return above, left


def course(direction, width, height):
    """Whether a direction starts from the top edge, and its steps from that edge's normal."""
    widened = int(intra._WIDENED[abs(width.bit_length() - height.bit_length())])
    direction += 65 * (width > height and direction < 2 + widened)
    direction -= 65 * (height > width and direction > 66 - widened)
    return (True, direction - VERTICAL) if direction >= DIAGONAL else (False, HORIZONTAL - direction)


def fading(distance, reach):
    return 32 >> np.minimum(2 * distance >> reach, 6)


@each_depth
@each_kind
@pytest.mark.parametrize(("direction", "luma"), list(product((PLANAR, DC), (True, False))))
def test_planar_and_dc(direction, luma, kind, depth):
    edges = random_edges(kind, depth)
    for width, height in SIZES:
        smooth = direction == PLANAR and luma and width * height > 32
        above, left = (
            rounded_shift(np.convolve(e, [1, 2, 1], "valid"), 2) if smooth else e[1:] for e in edges
        )
        y, x = np.indices((height, width))
        if direction == PLANAR:
            value = (above[x] + (left[height] - above[x]) * (y + 1) / height) / 2
            value += (left[y] + (above[width] - left[y]) * (x + 1) / width) / 2
        else:
            value = np.mean([*above[: width * (width >= height)], *left[: height * (height >= width)]])
        value, reach = np.floor(value + 0.5), ((width * height).bit_length() - 3) >> 2
        value = value + (fading(x, reach) * (left[y] - value) + fading(y, reach) * (above[x] - value)) / 64
        assert_block(predicted(*edges, width, height, direction, luma, depth), value, 0.5)


def projected(main, side, width, height, steps, taps, top):
    """Prediction from the top edge, which the side's samples continue to the left of the corner."""
    slope, (y, x) = int(np.sign(steps) * SLOPES[abs(steps)]), np.indices((height, width))
    inverse = round(16384 / abs(slope)) if slope else 0
    continued = side[np.minimum(rounded_shift(np.arange(99, 0, -1) * inverse, 9), height)]
    whole, phase = divmod((y + 1) * slope, 32)
    samples = np.concatenate([continued, main])[(99 + x + whole)[..., None] + np.arange(4)]
    out = rounded_shift((samples * taps[phase]).sum(axis=2), TAP_BITS).clip(0, top)
    if slope < 0:
        return out
    if slope == 0:
        share = fading(x, ((width * height).bit_length() - 3) >> 2)
        return (out + rounded_shift(share * (side[1 + y] - side[0]), 6)).clip(0, top)
    reach = min(2, height.bit_length() - (3 * inverse - 2).bit_length() + 8)
    opposite = side.take(1 + y + rounded_shift((x + 1) * inverse, 9), mode="clip")
    return out + rounded_shift(fading(x, reach) * (opposite - out), 6) if reach >= 0 else out


@pytest.mark.parametrize(("kind", "depth"), [("noise", 10), ("extreme", 12)])
@pytest.mark.parametrize("luma", [False, True])
def test_directions(luma, kind, depth):
    above, left = random_edges(kind, depth)
    for (width, height), direction in product(SIZES, range(2, DIRECTIONS)):
        from_top, steps = course(direction, width, height)
        smooth = luma and abs(steps) > intra._SMOOTH_BEYOND[((width * height).bit_length() - 1) >> 1]
        rest = steps, intra.SMOOTH_TAPS if smooth else SHORT_TAPS, (1 << depth) - 1
        expected = (
            projected(above, left, width, height, *rest)
            if from_top
            else projected(left, above, height, width, *rest).T
        )
        got = predicted(above, left, width, height, direction, luma, depth)
        assert np.array_equal(got, expected), (width, height, direction)


def test_each_direction_continues_stripes_of_its_angle():
    along, corner = np.arange(EDGE_LENGTH) - 1, -1
    for (width, height), direction in product(SIZES, range(2, DIRECTIONS)):
        from_top, steps = course(direction, width, height)
        slope = np.sign(steps) * SLOPES[abs(steps)] / 32
        normal = np.array([1, slope] if from_top else [slope, 1]) / np.hypot(1, slope)

        def stripes(x, y, normal=normal):
            return 2048 + 1000 * np.sin((normal[0] * x + normal[1] * y) / 5)

        got = predicted(stripes(along, corner), stripes(corner, along), width, height, direction, True, 12)
        error = got - stripes(*np.indices((height, width))[::-1])
        assert rms(error) < 1000 / 5 / 3, (
            width,
            height,
            direction,
        )  # a third of a sample on the steepest part


def test_an_oblongs_directions_run_from_one_end_of_its_diagonal_to_the_other():
    for width, height in SIZES:
        courses = [course(direction, width, height) for direction in range(2, DIRECTIONS)]
        steepest = max(steps for from_top, steps in courses if from_top == (width >= height))
        assert len(set(courses)) == DIRECTIONS - 2
        assert SLOPES[steepest] == 32 * max(width, height) // min(width, height)


def guide_of(luma, width, height, shifts, left, top, depth):
    """The block starts TEMPLATE chroma samples into `luma`."""
    guide, plane = Guide(width=width, height=height, depth=depth), plane_of(luma)
    start = plane.origin[TEMPLATE << shifts[1] :, TEMPLATE << shifts[0] :]
    build_guide(guide, start, plane.stride, *shifts, TEMPLATE * left, TEMPLATE * top)
    return guide


SIDES_USED = [(True, True), (True, False), (False, True)]


@each_kind
@pytest.mark.parametrize("shifts", [(1, 1), (1, 0), (0, 0)])
def test_the_guide_is_luma_at_chroma_resolution(shifts, kind):
    for (width, height), (left, top) in product(SIZES, SIDES_USED):
        rows, across = height + TEMPLATE, width + TEMPLATE
        luma = random_samples(kind, (rows << shifts[1], across << shifts[0]), 12)
        means = np.floor(luma.reshape(rows, 1 << shifts[1], across, -1).mean(axis=(1, 3)) + 0.5)
        guide = guide_of(luma, width, height, shifts, left, top, 12)
        corner = GUIDE_ORIGIN - (TEMPLATE * top + 1) * STRIDE - TEMPLATE * left - 1
        expected = np.pad(means[TEMPLATE * (not top) :, TEMPLATE * (not left) :], 1, "edge")
        got = np.resize(guide.samples[corner:], (len(expected), STRIDE))[:, : expected.shape[1]]
        assert_array_equal(got[1:-1], expected[1:-1])
        assert_array_equal(got[:, 1:-1], expected[:, 1:-1])


def modelled(luma, u, v, left, top, features, depth):
    height, width = np.subtract(luma.shape, TEMPLATE).tolist()
    guide, outs = guide_of(luma, width, height, (0, 0), True, True, depth), (scratch_block(), scratch_block())
    planes = [np.round(plane).astype(np.int16)[TEMPLATE:, TEMPLATE:] for plane in (u, v)]
    predict_from_guide(*outs, guide, *planes, luma.shape[1], left, top, features)
    return np.array(outs)[:, :height, :width]


@each_depth
@each_kind
@pytest.mark.parametrize("features", [1, FEATURES])
def test_the_chroma_model_recovers_a_linear_relation(features, kind, depth):
    for (width, height), (left, top) in product(SIZES, SIDES_USED):
        luma = random_samples(kind, (height + TEMPLATE, width + TEMPLATE), depth)
        u, v = 0.6 * luma + 100, 2**depth - 1 - 0.9 * luma
        wanted = np.array([u, v])[:, TEMPLATE:, TEMPLATE:]
        for plane in (u, v):  # only the chosen sides may be read
            plane[TEMPLATE * top :, TEMPLATE * left :] = 0
        assert_allclose(modelled(luma, u, v, left, top, features, depth), wanted, 0, 2 ** (depth - 8))


@each_depth
def test_the_chroma_model_recovers_shifts_blur_and_curvature(depth):
    for width, height in SIZES:
        luma = random_samples("noise", (height + TEMPLATE, width + TEMPLATE), depth)
        padded = np.pad(luma, 1, "edge").astype(float)
        west, east, north, south = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
        u = 2 ** (depth - 2) + 0.4 * luma + 0.1 * (east - west) - 0.05 * (south - north)
        v = 0.1 * (west + east + north + south) + luma.astype(float) ** 2 / 2 ** (depth + 1)
        wanted = np.array([u, v])[:, TEMPLATE:, TEMPLATE:]
        assert_allclose(modelled(luma, u, v, True, True, FEATURES, depth), wanted, 0, 2 ** (depth - 8))


@each_depth
def test_flat_luma_predicts_the_templates_mean(depth):
    u, v = random_samples("extreme", (2, 12, 12), depth)
    got = modelled(np.full((12, 12), (1 << depth) - 1), u, v, False, True, FEATURES, depth)
    for plane, template in zip(got, (u, v), strict=True):
        assert_allclose(plane, template[:TEMPLATE, TEMPLATE:].mean(), 0, 0.5)


def deblocked_batch(lines, limits, flatness, strength, depth):
    """Segments of four lines of 16 samples, filtered across their middle. Both orientations must agree."""
    rows, count = np.array(lines, np.int16, order="C"), len(lines) // 4
    columns, given = (
        rows.T.copy(),
        {"depth": depth, "count": count, "flatness": flatness, "strength": strength},
    )
    given["limits_before"], given["limits_after"] = limits
    starts = 4 * np.arange(BATCH)
    deblock_segments(Segments(origin=rows, stride=16, vertical=True, starts=16 * starts + 8, **given))
    deblock_segments(Segments(origin=columns[8:], stride=4 * count, starts=starts, **given))
    assert_array_equal(rows, columns.T)
    return rows


def deblocked(lines, limits=(MAX_REACH, MAX_REACH), flatness=200, strength=100, depth=10):
    return deblocked_batch(np.broadcast_to(lines, (4, 16)), limits, flatness, strength, depth)


@pytest.mark.parametrize("limits", [(1, 1), (3, 3), (5, 5), (1, 3), (5, 2), (3, 5)])
@pytest.mark.parametrize(("jump", "slope"), [(40, 0), (-40, 0), (40, 2), (0, 3)])
def test_deblocking_turns_a_step_into_a_ramp(jump, slope, limits):
    x = np.arange(16)
    ramp = np.interp(x, [7 - limits[0], 8 + limits[1]], [0, jump])
    assert_allclose(deblocked(500 + slope * x + jump * (x >= 8), limits), [500 + slope * x + ramp] * 4, 0, 1)


def test_deblocking_spares_real_edges_and_texture():
    x = np.arange(16)
    for line in (100 + 800 * (x >= 8), 500 + 100 * (x % 2) + 20 * (x >= 8)):
        assert_array_equal(deblocked(line, strength=20), [line] * 4)


def plainly_deblocked(lines, limits, flatness, strength, depth):
    out = lines.astype(int)
    sides = out[:, 7::-1], out[:, 8:]

    def bend(side, reach):
        return abs(side[::3, 0] - 2 * side[::3, reach] + side[::3, 2 * reach]).sum()

    def reach(side, limit):
        rises = abs(side[::3] - side[::3, :1]).sum(axis=0)
        smooth = [16 * bend(side, 1) < 3 * flatness, 8 * bend(side, 1) < flatness and 4 * rises[3] < flatness]
        smooth.append(4 * (bend(side, 2) + rises[5]) < flatness)
        return max(each for each in (1, 2, 3, 5)[: [*smooth, False].index(False) + 1] if each <= limit)

    if bend(sides[0], 1) + bend(sides[1], 1) < flatness:
        back, ahead = map(reach, sides, limits)
        back, ahead = min(back, 2 * ahead + 1), min(ahead, 2 * back + 1)
        jump, limit = (
            (3 * (out[:, 8] - out[:, 7]) - (out[:, 9] - out[:, 6])) >> 1,
            strength * (back + ahead + 4) >> 3,
        )
        share = jump.clip(-limit, limit) * (abs(jump) < 8 * strength) * round(256 / (back + ahead + 1))
        for side, sign, count in zip(sides, (1, -1), (back, ahead), strict=True):
            side[:, :count] += sign * ((np.outer(share, np.arange(count, 0, -1)) + 128) >> 8)
    return out.clip(0, (1 << depth) - 1)


@each_depth
@pytest.mark.parametrize("noise", [0, 4, 40, 4000])
def test_deblocking_follows_its_plain_statement(noise, depth):
    random, top = np.random.default_rng(noise), (1 << depth) - 1
    for count in [*range(1, BATCH + 1)] * 4:
        levels = random.choice([0, 30, 90, top - 50, top], (count, 2)).repeat(4, 0).repeat(8, 1)
        lines = (levels + random.integers(-noise, noise + 1, levels.shape)).clip(0, top)
        limits, flatness, strength = (
            random.choice([1, 2, 3, 5], (2, BATCH)),
            *random.integers([[2000], [4096]], size=(2, BATCH)),
        )
        expected = [
            plainly_deblocked(lines[4 * n : 4 * n + 4], limits[:, n], flatness[n], strength[n], depth)
            for n in range(count)
        ]
        assert_array_equal(
            deblocked_batch(lines, limits, flatness, strength, depth), np.concatenate(expected)
        )
