import numpy as np
import pytest
import vector_probes as probes
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from segcodec.kernels.native.loader import link_packages
from segcodec.kernels.vector import load

SHORTS = st.sampled_from([-32768, -1, 0, 32767]) | st.integers(-32768, 32767)
VECTORS = arrays(np.int16, 16, elements=SHORTS, fill=st.nothing())


@pytest.fixture(autouse=True, scope="module")
def _compiled_together():
    link_packages(probes.__name__)


def assert_rows(probe, inputs, expected, dtype=np.int64):
    out = np.zeros((len(expected), probes.ROW), dtype)
    probe(out, *inputs)
    for number, row in enumerate(expected):
        assert_array_equal(out[number], np.pad(row, (0, probes.ROW - len(row))), f"row {number}")


def zipped(a, b):
    return np.stack([a, b], axis=1).ravel()


@given(VECTORS, VECTORS)
def test_operators_wrap_around(a, b):
    expected = [a + b, a - b, a * b, a & b, a | b, a ^ b, a << 3, a >> (b & 15), -a, 7 - a, abs(a)]
    expected += [np.minimum(a, b), np.maximum(a, b).clip(5), a.clip(-9, 300), np.where(a < b, a, 1)]
    assert_rows(probes.operators, (a, b), [*expected, np.floor((a >> 1) / 8 + 0.5)])


@given(VECTORS, VECTORS)
def test_masks_and_reductions(a, b):
    out, bits = np.zeros(10, np.int64), 1 << np.arange(16)
    probes.comparisons(out, a, b)
    masks = [mask @ bits for mask in (a < b, a <= b, a > b, a >= b, a == b, a != b)]
    assert_array_equal(out, [*masks, a.sum(dtype=np.int16), a.min(), a[5], ((a < 0) | (b < 0)) @ bits])


@given(VECTORS, VECTORS)
def test_shuffles(a, b):
    expected = [zipped(a[::2], b[::2]), zipped(a[1::2], b[1::2]), zipped(a, b), a[::2], a[1::2], a.repeat(2)]
    expected += [a[np.arange(16) ^ 4], a[b & 15], a[::2][b[::2] & 7], a[::-1], [a[0]] * 5]
    expected += [[*b, *a], a[:8], a[8:], np.append(a, b).take(probes.ZIGZAG)]
    assert_rows(probes.shuffles, (a, b), expected)


@pytest.mark.parametrize("seed", range(5))
def test_lookups_in_tables_of_every_size(seed):
    random = np.random.default_rng(seed)
    items, order = random.integers(-32768, 32768, 64, np.int16), random.integers(0, 64, 32, np.uint8)
    expected = [items.view(np.int8)[order & 7], items.view(np.int8)[order[:16]], items[order[:5].clip(0, 23)]]
    expected += [items[order], items[order[:8] & 7], items[order[:4] & 3]]
    assert_rows(probes.lookups, (items, order), expected)


@given(VECTORS)
def test_conversions(a):
    expected = [a.astype(np.int8), a.astype(np.uint8) >> 1, a.astype(int) << 8]
    assert_rows(probes.conversions, (a,), [*expected, a.view(np.int32), a.view(np.uint8), np.trunc(a / 4)])


