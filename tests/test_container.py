import io
import re
import zlib
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import pytest
from clips import noise_clip, raw_bytes, with_all_metadata
from hypothesis import given
from hypothesis import strategies as st

from segcodec.codec import StreamError, VideoFormat, read_info
from segcodec.codec.container import Group, Header, StreamReader, StreamWriter, picture_crc
from segcodec.codec.container.header import pack_header
from segcodec.codec.container.records import CHUNK_MARKER
from segcodec.codec.container.wire import varints
from segcodec.codec.format.tools import Tool

HEADER = Header(VideoFormat(416, 240, fps=Fraction(50)), Tool.DEBLOCK | Tool.CDEF, 1)
GROUPS = [
    Group(True, [b"first", b"", CHUNK_MARKER + b"\x05\x01"], 1),
    Group(False, [b"second"], 2, [Fraction(7, 100)]),
    Group(True, [b"third" * 30, b"\0"], 3),
    Group(False, [b"fourth"], 4),
    Group(True, [b"fifth"], 0xFFFFFFFF),
]


def pack(groups=GROUPS, header=HEADER):
    file = io.BytesIO()
    writer = StreamWriter(file, header)
    for group in groups:
        writer.write(group)
    writer.finish()
    assert writer.size == file.tell()
    return file.getvalue()


def unpack(data):
    return list(StreamReader(io.BytesIO(data)))


def salvage(data):
    reader, groups = StreamReader(io.BytesIO(data)), []
    while True:
        try:
            groups.extend(reader)
            return groups
        except StreamError:
            reader.resync()


def sealed(body, version=1):
    data = b"SGC" + varints(version, len(body)) + body
    return data + zlib.crc32(data).to_bytes(4, "little")


@given(
    st.lists(st.tuples(st.booleans(), st.lists(st.binary(max_size=200), min_size=1, max_size=64)), max_size=5)
)
def test_groups_round_trip(contents):
    groups = [Group(key or not index, payloads, index) for index, (key, payloads) in enumerate(contents)]
    assert unpack(pack(groups)) == groups


@pytest.mark.parametrize("chroma", ["400", "420", "422", "444"])
@pytest.mark.parametrize("depth", range(8, 13))
def test_header_round_trips(chroma, depth):
    header = Header(with_all_metadata(VideoFormat(16384, 1, chroma, depth)), Tool.CDEF, 2**40, (3, 700))
    assert StreamReader(io.BytesIO(pack([], header))).header == header


@pytest.mark.parametrize("version", [1, 2])
def test_header_keeps_its_version(version):
    assert StreamReader(io.BytesIO(pack([], replace(HEADER, version=version)))).header.version == version


def test_overhead_is_small():
    assert len(pack_header(HEADER)) == 19
    assert len(pack([Group(True, [bytes(10)] * 33)])) - 330 == 19 + (1 + 33 + 8) + 2


def test_times_from_floats_are_rounded_to_nanoseconds():
    (group,) = unpack(pack([Group(True, [b"", b""], times=[Fraction(0.1), Fraction(1e3 / 3)])]))
    assert group.times == [Fraction(1, 10), Fraction(333_333_333_333, 10**9)]


def test_picture_crc_is_that_of_the_raw_file():
    frames = noise_clip(VideoFormat(5, 3, depth=10), 2)
    assert picture_crc(frames) == zlib.crc32(raw_bytes(frames))


def test_info_counts_without_decoding():
    info = read_info(io.BytesIO(pack()))
    assert (info.frames, info.key_frames, info.size) == (8, (0, 4, 7), len(pack()))
    assert info.variable_rate and info.duration == Fraction(8, 50)


def test_every_truncation_is_reported_with_its_place():
    data = pack()
    for length in range(len(data)):
        with pytest.raises(StreamError, match=f"cut short at byte {length}$"):
            unpack(data[:length])


def test_every_changed_byte_is_reported_at_its_record():
    data = pack()
    starts = [0, *(group.offset for group in unpack(data)), len(data) - 2]
    for place, old in enumerate(data):
        for new in {0, 0x7F, 0xFF, *(old ^ 1 << bit for bit in range(8))} - {old}:
            with pytest.raises(StreamError) as caught:
                unpack(data[:place] + bytes([new]) + data[place + 1 :])
            reported = int(re.search(r"bytes? (\d+)", str(caught.value))[1])
            assert reported == max(start for start in starts if start <= place)


def test_missing_repeated_and_trailing_records_are_reported():
    data = pack()
    starts = [*(group.offset for group in unpack(data)), len(data) - 2]
    for start, end in pairwise(starts):
        for changed in (data[:start] + data[end:], data[:end] + data[start:]):
            with pytest.raises(StreamError, match="damaged"):
                unpack(changed)
    with pytest.raises(StreamError, match="after the end marker"):
        unpack(data + data)


def test_resync_loses_only_the_rest_of_the_damaged_chunk():
    data = pack()
    starts = [*(group.offset for group in unpack(data)), len(data) - 2, len(data)]
    for index, resume in enumerate([2, 2, 4, 4, 5, 5]):
        for place in range(starts[index], starts[index + 1]):
            changed = data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]
            assert salvage(changed) == GROUPS[:index] + GROUPS[resume:]
    assert salvage(data[: starts[1]] + data[starts[2] :]) == GROUPS[:1] + GROUPS[2:]


@pytest.mark.parametrize("gap", range(65530, 65538))
def test_resync_finds_a_marker_across_read_blocks(gap):
    data = pack()
    start = unpack(data)[2].offset
    assert salvage(data[:start] + b"\xff" * gap + data[start:]) == GROUPS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pack_header(replace(HEADER, version=3)), "format version 3, which this release cannot read"),
        (pack_header(replace(HEADER, tools=Tool(1 << 30))), "tool flags 0x40000000"),
        (sealed(varints(16, 16, 1, 30, 1, 0, 1, 1 << 20)), "header fields"),
        (sealed(varints(16, 16, 99, 30, 1, 0, 1, 0)), "value of 99"),
        (sealed(varints(16, 16, 1, 30, 0, 0, 1, 0)), "divides by zero"),
        (sealed(varints(16385, 16, 1, 30, 1, 0, 1, 0)), "16384"),
        (sealed(varints(16384, 16384, 1, 30, 1, 0, 1, 0)), "area"),
        (pack_header(HEADER) + varints(1, 2**60), "cannot take"),
        (b"YUV4MPEG2 W16", "not a segcodec stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, message):
    with pytest.raises(StreamError, match=message):
        unpack(data)


@given(st.lists(st.integers(0, 20) | st.integers(0, 2**70), max_size=30), st.binary(max_size=40))
def test_arbitrary_fields_with_a_good_checksum_raise_only_stream_errors(fields, rest):
    for body in (varints(*fields), varints(16, 16, 1, 30, 1, 0, 1, *fields)):
        with pytest.raises(StreamError):
            unpack(sealed(body) + rest + b"\xff")


def test_writer_refuses_groups_that_no_reader_accepts():
    for group in (Group(False, [b""]), Group(True, []), Group(True, [b""] * 65)):
        with pytest.raises(ValueError, match="1 to 64"):
            pack([group])
