"""Other tracks, chapters and tags in a stream, and its index."""

import io
import json
import re
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import pairwise
from pathlib import Path

import av
import pytest
from clips import assert_same_frames, footage_path, moving_clip
from hypothesis import given
from hypothesis import strategies as st
from streams import run_python
from tracks import EXTRAS, SOUND, apart, by_track, interleaved, some_packets

from segcodec.codec import (
    EncoderSettings,
    Extras,
    FrameReader,
    Packet,
    SegcodecError,
    StreamError,
    TimedFrame,
    VideoFormat,
    create_video,
    decode,
    encode,
    open_video,
    read_info,
)
from segcodec.codec.container import Group, Header, StreamReader, StreamWriter
from segcodec.codec.container.records import Kind
from segcodec.codec.container.values import pack_value, unpack_value
from segcodec.codec.format.tools import Tool

FORMAT = VideoFormat(16, 16, fps=Fraction(10))
FRAMES = moving_clip(FORMAT, 60)
PACKETS = some_packets(7)  # a second more than the picture
SETTINGS = EncoderSettings(lossless=True, keyint=12, threads=1)
HEADER = Header(FORMAT, Tool.CDEF, 1)


@cache
def stream(delay=0):
    file = io.BytesIO()
    info = encode(interleaved(FRAMES, FORMAT, PACKETS, delay), FORMAT, file, SETTINGS, extras=EXTRAS)
    assert (
        info == read_info(io.BytesIO(file.getvalue())) == read_info(io.BytesIO(file.getvalue()), check=False)
    )
    return file.getvalue()


class Pipe(io.BytesIO):
    def seekable(self):
        return False


class Counted(io.BytesIO):
    taken = 0

    def read(self, count=-1):
        data = super().read(count)
        self.taken += len(data)
        return data


def decoded(data, kind=io.BytesIO, **options):
    with decode(kind(data), **options) as video:
        return video.extras, *apart(video.with_packets())


def packed(parts, extras=EXTRAS, trailing=()):
    file = io.BytesIO()
    writer = StreamWriter(file, HEADER, extras)
    for group, packets in parts:
        writer.write(group, packets)
    writer.finish(trailing)
    return file.getvalue()


def places(data):
    """Each group and record of packets, with the byte after it."""
    reader = StreamReader(io.BytesIO(data))
    return [(part, reader.position) for part in reader.parts()]


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]


SHORT = packed(
    [
        (Group(True, [b"a", b"b"]), PACKETS[:2]),
        (Group(False, [b"c"]), []),
        (Group(True, [b"d"]), PACKETS[2:4]),
    ],
    replace(EXTRAS, attachments=()),
    PACKETS[4:5],
)


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
def test_everything_comes_back_in_order_of_time(kind):
    with decode(kind(stream())) as video:
        items = list(video.with_packets())
    frames, packets = apart(items)
    assert video.extras == EXTRAS and packets == PACKETS
    assert_same_frames(frames, FRAMES)
    assert list(map(type, items)) == list(map(type, interleaved(FRAMES, FORMAT, PACKETS)))


@pytest.mark.parametrize(
    ("delay", "kind"), [(0, io.BytesIO), (0, Pipe), (3, io.BytesIO), (-3, io.BytesIO), (3, Pipe)]
)
@pytest.mark.parametrize(("seek", "count"), [(0, 5), (12, 12), (23, 2), (50, None), (59, 1)])
def test_a_span_has_its_packets_in_step_however_they_were_interleaved(delay, kind, seek, count):
    extras, frames, packets = decoded(stream(delay), kind, seek=seek, frames=count)
    assert_same_frames(frames, FRAMES[seek:][:count])
    start, end = seek / FORMAT.fps, (seek + count) / FORMAT.fps if count else 99
    needed = [packet for packet in EXTRAS.needed_from(start, PACKETS) if EXTRAS.time_of(packet) < end]
    if delay:  # some more may have come before the span's ends were known
        packets = [packet for packet in packets if packet in needed]
    assert by_track(packets) == by_track(needed)
    assert all(extras.time_of(packet) == EXTRAS.time_of(packet) - start for packet in packets)


