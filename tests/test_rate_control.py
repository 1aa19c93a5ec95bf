import io
from fractions import Fraction
from functools import cache
from itertools import chain

import numpy as np
import pytest
from clips import assert_same_frames, noise_clip, real_clip, write_clip
from streams import decoded, encoded, size_of

from segcodec.codec import EncoderSettings, TimedFrame, VideoFormat, encode, first_pass, read_info
from segcodec.codec.encoder.rate.control import RateControl
from segcodec.codec.encoder.sequence import encode_groups, stream_header

FORMAT = VideoFormat(96, 64)


@cache
def scenes():
    names = ("carphone_pristine", 70), ("bikes", 90), ("bigbuckbunny", 50)
    return [frame for name, count in names for frame in real_clip(count, FORMAT, name)[1]]


@pytest.mark.parametrize(("gop", "kbps"), [("random-access", 15), ("random-access", 60), ("low-delay", 30)])
def test_one_pass_is_within_ten_percent_and_two_within_three(gop, kbps):
    settings = EncoderSettings(preset="fast", gop=gop, bitrate=kbps)
    assert encode(scenes(), FORMAT, io.BytesIO(), settings).kbps == pytest.approx(kbps, rel=0.1)
    costs = first_pass(scenes(), FORMAT, settings)
    assert encode(scenes(), FORMAT, io.BytesIO(), settings, first_pass=costs).kbps == pytest.approx(
        kbps, rel=0.03
    )


def both_rates(frames, kbps):
    """In one pass and in two."""
    settings = EncoderSettings(preset="fast", bitrate=kbps)
    passes = (), first_pass(frames, FORMAT, settings)
    return [encode(frames, FORMAT, io.BytesIO(), settings, first_pass=costs).kbps for costs in passes]


BLACK = [tuple(np.full(shape, 16, np.uint8) for shape in FORMAT.plane_shapes)]


def test_the_rate_goes_by_timestamps():
    times = np.cumsum([0] + [1] * 99 + [6] * 110).tolist()
    frames = [TimedFrame(frame, Fraction(time, 30)) for frame, time in zip(scenes(), times, strict=True)]
    assert both_rates(frames, 12) == [pytest.approx(12, rel=0.1), pytest.approx(12, rel=0.03)]


@pytest.mark.parametrize("idle", ["black start", "still middle"])
def test_what_idle_frames_save_is_spent_on_the_rest(idle):
    start, rest = scenes()[:70], scenes()[70:]
    frames = BLACK * 150 + start + rest if idle == "black start" else start + start[-1:] * 150 + rest
    assert both_rates(frames, 25) == [pytest.approx(25, rel=0.1), pytest.approx(25, rel=0.03)]


def test_a_black_end_takes_two_passes_and_the_warning_says_so(caplog):
    one, two = both_rates(scenes()[:120] + BLACK * 180, 30)
    assert one < 27 and two == pytest.approx(30, rel=0.03)
    (warning,) = caplog.messages
    assert "6.0 of its 10.0 s are too still or plain" in warning and "two passes" in warning


def test_a_group_that_is_coded_again_is_reported_once_and_decodes(monkeypatch):
    aims, record, stats = [], RateControl.record, []
    monkeypatch.setattr(RateControl, "record", lambda *all: (aims.append(all[1]), record(*all)))
    frames, settings = (
        scenes()[:40] + noise_clip(FORMAT, 9),
        EncoderSettings(bitrate=60, keyint=0, preset="fast"),
    )
    groups, recon = zip(*encode_groups(frames, FORMAT, settings, stats.append), strict=True)
    assert any(aim.attempts for aim in aims[1:])
    assert sorted(each.index for each in stats) == list(range(49))
    assert sum(each.size for each in stats) == size_of(groups)
    assert_same_frames(decoded(stream_header(FORMAT, settings), groups), [*chain(*recon)])


def test_threads_never_change_the_stream():
    one, three = (
        encoded(scenes()[50:90], FORMAT, bitrate=20, keyint=9, threads=threads)[1] for threads in (1, 3)
    )
    assert one == three


def test_the_command_makes_two_passes_and_warns_of_a_rate_out_of_reach(segcodec, tmp_path):
    write_clip(tmp_path / "in.y4m", FORMAT, scenes()[:40])
    segcodec("encode", "in.y4m", "-o", "a.sgc", "--bitrate", 40, "--passes", 2, "--keyint", 10)
    assert read_info(tmp_path / "a.sgc").kbps == pytest.approx(40, rel=0.08)
    assert "no QP gives that" in segcodec("encode", "in.y4m", "-o", "b.sgc", "--bitrate", 0.01).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.y4m", "--passes", 2], "needs --bitrate"),
        (["in.y4m", "--bitrate", 9, "--qp", 32], "cannot be combined"),
        (["-", "--bitrate", 9, "--passes", 2], "not a pipe"),
    ],
)
def test_options_that_contradict_each_other_are_refused(segcodec, arguments, message):
    assert message in segcodec("encode", *arguments, "-o", "out.sgc", status=2).stderr


def test_tuning_for_ssim_moves_quality_from_texture_to_flat_parts():
    format, noise = VideoFormat(128, 64, "400"), np.random.default_rng(0).standard_normal((64, 128))
    frames = [(np.clip(128 + noise * np.repeat([5, 40], 64), 0, 255).astype(np.uint8),)]
    psnr, ssim = (
        np.square(encoded(frames, format, tune=tune, qp=20)[2][0][0] - frames[0][0].astype(int))
        .reshape(64, 2, 64)
        .mean((0, 2))
        for tune in ("psnr", "ssim")
    )
    assert ssim[0] < 0.9 * psnr[0] and ssim[1] > 1.15 * psnr[1]
