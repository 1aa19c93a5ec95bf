"""Predicting and coding a plane's samples, one after another.

An adaptive linear filter reads 64 samples: those above and to the left, those around the same place in two
displaced earlier frames, and in chroma those of the plane before, with their errors. Its weights are the
sum of a shared set and two that the surroundings select. Graphics are better served by the median of the
neighbours or by a plain copy, which take over where they have just done better.
"""

import numpy as np

from segcodec.codec.lossless.errors import LEVELS, Odds, code_error
from segcodec.codec.syntax.coder import Coder
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, I32, U8, Record, embed
from segcodec.kernels.plane import Plane, sample_at
from segcodec.kernels.vector import (
    Vector,
    bit_length,
    clear_items,
    clip,
    convert,
    copy_items,
    load,
    load_rows,
    madd,
    round_shift,
    scratch,
    splat,
    store,
    total,
)

BLOCK = 16  # luma samples a side that share their vectors
TAPS = 64
_BALANCES, _LEANINGS = 8, 5
FILTERS = 1 + _BALANCES + _LEANINGS * _LEANINGS
_WEIGHT_BITS = 22
_USED_BITS = 10  # of the weights' fraction, in a prediction
WEIGHT_LIMIT = 2 << _WEIGHT_BITS
_TAP_LIMIT = 2047
_STEP_SHIFT = 5  # each filter moves by this power of a half towards a perfect prediction
_LINEAR, _MEDIAN, _COPY = range(3)


class Learnt(Record):
    """All that adapts to a plane's samples."""

    weights: I32 = embed(FILTERS * TAPS)
    odds: Odds = embed()


class PlaneJob(Record):
    """One plane of one frame. All its planes have the same size and stride."""

    picture: Plane = embed()  # given when writing; when reading, a copy of the target with its margin
    target: Plane = embed()
    errors: Plane = embed()  # of the target's predictions; its margin is zero
    references: Plane = embed(2)  # displaced
    guides: Plane = embed(2)  # the plane before, at this one's size, and its errors
    copied: U8  # by block: whether it equals the first reference
    across: int  # blocks
    shift_x: int
    shift_y: int
    depth: int
    is_chroma: bool
    misses: I16  # zeros, [two rows][width + 4][4]: how far off each predictor was
    learnt: Learnt = embed()
    drift: I32 = embed(FILTERS * TAPS)  # how far the last band's weights are from its own in the last frame


@inline
def _gather(taps: I16, job: PlaneJob, x: int, y: int, base: int) -> None:
    """Each picture's samples, less the mean of its own to the left and above.

    The neighbours also lose those of the first reference, as taps that are less alike learn faster.
    """
    stride, here = job.target.stride, sample_at(job.target, x, y)
    there = sample_at(job.references[0], x, y)
    base -= there[-1] + there[-stride] >> 1
    store(taps, load(here - stride - 3, 8) - load(there - stride - 3, 8) - base)
    store(taps + 8, load(here - 2 * stride - 1, 4) - load(there - 2 * stride - 1, 4) - base)
    store(taps + 12, load(here - 4, 4) - load(there - 4, 4) - base)
    for number in range(2):
        there = sample_at(job.references[number], x, y)
        store(
            taps + 16 + 16 * number,
            load_rows(there - 2 * stride - 2, stride, 4, 4) - (there[-1] + there[-stride] >> 1),
        )
    if job.is_chroma:
        guide = sample_at(job.guides[0], x, y)
        store(taps + 48, load_rows(guide - stride - 1, stride, 4, 3) - (guide[-1] + guide[-stride] >> 1))
        store(taps + 60, load_rows(sample_at(job.guides[1], x - 1, y - 1), stride, 2, 2))


@inline
def _half_octaves(value: int) -> int:
    """From 1 up, two for each doubling of a value of 2 or more."""
    bits = bit_length(value)
    return 2 * bits - 3 + (value >> bits - 2 & 1)


@inline
def _expected_level(job: PlaneJob, x: int, y: int) -> int:
    """From 1 up, by the errors nearby."""
    stride, errors = job.errors.stride, sample_at(job.errors, x, y)
    above = errors - stride
    size = 3 * (abs(errors[-1]) + abs(above[0])) + 2 * (abs(above[-1]) + abs(above[1]) + abs(errors[-2]))
    size += 2 * abs(above[-stride]) + abs(above[-2]) + abs(above[2]) + abs(errors[-3])
    size += abs(above[-stride - 1]) + abs(above[1 - stride])
    if job.is_chroma:
        size += min(2 * abs(sample_at(job.guides[1], x, y)[0]), (size >> 1) + 4)
    return min(_half_octaves(size + 2), LEVELS - 1)


@inline
def _misses_at(job: PlaneJob, x: int, y: int) -> I16:
    return job.misses + 4 * ((y & 1) * (job.target.width + 4) + x + 2)


@inline
def _recent_misses(job: PlaneJob, x: int, y: int) -> Vector:
    """Each predictor's, summed over the six nearest samples."""
    own, upper = _misses_at(job, x, y), _misses_at(job, x, y - 1)
    return (
        load(own - 8, 4)
        + load(own - 4, 4)
        + load(upper - 4, 4)
        + load(upper, 4)
        + load(upper + 4, 4)
        + load(upper + 8, 4)
    )


