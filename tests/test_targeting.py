"""--vmaf."""

import json

import pytest
from clips import real_clip, write_clip

from segcodec.bench.targeting import _samples
from segcodec.codec import VideoFormat

FORMAT = VideoFormat(96, 64)


@pytest.mark.parametrize(("lengths", "score"), [((20, 0), 92), ((80, 50), 85)], ids=["whole", "sampled"])
def test_the_command_lands_within_a_point(segcodec, tmp_path, lengths, score):
    frames = real_clip(lengths[0], FORMAT)[1] + real_clip(50, FORMAT, "bigbuckbunny")[1][: lengths[1]]
    write_clip(tmp_path / "in.y4m", FORMAT, frames)
    note = segcodec("encode", "in.y4m", "-o", "a.sgc", "--preset", "fast", "--vmaf", score).stderr
    scores = json.loads(segcodec("compare", "in.y4m", "a.sgc", "--metrics", "vmaf", "--json").stdout)
    assert scores["vmaf"] == pytest.approx(score, abs=1)
    segcodec("encode", "in.y4m", "-o", "b.sgc", "--preset", "fast", "--qp", note.split("QP ")[1].split()[0])
    assert (tmp_path / "a.sgc").read_bytes() == (tmp_path / "b.sgc").read_bytes()


@pytest.mark.parametrize(
    ("total", "count", "starts"), [(100, 2, [9, 59]), (1000, 2, [234, 734]), (140, 4, [1, 36, 71, 106])]
)
def test_samples_are_spread_evenly_and_may_overlap(total, count, starts):
    expected = [list(range(start, min(start + 65, total))) for start in starts]
    assert list(_samples(iter(range(total)), total, count)) == expected


def test_what_cannot_be_had_is_explained(segcodec, tmp_path):
    write_clip(tmp_path / "in.y4m", FORMAT, real_clip(1, FORMAT)[1])
    write_clip(tmp_path / "tiny.y4m", *real_clip(1, VideoFormat(16, 16)))
    for arguments, status, message in (
        ("in.y4m --vmaf 101", 1, "at most 100"),
        ("in.y4m --vmaf 90 --qp 20", 2, "cannot be combined"),
        ("- --vmaf 90", 2, "not a pipe"),
        ("tiny.y4m --vmaf 90", 1, "has no VMAF"),
        ("in.y4m --vmaf 100", 0, "no QP gives a VMAF of 100; QP 0"),
    ):
        assert (
            message
            in segcodec("encode", *arguments.split(), "-o", "a.sgc", "--preset", "fast", status=status).stderr
        )
