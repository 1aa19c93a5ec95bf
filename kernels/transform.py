"""Separable integer transforms of 4 to 64 samples a side, as matrix products.

Coefficients are orthonormal ones times 2**coefficient_shift, in rows of COEFFICIENT_STRIDE. Of a side of
64 only the lowest 32 frequencies exist.
"""

import enum

import numpy as np

from segcodec.kernels.native.functions import Constant, inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.plane import BLOCK_AREA, LANES, STRIDE
from segcodec.kernels.vector import (
    Vector,
    clip,
    load,
    log2,
    madd,
    reinterpret,
    round_shift,
    scratch,
    splat,
    store,
    zip_even,
)

MAX_FREQUENCIES = 32
COEFFICIENT_STRIDE = 32
COEFFICIENT_AREA = 1024
MATRIX_BITS = 12


class Basis(enum.IntEnum):
    DCT2 = 0
    DST7 = 1
    DCT8 = 2
    IDENTITY = 3


def basis_matrix(basis: Basis, size: int) -> np.ndarray:
    """Frequencies by samples, with MATRIX_BITS fraction bits."""
    k, n = np.mgrid[: min(size, MAX_FREQUENCIES), :size]
    odd = 2 * size + 1
    if basis == Basis.DCT2:
        exact = np.sqrt(np.where(k, 2, 1) / size) * np.cos(np.pi * k * (2 * n + 1) / (2 * size))
    elif basis == Basis.DST7:
        exact = np.sqrt(4 / odd) * np.sin(np.pi * (2 * k + 1) * (n + 1) / odd)
    elif basis == Basis.DCT8:
        exact = np.sqrt(4 / odd) * np.cos(np.pi * (2 * k + 1) * (2 * n + 1) / (2 * odd))
    else:
        exact = k == n
    return np.round(exact * (1 << MATRIX_BITS)).astype(np.int16)


