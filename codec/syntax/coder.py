"""The binary arithmetic coder, and the binarisations built on it.

Every function takes the value to code and returns the value coded. When reading, the value given is
ignored, so one description of the syntax serves to write, to read and to count.
"""

import enum
import mmap

import numpy as np

from segcodec.codec.syntax.contexts import CONTEXTS
from segcodec.codec.syntax.model import (
    ONE,
    PRECISION,
    Model,
    hidden_layer,
    learn,
    mixed_probability,
    plain_probability,
    update_counters,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, U8, Record, embed, table
from segcodec.kernels.vector import bit_length, log2

TOP = 1 << 32
MAX_GOLOMB_BITS = 16
_COSTS = table(-np.log2((np.arange(512) + 0.5) / 512).round(4), np.float32)


class Role(enum.IntEnum):
    COUNT = 0  # adds to `bits` what the bins cost when `refresh_costs` was last called
    ADAPT = 1  # only moves the counters
    WEIGH = 2  # adds to `bits` what the bins cost by the mixer, which is slower; adapts nothing
    WRITE = 3
    READ = 4


class Coder(Record):
    role: int
    bits: float  # counted so far; when reading, read up to the last block
    costs: F32 = embed(CONTEXTS, 2)
    model: Model = embed()
    data: U8
    size: int  # of `data`. Reading beyond it gives zeros; writing beyond it is dropped
    position: int
    low: int  # writing: the interval's start. Reading: the code's distance from that
    span: int


def new_writer(capacity: int) -> Coder:
    data = np.frombuffer(mmap.mmap(-1, capacity), np.uint8)  # so that only what is written takes memory
    return Coder(role=Role.WRITE, data=data, size=capacity, span=TOP - 1)


def finish_writing(coder: Coder) -> bytes:
    """The shortest payload that, followed by zeros, lies in the final interval."""
    _flush(coder)
    if coder.position > coder.size:
        raise OverflowError("a frame outgrew its buffer")
    return coder.data[: coder.position].tobytes().rstrip(b"\0")


def new_reader(payload: bytes) -> Coder:
    low = int.from_bytes(payload[:4].ljust(4, b"\0"))
    data = np.frombuffer(payload, np.uint8)
    return Coder(
        role=Role.READ, data=data, size=len(payload), position=4, low=min(low, TOP - 2), span=TOP - 1
    )


@inline
def bits_read(coder: Coder) -> int:
    return 8 * coder.position - bit_length(coder.span)


@inline
def _emit_byte(coder: Coder) -> None:
    if coder.position < coder.size:
        coder.data[coder.position] = coder.low >> 24
    coder.position += 1
    coder.low = (coder.low << 8) & (TOP - 1)


@inline
def _raise_low(coder: Coder, amount: int) -> None:
    coder.low += amount
    if coder.low >= TOP:
        coder.low -= TOP
        for index in range(min(coder.position, coder.size) - 1, -1, -1):
            coder.data[index] += 1
            if coder.data[index]:
                break


@unit
def _flush(coder: Coder) -> None:
    to_next_word = -coder.low & (TOP - 1)
    _raise_low(coder, to_next_word if to_next_word < coder.span else to_next_word & 0xFFFFFF)
    _emit_byte(coder)


@inline
def code_interval(coder: Coder, chance_of_one: int, value: int) -> int:
    share = (coder.span * chance_of_one) >> PRECISION  # ones take the top of the interval
    bound = coder.span - share
    if coder.role == Role.READ:
        value = int(coder.low >= bound)
        coder.low -= bound * value
    else:
        _raise_low(coder, bound * value)
    coder.span = share if value else bound
    while coder.span < 1 << 24:
        coder.span <<= 8
        if coder.role == Role.READ:
            coder.low = coder.low << 8 | (coder.data[coder.position] if coder.position < coder.size else 0)
            coder.position += 1
        else:
            _emit_byte(coder)
    return value


@unit
def _code_adaptive(coder: Coder, context: int, value: int) -> int:
    model = coder.model
    if coder.role >= Role.WEIGH:
        hidden = hidden_layer(model)
        chance = (
            mixed_probability(model, context, hidden)
            if model.mixing
            else plain_probability(model.state, context)
        )
        if coder.role == Role.WEIGH:
            coder.bits += _COSTS[(chance if value else ONE - chance) >> (PRECISION - 9)]
            return value
        value = code_interval(coder, chance, value)
        if model.mixing:
            learn(model, context, hidden, chance, value)
    update_counters(coder.model.state, context, value)
    return value


@inline
def code_bin(coder: Coder, context: int, value: int) -> int:
    """A 0 or a 1, with an adaptive probability."""
    if coder.role == Role.COUNT:
        coder.bits += coder.costs[context][value]
        return value
    return _code_adaptive(coder, context, value)


@unit
def code_bits(coder: Coder, count: int, value: int) -> int:
    """A number of `count` bits, all equally likely."""
    if coder.role < Role.WRITE:
        coder.bits += count
        return value
    result = 0
    for shift in range(count - 1, -1, -1):
        result = result << 1 | code_interval(coder, ONE >> 1, value >> shift & 1)
    return result


@unit
def code_rare_flag(coder: Coder, value: bool) -> bool:
    """For headers, which are only written and read. It is set one time in 16."""
    return code_interval(coder, ONE >> 4, int(value)) != 0


@unit
def code_unary(coder: Coder, context: int, contexts: int, limit: int, value: int) -> int:
    """0 to `limit`, as a run of ones. Bins past the first `contexts` share the last context."""
    count = 0
    while count < limit and code_bin(coder, context + min(count, contexts - 1), value > count):
        count += 1
    return count


@unit
def code_tree(coder: Coder, context: int, bits: int, value: int) -> int:
    """A number of `bits` bits, each conditioned on those before it: 2**bits - 1 contexts."""
    node = 1
    for shift in range(bits - 1, -1, -1):
        node = node << 1 | code_bin(coder, context + node - 1, value >> shift & 1)
    return node - (1 << bits)


@unit
def code_uniform(coder: Coder, count: int, value: int) -> int:
    """One of `count` equally likely numbers."""
    bits = log2(count)
    short = (2 << bits) - count  # so many values need no extra bit
    head = code_bits(coder, bits, value if value < short else (value + short) >> 1)
    return head if head < short else (head << 1 | code_bits(coder, 1, (value + short) & 1)) - short


@unit
def code_golomb(coder: Coder, context: int, contexts: int, order: int, value: int) -> int:
    """An exponential Golomb code, whose prefix is adaptive unless `contexts` is 0."""
    length = bit_length((value >> order) + 1) - 1
    if contexts:
        length = code_unary(coder, context, contexts, MAX_GOLOMB_BITS, length)
    else:
        run = 0
        while run < MAX_GOLOMB_BITS and code_bits(coder, 1, length > run):
            run += 1
        length = run
    first = ((1 << length) - 1) << order
    return first + code_bits(coder, length + order, value - first)


@unit
def code_signed(coder: Coder, context: int, contexts: int, order: int, value: int) -> int:
    """A Golomb-coded magnitude, and a sign unless it is zero."""
    size = code_golomb(coder, context, contexts, order, abs(value))
    return -size if size and code_bits(coder, 1, value < 0) else size


@unit
def refresh_costs(coder: Coder) -> None:
    """Prices each context's bins from its counters, for the COUNT role."""
    for context in range(CONTEXTS):
        chance = plain_probability(coder.model.state, context) >> (PRECISION - 9)
        coder.costs[context][0] = _COSTS[511 - chance]
        coder.costs[context][1] = _COSTS[chance]
