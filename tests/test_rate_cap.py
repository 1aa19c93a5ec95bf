"""--max-rate and --buffer."""

import io
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from clips import assert_same_frames, luma_psnr, noise_clip, real_clip, write_clip

from segcodec.codec import (
    EncoderSettings,
    LiveEncoder,
    SegcodecError,
    TimedFrame,
    VideoFormat,
    decode,
    encode,
)
from segcodec.codec.container import StreamReader
from segcodec.codec.container.groups import pack_group

FORMAT = VideoFormat(96, 64)


@cache
def scenes():
    """With a cut, and a burst of noise."""
    first, second = (real_clip(25, FORMAT, name)[1] for name in ("carphone_pristine", "bikes"))
    return first + second[:15] + noise_clip(FORMAT, 3) + second[15:]


def peak(sizes, times, kbps):
    """The most that the bucket holds, in kbit."""
    level = most = 0
    for size, gap in zip(sizes, np.diff(times, prepend=0.0), strict=True):
        level = max(level - kbps * gap, 0) + size / 125
        most = max(most, level)
    return most


def stored_peak(stream, kbps):
    """By the file's own bytes, timestamps aside. Framing counts with a group's first frame."""
    reader, sizes, times, end = StreamReader(io.BytesIO(stream)), [], [], 0
    for group in reader:
        timestamps = len(pack_group(group)) - len(pack_group(replace(group, times=None)))
        own = [len(payload) + 1 + (len(payload) > 127) for payload in group.payloads]
        sizes += [reader.position - end - timestamps - sum(own[1:]), *own[1:]]
        times += [float(group.time_of(index, FORMAT.fps)) for index in group.indices]
        end = reader.position
    return peak(sizes, times, kbps)


def coded(frames, **fields):
    stream, recon, stats = io.BytesIO(), [], []
    settings = EncoderSettings(**{"preset": "fast", "threads": 1} | fields)
    encode(frames, FORMAT, stream, settings, on_recon=recon.append, on_frame=stats.append)
    with decode(io.BytesIO(stream.getvalue())) as video:
        assert_same_frames(list(video), recon)
    assert sorted(each.index for each in stats) == list(range(len(frames)))
    return stream.getvalue(), recon


@pytest.mark.parametrize("aim", [{"qp": 12}, {"bitrate": 55}], ids=["qp", "bitrate"])
@pytest.mark.parametrize("gop", ["random-access", "low-delay", "intra"])
def test_the_bucket_is_used_and_never_overflows(gop, aim):
    stream, recon = coded(scenes(), gop=gop, keyint=20, max_rate=60, buffer=20, **aim)
    assert 10 * ("qp" in aim) < stored_peak(stream, 60) <= 20
    assert len(stream) / 125 > 0.6 * 60 * len(recon) / 30
    assert luma_psnr(recon[:40], scenes()[:40], FORMAT) > 27


def test_a_cap_that_is_never_near_changes_no_picture():
    free, capped = (coded(scenes()[:20], **cap)[1] for cap in ({}, {"max_rate": 5000}))
    assert_same_frames(capped, free)


def test_threads_never_change_a_capped_stream():
    one, three = (coded(scenes()[15:45], qp=20, max_rate=50, buffer=20, threads=count)[0] for count in (1, 3))
    assert one == three


@pytest.mark.parametrize("gop", ["random-access", "low-delay"])
def test_the_bucket_drains_by_timestamps(gop):
    times = np.cumsum([0] + [8] * 9 + [1] * 30).tolist()
    frames = [TimedFrame(frame, Fraction(time, 120)) for frame, time in zip(scenes(), times, strict=False)]
    assert 10 < stored_peak(coded(frames, gop=gop, qp=10, max_rate=100, buffer=20)[0], 100) <= 20


def test_live_packets_keep_to_a_cap_that_changes():
    encoder = LiveEncoder(FORMAT, EncoderSettings(preset="fast", threads=1, qp=15, max_rate=200, buffer=50))
    for kbps, kbit in ((200, 50), (40, 10)):
        encoder.change(max_rate=kbps, buffer=kbit)
        sizes = [len(encoder.encode(frame, key=number == 9)) for number, frame in enumerate(scenes())]
        assert kbit / 2 < peak(sizes, np.arange(len(sizes)) / 30, kbps) <= kbit


@pytest.mark.parametrize("gop", ["random-access", "low-delay"])
def test_what_no_qp_can_fit_is_left_out_with_a_warning(gop, caplog):
    rng = np.random.default_rng(0)
    blocks = (
        rng.integers(0, 2, (6, rows // 8, across // 8), np.uint8) for rows, across in FORMAT.plane_shapes
    )
    frames = list(zip(*(255 * each.repeat(8, 1).repeat(8, 2) for each in blocks), strict=True))
    assert stored_peak(coded(frames, gop=gop, max_rate=5, buffer=0.8)[0], 5) <= 0.8
    assert "no QP could fit" in caplog.text
    with pytest.raises(SegcodecError, match="raise --max-rate or --buffer"):
        coded(frames, gop=gop, max_rate=5, buffer=0.2)


def test_the_command_caps_the_rate_and_refuses_contradictions(segcodec, tmp_path):
    write_clip(tmp_path / "in.y4m", FORMAT, scenes()[:30])
    command = "encode", "in.y4m", "-o", "a.sgc", "--preset", "fast"
    for options, status, message in (
        ("--buffer 10", 1, "needs a maximum rate"),
        ("--max-rate 0", 1, "positive"),
        ("--max-rate 10 --bitrate 20", 1, "above the maximum"),
        ("--max-rate 10 --lossless", 1, "lossless"),
        ("--max-rate 10 --scheduler none", 2, "--max-rate cannot be combined"),
    ):
        assert message in segcodec(*command, *options.split(), status=status).stderr
    segcodec(*command, "--bitrate", 40, "--passes", 2, "--max-rate", 50, "--buffer", 15)
    assert stored_peak((tmp_path / "a.sgc").read_bytes(), 50) <= 15
