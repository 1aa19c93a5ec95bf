"""Searching a plane for the places that best match a few probed samples."""

import numpy as np

from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, Record, embed
from segcodec.kernels.vector import convert, lane_numbers, least, load, select, splat, store

PROBES = 32  # the most
COLUMNS = 32  # that are compared at once
WORST_ERROR = 1023  # that one probe counts for
NO_MATCH = (1 << 31) - 1
FARTHEST_LEFT = 448  # a displacement's x lies from minus this to 63,
FARTHEST_UP = 96  # and its y from minus this to 31


class Matches(Record):
    """A match is one number: 15 bits of error, then 7 of its y and 9 of its x, both counted backwards."""

    count: int  # of probes
    offsets: I32 = embed(PROBES)  # from the block
    best: I32 = embed(COLUMNS)  # each lane keeps its own


@inline
def start_matching(matches: Matches) -> None:
    matches.count = 0
    store(matches.best, splat(np.int32, COLUMNS, NO_MATCH))


@inline
def add_probe(matches: Matches, offset: int) -> None:
    matches.offsets[matches.count] = offset
    matches.count += 1


@unit
def scan(matches: Matches, block: I16, stride: int, left: int, right: int, top: int, bottom: int) -> None:
    """Tries a rectangle of displacements, both ends included. It reads up to COLUMNS further right."""
    best = load(matches.best, COLUMNS)
    for first in range(left, right + 1, COLUMNS):
        x = lane_numbers(np.int32, COLUMNS) + first
        for y in range(top, bottom + 1, 2):
            upper, lower = block + y * stride + first, block + min(y + 1, bottom) * stride + first
            upper_errors = lower_errors = splat(np.int16, COLUMNS, 0)
            for probe in range(matches.count):
                offset = matches.offsets[probe]
                upper_errors += min(abs(load(upper + offset, COLUMNS) - block[offset]), WORST_ERROR)
                lower_errors += min(abs(load(lower + offset, COLUMNS) - block[offset]), WORST_ERROR)
            found = min(
                convert(upper_errors, np.int32) << 16 | (31 - y) << 9,
                convert(lower_errors, np.int32) << 16 | (31 - min(y + 1, bottom)) << 9,
            )
            best = select(x <= right, min(best, found | 63 - x), best)
    store(matches.best, best)


@inline
def take_match(matches: Matches) -> int:
    """Removes and returns the best that is left, or NO_MATCH."""
    best = load(matches.best, COLUMNS)
    match = least(best)
    store(matches.best, select(best == match, NO_MATCH, best))
    return match


@inline
def displacement(match: int) -> tuple[int, int]:
    return 63 - (match & 511), 31 - (match >> 9 & 127)


@inline
def match_error(match: int) -> int:
    return match >> 16
