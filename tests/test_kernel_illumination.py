import numpy as np
import pytest
from blocks import SIZES, each_depth, each_kind, random_samples, scratch_block

from segcodec.kernels.illumination import GAIN_BITS, relight, spread_errors


@each_depth
@each_kind
def test_relight_applies_a_cautious_least_squares_fit(kind, depth):
    for width, height in SIZES:
        samples, count = random_samples(kind, (height, width), depth), width + height
        predicted = random_samples(kind, (count,), depth, 1)
        actual = (predicted * 0.75 + random_samples(kind, (count,), depth, 2) / 8).astype(np.int16)
        block = scratch_block(samples)
        relight(block, width, height, predicted, actual, count, depth)
        (variance, covariance), _ = np.cov(predicted, actual, bias=True)
        caution = variance / 2 + 2 ** (2 * depth - 11)
        gain = np.floor((covariance + caution) / (variance + caution) * 2**GAIN_BITS) / 2**GAIN_BITS
        wanted = np.clip(gain * (samples - predicted.mean()) + actual.mean(), 0, 2**depth - 1)
        assert block[:height, :width] == pytest.approx(wanted, abs=0.51)


@each_depth
@each_kind
def test_spread_errors_fade_with_the_square_of_the_distance(kind, depth):
    for width, height in SIZES:
        samples = random_samples(kind, (height, width), depth)
        above, left = (2 * random_samples(kind, (64,), depth, seed) - (2**depth - 1) for seed in (1, 2))
        block = scratch_block(samples)
        spread_errors(block, width, height, above, left, depth)
        y, x = np.indices((height, width))
        top, side = np.floor(40 * (1 - y / height) ** 2) / 64, np.floor(40 * (1 - x / width) ** 2) / 64
        change = above[x] * top * (1 - side / 2) + left[y] * side * (1 - top / 2)
        wanted = np.clip(np.floor(samples + change + 0.5), 0, 2**depth - 1)
        np.testing.assert_array_equal(block[:height, :width], wanted)