@given(arrays(np.int16, (2, 64), elements=SHORTS))
def test_madd_at_every_width(factors):
    a, b = factors.astype(np.int32).reshape(2, 32, 2)
    sums = [(a * other).sum(axis=1, dtype=np.int32) for other in (b, b[0])]
    expected = [each[: lanes // 2] for lanes in (4, 8, 16, 32, 48, 64) for each in sums]
    assert_rows(probes.products, factors, expected, np.int32)


@given(arrays(np.int16, (2, 32), elements=SHORTS))
@example(np.full((2, 32), -32768, np.int16))
def test_rounded_products_and_averages_at_every_width(factors):
    a, b = factors.astype(int)
    results = [(a * other + 0x4000 >> 15).astype(np.int16) for other in (b, b[0], -32768)]
    results += [(a & mask) + (b & mask) + 1 >> 1 for mask in (32767, 255)]
    expected = [each[:lanes] for lanes in (3, 4, 8, 16, 32) for each in results]
    assert_rows(probes.rounded, factors, expected, np.int32)


@given(arrays(np.uint8, (32, 4)), arrays(np.int8, 4, elements=st.integers(-64, 64)))
@example(np.full((32, 4), 255, np.uint8), np.full(4, 64, np.int8))
@example(np.full((32, 4), 255, np.uint8), np.full(4, -64, np.int8))
def test_dot_products_at_every_width(words, factors):
    sums = np.arange(-16, 16, dtype=np.int32) * 100_003
    results = sums + words.astype(int) @ factors
    inputs = sums, words.view(np.int32), int(factors.view(np.int32)[0])
    assert_rows(probes.dots, inputs, [results[:lanes] for lanes in (2, 4, 8, 32)], np.int32)


@pytest.mark.parametrize("reach", [300, 70_000, 2**31])
def test_clipped_bytes_at_every_width(reach):
    parts = np.random.default_rng(0).integers(-reach, reach, (4, probes.ROW), np.int32)
    words = parts.T.clip(0, 255).astype(np.uint8).ravel().view(np.int32)
    assert_rows(probes.packed_bytes, [parts], [words[:lanes] for lanes in (2, 4, 8, 32)], np.int32)


@pytest.mark.parametrize("seed", range(3))
def test_floats_are_rounded_after_each_operation_and_summed_in_halves(seed):
    a, b = np.random.default_rng(seed).normal(0, 100, (2, 8)).astype(np.float32)
    out, numbers = np.zeros((5, 8), np.float32), np.zeros(4)
    probes.floats(out, numbers, a, b)
    assert_array_equal(
        out, [a * b + a, a / b - 0.5, np.sqrt(abs(a)), np.minimum(a, -b), np.where(a > b, a, 2)]
    )
    halves = a[:4] + a[4:]
    total = (halves[0] + halves[2]) + (halves[1] + halves[3])
    assert numbers.tolist() == [total, a.min(), np.sqrt(abs(float(a[0]))), int(a[1])]


def test_rectangles_touch_nothing_around_them():
    source = np.arange(35, dtype=np.int16).reshape(5, 7) * 9
    target, flat, expected = np.zeros((5, 7), np.int8), np.zeros(13, np.int16), np.zeros((5, 7), np.int8)
    probes.move_rectangle(target[1:, 2:], flat, source[2:, 1:], 7)
    expected[1:4, 2:6] = source[2:, 1:5].astype(np.int8)
    assert_array_equal(flat, [*source[2:, 1:5].ravel(), 0])
    assert_array_equal(target, expected)


@given(st.integers(-20, 20) | st.integers(-(2**40), 2**40), st.integers(0, 9))
def test_scalar_helpers(value, shift):
    out, exact = np.zeros(7, np.int64), value / 2**shift
    probes.scalars(out, value, shift)
    assert out[:2].tolist() == [np.floor(exact + 0.5), np.sign(exact) * np.ceil(abs(exact) - 0.5)]
    assert out[2:4].tolist() == [abs(value).bit_length(), (abs(value) + 1).bit_length() - 1]
    assert out[4:].tolist() == [*divmod(value, shift + 1), probes.SQUARES[shift % 3, value & 3]]


@pytest.mark.parametrize("count", [0, 1, 37])
def test_copying_and_clearing(count):
    target, source = np.full(50, 255, np.uint8), np.arange(1, 51, dtype=np.uint8)
    probes.copy_and_clear(target, source, count)
    assert target.tolist() == [0, *source[:count], 0] + [255] * (48 - count)


def test_records_are_shared_with_python():
    shape = probes.Shape(other=probes.Point(xy=[1, 10]), scale=-2.5)
    shape.corners[1] = probes.Point(tag=-3, xy=[4, 5])
    assert probes.swap_corners(shape) is True
    assert (shape.corners[0].tag, shape.corners[0].xy.tolist(), shape.corners[1].tag) == (-3, [4, 5], 0)
    assert shape.other.xy.tolist() == [1, -25] and shape.closed
    assert probes.swap_corners(shape) is False


def test_python_cannot_pass_the_wrong_memory_or_call_a_primitive():
    with pytest.raises(TypeError, match="expected a pointer to int64"):
        probes.scalars(np.zeros(7, np.int32), 0, 0)
    with pytest.raises(TypeError, match="expected a pointer"):
        probes.swap_corners(probes.Point())
    with pytest.raises(TypeError, match="from compiled code only"):
        load(np.zeros(4, np.int16), 4)
