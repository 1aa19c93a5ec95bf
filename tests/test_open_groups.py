"""Groups that refer to the key frame after them."""

import io
from dataclasses import replace
from fractions import Fraction
from functools import cache

import pytest
from clips import assert_same_frames, luma_psnr, moving_clip, real_clip
from streams import decoded, encoded, size_of
from tracks import EXTRAS, apart, by_track, interleaved, some_packets

from segcodec.codec import (
    EncoderSettings,
    FrameReader,
    StreamError,
    TimedFrame,
    VideoFormat,
    decode,
    encode,
)
from segcodec.codec.container import StreamReader, StreamWriter
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder.lookahead.grouping import read_runs
from segcodec.codec.encoder.sequence import stream_header
from segcodec.codec.scheduler import Scheduler

FORMAT = VideoFormat(64, 48)
FRAMES = real_clip(25, FORMAT)[1]
SETTINGS = EncoderSettings(preset="fast", keyint=8)
PACKETS = some_packets(0.8)


@cache
def stream(has_tracks=False):
    """Its bytes, its frames, and its groups by their first frames: 0, 8, 9, 16, 17 and 24."""
    file, recon = io.BytesIO(), []
    items, extras = (interleaved(FRAMES, FORMAT, PACKETS), EXTRAS) if has_tracks else (FRAMES, None)
    assert encode(items, FORMAT, file, SETTINGS, extras=extras, on_recon=recon.append).key_frames == (
        0,
        8,
        16,
        24,
    )
    return (
        file.getvalue(),
        recon,
        {each.first_frame: each for each in StreamReader(io.BytesIO(file.getvalue()))},
    )


def shown(data, **options):
    with decode(io.BytesIO(data), **options) as video:
        return list(video)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def layout(frames, format=FORMAT, **fields):
    """The frames in each run, negative if it is open."""
    settings = EncoderSettings(**fields)
    runs = read_runs(frames, stream_header(format, settings), settings, Scheduler(1))
    return [-len(run.sources) if run.far_key else len(run.sources) for run in runs]


@pytest.mark.parametrize(
    ("fields", "runs"),
    [
        ({}, [33, 32, 32, 32, -32, 9]),
        ({"disable": {"opengop"}}, [33, 32, 32, 32, 32, 9]),
        ({"keyint": 64}, [33, -32, 32, -32, 32, 9]),
        ({"keyint": 65}, [33, 16, -17, 32, 16, -17, 32, 7]),
        ({"keyint": 85}, [33, 32, -21, 32, 32, 20]),
        ({"keyint": 1}, [1] * 170),
        ({"keyint": 0}, [33, 32, 32, 32, 32, 9]),
    ],
    ids=str,
)
def test_the_groups_before_a_key_frame(fields, runs):
    assert layout(FRAMES[:1] * 170, replace(FORMAT, fps=Fraction(30)), **fields) == runs


@pytest.mark.parametrize(("keyint", "runs"), [(6, [6, 6]), (5, [-6, -6]), (4, [-5, 1, -5, 1])])
def test_nothing_refers_across_a_cut(keyint, runs):
    assert layout(FRAMES[:6] + moving_clip(FORMAT, 6), keyint=keyint) == runs


def test_they_give_better_pictures_for_the_bits():
    (_, groups, recon), (_, closed, theirs) = (
        encoded(FRAMES, FORMAT, keyint=8, disable=off) for off in ((), {"opengop"})
    )
    assert not any(group.is_open for group in closed)
    assert size_of(groups) < 1.05 * size_of(closed)
    assert luma_psnr(recon, FRAMES, FORMAT) > luma_psnr(theirs, FRAMES, FORMAT) + 0.6


@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_decoding_can_start_at_any_key_frame_on_any_threads(preset):
    header, groups, recon = encoded(FRAMES, FORMAT, keyint=7, preset=preset)
    assert [group.is_open for group in groups] == [True, False] * 3 + [False]
    assert encoded(FRAMES, FORMAT, keyint=7, preset=preset, threads=3)[1] == groups
    for number, frame in ((0, 0), (1, 7), (3, 14), (5, 21)):
        assert_same_frames(decoded(header, groups[number:], 1 + number), recon[frame:])


