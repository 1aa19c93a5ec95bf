"""The kernels between planes and maps, against NumPy, at the extremes of their 16-bit lanes."""

import numpy as np
import pytest

from segcodec.codec.networks.inputs import QUANTA, Layer, new_tile
from segcodec.kernels.attention import HEADS, SLOTS, attend_references
from segcodec.kernels.maps import (
    UNIT,
    channels_of,
    new_map,
    pack_luma_detail,
    pack_luma_difference,
    set_channels,
)
from segcodec.kernels.plane import extend_edges

WIDTH, HEIGHT = 44, 36  # positions


def rounded(values, shift):
    return values + (1 << shift >> 1) >> shift


def by_sample(values):
    return values.repeat(2, 0).repeat(2, 1)


def by_corner(samples):
    return np.dstack([samples[y::2, x::2] for y in range(2) for x in range(2)])


@pytest.fixture(params=[(10, 0), (10, 9), (10, 32), (12, 0), (12, 45), (12, 63)], ids=str)
def tile(request):
    """Faint noise, beside full-range noise and the two extremes."""
    (depth, qp), tile, random = request.param, new_tile(), np.random.default_rng(1)
    tile.sight.gain = (64 << 23 - depth) // int(QUANTA[qp])
    for layer in range(Layer.RESIDUAL):
        plane = tile.planes[0][layer]
        plane.width, plane.height = 2 * WIDTH, 2 * HEIGHT
        samples = random.integers(1 << depth, size=(plane.height, plane.width))
        samples[:, :30] >>= 6
        samples[:, 60:] = (samples[:, 60:] > 500) * ((1 << depth) - 1)
        plane.origin[: plane.height, : plane.width] = samples
    extend_edges(tile.planes[0][Layer.CURRENT])
    return tile


def luma(tile, layer):
    return tile.planes[0][layer].origin[: 2 * HEIGHT, : 2 * WIDTH].astype(int)


def test_features(tile):
    own, out, gain = luma(tile, Layer.CURRENT), new_map(2, WIDTH, HEIGHT), tile.sight.gain
    pack_luma_detail(out, 0, tile.planes[0][Layer.CURRENT], gain)
    pack_luma_difference(out, 1, tile.planes[0][Layer.FIRST], tile.planes[0][Layer.CURRENT], gain)
    sums = np.lib.stride_tricks.sliding_window_view(np.pad(own, 1, "edge"), (4, 4))[::2, ::2].sum((2, 3))
    values = np.dstack(
        [by_corner(own - by_sample(rounded(sums, 4))), by_corner(luma(tile, Layer.FIRST) - own)]
    )
    size = rounded(abs(values) * gain, 11)
    size = np.min([start + (size >> shift) for shift, start in enumerate((0, 12, 28, 46, 66))], 0)
    assert (channels_of(out) - 128 == np.sign(values) * np.minimum(size, 127)).all()


def displaced(samples, offsets):
    across, down = (by_sample(offsets[..., axis]) for axis in range(2))
    padded, (rows, columns) = np.pad(samples, 8, "edge"), np.indices(samples.shape) + 8
    shares_x, shares_y = (32 - across % 32, across % 32), (32 - down % 32, down % 32)
    terms = [
        padded[rows + (down >> 5) + y, columns + (across >> 5) + x] * shares_y[y] * shares_x[x]
        for y, x in np.ndindex(2, 2)
    ]
    return rounded(sum(terms), 10)


def mixed(samples, scores):
    """With a margin of 2."""
    powers = np.round(4096 * np.exp((scores - scores.max(2, keepdims=True)) / 16)).astype(int)
    shares = ((powers[..., 0] - powers[..., 2] << 7) // powers.sum(2)).repeat(2 * UNIT, 0).repeat(2 * UNIT, 1)
    padded = np.pad(samples, 3, "edge")
    plain = padded[1:-1, 1:-1]
    detail = 4 * plain - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]
    return plain + rounded(detail * np.pad(shares[: 2 * HEIGHT, : 2 * WIDTH], 2, "edge"), 10)


def softmax(scores):
    below = scores.max(2, keepdims=True) - scores
    powers = 256 - rounded(below % 8 * (86 - 3 * (below % 8)), 2) >> below // 8
    return rounded(powers * ((1 << 22) // powers.sum(2, keepdims=True)), 10)


def test_attention(tile):
    random, own = np.random.default_rng(2), luma(tile, Layer.CURRENT)
    queries, scores = random.integers(-128, 128, (HEIGHT, WIDTH, 44)), random.integers(-128, 128, (2, 2, 16))
    queries[HEIGHT // 2 :] >>= 3
    out, query_map, score_map = new_map(HEADS, WIDTH, HEIGHT), new_map(11, WIDTH, HEIGHT), new_map(4, 2, 2)
    set_channels(query_map, queries + 128)
    set_channels(score_map, scores + 128)
    attend_references(out, query_map, score_map, tile.sight)
    for head in range(HEADS):
        side, dilation = head % 2, 1 + head // 2
        moved = displaced(luma(tile, Layer.FIRST + side), queries[..., 2 * side :])
        values = mixed(moved, scores[..., 4 + 3 * head :][..., :3])
        weights = by_sample(softmax(queries[..., 4 + SLOTS * head :][..., :SLOTS]))
        starts = 2 + dilation * (np.array(list(np.ndindex(3, 3))) - 1)
        taps = np.dstack([values[y : y + 2 * HEIGHT, x : x + 2 * WIDTH] - own for y, x in starts])
        expected = rounded(rounded((taps * weights[..., :9]).sum(2), 10) * tile.sight.gain, 14)
        assert (channels_of(out)[..., 4 * head :][..., :4] - 128 == by_corner(expected.clip(-128, 127))).all()
