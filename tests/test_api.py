import io
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from clips import assert_same_frames, luma_psnr, moving_clip, real_clip, with_all_metadata

from segcodec.codec import (
    EncoderSettings,
    SegcodecError,
    StreamError,
    TimedFrame,
    VideoFormat,
    decode,
    encode,
    read_info,
)
from segcodec.codec.container import StreamReader, StreamWriter
from segcodec.codec.format.tools import Tool

SMALL = VideoFormat(24, 16)
FAST = EncoderSettings(preset="fast")


def encoded(frames, format=SMALL, **settings):
    stream, recon = io.BytesIO(), []
    info = encode(frames, format, stream, replace(FAST, **settings), on_recon=recon.append)
    assert info == read_info(io.BytesIO(stream.getvalue()))
    return stream.getvalue(), recon


def decoded(data, **options):
    with decode(io.BytesIO(data), **options) as video:
        return list(video)


@cache
def chunks():
    """A stream of several closed chunks, its frames, and its key groups."""
    data, recon = encoded(moving_clip(SMALL, 100), keyint=32, disable={"opengop"})
    keys = [group for group in StreamReader(io.BytesIO(data)) if group.key]
    assert len(keys) >= 3
    return data, recon, keys


def rewritten(data, change=lambda group: group, **header):
    """The stream with changes that its checksums agree with."""
    reader, file = StreamReader(io.BytesIO(data)), io.BytesIO()
    writer = StreamWriter(file, replace(reader.header, **header))
    for group in reader:
        writer.write(change(group))
    writer.finish()
    return file.getvalue()


def test_real_footage_is_compressed_and_comes_back(tmp_path):
    format, frames = real_clip(5, VideoFormat(64, 48))
    stats = []
    info = encode(iter(frames), format, tmp_path / "a.sgc", FAST, on_frame=stats.append)
    assert info.size == (tmp_path / "a.sgc").stat().st_size < 5 * format.frame_bytes / 8
    assert sorted(frame.index for frame in stats) == list(range(5))
    with decode(tmp_path / "a.sgc") as video:
        assert video.format == format and luma_psnr(list(video), frames, format) > 28


@pytest.mark.parametrize("count", [1, 2, 33, 34])
@pytest.mark.parametrize("gop", ["random-access", "low-delay", "intra"])
def test_decoding_gives_the_reconstruction(gop, count):
    data, recon = encoded(moving_clip(SMALL, count), gop=gop)
    assert len(recon) == count
    assert_same_frames(decoded(data), recon)


@pytest.mark.parametrize(
    "format",
    [VideoFormat(1, 1), VideoFormat(21, 9, "422", 10), with_all_metadata(VideoFormat(7, 18, "400", 12))],
)
def test_the_format_comes_back(format):
    data, recon = encoded(moving_clip(format, 2), format)
    with decode(io.BytesIO(data)) as video:
        assert video.format == format
        assert_same_frames(list(video), recon)
    format.check_frame(recon[0], 0)


def test_timestamps_come_back_and_cost_nothing_at_a_constant_rate():
    frames = moving_clip(SMALL, 4)
    assert (
        encoded([TimedFrame(frame, Fraction(index, 30)) for index, frame in enumerate(frames)])[0]
        == encoded(frames)[0]
    )
    times = [Fraction(0), Fraction(1, 30), Fraction(1, 2), Fraction(2, 3)]
    data, _ = encoded(map(TimedFrame, frames, times))
    assert [SMALL.time_of(frame, index) for index, frame in enumerate(decoded(data))] == times
    assert decoded(data, seek=2)[1].time == Fraction(1, 6)


def test_the_caller_may_reuse_its_arrays():
    frames = moving_clip(SMALL, 4)

    def reusing():
        planes = tuple(map(np.empty_like, frames[0]))
        for frame in frames:
            for plane, samples in zip(planes, frame, strict=True):
                plane[:] = samples
            yield planes

    assert encoded(reusing())[0] == encoded(frames)[0]


@pytest.mark.parametrize(("seek", "count"), [(0, 1), (31, 3), (40, None), (99, 5)])
def test_seeking(seek, count):
    data, recon, _ = chunks()
    assert_same_frames(decoded(data, seek=seek, frames=count), recon[seek:][:count])


def test_seeking_decodes_only_the_chunks_it_needs():
    data, recon, keys = chunks()
    start, stop = keys[1].first_frame, keys[2].first_frame
    data = rewritten(
        data, lambda group: group if start <= group.first_frame < stop else replace(group, picture_crc=0)
    )
    assert_same_frames(decoded(data, seek=start, frames=stop - start), recon[start:stop])


