"""Classifying each 2x2 cell for the Wiener filter.

A cell's fixed filter is the sum of one row from each of three trained tables, which look at the texture
nearby, at the texture farther around (for chroma, at how it follows luma), and at the block. Each class
has four rows, one for each way of mirroring the taps. A fourth, coarse class picks a frame's adjustment.
"""

import numpy as np

from segcodec.codec.recon.filters.cells import BANDS, KINDS, SIZES, UNIT_CELLS, Cells, Kind, Trait
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, Record, embed
from segcodec.kernels.texture import (
    MEASURE_AREA,
    MEASURE_ROW,
    MEASURE_STRIDE,
    measure_curvature,
    measure_likeness,
    measure_slopes,
)
from segcodec.kernels.vector import Vector, convert, load, scratch, select, store
from segcodec.kernels.wiener import TILE_CELLS
from segcodec.kernels.window import Place

TABLES = 3
MIRRORINGS = 4  # bit 0 exchanges x and y; bit 1 negates x
ACTIVITIES = 8
_SHAPES = 25
_TEXTURES = _SHAPES * ACTIVITIES
_FAR_START = 3 * _TEXTURES
_BLOCK_START = _FAR_START + BANDS * _TEXTURES
CLASSES = _BLOCK_START + KINDS * SIZES * BANDS * 3 * 4


class Classes(Record):
    """One unit's cells."""

    rows: I16 = embed(TABLES + 1, UNIT_CELLS, UNIT_CELLS)  # in each table, and then the coarse class


@inline
def _flag(mask: Vector) -> Vector:
    return convert(mask, np.int32)


@inline
def _octaves(value: Vector, first: Vector, spacing: int) -> Vector:
    """How many of seven thresholds, each `spacing` octaves above the last, the value exceeds."""
    level = _flag(value >> 3 * spacing > first) << 2
    level += _flag(value >> (level + 1) * spacing > first) << 1
    return level + _flag(value >> level * spacing > first)


@inline
def _imbalance(one: Vector, other: Vector, floor: Vector) -> Vector:
    """How many of the ratios 5/4, 13/8, 9/4 and 7/2 the larger exceeds."""
    smaller = min(one, other) + floor
    excess = max(one, other) - smaller
    level = _flag(excess << 2 > smaller) + _flag(excess << 3 > 5 * smaller)
    return level + _flag(excess << 2 > 5 * smaller) + _flag(excess << 1 > 5 * smaller)


@inline
def _texture(measures: I32, quiet: Vector) -> tuple[Vector, Vector, Vector]:
    """Activity in octaves above `quiet`, shape, and the mirroring that makes the shape canonical."""
    across, down = load(measures, TILE_CELLS), load(measures + MEASURE_STRIDE, TILE_CELLS)
    falling, rising = (
        load(measures + 2 * MEASURE_STRIDE, TILE_CELLS),
        load(measures + 3 * MEASURE_STRIDE, TILE_CELLS),
    )
    shape = _imbalance(across, down, quiet >> 2) * 5 + _imbalance(falling, rising, quiet >> 2)
    return _octaves(across + down, quiet, 1), shape, _flag(down > across) | _flag(rising > falling) << 1


@inline
def _likeness(measures: I32, step: Vector) -> Vector:
    """Chroma's slope against luma's (19 levels), how well that fits (5), and luma's activity (6)."""
    mixed, guided = load(measures, TILE_CELLS), load(measures + MEASURE_STRIDE, TILE_CELLS)
    own = load(measures + 2 * MEASURE_STRIDE, TILE_CELLS)
    size = abs(mixed)
    slope = _octaves(size << 2, guided >> 4, 1) + min(_octaves(size * 3, guided >> 1, 1), 2)
    fit = min(_octaves(size << 2, own, 1), 4)
    activity = min(_octaves(guided, step * step >> 1, 2), 5)
    return ((9 + select(mixed < 0, -slope, slope)) * 5 + fit) * 6 + activity


@unit
def classify_unit(
    classes: Classes, window: I16, spacing: int, cells: Cells, place: Place, depth: int
) -> None:
    """For chroma, luma's window lies `spacing` from the plane's own. For luma that is 0."""
    near, far = scratch(np.int32, MEASURE_AREA), scratch(np.int32, MEASURE_AREA)
    width, height, is_luma = place.pitch, place.height, spacing == 0
    measure_curvature(near, window, width, height)
    if is_luma:
        measure_slopes(far, window, width, height)
    else:
        measure_likeness(far, window, window + spacing, width, height, depth)
    for row in range(height // 2):
        for column in range(0, width // 2, TILE_CELLS):
            measured = row * MEASURE_ROW + column
            traits = convert(load(cells.traits[row] + column, TILE_CELLS), np.int32)
            step = convert(load(cells.steps[row] + column, TILE_CELLS), np.int32)
            kind, band, edges = traits >> Trait.KIND, traits >> Trait.BAND & 3, traits & 3

            activity, shape, mirroring = _texture(near + measured, step >> (1 if is_luma else 2))
            index = (min(kind, Kind.INTRA) * _SHAPES + shape) * ACTIVITIES + activity
            store(classes.rows[0][row] + column, index * MIRRORINGS + mirroring)
            coarse = _flag(kind >= Kind.INTRA) * 3 + select(shape >= 10, 1 + (mirroring & 1), 0)
            store(classes.rows[TABLES][row] + column, coarse * 4 + (activity >> 1))

            index = ((kind * SIZES + (traits >> Trait.SIZE & 3)) * BANDS + band) * 3 + edges - (edges >> 1)
            index = _BLOCK_START + index * 4 + (activity >> 1)
            store(classes.rows[2][row] + column, index * MIRRORINGS + _flag(edges == 2))

            if is_luma:
                activity, shape, mirroring = _texture(far + measured, step * 6)
                index = _FAR_START + (band * _SHAPES + shape) * ACTIVITIES + activity
                store(classes.rows[1][row] + column, index * MIRRORINGS + mirroring)
            else:
                index = _FAR_START + _likeness(far + measured, step >> (depth - 10))
                store(classes.rows[1][row] + column, index * MIRRORINGS)
