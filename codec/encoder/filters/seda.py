"""Choosing SEDA's strength for each plane and unit."""

import math

import numpy as np

from segcodec.codec.encoder.filters.options import Goal, choose_units, weight_at
from segcodec.codec.format.filters import SEDA_STRENGTHS, Choice
from segcodec.codec.format.state import CTU, FrameState, unit_index
from segcodec.codec.networks.correction import (
    EXTRA_BITS,
    add_corrections,
    tile_corrections,
)
from segcodec.codec.networks.inputs import TILE
from segcodec.codec.networks.network import Network
from segcodec.codec.scheduler import spread
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import F64
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import load_rows, madd, total

_FORBIDDEN = 1000.0  # bits
# A decoder's time for a position, in products of a convolution: on all else, and on all of seda-light.
_OTHER_WORK, _USUAL_WORK = 26_000, 70_000
_OPTION_BITS = [1.0 + rank for rank in range(len(SEDA_STRENGTHS))]


@unit
def _add_moments(
    moments: F64, frame: FrameState, plane: int, goal: Goal, corrections: Plane, x: int, y: int
) -> None:
    """By unit, the weighted sums of the correction times the error, and of its square."""
    coded, shift_x, shift_y = frame.picture.planes[plane], frame.shift_x[plane], frame.shift_y[plane]
    for row in range(0, corrections.height, 4):
        for column in range(0, corrections.width, 4):
            left, top = (x >> shift_x) + column, (y >> shift_y) + row
            error = load_rows(sample_at(goal.source, left, top), coded.stride, 4, 4)
            error -= load_rows(sample_at(coded, left, top), coded.stride, 4, 4)
            change = load_rows(sample_at(corrections, column, row), corrections.stride, 4, 4)
            own, weight = (
                moments + 2 * unit_index(frame, left << shift_x, top << shift_y),
                weight_at(goal, left, top),
            )
            own[0] += weight * total(madd(error, change))
            own[1] += weight * total(madd(change, change))


def _kept(plane: Plane) -> Plane:
    """A copy with room for a vector's overrun."""
    samples = plane.origin[: plane.height, : -(-plane.width // 32) * 32].copy()
    return Plane(origin=samples, stride=samples.shape[1], width=plane.width, height=plane.height)


def choose_seda(
    frame: FrameState, network: Network, goals: list[Goal], grid: tuple[int, int], price: float
) -> list[Choice[int]]:
    """Also filters the picture. A tile is left alone unless its gain pays for a decoder's time.

    `price` is in bits, for the time that seda-light takes on the whole frame.
    """
    price *= (network.model.graph.products + _OTHER_WORK) / _USUAL_WORK
    moments = np.zeros((frame.plane_count, grid[0] * grid[1], 2))
    tiles: dict[tuple[int, int], list[Plane]] = {}

    def measure(corner: tuple[int, int]) -> None:
        corrections = tile_corrections(frame, network, *corner)
        tiles[corner] = [_kept(corrections[plane]) for plane in range(frame.plane_count)]
        for plane, goal in enumerate(goals):
            _add_moments(moments[plane], frame, plane, goal, corrections[plane], *corner)

    spread(measure, [(x, y) for y in range(0, frame.height, TILE) for x in range(0, frame.width, TILE)])
    shares, choices = np.array([0, *SEDA_STRENGTHS])[:, None] / (4 << EXTRA_BITS), []
    changes = shares * (
        shares * moments[:, None, :, 1] - 2 * moments[:, None, :, 0]
    )  # [plane][strength][unit]
    by_place = changes.reshape(*changes.shape[:2], *grid)
    for x, y in tiles:
        own = by_place[..., y // CTU : (y + TILE) // CTU, x // CTU : (x + TILE) // CTU]
        if -math.fsum(own.min(axis=1).flat) < price * own[0, 0].size / by_place[0, 0].size:
            own[:, 1:] = _FORBIDDEN
    for plane, errors in enumerate(changes):
        choice = choose_units(list(SEDA_STRENGTHS), _OPTION_BITS, np.ascontiguousarray(errors), grid)
        for corner in tiles if choice.options else ():
            add_corrections(frame, plane, tiles[corner][plane], *corner, choice.by_unit)
        choices.append(choice)
    return choices