@pytest.mark.parametrize("delay", [0, 3, -3])
@pytest.mark.parametrize("start", [0, Fraction(23, 10), 5.5, 8])
def test_a_reader_gives_the_packets_from_a_time(delay, start):
    reader, needed = FrameReader(stream(delay)), EXTRAS.needed_from(start, PACKETS)
    assert by_track(reader.packets(start)) == by_track(needed)
    assert list(reader.packets(start, 1)) == [packet for packet in needed if packet.track == 1]
    assert by_track(reader.packets()) == by_track(PACKETS)


@given(
    st.lists(
        st.builds(
            Packet,
            st.sampled_from([1, 4]),
            st.integers(-(2**40), 2**40),
            st.integers(0, 2**40),
            st.binary(max_size=9),
            st.booleans(),
            st.integers(0, 999),
            st.lists(st.tuples(st.text(max_size=3), st.binary(max_size=3)), max_size=2).map(tuple),
        ),
        max_size=6,
    )
)
def test_any_packets_round_trip(packets):
    parts = [part for part, _ in places(packed([(Group(True, [b""]), packets)]))]
    assert by_track(parts[0] if packets else []) == by_track(packets)


def test_the_layout_of_the_extras_is_fixed():
    """It follows the fields of the dataclasses, so a new field must go last and have a default."""
    extras = replace(EXTRAS, attachments=(replace(EXTRAS.attachments[0], data=b"ttf"),))
    assert pack_value(Extras, extras).hex() == (
        "3f026f0205617564696f0361616302c03e010702158803656e67010764656661756c74807d046d6f6e6f140808737562"
        "7469746c650673756272697002e8070366726101057469746c6504636166e902010001060201057469746c65034f6e65"
        "0006020601010008666f6e742e74746608666f6e742f7474660374746602057469746c650d41206461791b5b324a206f"
        "7574086c6f636174696f6e122b34382e383538342b3030322e323934352f01086c616e677561676503656e67010a"
    )
    assert unpack_value(Extras, pack_value(Extras, extras)) == extras
    with pytest.raises(StreamError, match="upgrade"):
        unpack_value(Extras, b"\x80\x40")


def test_a_packet_costs_a_few_bytes():
    packets = [Packet(1, 1024 * index, 1024, bytes(370)) for index in range(470)]
    groups = [(Group(not index, [bytes(100)] * 32), packets[47 * index :][:47]) for index in range(10)]
    silent = packed([(group, []) for group, _ in groups], Extras())
    assert len(packed(groups, Extras((SOUND,)))) - len(silent) < 470 * (370 + 2.5)


def test_very_many_packets_between_two_frames_are_split_into_records():
    packets = [Packet(1, index, 1, bytes(400_000)) for index in range(5)]
    parts = [part for part, _ in places(packed([(Group(True, [b""]), []), (Group(True, [b""]), packets)]))]
    assert parts[1:] == [packets[:2], packets[2:4], packets[4:], Group(True, [b""])]


@pytest.mark.parametrize(
    ("packet", "message"),
    [(Packet(9, 0, 0, b""), "not described"), (Packet(1, 2**62, 0, b""), "out of range")],
)
def test_bad_packets_are_refused(packet, message):
    with pytest.raises(SegcodecError, match=message):
        encode([packet, FRAMES[0]], FORMAT, io.BytesIO(), SETTINGS, extras=EXTRAS)


def test_every_changed_byte_and_every_truncation_is_reported():
    for place in range(len(SHORT)):
        for check in (True, False):
            with pytest.raises(StreamError, match="cut short"):
                read_info(io.BytesIO(SHORT[:place]), check=check)
        with pytest.raises(StreamError):
            read_info(io.BytesIO(flipped(SHORT, place)))


