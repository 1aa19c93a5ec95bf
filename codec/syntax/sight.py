"""Hints from what a block's prediction looks like.

A residual tends to be large where the likenesses are, in the picture and in its spectrum. It also tends to
be a multiple of one of them. The levels coded so far say which, and so foretell the next one's sign.
"""

import numpy as np

from segcodec.codec.format.scan import coefficient_count, group_positions, position_xy
from segcodec.codec.format.sight import LIKENESSES, SPECTRUM_BITS, Likeness, Sight
from segcodec.codec.format.state import Block, FrameState
from segcodec.codec.syntax.coder import Coder, code_bin
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import SIGN_HINTS, Hint, hint, magnitude_class
from segcodec.codec.syntax.model import Model, note_hint, sum_hints
from segcodec.kernels.distortion import ONES
from segcodec.kernels.likeness import add_magnitudes
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, I64, Record, embed, table
from segcodec.kernels.transform import MATRIX_BITS, MAX_FREQUENCIES
from segcodec.kernels.vector import (
    clear_items,
    clip,
    convert,
    eighth_octaves,
    load,
    log2,
    madd,
    scratch,
    total,
)

_FACTORS = int(Likeness.EDGES)  # the likenesses of which a residual may be any multiple
_ROW = MAX_FREQUENCIES + 4
# A residual that is confined to a part of its block has like products of signs at each of these distances.
_LAGS = table([y * _ROW + x for x, y in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1), (-1, 1))])
_LAG_COUNT = len(_LAGS)
_NOTABLE = table([32, 12, 24, 24, 3])  # by likeness, the size from which a coefficient counts


class Tally(Record):
    """Sums over a residual's coefficients so far, in the units of a sight's spectra."""

    count: int  # of those that are not zero
    energy: int
    energies: I64 = embed(_FACTORS)  # of each likeness
    products: I64 = embed(_FACTORS)  # of each likeness with the residual
    top: I32 = embed(MAX_FREQUENCIES)  # the spectrum of the residual's top line
    left: I32 = embed(MAX_FREQUENCIES)
    values: I16 = embed(MAX_FREQUENCIES + 4, _ROW)  # by row and column, from (-2, -2)
    lagged: I64 = embed(_LAG_COUNT)  # the products of coefficients that lie each lag apart


@inline
def _step_octaves(qp: int) -> int:
    """The `Fits` of an error of one quantiser step."""
    return 48 + 4 * (qp - 4) // 3


@inline
def hint_merge_fits(coder: Coder, frame: FrameState, block: Block) -> None:
    fits, level = block.fits.merges, _step_octaves(frame.qp) - 40
    hint(coder, Hint.MERGE_FIT, clip(fits[0] - level >> 2, 1, 15) * (fits[0] > 0))
    for index in range(1, 3):
        gap = fits[index] - fits[0]
        hint(coder, Hint.MERGE_FIT + 16 * index, clip(min(gap, 3 + (gap >> 1)), 0, 14) if fits[index] else 15)
    mismatch = block.fits.mismatch[0]
    hint(coder, Hint.MERGE_FIT + 48, clip(mismatch - level >> 2, 1, 15) * (mismatch > 0))


