"""Blocks and planes for testing kernels."""

from itertools import product

import numpy as np
import pytest

from segcodec.kernels.interpolate import PRECISE_BITS
from segcodec.kernels.plane import LANES, MAX_BLOCK, STRIDE

SIDES = (4, 8, 16, 32, 64)
SIZES = list(product(SIDES, SIDES))
UNWRITTEN = -12345

each_depth = pytest.mark.parametrize("depth", [10, 12])
each_kind = pytest.mark.parametrize("kind", ["noise", "extreme"])


def random_samples(kind, shape, depth, seed=0):
    """Noise over the whole range, or only its two ends."""
    random, top = np.random.default_rng([seed, *shape]), (1 << depth) - 1
    samples = (
        random.integers(2, size=shape) * top if kind == "extreme" else random.integers(top + 1, size=shape)
    )
    return samples.astype(np.int16)


def scratch_block(samples=None):
    """A scratch block with these samples in its corner, and nonsense elsewhere."""
    block = np.full((MAX_BLOCK + LANES, STRIDE), UNWRITTEN, np.int16)
    if samples is not None:
        block[: samples.shape[0], : samples.shape[1]] = np.round(samples)
    return block


def texture(x, y, depth=10):
    """A smooth picture that has a value at every real position, and detail in every direction."""
    waves = [(0.45, 0.1, 0), (-0.13, 0.5, 1), (0.27, 0.31, 2), (0.21, -0.17, 3), (0.05, 0.08, 4)]
    return (0.5 + sum(np.sin(a * x + b * y + c) for a, b, c in waves) / 11) * (1 << depth)


def shifted_texture(width, height, right=0.0, down=0.0, depth=10):
    """The block that lies so far right of and below the texture's origin."""
    y, x = np.indices((height, width))
    return texture(x + right, y + down, depth)


def precise_block(width, height, right=0.0, down=0.0):
    """The same, as interpolation gives it."""
    return scratch_block(shifted_texture(width, height, right, down, PRECISE_BITS))


def rounded_shift(values, shift):
    return (np.asarray(values, np.int64) + (1 << shift >> 1)) >> shift


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def assert_block(block, expected, tolerance=0):
    """Compares the corner of a scratch block."""
    height, width = expected.shape
    np.testing.assert_allclose(block[:height, :width], expected, 0, tolerance, err_msg=f"{width}x{height}")