def test_a_missing_or_repeated_record_is_reported():
    ends = [StreamReader(io.BytesIO(SHORT)).position, *(end for _, end in places(SHORT))]
    for start, end in pairwise(ends):
        for changed in (SHORT[:start] + SHORT[end:], SHORT[:end] + SHORT[start:]):
            with pytest.raises(StreamError, match="damaged"):
                read_info(io.BytesIO(changed))


def test_an_unknown_record_is_skipped_and_named(caplog):
    file = io.BytesIO()
    writer = StreamWriter(file, HEADER)
    writer.write(Group(True, [b"a"]))
    writer.write_record(max(Kind) + 1, b"from a later release")
    writer.write(Group(True, [b"b"]))
    writer.finish()
    assert read_info(io.BytesIO(file.getvalue())).key_frames == (0, 1) and "skipping records" in caplog.text


@pytest.mark.parametrize("which", [4, 5, 6, 7])
def test_damage_to_sound_spares_the_picture_and_the_reverse(which):
    (part, end), errors = places(stream())[which], []
    with pytest.raises(StreamError, match="damaged"):
        decoded(flipped(stream(), end - 9))
    _, frames, packets = decoded(flipped(stream(), end - 9), on_damage=errors.append)
    lost = range(part.first_frame, 24) if isinstance(part, Group) else ()
    assert_same_frames(frames, [frame for index, frame in enumerate(FRAMES) if index not in lost])
    assert packets == [packet for packet in PACKETS if lost or packet not in part] and len(errors) == 1


def test_damaged_extras_spare_every_frame():
    data, errors = flipped(stream(), 40), []
    with pytest.raises(StreamError, match="tracks and tags"):
        decoded(data, seek=50)
    extras, frames, packets = decoded(data, on_damage=errors.append)
    assert_same_frames(frames, FRAMES)
    assert not extras and not packets and len(errors) == 1


def test_damage_beside_a_span_is_only_warned_of(caplog):
    data = flipped(stream(), places(stream())[6][1] - 9)
    assert_same_frames(decoded(data, seek=24, frames=3)[1], FRAMES[24:27])
    assert "some sound or subtitles may have been" in caplog.text


def test_damaged_records_raise_only_our_own_errors():
    assert run_python("-m", "fuzz_records", 0, 150).split()[-1] == "survived"


def test_the_index_spares_info_and_seeking_most_of_the_file():
    format, file = VideoFormat(64, 64), io.BytesIO()
    frames = moving_clip(format, 10) * 12
    whole = encode(frames, format, file, replace(SETTINGS, keyint=4))
    data, counted = file.getvalue(), Counted(file.getvalue())
    assert read_info(counted, check=False) == whole and counted.taken < 400
    counted = Counted(data)
    with decode(counted, seek=100, frames=2) as video:
        assert_same_frames(list(video), frames[100:102])
    assert video.frame_count == 2 and counted.taken < len(data) / 20
    without = flipped(data, len(data) - 20)
    assert_same_frames(decoded(without, seek=100, frames=2)[1], frames[100:102])


def test_the_last_frame_keeps_its_duration():
    file = io.BytesIO()
    frames = [FRAMES[0], FRAMES[1], TimedFrame(FRAMES[2], Fraction(1, 2), Fraction(9, 5))]
    assert encode(frames, FORMAT, file, SETTINGS).duration == Fraction(23, 10)
    assert read_info(io.BytesIO(file.getvalue())).duration == Fraction(23, 10)
    for count, duration in ((None, Fraction(9, 5)), (2, Fraction(2, 5))):
        assert FORMAT.duration_of(decoded(file.getvalue(), frames=count)[1][-1]) == duration


