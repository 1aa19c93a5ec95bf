"""A block and the samples around it, copied out of a plane so that it can be filtered in place.

A window is addressed by its block's corner, and its rows are STRIDE apart. Past the plane's edges it repeats
the outer samples, whatever the plane's margin holds.
"""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record
from segcodec.kernels.plane import MAX_BLOCK, STRIDE, Plane, sample_at
from segcodec.kernels.vector import clip, convert, load, madd, pair, round_shift, splat, store

HALO = 8  # the most samples on each side
WINDOW_CORNER = (HALO + 1) * STRIDE  # from the start of a window's room
WINDOW_AREA = WINDOW_CORNER + (MAX_BLOCK + HALO + 1) * STRIDE


class Place(Record):
    """A square of the grid that covers a plane."""

    x: int
    y: int
    width: int  # as far as the plane goes
    height: int
    pitch: int  # the width of a whole one: 32 or 64


@inline
def _repeat_sides(window: I16, plane: Plane, place: Place, reach: int) -> None:
    end = plane.width - place.x
    if place.x and end >= place.pitch + HALO:
        return
    for y in range(-reach, place.height + reach):
        row = window + y * STRIDE
        if place.x == 0:
            store(row - HALO, splat(np.int16, HALO, row[0]))
        if end < place.pitch + HALO:
            store(row + end, splat(np.int16, HALO, row[end - 1]))


@unit
def load_window(window: I16, plane: Plane, above: Plane, place: Place, reach: int, follows: bool) -> None:
    """Takes `reach` rows on either side, those over the block from `above`.

    If it `follows`, the window holds the block to the left, and keeps that one's last columns as they were.
    """
    pitch = place.pitch
    for y in range(-reach, place.height + reach):
        line = clip(place.y + y, 0, plane.height - 1)
        source, row = sample_at(above if line < place.y else plane, place.x, line), window + y * STRIDE
        store(row - HALO, load((row + pitch if follows else source) - HALO, HALO))
        store(row, load(source, 32))
        store(row + pitch - 32, load(source + pitch - 32, 32))
        store(row + pitch, load(source + pitch, HALO))
    _repeat_sides(window, plane, place, reach)


@unit
def load_shrunk_window(window: I16, large: Plane, plane: Plane, place: Place, reach: int) -> None:
    """From `large` averaged down to the size of `plane`, which has half or all its width, and its height."""
    tall = int(large.height > plane.height)
    for y in range(-reach, place.height + reach):
        upper = sample_at(large, 0, clip(place.y + y, 0, plane.height - 1) << tall)
        lower, row = upper + tall * large.stride, window + y * STRIDE
        for x in range(-HALO, place.pitch + HALO, 16):
            at = place.x + x
            if large.width > plane.width:
                sums = madd(load(upper + 2 * at, 32) + load(lower + 2 * at, 32), pair(1, 1))
                store(row + x, convert(round_shift(sums, 2), np.int16))
            else:
                store(row + x, round_shift(load(upper + at, 16) + load(lower + at, 16), 1))
    _repeat_sides(window, plane, place, reach)
