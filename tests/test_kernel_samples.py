"""Distortion, planes and transforms."""

from itertools import product

import numpy as np
import pytest
from blocks import (
    SIDES,
    SIZES,
    UNWRITTEN,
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
from scipy.fft import dct
from scipy.linalg import hadamard

from segcodec.kernels.distortion import MAX_KNEE, hadamard_error, peak_error, repeated_samples, sad, sse
from segcodec.kernels.plane import MARGIN, STRIDE, copy_block, transpose_block
from segcodec.kernels.transform import (
    COEFFICIENT_STRIDE,
    MATRIX_BITS,
    MAX_FREQUENCIES,
    Basis,
    add_inverse_transform,
    basis_matrix,
    forward_transform,
    multiply_vector,
    paired,
    subtract,
)


def block_pairs(kind, depth):
    """Also sides that are no power of two, and the largest difference that there can be."""
    for width, height in [*SIZES, (12, 20), (24, 8), (48, 12)]:
        a = random_samples(kind, (height, width), depth)
        yield a, random_samples(kind, (height, width), depth, 1)
        yield a, (1 << depth) - 1 - a
        yield np.full_like(a, (1 << depth) - 1), np.zeros_like(a)


@each_depth
@each_kind
def test_distortions(kind, depth):
    for a, b in block_pairs(kind, depth):
        height, width = a.shape
        arguments = a, width, scratch_block(b), STRIDE, width, height
        assert sad(*arguments) == abs(a.astype(int) - b).sum()
        assert sse(*arguments) == ((a.astype(int) - b) ** 2).sum()
        side, excess = 4 if (width | height) & 4 else 8, depth - 10
        tiles = ((a >> excess) - (b >> excess)).reshape(height // side, side, -1, side).swapaxes(1, 2)
        orthonormal = hadamard(side) @ tiles @ hadamard(side) / side
        for knee in (40, MAX_KNEE):
            below = np.minimum(abs(orthonormal), knee / 4)
            wanted = (below * (2 * abs(orthonormal) - below)).sum() * 4**excess
            rounding = a.size * (1 + knee / 16) * 4**excess
            assert hadamard_error(*arguments, depth, knee) == pytest.approx(wanted, abs=rounding)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (4, 4), (33, 7), (64, 8), (200, 3)])
def test_borders_repeat_the_nearest_sample(width, height):
    samples = random_samples("noise", (height, width), 12)
    plane = plane_of(samples)
    room, start = (
        plane.origin.base.view(np.int16),
        (plane.origin.ctypes.data - plane.origin.base.ctypes.data) // 2,
    )
    padded = room[start - MARGIN * (plane.stride + 1) :][: (height + 2 * MARGIN) * plane.stride].reshape(
        -1, plane.stride
    )
    assert_array_equal(padded[:, : width + 2 * MARGIN], np.pad(samples, MARGIN, "edge"))


def test_copying_transposing_and_subtracting():
    for a, b in block_pairs("noise", 12):
        (height, width), out = a.shape, scratch_block()
        copy_block(out, STRIDE, a, width, width, height)
        assert_array_equal(out, scratch_block(a))
        out[:] = UNWRITTEN
        transpose_block(out, scratch_block(a), width, height)
        assert_array_equal(out, scratch_block(a.T))
        source = plane_of(a)
        subtract(out, source.origin, source.stride, scratch_block(b), width, height)
        assert_block(out, a - b)


def real_basis(basis, size):
    return basis_matrix(basis, size) / (1 << MATRIX_BITS)


@pytest.mark.parametrize("size", SIDES)
def test_bases_are_orthonormal_and_the_dct_is_the_usual_one(size):
    assert_allclose(real_basis(Basis.DCT2, size), dct(np.eye(size), axis=0, norm="ortho")[:32], atol=2e-4)
    for basis in Basis:
        matrix = real_basis(basis, size)
        assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=2e-3)
    assert (np.diff(real_basis(Basis.DST7, size)[0]) >= 0).all()  # as a residual grows away from its edge
    assert_allclose(abs(real_basis(Basis.DCT8, size)), abs(real_basis(Basis.DST7, size))[:, ::-1], atol=3e-4)