def test_a_stream_is_an_input_like_any_other(segcodec):
    Path("a.sgc").write_bytes(stream())
    segcodec("encode", "a.sgc", "-o", "b.sgc", "--lossless", "--keyint", 12)
    assert Path("b.sgc").read_bytes() == stream()
    segcodec(
        "encode", "-", "-o", "c.sgc", "--lossless", "--no-audio", "--no-tags", "--seek", 5, stdin=stream()
    )
    with open_video("c.sgc") as video:
        frames, packets = apart(video.with_packets())
    assert_same_frames(frames, FRAMES[5:])
    assert [packet.data for packet in packets] == [b"long", b"stays"]
    assert not video.extras.tags and len(video.extras.chapters) == 2


def sound_of(path):
    """Each packet's time after the first picture, by its bytes. Read without segcodec."""
    with av.open(str(path)) as file:
        packets = [(p.stream.type, bytes(p), p.pts * p.time_base) for p in file.demux() if p.size]
    start = min(time for kind, _, time in packets if kind == "video")
    return {data: time - start for kind, data, time in packets if kind == "audio"}


@pytest.mark.parametrize("output", ["out.mkv", "out.mp4"])
def test_real_sound_comes_back_in_step_through_both_commands(segcodec, output):
    with open_video(footage_path("bigbuckbunny"), frames=40) as video:
        extras, format = (
            replace(video.extras, tags=(("title", "Bunny"),)),
            replace(video.format, width=32, height=32),
        )
        with create_video("in.mkv", format, extras) as writer:
            for item in video.with_packets():
                writer.write(
                    item
                    if isinstance(item, Packet)
                    else (item[0][:32, :32], item[1][:16, :16], item[2][:16, :16])
                )
    original = sound_of("in.mkv")
    segcodec("encode", "in.mkv", "-o", "whole.sgc", "--lossless", "--keyint", 9)
    segcodec("decode", "whole.sgc", "-o", output)
    assert list(sound_of(output)) == list(original)
    segcodec("encode", "in.mkv", "-o", "part.sgc", "--lossless", "--keyint", 9, "--seek", 5)
    segcodec("decode", "part.sgc", "-o", output, "--seek", 10, "--frames", 20, "-y")
    part, start = sound_of(output), 15 / format.fps
    assert all(abs(time + start - original[data]) <= 0.001 for data, time in part.items())
    assert {data for data, time in original.items() if 0 <= time - start < 19.5 / format.fps} <= set(part)
    with av.open(output) as file:
        assert file.metadata["title"] == "Bunny"
    segcodec("decode", "part.sgc", "-o", output, "--no-audio", "--no-tags", "-y")
    with av.open(output) as file:
        assert not file.streams.audio and "title" not in file.metadata


def test_resuming_gives_the_same_bytes(tmp_path):
    items = interleaved(FRAMES, FORMAT, PACKETS)
    with pytest.raises(SegcodecError, match="planes"):
        encode([*items[:200], ()], FORMAT, tmp_path / "a.sgc", SETTINGS, extras=EXTRAS)
    coded = []
    encode(items, FORMAT, tmp_path / "a.sgc", SETTINGS, extras=EXTRAS, resume=True, on_frame=coded.append)
    assert (tmp_path / "a.sgc").read_bytes() == stream() and len(coded) < 40


def test_info_lists_the_extras_as_plain_text(segcodec):
    text = segcodec("info", "-", stdin=stream()).stdout
    for row in (
        r"audio 1 +aac, eng, 8000 Hz, mono, default, [\d,]+ bytes in 219 packets",
        r"subtitle 4 +subrip, fra, title: caf\\udce9",
        r"chapter +0.000 to 1.500 s, One",
        r"attachment +font.ttf, font/ttf, 256 bytes",
        r"tag +title: A day\\x1b\[2J out",
    ):
        assert re.search(row, text)
    record = json.loads(segcodec("info", "-", "--json", stdin=stream()).stdout)
    assert record["tags"] == dict(EXTRAS.tags) and record["tracks"][1]["packets"] == 3
