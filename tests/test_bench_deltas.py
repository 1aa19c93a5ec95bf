"""BD figures, their flags, and the gate's verdict."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from segcodec.bench import gate
from segcodec.bench.deltas import clip_delta, summarize
from segcodec.bench.points import Point, read_points
from segcodec.codec.errors import SegcodecError


def points(encoder, scale=1.0, shift=0.0, clip="a", seconds=(1, 2, 4, 8)):
    """Curves that gain 3 dB for each doubling of size."""
    return [
        Point(
            clip,
            9,
            encoder,
            str(step),
            round(10000 * 2**step * scale),
            dict.fromkeys(("psnr_y", "psnr_u", "psnr_v", "psnr_yuv"), 30 + 3 * step + shift)
            | {"ms_ssim": 1 - 10 ** -(1 + 0.3 * step + shift / 10)}
            | dict.fromkeys(("encode_cpu_seconds", "decode_cpu_seconds", "encode_peak_mib"), time),
        )
        for step, time in enumerate(seconds)
    ]


def test_bd_figures_of_known_curves():
    smaller = clip_delta(points("anchor"), points("test", scale=0.8))
    assert smaller.values["bd_rate_psnr_yuv"] == pytest.approx(-20)
    assert smaller.values["bd_psnr"] == pytest.approx(-3 * math.log2(0.8))
    assert not smaller.flags
    better = clip_delta(points("anchor"), points("test", shift=3)).values
    assert better["bd_rate_psnr_y"] == pytest.approx(-50)
    assert better["bd_rate_ms_ssim"] == pytest.approx(-50)  # only so in dB
    assert "bd_rate_vmaf" not in better


def test_each_chroma_plane_has_its_own_bd_rate():
    test = [replace(p, values=p.values | {"psnr_u": p.values["psnr_u"] + 3}) for p in points("test")]
    values = clip_delta(points("anchor"), test).values
    assert [values[f"bd_rate_psnr_{plane}"] for plane in "yuv"] == pytest.approx([0, -50, 0])


def test_time_change_is_averaged_over_the_rates_and_never_across_runs():
    test = points("test", seconds=(2, 2, 2, 2))
    values = clip_delta(points("anchor"), test).values
    assert values["encode_cpu_change"] == pytest.approx((100 + 0 - 50 - 75) / 4)
    stored = [replace(point, stored=True) for point in points("anchor")]
    assert "encode_cpu_change" not in clip_delta(stored, test).values


@pytest.mark.parametrize(
    ("test", "flag", "has_figure"),
    [
        (points("test", shift=7), "overlap by only 12%", True),
        (points("test", shift=10), "do not overlap", False),
        (points("test")[:3], "fewer than 4", False),
        ([*points("test")[:3], points("test", shift=-4)[3]], "not monotonic", False),
    ],
)
def test_doubtful_curves_are_flagged(test, flag, has_figure):
    delta = clip_delta(points("anchor"), test)
    assert flag in delta.flags[0]
    assert ("bd_rate_psnr_yuv" in delta.values) == has_figure


def test_means_by_class_and_overall():
    clips = [SimpleNamespace(name=name, group=group) for name, group in ("aX", "bX", "cY")]
    every = [point for clip in "abc" for point in points("anchor", clip=clip)]
    every += points("full", 0.9) + points("full", 0.7, clip="b") + points("full", 0.5, clip="c")
    every += points("some", 0.9) + points("bad", 0.9) + points("bad", shift=10, clip="b")
    rows = {
        (d.scope, d.encoder): d for d in summarize(clips, ["anchor", "full", "some", "bad"], every, "anchor")
    }
    rates = [rows[scope, "full"].values["bd_rate_psnr_yuv"] for scope in ("X", "Y", "overall")]
    assert rates == pytest.approx([-20, -50, -30])
    assert rows["overall", "full"].values["encode_peak_mib"] == 8
    assert rows["overall", "some"].flags == ("only 1 of 3 clips",)
    assert ("Y", "some") not in rows
    assert "bd_rate_psnr_yuv" not in rows["X", "bad"].values


def test_gate_trips_past_half_a_percent(tmp_path):
    gate.save_baseline(points(gate.LABEL), tmp_path / "baseline.csv")
    baseline = read_points([tmp_path / "baseline.csv"])
    assert gate.judge(points(gate.LABEL, 1.004), baseline) == pytest.approx(0.4)
    assert gate.judge(points(gate.LABEL, 0.9), baseline) == pytest.approx(-10)
    with pytest.raises(SegcodecError, match=r"0\.60% worse"):
        gate.judge(points(gate.LABEL, 1.006), baseline)
    for incomparable in (points(gate.LABEL, shift=-10), points(gate.LABEL, clip="new")):
        with pytest.raises(SegcodecError, match="cannot be compared"):
            gate.judge(incomparable, baseline)