def transforms(depth):
    """Each size and pair of bases, with the factor by which its coefficients exceed orthonormal ones."""
    for width, height in SIZES:
        bases = list(Basis) if max(width, height) <= MAX_FREQUENCIES else [Basis.DCT2]
        scale = 2.0 ** (15 - depth - np.ceil(np.log2(width * height) / 2))
        yield from ((width, height, *pair, scale) for pair in product(bases, bases))


def transformed(residual, across, down, depth):
    coefficients = np.full((MAX_FREQUENCIES, COEFFICIENT_STRIDE), UNWRITTEN, np.int16)
    forward_transform(coefficients, scratch_block(residual), *residual.shape[::-1], across, down, depth)
    return coefficients


@each_depth
@each_kind
def test_forward_transform(kind, depth):
    for width, height, across, down, scale in transforms(depth):
        a, b = random_samples(kind, (2, height, width), depth)
        for residual in (a - b, np.full_like(a, 1 - (1 << depth))):
            exact = scale * real_basis(down, height) @ residual @ real_basis(across, width).T
            assert_block(transformed(residual, across, down, depth), exact.clip(-32768, 32767), 2.5)


@each_depth
def test_inverse_transform_reads_only_the_used_corner(depth):
    random, top = np.random.default_rng(0), (1 << depth) - 1
    for width, height, across, down, scale in transforms(depth):
        used_width, used_height = (4 * random.integers(1, min(side, 32) // 4 + 1) for side in (width, height))
        used = np.round(random.normal(0, scale * top / 8, (used_height, used_width)))
        coefficients = np.full((MAX_FREQUENCIES, COEFFICIENT_STRIDE), UNWRITTEN, np.int16)
        coefficients[:used_height, :used_width] = used
        prediction = random_samples("noise", (height, width), depth)
        out = scratch_block(prediction)
        add_inverse_transform(out, coefficients, width, height, used_width, used_height, across, down, depth)
        exact = (
            real_basis(down, height)[:used_height].T @ used @ real_basis(across, width)[:used_width] / scale
        )
        assert_block(out, (prediction + exact).clip(0, top), 0.5 + 2 ** (depth - 11))


@each_depth
@each_kind
def test_the_inverse_undoes_the_forward_transform(kind, depth):
    for width, height, across, down, _ in transforms(depth):
        if max(width, height) <= MAX_FREQUENCIES:
            source, prediction = random_samples(kind, (2, height, width), depth)
            out, coefficients = (
                scratch_block(prediction),
                transformed(source - prediction, across, down, depth),
            )
            add_inverse_transform(out, coefficients, width, height, width, height, across, down, depth)
            assert rms(out[:height, :width] - source) < 2 ** (depth - 10)


@each_depth
def test_the_largest_coefficients_still_give_valid_samples(depth):
    coefficients = (random_samples("extreme", (32, 32), 1) * 65534.0 - 32767).astype(np.int16)
    for width, height, across, down, _ in transforms(depth):
        out = scratch_block(random_samples("extreme", (height, width), depth))
        add_inverse_transform(
            out, coefficients, width, height, min(width, 32), min(height, 32), across, down, depth
        )
        assert 0 <= out[:height, :width].min() <= out[:height, :width].max() < 1 << depth


@pytest.mark.parametrize("size", [16, 48])
def test_multiply_vector(size):
    random, out = np.random.default_rng(size), np.zeros(size, np.int16)
    matrix = np.round(np.linalg.qr(random.normal(size=(size, size)))[0] * 2**MATRIX_BITS).astype(np.int16)
    for vector in (random.integers(-999, 999, size), 32767 * np.sign(matrix[:, 0])):
        multiply_vector(out, vector.astype(np.int16), paired(matrix), size)
        assert_array_equal(out, rounded_shift(vector.astype(int) @ matrix, MATRIX_BITS).clip(-32768, 32767))


@each_depth
@each_kind
def test_peak_errors_and_repeated_samples(kind, depth):
    a, b = (random_samples(kind, (64, STRIDE), depth, seed) for seed in range(2))
    for width, height in SIZES:
        assert peak_error(a, b, STRIDE, width, height) == np.abs(a - b)[:height, :width].max()
        repeats = (a[:height, 1 : width + 1] == a[:height, :width]).sum()
        assert repeated_samples(a[:, 1:], STRIDE, width, height) == repeats
