"""The kernels of learned intra prediction, and of its guesses."""

from itertools import product

import numpy as np
import pytest
from blocks import SIZES, assert_block, each_depth, each_kind, random_samples, rounded_shift, scratch_block
from numpy.testing import assert_array_equal

from segcodec.codec.format.intra import LAYER_NAMES, LAYER_PARTS, SIDES, Role, intra_tables
from segcodec.codec.format.tables import Tables
from segcodec.kernels import chroma_attention, learned, matching
from segcodec.kernels.chroma_model import GUIDE_ORIGIN, Guide
from segcodec.kernels.intra import DIAGONAL, HORIZONTAL, SLOPES, VERTICAL
from segcodec.kernels.learned import FACTS, GUESS_SIDE, GUESSES, LARGEST_INPUT, LINES, ONE
from segcodec.kernels.orientation import CERTAIN, block_orientation
from segcodec.kernels.plane import MAX_BLOCK, STRIDE


def cell_means(samples, across, down):
    height, width = samples.shape
    sums = samples.astype(int).reshape(height // down, down, width // across, across).sum(axis=(1, 3))
    return rounded_shift(sums, (across * down).bit_length() - 1)


def padded(cells, *shape):
    return np.pad(
        cells, [(0, wanted - size) for wanted, size in zip(shape, cells.shape, strict=True)]
    ).ravel()


def described(kind, depth, width, height, side, above, left):
    """A scene, the plane whose block starts at (LINES, LINES), and the guesses."""
    plane = random_samples(kind, (LINES + 128, LINES + 192), depth, seed=width)
    guesses = random_samples(kind, (GUESSES, MAX_BLOCK, STRIDE), depth, seed=height)
    scene = learned.Scene(width=width, height=height, above=above, left=left, depth=depth, noise=9, error=20)
    scene.guesses = guesses.ravel()
    learned.describe(scene, plane[LINES:, LINES:], plane.shape[1], side)
    return scene, plane.astype(int), guesses[:, :height, :width].astype(int)


@each_depth
@each_kind
@pytest.mark.parametrize("side", [8, 16])
def test_a_network_sees_only_coded_samples_less_their_mean_and_over_their_spread(side, kind, depth):
    for (width, height), (tops, lefts) in product(SIZES, [(2, 2), (1, 1.5), (0, 1), (2, 0), (0, 0)]):
        above, left = int(tops * width), int(lefts * height)
        scene, plane, guesses = described(kind, depth, width, height, side, above, left)
        border = [
            *plane[LINES - 1, LINES:][: min(above, width)],
            *plane[LINES:, LINES - 1][: min(left, height)],
        ]
        mean = int(np.mean(border) + 0.5) if border else 1 << depth - 1
        across, down, coarser = max(width // side, 1), max(height // side, 1), side // GUESS_SIDE
        top = cell_means(plane[:LINES, LINES:][:, :above], across, 1) - mean
        beside = cell_means(plane[LINES:, :LINES][:left], 1, down) - mean
        small = [cell_means(guess, coarser * across, coarser * down) - mean for guess in guesses]
        corner = (plane[:LINES, :LINES] - mean).ravel() * (above * left > 0)
        parts = [corner, padded(top, LINES, 2 * side), padded(beside, 2 * side, LINES)]
        values = np.concatenate(parts + [padded(guess, GUESS_SIDE, GUESS_SIDE) for guess in small])
        spread = np.abs(values).sum() // (top.size + beside.size + np.size(small)) + scene.noise
        assert (scene.mean, scene.spread, len(values) + FACTS) == (mean, spread, learned.input_count(side))
        scaled = rounded_shift(values * (256 * ONE // spread), 8).clip(-LARGEST_INPUT, LARGEST_INPUT)
        assert_array_equal(scene.inputs[: len(values)], scaled)


def stretched(cells, length):
    """Along the first axis, with each cell at the centre of its samples."""
    centres = (np.arange(len(cells)) + 0.5) * length / len(cells) - 0.5
    return np.array([np.interp(np.arange(length), centres, line) for line in cells.T]).T


@each_depth
@each_kind
@pytest.mark.parametrize("role", Role)
def test_the_shipped_networks_weigh_the_guesses_and_add_their_cells(role, kind, depth):
    side, tensors = SIDES[role], Tables()["intra"]

    def layer(name, values, floor):
        weights, bias, shifts = (
            tensors[f"{role.name.lower()}/{name}/{part}"].astype(int) for part in LAYER_PARTS
        )
        assert (np.abs(weights).sum(axis=1) * 32767 + np.abs(bias)).max() < 2**31
        return ((weights @ values + bias) >> shifts).clip(floor, 32767)

    for width, height in SIZES:
        scene, _, guesses = described(kind, depth, width, height, side, 2 * width, height)
        values, out = scene.inputs[: learned.input_count(side)].astype(int), scratch_block()
        for name in LAYER_NAMES[:-2]:
            values = layer(name, values, 0)
        cells, gates = (layer(name, values, -32767) for name in LAYER_NAMES[-2:])
        own = np.floor(stretched(stretched(cells.reshape(side, side)[:height, :width], height).T, width).T)
        value = own * scene.spread + np.tensordot(gates[:GUESSES], guesses - scene.mean, 1)
        learned.predict_scene(out, scene, intra_tables(Tables()).networks[role])
        assert_block(out, (rounded_shift(value, learned.VALUE_BITS) + scene.mean).clip(0, 2**depth - 1))


@each_depth
def test_stripes_have_their_own_direction_and_noise_has_none(depth):
    for (width, height), direction in product([(4, 4), (8, 4), (16, 16), (64, 32)], range(2, 66)):
        steps = direction - VERTICAL if direction >= DIAGONAL else HORIZONTAL - direction
        slope, (y, x) = np.sign(steps) * SLOPES[abs(steps)] / 32, np.indices((height, width))
        place = x + slope * y if direction >= DIAGONAL else y + slope * x
        found = np.zeros(2, np.int64)
        block_orientation(
            found, scratch_block((0.5 + 0.5 * np.sin(place / 3)) * (2**depth - 1)), width, height
        )
        assert found[0] == direction
        assert found[1] > 0.97 * CERTAIN
    for samples in (random_samples("extreme", (64, 64), depth), np.full((64, 64), 77)):
        block_orientation(found, scratch_block(samples), 64, 64)
        assert found[1] < 0.15 * CERTAIN


@each_depth
@each_kind
@pytest.mark.parametrize("area", [(-40, 30, -9, 3), (-448, -400, -96, -96), (60, 63, 30, 31), (5, 4, 0, 9)])
def test_a_scan_keeps_the_best_match_of_each_lane(area, kind, depth):
    plane, (left, right, top, bottom) = random_samples(kind, (140, 560), depth), area
    offsets, start = np.random.default_rng(0).integers(-2000, 2000, matching.PROBES), 100 * 560 + 450
    matches, flat = matching.Matches(count=len(offsets), offsets=offsets), plane.ravel().astype(int)
    matches.best = matching.NO_MATCH
    matching.scan(matches, plane.ravel()[start:], 560, *area)
    expected = np.full(matching.COLUMNS, matching.NO_MATCH)
    for x, y in product(range(left, right + 1), range(top, bottom + 1)):
        errors = np.abs(flat[start + offsets + 560 * y + x] - flat[start + offsets]).clip(
            0, matching.WORST_ERROR
        )
        lane = (x - left) % matching.COLUMNS
        expected[lane] = min(expected[lane], errors.sum() << 16 | 31 - y << 9 | 63 - x)
    assert_array_equal(matches.best, expected)


@each_depth
@each_kind
def test_chroma_is_a_mean_of_the_neighbours_that_are_near_and_alike_in_luma(kind, depth):
    for (width, height), (left, top) in product(SIZES, [(True, True), (True, False), (False, True)]):
        luma, u, v = random_samples(kind, (3, 66, STRIDE), depth, seed=width + 2 * height)
        guide, outs = Guide(width=width, height=height, depth=depth), (scratch_block(), scratch_block())
        guide.samples[GUIDE_ORIGIN - 2 * STRIDE - 2 :][: luma.size] = luma.ravel()
        chroma_attention.attend_to_neighbours(*outs, guide, u[2:, 2:], v[2:, 2:], STRIDE, left, top)
        keys = [((2 * n + 1) * width // 16, -1 - (width == 4) * (n % 2)) for n in range(8 * top)]
        keys += [(-1 - (height == 4) * (n % 2), (2 * n + 1) * height // 16) for n in range(8 * left)]
        (key_x, key_y), (y, x) = np.array(keys).T, np.indices((height, width))[..., None]
        known = luma[key_y + 2, key_x + 2].astype(int)
        by_luma = (chroma_attention.LUMA_HALVINGS << 14) // (np.ptp(known) + (32 << depth - 10))
        by_distance = (chroma_attention.DISTANCE_HALVINGS << 15) // (width + height)
        distances = np.abs(x - key_x) + np.abs(y - key_y)
        scores = np.abs(luma[y + 2, x + 2] - known) * by_luma + distances * by_distance >> 10
        halvings, rest = np.divmod(scores - scores.min(axis=-1, keepdims=True), 16)
        weights = 128 * (32 - rest) >> np.minimum(halvings, 15)
        for out, plane in zip(outs, (u, v), strict=True):
            assert_block(out, np.floor(weights @ plane[key_y + 2, key_x + 2] / weights.sum(axis=-1) + 0.5))
