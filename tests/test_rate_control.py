import io
from functools import cache

import numpy as np
import pytest
from clips import real_clip, write_clip
from streams import encoded

from segcodec.codec import EncoderSettings, VideoFormat, encode, first_pass, read_info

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
