"""The probability of each bin.

Every context has a fast and a slow counter. The mixer, a small integer network, refines them: the
syntax describes the situation with hints, whose trained embeddings are summed into a hidden layer, and
each context has its own output weights, which go on learning as the frame is coded.
"""

import numpy as np

from segcodec.codec.syntax.contexts import CONTEXTS
from segcodec.kernels.native.functions import inline
from segcodec.kernels.native.memory import I16, I32, Record, embed, table
from segcodec.kernels.vector import Vector, clip, convert, load, madd, round_shift, splat, store, total

PRECISION = 15
ONE = 1 << PRECISION
FAST_RATE = 4
SLOW_RATE = 7

HIDDEN = 64
EMBEDDINGS = 4096
MAX_HINTS = 104  # a seen sign, in a block with two warps, has 95
HIDDEN_BITS = 8  # fraction bits of the embeddings and the hidden layer
HIDDEN_LIMIT = 1023
WEIGHT_BITS = 12  # of the output weights
LOGIT_BITS = 8
LOGIT_LIMIT = (8 << LOGIT_BITS) - 1
LEARNING_SHIFT = 9
BIAS_SHIFT = 1

_logits = np.arange(-LOGIT_LIMIT, LOGIT_LIMIT + 1) / (1 << LOGIT_BITS)
SQUASH = table(np.round(ONE / (1 + np.exp(-_logits))))
_chances = (np.arange(1024) + 0.5) / 1024
STRETCH = table(np.round(np.log(_chances / (1 - _chances)) * (1 << LOGIT_BITS)))


class Probabilities(Record):
    """All that adapts. A frame starts from trained values, or from where one of its references ended."""

    counters: I16 = embed(CONTEXTS, 2)  # the fast and the slow chance of a one
    weights: I16 = embed(CONTEXTS, HIDDEN)
    bias: I32 = embed(CONTEXTS)  # with HIDDEN_BITS + WEIGHT_BITS fraction bits


class Mixer(Record):
    """The part of the network that never changes."""

    embeddings: I16 = embed(EMBEDDINGS, HIDDEN)
    trust: I16 = embed(CONTEXTS, 2)  # the weights of the counters' logits


class Model(Record):
    state: Probabilities = embed()
    mixer: Mixer
    mixing: bool
    hint_count: int
    hints: I16 = embed(MAX_HINTS)
    sums: I16 = embed(MAX_HINTS + 1, HIDDEN)  # of the first so many hints' embeddings
    trace: I16  # for training: TRACE_COLUMNS numbers for each bin, while there is room
    trace_room: int


TRACE_COLUMNS = 4 + MAX_HINTS  # context, value, both counters' logits, and hints padded with zeros


@inline
def note_hint(model: Model, count: int, embedding: int) -> int:
    """Puts a hint after so many, and returns the new count. It has no effect until `sum_hints`."""
    model.hints[count] = embedding
    return count + 1


@inline
def sum_hints(model: Model, first: int, count: int) -> None:
    """Leaves `count` hints on the stack. Those from `first` on are new, and can only be dropped together."""
    sums, embeddings = load(model.sums[first], HIDDEN), model.mixer.embeddings
    for number in range(first, count):
        sums += load(embeddings[model.hints[number]], HIDDEN)
    store(model.sums[count], sums)
    model.hint_count = count


@inline
def add_hint(model: Model, embedding: int) -> None:
    count = model.hint_count
    sum_hints(model, count, note_hint(model, count, embedding))


@inline
def plain_probability(state: Probabilities, context: int) -> int:
    return (state.counters[context][0] + 3 * state.counters[context][1]) >> 2


@inline
def update_counters(state: Probabilities, context: int, value: int) -> None:
    counters, target = state.counters[context], ONE - 1 if value else 128
    counters[0] += (target - counters[0]) >> FAST_RATE
    counters[1] += (target - counters[1]) >> SLOW_RATE


@inline
def _counter_logits(state: Probabilities, context: int) -> tuple[int, int]:
    counters = state.counters[context]
    return STRETCH[counters[0] >> (PRECISION - 10)], STRETCH[counters[1] >> (PRECISION - 10)]


@inline
def hidden_layer(model: Model) -> Vector:
    return clip(load(model.sums[model.hint_count], HIDDEN), 0, HIDDEN_LIMIT)


@inline
def mixed_probability(model: Model, context: int, hidden: Vector) -> int:
    """The chance of a one, strictly between 0 and ONE."""
    fast, slow = _counter_logits(model.state, context)
    trust = model.mixer.trust[context]
    logit = total(madd(hidden, load(model.state.weights[context], HIDDEN)))
    logit += model.state.bias[context] + fast * trust[0] + slow * trust[1]
    return SQUASH[clip(logit >> WEIGHT_BITS, -LOGIT_LIMIT, LOGIT_LIMIT) + LOGIT_LIMIT]


@inline
def _record(model: Model, context: int, value: int) -> None:
    row = model.trace
    row[0], row[1] = context, value
    row[2], row[3] = _counter_logits(model.state, context)
    for index in range(model.hint_count):
        row[4 + index] = model.hints[index]
    model.trace += TRACE_COLUMNS
    model.trace_room -= 1


@inline
def learn(model: Model, context: int, hidden: Vector, chance: int, value: int) -> None:
    """One step of gradient descent on the context's output weights."""
    if model.trace_room:
        _record(model, context, value)
    error = value * ONE - chance
    errors = convert(splat(np.int16, HIDDEN, error), np.int32)
    high_halves = convert(convert(hidden, np.int32) * errors >> 16, np.int16)  # which is one instruction
    step = round_shift(high_halves, PRECISION + HIDDEN_BITS - WEIGHT_BITS + LEARNING_SHIFT - 16)
    weights = model.state.weights[context]
    store(weights, clip(load(weights, HIDDEN) + step, -30000, 30000))
    model.state.bias[context] = clip(model.state.bias[context] + (error >> BIAS_SHIFT), -(1 << 24), 1 << 24)
