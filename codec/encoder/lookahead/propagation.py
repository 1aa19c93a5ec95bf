"""How much later frames gain from each part of a reference being coded well.

A transform coefficient of energy p is coded with chance p / (p + D) when distortion D is worth a unit
of rate. A block predicted from it inherits its error where it codes no residual of its own, and pays
for that error in rate where it does. The ratio of the block's gain to the reference's own, as the
reference's D shrinks, is what the block hands back of its importance.
"""

from functools import partial

import numpy as np

from segcodec.codec.scheduler import spread
from segcodec.kernels.motion_field import TILE_AREA, Field, displaced_tile
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, F64, I16, Record
from segcodec.kernels.plane import STRIDE, Plane, copy_block, sample_at
from segcodec.kernels.transform import COEFFICIENT_STRIDE, Basis, coefficient_shift, forward_transform
from segcodec.kernels.vector import Vector, convert, load, rough_log, scratch, splat, total

CELL = 16
_SHARE = 2048  # cells that a thread takes at a time
_SPECTRUM = CELL * COEFFICIENT_STRIDE
_SPECTRA = 3 * _SPECTRUM


class Link(Record):
    """A frame's use of one reference."""

    plane: Plane
    field: Field
    amounts: F64  # for each of the frame's cells: the importance that it hands back


class Propagation(Record):
    distortion: float  # D for a cell of importance 1
    finer: float  # the reference's D, over that of the block that uses it
    bi_share: float  # of the gain, for each of two references
    depth: int


@inline
def _spectrum(out: I16, tile: I16, depth: int) -> None:
    forward_transform(out, tile, CELL, CELL, Basis.DCT2, Basis.DCT2, depth)


@inline
def _row(spectrum: I16, row: int) -> Vector:
    return convert(load(spectrum + row * COEFFICIENT_STRIDE, CELL), np.float32)


@inline
def _rough_rate(own: I16, first: I16, second: I16, distortion: float) -> float:
    """Proportional to the cost of coding a spectrum from the mean of two predictions."""
    logs = splat(np.float32, CELL, 0)
    for row in range(CELL):
        error = _row(own, row) - (_row(first, row) + _row(second, row)) * 0.5
        logs += rough_log(error * error / distortion + 1.0)
    return total(logs)


@inline
def _inherited_share(own: I16, first: I16, second: I16, distortion: float, finer: float) -> float:
    gained = whole = splat(np.float32, CELL, 0)
    for row in range(CELL):
        wanted, predicted = _row(own, row), (_row(first, row) + _row(second, row)) * 0.5
        energy, error = predicted * predicted, (wanted - predicted) * (wanted - predicted)
        spread = 1.0 / (energy + distortion * finer)
        coded = energy * spread
        left = coded * error + (1.0 - coded) * wanted * wanted
        gained += (wanted * wanted - error) * coded * spread * distortion / (left + distortion)
        whole += coded * coded
    return min(max(total(gained) / (total(whole) + 0.01), 0.0), 1.0)


@inline
def _hand_back_cell(importance: F32, field: Field, cell: int, amount: float) -> None:
    """Spreads an amount over the reference's cells that a displaced cell covers."""
    x = cell % field.across * CELL + (field.vectors[2 * cell] + 8 >> 4)
    y = cell // field.across * CELL + (field.vectors[2 * cell + 1] + 8 >> 4)
    for row in range(max(y >> 4, 0), min((y >> 4) + 2, field.rows)):
        for column in range(max(x >> 4, 0), min((x >> 4) + 2, field.across)):
            area = (CELL - abs(row * CELL - y)) * (CELL - abs(column * CELL - x))
            importance[row * field.across + column] += amount * area / (CELL * CELL)


@unit
def hand_back(importance: F32, field: Field, amounts: F64) -> None:
    """Adds what a frame's cells inherit from a reference to that one's importance."""
    for cell in range(field.rows * field.across):
        _hand_back_cell(importance, field, cell, amounts[cell])


@unit
def _find_amounts(
    plane: Plane, importance: F32, links: Link, count: int, settings: Propagation, top: int, bottom: int
) -> None:
    tile, own, depth, grid = (
        scratch(np.int16, TILE_AREA),
        scratch(np.int16, _SPECTRA),
        settings.depth,
        links.field,
    )
    first = own + _SPECTRUM
    second = first + (count - 1) * _SPECTRUM
    scale = (1 << 2 * (coefficient_shift(CELL * CELL, depth) + 2)) / 16
    for cell in range(top * grid.across, min(bottom, grid.rows) * grid.across):
        x, y = cell % grid.across * CELL, cell // grid.across * CELL
        copy_block(tile, STRIDE, sample_at(plane, x, y), plane.stride, CELL, CELL)
        _spectrum(own, tile, depth)
        for side in range(count):
            vector = links[side].field.vectors + 2 * cell
            displaced_tile(
                tile,
                links[side].plane,
                32 * x + 2 * vector[0],
                32 * y + 2 * vector[1],
                CELL,
                CELL,
                depth,
                False,
            )
            _spectrum(second if side else first, tile, depth)
        distortion = settings.distortion * scale / importance[cell]
        rates = (_rough_rate(own, first, first, distortion), _rough_rate(own, second, second, distortion))
        if count == 2 and _rough_rate(own, first, second, distortion) < min(rates[0], rates[1]) * 1.05:
            amount = (
                importance[cell]
                * settings.bi_share
                * _inherited_share(own, first, second, distortion, settings.finer)
            )
            links[0].amounts[cell] = links[1].amounts[cell] = amount
        else:
            side = int(rates[1] < rates[0])
            only = second if side else first
            share = _inherited_share(own, only, only, distortion, settings.finer)
            links[side].amounts[cell] = importance[cell] * share


def inheritance(
    plane: Plane, importance: np.ndarray, references: list[tuple[Plane, Field]], settings: Propagation
) -> list[np.ndarray]:
    """For each of a frame's one or two references, how much of each cell's importance it inherits."""
    links, amounts = Link(len(references)), np.zeros((len(references), *importance.shape))
    for side, (reference, field) in enumerate(references):
        links[side] = Link(plane=reference, field=field, amounts=amounts[side])
    rows = max(_SHARE // importance.shape[1], 1)
    work = partial(_find_amounts, plane, importance, links, len(references), settings)
    spread(lambda top: work(top, top + rows), range(0, len(importance), rows))
    return list(amounts)
