"""The arithmetic coder and its binarisations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segcodec.codec.format.tables import Tables
from segcodec.codec.syntax.coder import (
    MAX_GOLOMB_BITS,
    Coder,
    Role,
    code_bits,
    code_golomb,
    code_signed,
    code_tree,
    code_unary,
    code_uniform,
    finish_writing,
    new_reader,
    new_writer,
    refresh_costs,
)
from segcodec.codec.syntax.contexts import CONTEXTS
from segcodec.codec.syntax.model import ONE
from segcodec.codec.syntax.trained import trained_model

LARGEST = (1 << MAX_GOLOMB_BITS) - 1


@st.composite
def symbols(draw):
    """A function, its parameters, and a value that they allow."""
    context, contexts = draw(st.integers(0, CONTEXTS - 32)), draw(st.integers(1, 8))
    bits, limit, order = draw(st.integers(0, 32)), draw(st.integers(0, 70)), draw(st.integers(0, 13))
    golomb = (context, contexts * draw(st.booleans()), order)
    function, parameters, lowest, highest = draw(
        st.sampled_from(
            [
                (code_bits, (bits,), 0, (1 << bits) - 1),
                (code_unary, (context, contexts, limit), 0, limit),
                (code_tree, (context, bits % 6), 0, (1 << bits % 6) - 1),
                (code_uniform, (limit + 1,), 0, limit),
                (code_golomb, golomb, 0, LARGEST),
                (code_signed, golomb, -LARGEST, LARGEST),
            ]
        )
    )
    return function, parameters, draw(st.sampled_from([lowest, highest]) | st.integers(lowest, highest))


def prepared(coder, mixing=False):
    coder.model.state.counters = ONE // 2
    coder.model.mixer, coder.model.mixing = trained_model(Tables()).mixer, mixing
    return coder


def written(message, mixing=False):
    coder = prepared(new_writer(1 << 16), mixing)
    for function, parameters, value in message:
        assert function(coder, *parameters, value) == value
    return finish_writing(coder)


def read_back(payload, message, mixing=False):
    coder = prepared(new_reader(payload), mixing)
    return [(function, parameters, function(coder, *parameters, 0)) for function, parameters, _ in message]


def bins(values):
    return [(code_tree, (0, 1), int(value)) for value in values]


def plain_bytes(values):
    return [(code_bits, (8,), value) for value in values]


@given(st.lists(symbols(), max_size=60), st.booleans())
def test_what_is_written_is_read(message, mixing):
    payload = written(message, mixing)
    assert read_back(payload, message, mixing) == message
    assert read_back(payload + bytes(9), message, mixing) == message


@given(st.lists(symbols(), min_size=1, max_size=30), st.binary(max_size=40), st.booleans())
def test_any_payload_reads_as_symbols_that_can_be_written(template, payload, mixing):
    message = read_back(payload, template, mixing)
    assert read_back(written(message, mixing), message, mixing) == message


@pytest.mark.parametrize("run", [1, 2, 5, 40])
@pytest.mark.parametrize(("boundary", "fill"), [(b"\x41", b"\0"), (b"\x40", b"\xff")])
def test_carries_cross_long_runs(boundary, fill, run):
    """The writer nears a code just above a round number from below, so it first emits a run of 0xFF."""
    payload = b"\x17" + boundary + fill * run + b"\x5a\xa5"
    message = read_back(payload, (bins([0] * 3) + plain_bytes([0])) * (run + 8))
    assert written(message).startswith(payload[:-1])


def test_nothing_and_zeros_take_no_bytes():
    zeros = bins([0] * 50) + plain_bytes([0] * 20)
    assert written([]) == written(zeros) == b""
    assert read_back(b"", zeros) == zeros


@given(st.binary(max_size=50))
def test_plain_bits_cost_their_number(data):
    assert len(written(plain_bytes(data))) <= len(data) + 1


@pytest.mark.parametrize("mixing", [False, True])
@pytest.mark.parametrize("value", [0, 1])
def test_a_surprise_after_a_long_run_is_still_coded(value, mixing):
    message = bins([value] * 3000 + [1 - value, value, 1 - value])
    payload = written(message, mixing)
    assert read_back(payload, message, mixing) == message and len(payload) < 30


@pytest.mark.parametrize("chance", [0.05, 0.3, 0.5, 0.9])
def test_bins_cost_about_their_entropy_and_about_what_counting_says(chance):
    values = np.random.default_rng(0).random(5000) < chance
    ones = values.mean()
    entropy = -len(values) * (ones * np.log2(ones) + (1 - ones) * np.log2(1 - ones))
    assert 8 * len(written(bins(values))) == pytest.approx(entropy, rel=0.08)
    counter = prepared(Coder(role=Role.COUNT))
    counter.model.state.counters = round(ones * ONE)
    refresh_costs(counter)
    for function, parameters, value in bins(values):
        function(counter, *parameters, value)
    assert counter.bits == pytest.approx(entropy, rel=0.01)


def test_a_full_buffer_is_an_error_and_is_not_overrun():
    coder, memory = new_writer(4), np.zeros(64, np.uint8)
    coder.data = memory
    for _ in range(20):
        code_bits(coder, 8, 0xAB)
    with pytest.raises(OverflowError):
        finish_writing(coder)
    assert not memory[4:].any()
