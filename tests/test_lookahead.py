import weakref
from itertools import pairwise

import numpy as np
import pytest
from clips import assert_same_frames, luma_psnr, noise_clip, real_clip
from streams import decoded, encoded, size_of

from segcodec.codec import EncoderSettings, VideoFormat
from segcodec.codec.encoder.lookahead.grouping import read_runs
from segcodec.codec.encoder.lookahead.planning import Lookahead
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.sequence import stream_header
from segcodec.codec.format.pictures import export_frame
from segcodec.codec.format.structure import GROUP_LENGTH
from segcodec.codec.scheduler import Scheduler

FORMAT = VideoFormat(128, 64)


def planned(frames, **settings):
    settings = EncoderSettings(**settings)
    runs = [*read_runs(frames, stream_header(FORMAT, settings), settings, Scheduler(1)), None]
    lookahead = Lookahead(FORMAT, settings)
    groups = (lookahead.plan(run, following, settings.qp) for run, following in pairwise(runs))
    return {plan.source.index: plan for plans in groups for plan in plans}


@pytest.mark.parametrize(("gop", "index"), [("random-access", 0), ("low-delay", 8)])
def test_what_later_frames_inherit_gets_a_lower_qp(gop, index):
    (still,) = real_clip(1, FORMAT)[1]
    frames = [
        (np.hstack([still[0][:, :64], noise[0][:, 64:]]), *still[1:]) for noise in noise_clip(FORMAT, 17)
    ]
    qps = planned(frames, gop=gop)[index].qps
    assert qps[:, :3].mean() < qps[:, 5:].mean() - 3


def test_the_temporal_filter_takes_noise_out_of_a_key_frame():
    (clean,), random = real_clip(1, FORMAT)[1], np.random.default_rng(0)
    noisy = [
        tuple(
            np.clip(plane + random.normal(0, 3, plane.shape).round(), 0, 255).astype(np.uint8)
            for plane in clean
        )
        for _ in range(9)
    ]
    target = export_frame(planned(noisy)[0].source.target, FORMAT)
    assert luma_psnr([target], [clean], FORMAT) > luma_psnr(noisy[:1], [clean], FORMAT) + 4


def test_low_delay_never_depends_on_later_frames():
    frames = real_clip(8, FORMAT)[1]
    (whole,), (start,) = (encoded(clip, FORMAT, gop="low-delay")[1] for clip in (frames, frames[:5]))
    assert whole.payloads[:5] == start.payloads


def test_quality_does_not_drift_far_from_the_key_frame():
    format, frames = real_clip(25, VideoFormat(48, 32))
    frames = (frames + frames[::-1]) * 6
    recon = encoded(frames, format, keyint=0, qp=27)[2]
    early, late = (luma_psnr(recon[part], frames[part], format) for part in (slice(50, 150), slice(200, 300)))
    assert late == pytest.approx(early, abs=0.7)


def test_it_holds_little_more_than_two_groups_of_frames(monkeypatch):
    format, alive, counts, start = VideoFormat(16, 16), weakref.WeakSet(), [], Source.__init__

    def note(source, *given):
        start(source, *given)
        alive.add(source)
        counts.append(len(alive))

    monkeypatch.setattr(Source, "__init__", note)
    encoded(noise_clip(format, 1) * 200, format, threads=2)
    assert len(counts) == 200 and max(counts) < 2.5 * GROUP_LENGTH


def test_noisy_chroma_gives_its_bits_to_luma_plane_by_plane():
    clean, random = real_clip(5, FORMAT)[1], np.random.default_rng(0)
    noisy = [(y, u, (v + random.normal(0, 4, v.shape)).clip(0, 255).astype(np.uint8)) for y, u, v in clean]
    (u, v), (noisy_u, noisy_v) = (planned(frames, qp=24)[0].chroma for frames in (clean, noisy))
    assert noisy_u == u and noisy_v > v + 3
    (header, groups, recon), fixed = (encoded(noisy, FORMAT, qp=24, disable=off) for off in ((), {"balance"}))
    assert size_of(groups) < 0.85 * size_of(fixed[1])
    assert luma_psnr(recon, noisy, FORMAT) > luma_psnr(fixed[2], noisy, FORMAT) - 0.1
    assert_same_frames(decoded(header, groups), recon)