@unit
def hint_pictures(coder: Coder, frame: FrameState, sight: Sight) -> None:
    """How large each likeness is, and to which sides some lean."""
    model, sums, first = coder.model, scratch(np.int64, 3), coder.model.hint_count
    count, level = first, _step_octaves(frame.qp) + 8 * (frame.depth - 14) - 36
    for likeness in range(LIKENESSES):
        clear_items(sums, 3)
        if sight.present >> likeness & 1:
            add_magnitudes(sums, sight.pictures[likeness], sight.width, sight.height)
        samples = sight.width + sight.height if likeness == Likeness.EDGES else sight.width * sight.height
        size = clip((eighth_octaves(16 * sums[0] // samples + 1) - 32 - level) // 5, 1, 11) * (sums[0] > 0)
        count = note_hint(model, count, Hint.SEEN_SIZE + 12 * (LIKENESSES * sight.subject + likeness) + size)
        for axis in range(2):
            sight.leans[likeness][axis] = 20 * sums[1 + axis] // sums[0] - 10 if sums[0] else 0
        for axis in range(2 if sums[0] and Likeness.RIVAL <= likeness <= Likeness.DOWN else 0):
            lean, slot = (
                clip(sight.leans[likeness][axis] + 4, 0, 8),
                6 * sight.subject + 2 * (likeness - 1) + axis,
            )
            count = note_hint(model, count, Hint.SEEN_LEAN + 9 * slot + lean)
    sum_hints(model, first, count)


@unit
def hint_spectra(coder: Coder, sight: Sight) -> None:
    """How many notable coefficients each likeness has, and how far those of the first two reach."""
    model, groups, first = coder.model, group_positions(sight.width, sight.height), coder.model.hint_count
    count, length = first, coefficient_count(sight.width, sight.height)
    for likeness in range(LIKENESSES):
        notable = across = down = 0
        for group in range(length >> 4 if sight.present >> likeness & 1 else 0):
            own = total(
                convert(abs(load(sight.spectra[likeness] + 16 * group, 16)) >= _NOTABLE[likeness], np.int16)
            )
            if own:
                x, y = position_xy(groups[group])
                notable, across, down = notable + own, max(across, 1 + (x >> 2)), max(down, 1 + (y >> 2))
        slot = LIKENESSES * sight.subject + likeness
        count = note_hint(
            model, count, Hint.SEEN_COUNT + 12 * slot + min(eighth_octaves(notable + 1) // 6, 11)
        )
        if likeness <= Likeness.RIVAL:
            extents = Hint.SEEN_EXTENT + 18 * (2 * sight.subject + likeness)
            count = note_hint(model, note_hint(model, count, extents + across), extents + 9 + down)
    sum_hints(model, first, count)


@inline
def _paired_class(larger: int, smaller: int) -> int:
    return 8 * magnitude_class(larger >> 2, 10) + magnitude_class(smaller >> 1, 8)


@inline
def hint_group(coder: Coder, sight: Sight, group: int) -> None:
    own = total(madd(abs(load(sight.spectra[Likeness.PREDICTION] + 16 * group, 16)), ONES))
    rival = total(madd(abs(load(sight.spectra[Likeness.RIVAL] + 16 * group, 16)), ONES))
    hint(coder, Hint.SEEN_GROUP + 80 * sight.subject, _paired_class(own >> 3, rival >> 3))


@inline
def _wanted_at_edges(sight: Sight, tally: Tally, index: int, x: int, y: int) -> int:
    """The coefficient's part in what the top and left lines still lack."""
    known = sight.top_ends[y] * tally.top[x] + sight.left_ends[x] * tally.left[y] >> MATRIX_BITS
    return sight.spectra[Likeness.EDGES][index] - (known if index >= sight.mixed else 0)


@inline
def note_level(model: Model, count: int, sight: Sight, tally: Tally, index: int, x: int, y: int) -> int:
    spectra, first = sight.spectra, Hint.SEEN_LEVEL + 160 * sight.subject
    own = _paired_class(abs(spectra[Likeness.PREDICTION][index]), abs(spectra[Likeness.RIVAL][index]))
    slopes = abs(spectra[Likeness.ACROSS][index]) + abs(spectra[Likeness.DOWN][index])
    others = _paired_class(slopes, 2 * abs(_wanted_at_edges(sight, tally, index, x, y)))
    for likeness in range(_FACTORS):
        tally.energies[likeness] += spectra[likeness][index] * spectra[likeness][index]
    return note_hint(model, note_hint(model, count, first + own), first + 80 + others)


@inline
def _evidence_class(evidence: int, unit_octaves: int, spacing: int) -> int:
    """From 0 to 14, with 7 for none. A size of 2 ** (unit_octaves / 8) is the least that counts."""
    size = clip((eighth_octaves(abs(evidence)) - unit_octaves) // spacing + 1, 0, 7) if evidence else 0
    return 7 + (size if evidence > 0 else -size)


@unit
def code_seen_sign(
    coder: Coder,
    sight: Sight,
    tally: Tally,
    index: int,
    position: int,
    halves: int,
    context: int,
    guess: int,
    level: int,
) -> int:
    """Whether a level of so many half steps is negative. Without a guess, it is coded against the edges'."""
    model, (x, y), size = coder.model, position_xy(position), min(halves, 1023) << SPECTRUM_BITS
    wanted, first, hints = (
        _wanted_at_edges(sight, tally, index, x, y),
        Hint.SEEN_SIGN + 15 * SIGN_HINTS * sight.subject,
        model.hint_count,
    )
    if guess == 0:
        context, guess = Context.SEEN_SIGN + sight.subject, wanted | 1
    flip = -1 if guess < 0 else 1
    tally.count, tally.energy = tally.count + 1, tally.energy + size * size
    count = note_hint(model, hints, Hint.SEEN_MAGNITUDE + min(log2(halves * halves), 7))
    for likeness in range(_FACTORS):
        odds = flip * size * sight.spectra[likeness][index] * (tally.products[likeness] >> 4)
        doubt = eighth_octaves(tally.energies[likeness] + 256) + eighth_octaves(tally.energy // tally.count)
        count = note_hint(model, count, first + 15 * likeness + _evidence_class(odds, doubt - 64, 7))
    count = note_hint(model, count, first + 60 + _evidence_class(flip * wanted, 0, 6))
    count = note_hint(
        model, count, first + 75 + _evidence_class(flip * sight.spectra[Likeness.EDGES][index], 0, 6)
    )
    near, doubt, both = (
        tally.values[y + 2] + x + 2,
        eighth_octaves(tally.energy) + eighth_octaves(tally.energy // tally.count),
        0,
    )
    for lag in range(_LAG_COUNT):
        odds = flip * size * near[_LAGS[lag]] * (tally.lagged[lag] >> 4)
        count, both = (
            note_hint(model, count, first + 105 + 15 * lag + _evidence_class(odds, doubt - 72, 7)),
            both + odds,
        )
    count = note_hint(model, count, first + 195 + _evidence_class(both, doubt - 72, 7))
    for axis in range(2):
        neighbour = flip * near[_LAGS[axis]]
        count = note_hint(model, count, first + 210 + 15 * axis + _evidence_class(neighbour, 20, 8))
        count = note_hint(
            model, count, first + 240 + 15 * axis + _evidence_class(flip * near[_LAGS[2 + axis]], 20, 8)
        )
        lean = (
            2 * sight.leans[Likeness.RIVAL][axis]
            + sight.leans[Likeness.ACROSS][axis]
            + sight.leans[Likeness.DOWN][axis]
            + 2
        )
        count = note_hint(model, count, first + 270 + 15 * axis + _evidence_class(neighbour * lean, 40, 7))
    own = _evidence_class(flip * sight.spectra[Likeness.PREDICTION][index], 16, 9)
    sum_hints(model, hints, note_hint(model, count, first + 90 + own))
    negative = code_bin(coder, context, (level < 0) != (guess < 0)) ^ (guess < 0)
    value = -size if negative else size
    for likeness in range(_FACTORS):
        tally.products[likeness] += value * sight.spectra[likeness][index]
    if index >= sight.mixed:
        near[0] = value
        for lag in range(_LAG_COUNT):
            tally.lagged[lag] += value * near[_LAGS[lag]] + value * near[-_LAGS[lag]]
        tally.top[x] += value * sight.top_ends[y] >> MATRIX_BITS
        tally.left[y] += value * sight.left_ends[x] >> MATRIX_BITS
    return negative