def paired(matrix: np.ndarray) -> np.ndarray:
    """Interleaves each two rows, the layout in which `madd` takes a right-hand matrix."""
    *others, rows, width = matrix.shape
    return matrix.reshape(*others, rows // 2, 2, width).swapaxes(-1, -2).reshape(*others, -1)


_MATRICES = [basis_matrix(basis, 4 << size) for size in range(4) for basis in Basis] + [
    basis_matrix(Basis.DCT2, 64)
]
_STARTS = table(np.cumsum([0] + [matrix.size for matrix in _MATRICES]))
_FORWARD_ROWS = table(np.concatenate([paired(matrix.T) for matrix in _MATRICES]))
_FORWARD_COLUMNS = table(np.concatenate([matrix.ravel() for matrix in _MATRICES]))
_INVERSE_ROWS = table(np.concatenate([paired(matrix) for matrix in _MATRICES]))
_INVERSE_COLUMNS = table(np.concatenate([matrix.T.ravel() for matrix in _MATRICES]))


@inline
def _start(basis: int, size: int) -> int:
    return _STARTS[4 * (log2(size) - 2) + basis]


@inline
def first_samples(basis: int, size: int) -> I16:
    """Of each frequency, with MATRIX_BITS fraction bits."""
    return _INVERSE_COLUMNS + _start(basis, size)


@inline
def coefficient_shift(samples: int, depth: int) -> int:
    """The fraction bits that leave a transform over so many samples within 16 bits."""
    return 15 - depth - ((log2(samples) + 1) >> 1)


@inline
def _narrowed(sums: Vector, shift: int) -> Vector:
    return clip(round_shift(sums, shift), -32768, 32767)


@inline
def _multiply_strip(
    a: I16,
    a_stride: int,
    b: I16,
    b_stride: int,
    out: I16,
    out_stride: int,
    inner: int,
    shift: int,
    lanes: Constant,
) -> None:
    """Four rows of a product, lanes/2 columns wide. A negative `out_stride` asks for paired rows."""
    row0 = row1 = row2 = row3 = reinterpret(splat(np.int16, lanes, 0), np.int32)
    for k in range(0, inner, 2):
        factors = load(b + k * b_stride, lanes)
        row0 += madd(factors, reinterpret(a + k, np.int32)[0])
        row1 += madd(factors, reinterpret(a + k + a_stride, np.int32)[0])
        row2 += madd(factors, reinterpret(a + k + 2 * a_stride, np.int32)[0])
        row3 += madd(factors, reinterpret(a + k + 3 * a_stride, np.int32)[0])
    row0, row1 = _narrowed(row0, shift), _narrowed(row1, shift)
    row2, row3 = _narrowed(row2, shift), _narrowed(row3, shift)
    if out_stride < 0:
        store(out, zip_even(reinterpret(row0, np.int16), reinterpret(row1, np.int16)))
        store(out - 2 * out_stride, zip_even(reinterpret(row2, np.int16), reinterpret(row3, np.int16)))
    else:
        store(out, row0)
        store(out + out_stride, row1)
        store(out + 2 * out_stride, row2)
        store(out + 3 * out_stride, row3)


@unit
def _multiply(
    a: I16, a_stride: int, b: I16, out: I16, out_stride: int, rows: int, inner: int, width: int, shift: int
) -> None:
    """out = a @ b, where b is paired. With an `out_stride` of 0, so is out."""
    stride, spread = (out_stride, 1) if out_stride else (-width, 2)
    for y in range(0, rows, 4):
        left, target = a + y * a_stride, out + y * abs(stride)
        if width == 4:
            _multiply_strip(left, a_stride, b, width, target, stride, inner, shift, 8)
        elif width == 8:
            _multiply_strip(left, a_stride, b, width, target, stride, inner, shift, 16)
        else:
            for x in range(0, width, 16):
                _multiply_strip(
                    left, a_stride, b + 2 * x, width, target + spread * x, stride, inner, shift, 32
                )


@unit
def subtract(residual: I16, source: I16, stride: int, prediction: I16, width: int, height: int) -> None:
    """A plane's block minus a scratch block, as a scratch block."""
    for y in range(height):
        for x in range(0, width, LANES):
            at = y * STRIDE + x
            store(residual + at, load(source + y * stride + x, LANES) - load(prediction + at, LANES))


@unit
def forward_transform(
    coefficients: I16, residual: I16, width: int, height: int, across: int, down: int, depth: int
) -> None:
    """Transforms a scratch block with the bases `across` its rows and `down` its columns."""
    middle = scratch(np.int16, 2048)
    kept_width, kept_height = min(width, MAX_FREQUENCIES), min(height, MAX_FREQUENCIES)
    middle_shift = coefficient_shift(width, depth)
    rows, columns = _FORWARD_ROWS + _start(across, width), _FORWARD_COLUMNS + _start(down, height)
    _multiply(residual, STRIDE, rows, middle, 0, height, width, kept_width, MATRIX_BITS - middle_shift)
    shift = MATRIX_BITS + middle_shift - coefficient_shift(width * height, depth)
    _multiply(
        columns, height, middle, coefficients, COEFFICIENT_STRIDE, kept_height, height, kept_width, shift
    )


@unit
def add_inverse_transform(
    samples: I16,
    coefficients: I16,
    width: int,
    height: int,
    used_width: int,
    used_height: int,
    across: int,
    down: int,
    depth: int,
) -> None:
    """Adds a residual to a scratch block. Only the `used` corner, in multiples of 4, is read."""
    middle, residual = scratch(np.int16, 2048), scratch(np.int16, BLOCK_AREA)
    middle_shift = coefficient_shift(height, depth)
    rows, columns = _INVERSE_ROWS + _start(across, width), _INVERSE_COLUMNS + _start(down, height)
    shift = MATRIX_BITS + coefficient_shift(width * height, depth) - middle_shift
    _multiply(coefficients, COEFFICIENT_STRIDE, rows, middle, 0, used_height, used_width, width, shift)
    shift = MATRIX_BITS + middle_shift
    _multiply(
        columns, min(height, MAX_FREQUENCIES), middle, residual, STRIDE, height, used_height, width, shift
    )
    brightest = (1 << depth) - 1
    for y in range(height):
        for x in range(y * STRIDE, y * STRIDE + width, LANES):
            change = clip(load(residual + x, LANES), -brightest, brightest)
            store(samples + x, clip(load(samples + x, LANES) + change, 0, brightest))


@unit
def multiply_vector(out: I16, vector: I16, matrix: I16, size: int) -> None:
    """out = vector @ matrix, for a paired square matrix whose size is a multiple of 16."""
    for x in range(0, size, 16):
        sums = splat(np.int32, 16, 0)
        for k in range(0, size, 2):
            sums += madd(load(matrix + k * size + 2 * x, 32), reinterpret(vector + k, np.int32)[0])
        store(out + x, _narrowed(sums, MATRIX_BITS))