def test_any_span_and_any_frame_can_be_read():
    data, recon, _ = stream()
    reader = FrameReader(data)
    for index in reversed(range(len(recon))):
        assert_same_frames(shown(data, seek=index, frames=2), recon[index : index + 2])
        assert_same_frames([reader[index]], [recon[index]])
    assert_same_frames(reader[5:20:3], recon[5:20:3])


def test_a_leading_frame_needs_only_those_above_it():
    data, _, groups = stream()
    results = Decoder(StreamReader(io.BytesIO(data)).header, 1).groups(list(groups.values())[1:4], {15})
    frames = [frame for _, some in results for frame in some]
    assert [index for index, frame in enumerate(frames, 8) if frame is not None] == [8, 12, 14, 15, 16]


def test_times_stay_with_their_frames():
    times, file = [Fraction(index * (index + 1), 100) for index in range(len(FRAMES))], io.BytesIO()
    encode(map(TimedFrame, FRAMES, times), FORMAT, file, SETTINGS)
    reader = FrameReader(file.getvalue())
    assert [frame.time for frame in reader] == list(map(reader.time_of, range(len(reader)))) == times


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("group", "lost"), [(9, range(9, 16)), (16, range(9, 24)), (24, range(17, 25))])
def test_damage_costs_only_what_refers_to_it(group, lost, threads):
    data, recon, groups = stream()
    data, frames, errors = flipped(data, groups[group].offset + 12), [], []
    with pytest.raises(StreamError, match=f"frame {group}, at byte"), decode(io.BytesIO(data)) as video:
        frames.extend(video)
    assert_same_frames(frames, recon[: lost.start])
    frames = shown(data, on_damage=errors.append, threads=threads)
    assert_same_frames(frames, recon[: lost.start] + recon[lost.stop :])
    assert len(errors) == 1
    assert_same_frames(shown(data, frames=lost.start), recon[: lost.start])
    with pytest.raises(StreamError, match=f"frame {group}, at byte"):
        shown(data, seek=lost.start, frames=1)


def test_a_stream_that_is_cut_before_a_key_frame_says_so():
    (data, recon, groups), errors = stream(), []
    assert_same_frames(shown(data[: groups[16].offset], on_damage=errors.append), recon[:9])
    assert len(errors) == 1 and "cut short" in str(errors[0])


def test_wrong_leading_pictures_cost_no_others():
    (data, recon, groups), errors = stream(), []
    groups = groups | {9: replace(groups[9], picture_crc=0)}
    frames = shown(packed(data, groups.values()), on_damage=errors.append)
    assert_same_frames(frames, recon[:9] + recon[16:])
    assert len(errors) == 1


def test_sound_goes_around_a_key_frame_and_its_damage_costs_no_picture():
    (data, recon, groups), errors = stream(True), []
    with decode(io.BytesIO(data)) as video:
        frames, packets = apart(video.with_packets())
    assert_same_frames(frames, recon)
    assert by_track(packets) == by_track(PACKETS)
    assert data[groups[16].offset] == 1  # no marker, as packets lie between it and the open group
    assert_same_frames(shown(flipped(data, groups[16].offset - 6), on_damage=errors.append), recon)
    assert len(errors) == 1


def packed(data, groups, **header):
    file = io.BytesIO()
    writer = StreamWriter(file, replace(StreamReader(io.BytesIO(data)).header, **header))
    for group in groups:
        writer.write(group)
    writer.finish()
    return file.getvalue()


def test_open_groups_where_none_can_be_are_refused():
    data, _, groups = stream()
    first, key = groups[0], groups[8]
    for after in (
        [],
        [groups[9]],
        [replace(key, payloads=key.payloads * 2)],
        [replace(key, is_open=True), key],
    ):
        with pytest.raises(StreamError, match=r"frames 0 to 7, .* does not follow"):
            shown(packed(data, [first, *after]))
    (low_delay,) = encoded(FRAMES[:3], FORMAT, gop="low-delay")[1]
    with pytest.raises(StreamError, match="cannot be open"):
        shown(packed(data, [replace(low_delay, is_open=True), key]))
    with pytest.raises(StreamError, match="cannot have 65 frames"):
        shown(packed(data, [first, key], version=1))