def test_seeking_is_blind_to_damage_in_other_chunks():
    data, recon, keys = chunks()
    start, stop = keys[1].first_frame, keys[2].first_frame
    for place in (
        *range(keys[0].offset, keys[1].offset, 37),
        keys[1].offset - 1,
        keys[2].offset,
        len(data) - 1,
    ):
        damaged = data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]
        assert_same_frames(decoded(damaged, seek=start + 1, frames=stop - start - 1), recon[start + 1 : stop])
    with pytest.raises(StreamError, match=f"frame {start}, at byte"):
        decoded(data[: keys[1].offset + 9] + data[keys[1].offset + 10 :], seek=start + 1)


def test_a_sink_that_takes_a_few_bytes_at_a_time_gets_them_all():
    class Sink(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    frames, sink = moving_clip(SMALL, 2), Sink()
    encode(frames, SMALL, sink, FAST)
    assert sink.getvalue() == encoded(frames)[0]


def test_a_stream_cannot_take_the_name_of_another_kind_of_file(tmp_path):
    with pytest.raises(SegcodecError, match=r"name it a\.sgc"):
        encode(moving_clip(SMALL, 1), SMALL, tmp_path / "a.mkv", FAST)


@pytest.mark.parametrize("kind", ["byte", "picture", "payload"])
def test_damage_is_placed_and_salvage_keeps_the_other_chunks(kind):
    data, recon, keys = chunks()
    bad, start, stop = keys[1], keys[1].first_frame, keys[2].first_frame
    if kind == "byte":
        data = data[: bad.offset + 9] + bytes([data[bad.offset + 9] ^ 1]) + data[bad.offset + 10 :]
    else:
        fields = {"picture_crc": 0} if kind == "picture" else {"payloads": [b"\xff" * 9] * len(bad.payloads)}
        data = rewritten(
            data, lambda group: replace(group, **fields) if group.offset == bad.offset else group
        )
    frames, errors = [], []
    with (
        pytest.raises(StreamError, match=f"frames? {start}.* at byte {bad.offset}:"),
        decode(io.BytesIO(data)) as video,
    ):
        frames.extend(video)
    assert_same_frames(frames, recon[:start])
    frames = decoded(data, on_damage=errors.append)
    assert_same_frames(frames, recon[:start] + recon[stop:])
    assert len(errors) == 1 and frames[start].time == stop / SMALL.fps


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"tables": 987654}, "table set 987654"),
        ({"networks": (987,), "tools": Tool.SEDA}, "network 987"),
        ({"networks": (1, 2)}, "tools and networks"),
        ({"networks": (1, 2, 1), "tools": Tool.SEDA}, "tools and networks"),
    ],
)
def test_unknown_weights_are_refused(header, message):
    with pytest.raises(StreamError, match=f"{message}, which this release cannot read"):
        decoded(rewritten(chunks()[0], **header))


Y, U, V = moving_clip(replace(SMALL, depth=10), 1)[0]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "no frames"),
        ([(Y,)], "has 1 planes"),
        ([(Y, U, V.tolist())], "not a NumPy array"),
        ([(Y, U, V), (Y, U, Y)], r"plane V of frame 1 is uint16 \(16, 24\)"),
        ([(Y.astype(float), U, V)], "is float64"),
        ([(Y, U + 1024, V)], "above the 10-bit maximum"),
        ([TimedFrame((Y, U, V), 1)] * 2, "times must rise"),
    ],
)
def test_bad_frames_are_refused_and_leave_no_file(tmp_path, frames, message):
    with pytest.raises(SegcodecError, match=message):
        encode(frames, replace(SMALL, depth=10), tmp_path / "a.sgc", FAST)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "fields",
    [
        {"qp": 52},
        {"qp": "27"},
        {"qp": float("nan")},
        {"preset": "quick"},
        {"gop": "open"},
        {"keyint": -1},
        {"prefilter": 16},
        {"disable": {"magic"}},
        {"threads": 0},
    ],
    ids=str,
)
def test_bad_settings_are_refused(fields):
    with pytest.raises(SegcodecError, match=r"must be|unknown tool"):
        EncoderSettings(**fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"width": 0},
        {"height": 16385},
        {"width": 1.5},
        {"chroma": "411"},
        {"depth": 16},
        {"fps": 0},
        {"rotation": 45},
    ],
    ids=str,
)
def test_bad_formats_are_refused(fields):
    with pytest.raises(SegcodecError, match="must be"):
        replace(SMALL, **fields)
