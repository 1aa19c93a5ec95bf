"""Sharing bits between luma and chroma by what each plane holds.

A decibel of a plane is a fixed ratio of its error, so a sample's error counts inversely to that of its plane.
Clean chroma is then worth much more than luma, and noisy chroma, which no affordable rate mends, much less.
"""

import numpy as np

from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.tuning import TUNING, squared_error_per_bit
from segcodec.codec.video.format import VideoFormat
from segcodec.kernels.native.functions import unit
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, Plane, copy_block, sample_at
from segcodec.kernels.transform import (
    COEFFICIENT_AREA,
    COEFFICIENT_STRIDE,
    Basis,
    coefficient_shift,
    forward_transform,
)
from segcodec.kernels.vector import convert, load, scratch, splat, total

_SIDE = 16
_TILES = 1024  # that are looked at, roughly


@unit
def _error_left(plane: Plane, depth: int, level: float) -> float:
    """The mean squared error if each frequency were coded as far as `level`, or dropped if that is less."""
    tile, spectrum = scratch(np.int16, BLOCK_AREA), scratch(np.int16, COEFFICIENT_AREA)
    across, down = (plane.width + _SIDE - 1) // _SIDE, (plane.height + _SIDE - 1) // _SIDE
    scale, error, count = (1 << 2 * (coefficient_shift(_SIDE * _SIDE, depth) + 2)) / 16, 0.0, 0
    for number in range(0, across * down, across * down // _TILES | 1):
        copy_block(
            tile,
            STRIDE,
            sample_at(plane, number % across * _SIDE, number // across * _SIDE),
            plane.stride,
            _SIDE,
            _SIDE,
        )
        forward_transform(spectrum, tile, _SIDE, _SIDE, Basis.DCT2, Basis.DCT2, depth)
        errors = splat(np.float32, _SIDE, 0)
        for row in range(_SIDE):
            size = convert(load(spectrum + row * COEFFICIENT_STRIDE, _SIDE), np.float32)
            errors += min(size * size, level * scale)
        error, count = error + total(errors), count + 1
    return error / (scale * count * _SIDE * _SIDE)


def chroma_weight(video: VideoFormat, change: int) -> float:
    """Of a sample's squared error, against luma's. With more chroma samples, each matters less."""
    return TUNING.chroma_weight * (0.5, 0.71, 1.0)[sum(video.chroma_shift)] * round(2 ** (-change / 3), 6)


def chroma_qp_offset(video: VideoFormat) -> int:
    return TUNING.chroma_qp_offset + (3, 1, 0)[sum(video.chroma_shift)]


def chroma_changes(source: Source, qp: float) -> tuple[int, int]:
    """For U and V, what to add to `chroma_qp_offset`. Their weights fall with it."""
    level, floor = TUNING.water_level * squared_error_per_bit(qp, source.depth), 4 ** (source.depth - 8) / 12
    luma, changes = floor + _error_left(source.plane(0), source.depth, level), [0, 0]
    samples = 1 << sum(source.video.chroma_shift)  # of luma, for each of chroma
    for index, plane in enumerate(map(source.plane, range(1, len(source.frame)))):
        for change in range(TUNING.chroma_changes + 1):
            weight, changes[index] = chroma_weight(source.video, change), change
            if (
                weight * (floor + _error_left(plane, source.depth, level / weight))
                <= TUNING.chroma_share * samples * luma
            ):
                break
    return changes[0], changes[1]
