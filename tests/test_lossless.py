import av
import numpy as np
import pytest
from clips import assert_same_frames, moving_clip, noise_clip, raw_bytes, read_clip, real_clip, write_clip
from hypothesis import given
from hypothesis import strategies as st
from streams import decoded, encoded, size_of

from segcodec.codec import EncoderSettings, SegcodecError, VideoFormat
from segcodec.codec.video.format import CHROMA_SHIFTS
from segcodec.codec.video.pixels import to_picture

FORMATS = st.builds(
    VideoFormat,
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from(list(CHROMA_SHIFTS)),
    st.integers(8, 12),
)


def extremes(format, count):
    return [
        tuple((plane & 1) * (2**format.depth - 1) for plane in frame) for frame in noise_clip(format, count)
    ]


@given(
    FORMATS,
    st.sampled_from([moving_clip, noise_clip, extremes]),
    st.integers(1, 10),
    st.sampled_from([0, 1, 3]),
)
def test_any_clip_comes_back_exactly(format, make, count, keyint):
    frames = make(format, count)
    header, groups, recon = encoded(frames, format, lossless=True, keyint=keyint)
    assert_same_frames(recon, frames)
    assert_same_frames(decoded(header, groups), frames)


@pytest.mark.parametrize(
    ("peer", "options"),
    [
        ("ffv1", {"coder": "2", "context": "1"}),
        ("libx265", {"preset": "slow", "x265-params": "lossless=1:info=0:log-level=none"}),
    ],
)
def test_footage_takes_fewer_bytes_than_with_other_coders(peer, options):
    format, frames = real_clip(8)
    codec = av.CodecContext.create(peer, "w")
    codec.width, codec.height, codec.pix_fmt = format.width, format.height, format.pix_fmt
    codec.time_base, codec.options = 1 / format.fps, options
    pictures = [to_picture(frame, format) for frame in frames]
    for index, picture in enumerate(pictures):
        picture.pts = index
    theirs = sum(packet.size for picture in [*pictures, None] for packet in codec.encode(picture))
    assert size_of(encoded(frames, format, lossless=True)[1]) < 0.97 * theirs


def test_a_still_or_scrolled_picture_is_nearly_free():
    (whole,) = real_clip(1, VideoFormat(176, 144, "400"))[1][0]
    frames = [(whole[top : top + 128],) for top in (0, 0, 2)]
    first, still, scrolled = map(
        len, encoded(frames, VideoFormat(176, 128, "400"), lossless=True)[1][0].payloads
    )
    assert still < first / 200 and scrolled < first / 5


def test_packed_samples_are_kept_and_rgb_needs_consent(segcodec, tmp_path):
    (luma, u, v), *_ = frames = noise_clip(VideoFormat(32, 16), 1)
    (tmp_path / "a_32x16.nv12").write_bytes(luma.tobytes() + np.dstack([u, v]).tobytes())
    segcodec("encode", "a_32x16.nv12", "--pix-fmt", "nv12", "--lossless", "-o", "a.sgc")
    segcodec("decode", "a.sgc", "-o", "a.y4m")
    assert raw_bytes(read_clip(tmp_path / "a.y4m")[1]) == raw_bytes(frames)
    write_clip(tmp_path / "rgb.png", VideoFormat(32, 16), frames)
    assert "--pix-fmt yuv444p" in segcodec("encode", "rgb.png", "--lossless", "-o", "b.sgc", status=1).stderr
    segcodec("encode", "rgb.png", "--lossless", "--pix-fmt", "yuv444p", "-o", "b.sgc")
    (tmp_path / "c_32x16.rgb").write_bytes(bytes(32 * 16 * 3))
    assert (
        "converting"
        in segcodec(
            "encode", "c_32x16.rgb", "--pix-fmt", "rgb24", "--lossless", "-o", "c.sgc", status=1
        ).stderr
    )


@pytest.mark.parametrize("fields", [{"bitrate": 100}, {"prefilter": 3}], ids=str)
def test_settings_that_would_lose_samples_are_refused(fields):
    with pytest.raises(SegcodecError, match="lossless"):
        EncoderSettings(lossless=True, **fields)