@inline
def _roughness(job: PlaneJob, x: int, y: int, back: int) -> int:
    """In half octaves, along the direction in which `back` is a step to a sample already coded."""
    left, above = sample_at(job.target, x - 1, y), sample_at(job.target, x, y - 1)
    there = sample_at(job.references[0], x, y)
    own = abs(left[0] - left[back]) + abs(above[0] - above[back]) + abs(above[1] - above[1 + back])
    return _half_octaves(own + abs(there[back] - there[-back]) + 4)


@inline
def _leaning(job: PlaneJob, x: int, y: int, one: int, other: int) -> int:
    return clip(
        (_roughness(job, x, y, one) - _roughness(job, x, y, other) + _LEANINGS) >> 1, 0, _LEANINGS - 1
    )


@inline
def _filters(job: PlaneJob, misses: Vector, x: int, y: int) -> tuple[I32, I32, I32]:
    """The shared one, one by how well the last frame has done against the neighbours, and one by edges."""
    up, balance = -job.target.stride, _half_octaves(misses[_COPY] + 3) - _half_octaves(misses[_MEDIAN] + 3)
    edge = _LEANINGS * _leaning(job, x, y, -1, up) + _leaning(job, x, y, up - 1, up + 1)
    by_balance = job.learnt.weights + TAPS * clip(1 + _BALANCES // 2 + balance, 1, _BALANCES)
    return job.learnt.weights, by_balance, job.learnt.weights + TAPS * (1 + _BALANCES + edge)


@inline
def _adapt(job: PlaneJob, filters: tuple[I32, I32, I32], inputs: Vector, error: int) -> None:
    """One step of normalised least mean squares."""
    energy = total(madd(inputs, inputs)) + (64 << 2 * job.depth - 16)
    step = clip((error << _WEIGHT_BITS - _USED_BITS - _STEP_SHIFT) // energy, -1 << 19, 1 << 19)
    change = convert(inputs, np.int32) * step
    for index in range(3):
        store(filters[index], clip(load(filters[index], TAPS) + change, -WEIGHT_LIMIT, WEIGHT_LIMIT))


@inline
def _code_sample(coder: Coder, job: PlaneJob, taps: I16, x: int, y: int) -> None:
    stride, here, top = job.target.stride, sample_at(job.target, x, y), (1 << job.depth) - 1
    left, above, corner = here[-1], here[-stride], here[-stride - 1]
    _gather(taps, job, x, y, left + above >> 1)
    inputs = clip(load(taps, TAPS), -_TAP_LIMIT, _TAP_LIMIT)
    misses = _recent_misses(job, x, y)
    filters = _filters(job, misses, x, y)
    summed = load(filters[0], TAPS) + load(filters[1], TAPS) + load(filters[2], TAPS)
    weights = convert(summed >> _WEIGHT_BITS - _USED_BITS, np.int16)
    exact = total(madd(inputs, weights)) + (left + above << _USED_BITS - 1)
    guesses = scratch(np.int16, 4)
    guesses[_LINEAR], guesses[3] = clip(round_shift(exact, _USED_BITS), 0, top), 0
    guesses[_MEDIAN] = clip(left + above - corner, min(left, above), max(left, above))
    guesses[_COPY] = sample_at(job.references[0], x, y)[0]
    plain = _COPY if misses[_COPY] <= misses[_MEDIAN] else _MEDIAN
    chosen = plain if 3 * misses[plain] <= misses[_LINEAR] else _LINEAR
    lean = clip(round_shift(5 * (exact - (guesses[_LINEAR] << _USED_BITS)), _USED_BITS), -2, 2) * (
        chosen == _LINEAR
    )
    kind = abs(lean) if chosen == _LINEAR else 1 + 2 * chosen + (guesses[_MEDIAN] == guesses[_COPY])
    level = _expected_level(job, x, y) if misses[chosen] else 0
    wanted = sample_at(job.picture, x, y)[0] - guesses[chosen]
    error = code_error(coder, job.learnt.odds, level, kind, -wanted if lean < 0 else wanted)
    here[0] = clip(guesses[chosen] + (-error if lean < 0 else error), 0, top)
    sample_at(job.errors, x, y)[0] = here[0] - guesses[chosen]
    store(_misses_at(job, x, y), abs(load(guesses, 4) - here[0]))
    usual = misses[_LINEAR] + 2 << _USED_BITS - 2  # an outlier teaches no more than this
    _adapt(job, filters, inputs, clip((here[0] << _USED_BITS) - exact, -usual, usual))


@unit
def code_rows(coder: Coder, job: PlaneJob, top: int, bottom: int) -> None:
    """Fills these rows of the target and its errors."""
    target, taps, width = job.target, scratch(np.int16, TAPS), BLOCK >> job.shift_x
    store(taps, splat(np.int16, TAPS, 0))
    for y in range(top - 2, 0):
        clear_items(sample_at(job.errors, -4, y), target.width + 8)
        for x in range(-16, target.width + 16, 16):
            store(sample_at(target, x, y), splat(np.int16, 16, 1 << job.depth - 1))
    for y in range(top, bottom):
        clear_items(sample_at(job.errors, -4, y), target.width + 8)
        row = sample_at(target, 0, y)
        store(row - 4, splat(np.int16, 4, row[-target.stride]))
        for column in range(job.across):
            block, left = (y << job.shift_y) // BLOCK * job.across + column, column * width
            count = min(target.width - left, width)
            if job.copied[block]:
                copy_items(row + left, sample_at(job.references[0], left, y), count)
            for x in range(left, left if job.copied[block] else left + count):
                _code_sample(coder, job, taps, x, y)
        store(row + target.width, splat(np.int16, 4, row[target.width - 1]))
