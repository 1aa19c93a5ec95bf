"""The picture in .mp4 output."""

from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import luma_psnr, moving_clip, read_clip, real_clip, with_all_metadata, write_clip

from segcodec.codec import TimedFrame, VideoFormat
from segcodec.codec.video.rgb import to_rgb


def describe(path):
    with av.open(path) as container:
        codec = container.streams.video[0].cctx
        return codec.codec_tag, codec.profile, codec.pix_fmt


def test_it_is_plain_h264_close_to_its_source(tmp_path, caplog):
    format, frames = real_clip(10)
    format = replace(format, aspect=Fraction(12, 11), rotation=90, primaries=1, transfer=1, matrix=1)
    got, decoded = read_clip(path := write_clip(tmp_path / "a.mp4", format, frames))
    assert describe(path) == ("avc1", "High", "yuv420p")
    assert got == replace(format, color_range="limited", chroma_siting="left")
    assert luma_psnr(decoded, frames, format) > 41 and not caplog.text
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("size", [(96, 64), (32, 16)])
def test_hdr_is_hevc_with_its_metadata(tmp_path, capfd, size):
    format = replace(with_all_metadata(VideoFormat(*size, depth=10)), field_order="progressive")
    got, decoded = read_clip(path := write_clip(tmp_path / "a.mp4", format, frames := moving_clip(format, 3)))
    assert describe(path) == ("hvc1", "Main 10", "yuv420p10le") and got == format
    assert luma_psnr(decoded, frames, format) > 38 and not capfd.readouterr().err


@pytest.mark.parametrize(
    "format",
    [
        VideoFormat(35, 19),
        VideoFormat(1, 1, "400"),
        VideoFormat(34, 18, "400", 10, color_range="limited"),
        VideoFormat(34, 18, "444", 12, color_range="full", matrix=1),
        VideoFormat(33, 18, "422", 11),
        VideoFormat(5, 3, transfer=18),
        VideoFormat(1280, 2),
        VideoFormat(719, 575, color_range="full"),
    ],
    ids=lambda format: f"{format.width}x{format.height}-{format.pix_fmt}",
)
def test_any_format_keeps_its_colours(tmp_path, format):
    levels = zip(format.plane_shapes, (60, 100, 170), strict=False)
    frame = tuple(np.full(shape, level << format.depth - 8, format.dtype) for shape, level in levels)
    got, [decoded] = read_clip(write_clip(tmp_path / "a.mp4", format, [frame]))
    assert got.chroma == "420" and got.width % 2 == got.height % 2 == 0
    assert np.abs(to_rgb(decoded, got) - to_rgb(frame, format)[0, 0].astype(int)).max() <= 2


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("duration", [Fraction(2), Fraction(1, 100)])
def test_times_and_the_last_duration_are_kept(tmp_path, name, duration):
    format = VideoFormat(32, 16, fps=25)
    times = [Fraction(milliseconds, 1000) for milliseconds in (0, 40, 80, 200, 240, 280, 320, 500)]
    frames = [TimedFrame(frame, time) for frame, time in zip(moving_clip(format, 8), times, strict=True)]
    frames[-1].duration = duration
    got, decoded = read_clip(write_clip(tmp_path / name, format, frames))
    assert [got.time_of(frame, index) for index, frame in enumerate(decoded)] == times
    assert got.duration_of(decoded[-1]) == duration
