from dataclasses import replace
from random import Random
from types import SimpleNamespace

import av
import numpy as np
import pytest
from clips import assert_same_frames, moving_clip, noise_clip, raw_bytes, read_clip, real_clip, write_clip
from hypothesis import given
from hypothesis import strategies as st
from streams import decoded, encoded, size_of

from segcodec.codec import EncoderSettings, SegcodecError, VideoFormat
from segcodec.codec.container import Group
from segcodec.codec.container.wire import varints
from segcodec.codec.encoder import lossless
from segcodec.codec.encoder.lookahead.grouping import read_runs
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.sequence import stream_header
from segcodec.codec.lossless import decoding
from segcodec.codec.lossless import frames as lossless_frames
from segcodec.codec.scheduler import Scheduler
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


class Unfair:
    """A scheduler that runs nothing before it must: any task, after only those that it says it waits for."""

    def __init__(self, seed):
        self.tasks, self.random = [], Random(seed)

    def submit(self, work, after=()):
        self.tasks.append(SimpleNamespace(work=work, after=list(after)))
        return self.tasks[-1]

    def run(self, task):
        if task.work:
            for earlier in self.random.sample(task.after, len(task.after)):
                self.run(earlier)
            task.work()
            task.work = None

    def finished(self, batches):
        results = [batch.result for batch in batches]
        for task in self.random.sample(self.tasks, len(self.tasks)):
            self.run(task)
        return results


def groups_by(scheduler, frames, header):
    runs = read_runs(frames, header, EncoderSettings(lossless=True, keyint=0), Scheduler(1))
    batches = lossless.lossless_batches(runs, header, scheduler, lambda stats: None)
    return [group for group, _ in scheduler.finished(batches)]


def frames_by(scheduler, groups, header):
    results = scheduler.finished(decoding.lossless_batches(groups, header, scheduler))
    return [frame for _, frames in results for frame in frames]


def header_of(format):
    return stream_header(format, EncoderSettings(lossless=True))


@pytest.mark.parametrize("chroma", CHROMA_SHIFTS)
def test_bands_wait_for_all_that_they_read(chroma, monkeypatch):
    format, random, new_plane = (
        VideoFormat(19, 261, chroma),
        np.random.default_rng(0),
        lossless_frames.new_plane,
    )

    def stale_plane(width, height):
        plane = new_plane(width, height)
        plane.origin.base[:] = random.integers(256)
        return plane

    def motion(source, other):
        """Down to around where the filters begin to reach another band, and past both ends."""
        vectors = np.zeros((17, 2, 2), np.int16)
        vectors[4 + 4 * (source.index % 2), :, 1] = 16 * (38 + source.index // 2) + 8
        vectors[..., 1] += {(3, 2): -5000, (4, 2): 5000}.get((source.index, other.index), 0)
        return SimpleNamespace(vectors=vectors)

    monkeypatch.setattr(lossless_frames, "new_plane", stale_plane)
    monkeypatch.setattr(Source, "motion", motion)
    frames, header = moving_clip(format, 24), header_of(format)
    groups = groups_by(Scheduler(1), frames, header)
    for seed in range(3):
        assert groups_by(Unfair(seed), frames, header) == groups
        assert_same_frames(frames_by(Unfair(seed), groups, header), frames)


@pytest.mark.parametrize("seed", range(4))
def test_any_payloads_decode_alike_in_any_order(seed):
    random, header = Random(seed), header_of(VideoFormat(23, 200, list(CHROMA_SHIFTS)[seed], 12))
    payloads = [varints(*random.choices([0, 9, 2**40], k=2)) + random.randbytes(40) for _ in range(6)]
    groups = [Group(True, payloads), Group(False, [b"", b"\xff" * 30, b"\x80"])]
    assert_same_frames(frames_by(Unfair(seed), groups, header), frames_by(Scheduler(1), groups, header))


def test_threads_change_nothing_and_bands_cost_little():
    format, frames = real_clip(18, VideoFormat(192, 272), "bikes")
    header, groups, _ = encoded(frames, format, lossless=True)
    assert encoded(frames, format, lossless=True, threads=4)[1] == groups
    assert_same_frames(decoded(header, groups, threads=4), frames)
    assert size_of(groups) < 1.005 * size_of(groups_by(Scheduler(1), frames, replace(header, version=1)))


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
