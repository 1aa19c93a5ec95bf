"""Statistics of a frame's source in 4x4 cells, and of rectangles of them."""

import enum

import numpy as np

from segcodec.codec.format.state import FrameState, Motion, Picture
from segcodec.codec.recon.inter.compensate import Area, Taps, compensate, set_area
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    clear_items,
    convert,
    copy_items,
    evens,
    lane_numbers,
    load,
    local,
    madd,
    odds,
    pair,
    rough_log,
    scratch,
    select,
    splat,
    store,
    total,
)

LOG_SCALE = 64  # a feature is this times the natural logarithm of some positive quantity
BANDS = 8  # four across a rectangle, and four down
BAND_ITEMS = 4 * BANDS
_FLOOR = 1 / 256  # bits in a cell


class Measure(enum.IntEnum):
    """Sums over a cell."""

    LEVEL = 0  # of its samples. In a band, of their squared distance from the rectangle's mean
    ACROSS = 1  # of squared differences between neighbouring samples
    DOWN = 2
    RESIDUAL = 3  # of squared errors after the lookahead's motion; in a key frame, about the cell's mean


@inline
def _by_cell(pairs: Vector) -> Vector:
    return convert(evens(pairs) + odds(pairs), np.float32)


@unit
def _measure_texture(cells: F32, across: int, plane: Plane, shift_x: int, shift_y: int) -> None:
    """Adds a plane's measures. Each cell of a subsampled plane is shared among those of luma above it."""
    found, share = scratch(np.float32, 16), 1 / (1 << shift_x + shift_y)
    for top in range(0, plane.height, 4):
        for left in range(0, plane.width, 16):
            sums = squares = steps = rises = splat(np.int32, 8, 0)
            for y in range(top, top + 4):
                at = sample_at(plane, left, y)
                row = load(at, 16)
                step, rise = row - load(at - 1, 16), row - load(at - plane.stride, 16)
                sums, squares = sums + madd(row, pair(1, 1)), squares + madd(row, row)
                steps, rises = steps + madd(step, step), rises + madd(rise, rise)
            level = _by_cell(sums)
            store(found, level)
            store(found + 4, _by_cell(steps) * share)
            store(found + 8, _by_cell(rises) * share)
            store(found + 12, max(_by_cell(squares) - level * level / 16, 0) * share)
            for y in range(top << shift_y >> 2, top + 4 << shift_y >> 2):
                for x in range(min(plane.width - left, 16) << shift_x >> 2):
                    cell = cells + 4 * (y * across + (left << shift_x >> 2) + x)
                    for measure in range(4):
                        cell[measure] += found[4 * measure + (x >> shift_x)]


@inline
def _square_errors(source: I16, stride: int, first: I16, second: I16, height: int) -> Vector:
    """Of the mean of two predictions, for 4x4 cells of a 16x16 square."""
    errors = scratch(np.float32, 16)
    clear_items(errors, 16)
    for top in range(0, height, 4):
        sums = splat(np.int32, 8, 0)
        for y in range(top, top + 4):
            error = load(source + y * stride, 16) - (
                load(first + y * STRIDE, 16) + load(second + y * STRIDE, 16) >> 1
            )
            sums += madd(error, error)
        store(errors + top, _by_cell(sums))
    return load(errors, 16)


@unit
def _measure_residual(cells: F32, frame: FrameState, source: Plane, vectors: I16) -> None:
    first, second = scratch(np.int16, BLOCK_AREA), scratch(np.int16, BLOCK_AREA)
    motion, area, errors = local(Motion), local(Area), scratch(np.float32, 16)
    across, down = frame.width + 15 >> 4, frame.height + 15 >> 4
    for index in range(across * down):
        x, y = index % across * 16, index // across * 16
        set_area(area, x, y, 16, min(frame.height - y, 16))
        for side in range(2):
            motion.reference[side], motion.reference[1 - side] = 0, -1
            copy_items(motion.vector[side], vectors + 2 * (side * across * down + index), 2)
            compensate(second if side else first, frame, motion, 0, area, Taps.SHORT)
        wanted = sample_at(source, x, y)
        best = _square_errors(wanted, source.stride, first, second, area.height)
        for side in range(2):
            alone = second if side else first
            single = _square_errors(wanted, source.stride, alone, alone, area.height)
            best = single if total(single) < total(best) else best
        store(errors, best)
        for row in range(area.height >> 2):
            for column in range(min(frame.width - x, 16) >> 2):
                cell = ((y >> 2) + row) * (frame.width >> 2) + (x >> 2) + column
                cells[4 * cell + Measure.RESIDUAL] = errors[4 * row + column]


def measure_cells(frame: FrameState, source: Picture, vectors: np.ndarray) -> np.ndarray:
    """[luma, and in a key frame chroma][row][column][measure]."""
    cells = np.zeros((1 + frame.is_key, frame.height // 4, frame.width // 4, len(Measure)), np.float32)
    for plane in range(frame.plane_count if frame.is_key else 1):
        shifts = int(frame.shift_x[plane]), int(frame.shift_y[plane])
        _measure_texture(cells[int(plane > 0)], frame.width // 4, source.planes[plane], *shifts)
    if not frame.is_key:
        _measure_residual(cells, frame, source.planes[0], vectors)
    return cells


@unit
def measure_bands(bands: F32, cells: F32, across: int, area: Area, weight: float) -> None:
    """Sets [band][measure] to weighted means over cells: four bands from the top, then four from the left."""
    columns, rows, first = (
        area.width >> 2,
        area.height >> 2,
        cells + 4 * ((area.y >> 2) * across + (area.x >> 2)),
    )
    clear_items(bands, BAND_ITEMS)
    for down in range(4):
        for band in range(4):
            top, left, sums = down * rows >> 2, band * columns >> 2, splat(np.float32, 4, 0)
            for y in range(top, max((down + 1) * rows >> 2, top + 1)):
                for x in range(left, max((band + 1) * columns >> 2, left + 1)):
                    sums += load(first + 4 * (y * across + x), 4)
            store(bands + 4 * down, load(bands + 4 * down, 4) + sums)
            store(bands + 16 + 4 * band, load(bands + 16 + 4 * band, 4) + sums)
    means = load(bands, BAND_ITEMS) * (4 / (max(rows, 4) * max(columns, 4)))
    spread = means - (means[0] + means[4] + means[8] + means[12]) / 4
    store(
        bands,
        select(lane_numbers(np.int32, BAND_ITEMS) & 3 == Measure.LEVEL, spread * spread / 16, means) * weight,
    )


@inline
def band_mean(bands: F32, measure: int) -> float:
    return (bands[measure] + bands[4 + measure] + bands[8 + measure] + bands[12 + measure]) / 4


@inline
def as_features(quantities: Vector) -> Vector:
    return convert(rough_log(quantities + _FLOOR) * LOG_SCALE, np.int32)
