"""The mixer's floating-point twin, and its training by Adam.

A bin touches a few dozen embeddings of thousands. A loop over just those is some twenty times faster on
a CPU than a tensor library's dense gradient.
"""

import logging

import numpy as np

from segcodec.codec.syntax.contexts import CONTEXTS
from segcodec.codec.syntax.hints import Hint
from segcodec.codec.syntax.model import (
    EMBEDDINGS,
    HIDDEN,
    HIDDEN_BITS,
    HIDDEN_LIMIT,
    LOGIT_BITS,
    LOGIT_LIMIT,
    MAX_HINTS,
    ONE,
    SQUASH,
    TRACE_COLUMNS,
    WEIGHT_BITS,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, I16, I64, Record, embed, table
from segcodec.kernels.vector import (
    clip,
    load,
    prefetch,
    reinterpret,
    scratch,
    select,
    splat,
    sqrt,
    store,
    total,
)

BATCH = 2048
EPOCHS = 8
LEARNING_RATE = 4e-3
DECAY = 0.08  # of the weights, for each unit of learning rate
# By turns, the hints that a bin is learnt with: all, the search's, or those of a stream without sight.
_LIMITS = table([EMBEDDINGS] * 4 + [Hint.SEEN_SIZE] + [Hint.MERGE_FIT] * 3)
HELD_OUT = 0.05  # the last share of the bins is only measured
_CEILING = HIDDEN_LIMIT / (1 << HIDDEN_BITS)
_BITS = table(-np.log2(SQUASH / ONE), np.float32)
_log = logging.getLogger(__name__)


class Twin(Record):
    embeddings: F32 = embed(EMBEDDINGS, HIDDEN)
    weights: F32 = embed(CONTEXTS, HIDDEN)
    direct: F32 = embed(CONTEXTS, 16)  # the bias, and the trust in each counter beyond a half


_PARAMETERS = Twin.dtype.itemsize // 4


@inline
def _learn_bin(twin: Twin, gradient: Twin, row: I16, limit: int) -> float:
    """Takes only the hints below `limit`."""
    context, value, hints = row[0], row[1], scratch(np.int16, MAX_HINTS)
    fast, slow = row[2] / (1 << LOGIT_BITS), row[3] / (1 << LOGIT_BITS)
    sums, count = splat(np.float32, HIDDEN, 0), 0
    for number in range(MAX_HINTS):
        if row[4 + number] == 0:
            break
        if row[4 + number] < limit:
            hints[count], count = row[4 + number], count + 1
            sums += load(twin.embeddings[row[4 + number]], HIDDEN)
    hidden, weights, direct = (
        min(max(sums, 0), _CEILING),
        load(twin.weights[context], HIDDEN),
        twin.direct[context],
    )
    logit = total(hidden * weights) + direct[0] + fast * (0.5 + direct[1]) + slow * (0.5 + direct[2])
    index = clip(int(logit * (1 << LOGIT_BITS)), -LOGIT_LIMIT, LOGIT_LIMIT)
    error = SQUASH[LOGIT_LIMIT + index] / ONE - value
    store(gradient.weights[context], load(gradient.weights[context], HIDDEN) + hidden * error)
    gradient.direct[context][0] += error
    gradient.direct[context][1] += error * fast
    gradient.direct[context][2] += error * slow
    back = select(hidden == sums, weights * error, 0)
    for number in range(count):
        store(gradient.embeddings[hints[number]], load(gradient.embeddings[hints[number]], HIDDEN) + back)
    return _BITS[LOGIT_LIMIT + (index if value else -index)]


@unit
def _learn_batch(twins: Twin, bins: I16, order: I64, count: int, rate: float) -> float:
    """`twins` are the parameters, their gradient and its two moments. Returns the batch's bits."""
    bits = 0.0
    for number in range(count):
        for line in range(0, TRACE_COLUMNS, 32):
            prefetch(bins + order[min(number + 4, count - 1)] * TRACE_COLUMNS + line)
        limit = _LIMITS[number & 7] if rate else EMBEDDINGS
        bits += _learn_bin(twins[0], twins[1], bins + order[number] * TRACE_COLUMNS, limit)
    values, slopes = reinterpret(twins[0], np.float32), reinterpret(twins[1], np.float32)
    means, squares = reinterpret(twins[2], np.float32), reinterpret(twins[3], np.float32)
    for at in range(0, _PARAMETERS, 16):
        slope = load(slopes + at, 16)
        mean = load(means + at, 16) * 0.9 + slope * 0.1 + 1e-20  # which keeps it from going subnormal
        square = load(squares + at, 16) * 0.998 + slope * slope * 0.002 + 1e-20
        store(values + at, load(values + at, 16) * (1 - rate * DECAY) - mean * rate / (sqrt(square) + 0.01))
        store(means + at, mean)
        store(squares + at, square)
        store(slopes + at, splat(np.float32, 16, 0))
    return bits


def _whole(values: object, bits: int, limit: int) -> np.ndarray:
    return np.clip(np.round(np.asarray(values) * (1 << bits)), -limit, limit).astype(
        np.min_scalar_type(-max(limit, 255))
    )


def fit_mixer(bins: np.ndarray) -> dict[str, np.ndarray]:
    """The integer weights, from rows as `Model.trace` has them."""
    random, twins = np.random.default_rng(0), Twin(4)
    twins.embeddings = random.normal(0.004, 0.03, (EMBEDDINGS, HIDDEN))
    twins.weights = random.normal(0, 0.03, (CONTEXTS, HIDDEN))
    trained = round(len(bins) * (1 - HELD_OUT))
    for epoch in range(EPOCHS):
        order, bits = random.permutation(trained), 0.0
        for start in range(0, trained, BATCH):
            rate = LEARNING_RATE * (1 - (epoch + start / trained) / EPOCHS)
            bits += _learn_batch(twins, bins, order[start:], min(BATCH, trained - start), rate)
        copies = Twin(4, embeddings=twins.embeddings, weights=twins.weights, direct=twins.direct)
        held = _learn_batch(copies, bins, np.arange(trained, len(bins)), len(bins) - trained, 0.0)
        _log.info(
            "epoch %d: %.4f bits a bin, %.4f held out",
            epoch + 1,
            bits / trained,
            held / (len(bins) - trained),
        )
    direct = np.asarray(twins.direct)
    return {
        "embeddings": _whole(twins.embeddings, HIDDEN_BITS, 1023),
        "weights": _whole(twins.weights, WEIGHT_BITS, 30000),
        "bias": _whole(direct[:, 0], HIDDEN_BITS + WEIGHT_BITS, 1 << 24),
        "trust": _whole(direct[:, 1:3] + 0.5, WEIGHT_BITS, 30000),
    }
