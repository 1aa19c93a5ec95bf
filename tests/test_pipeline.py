"""Frames that overlap row by row, and their lanes."""

import threading
import time
from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pytest
from clips import assert_same_frames, luma_psnr, real_clip
from streams import decoded, encoded, size_of

from segcodec.codec import VideoFormat
from segcodec.codec.decoder.frame import FrameDecoder
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder import frame as frame_encoder
from segcodec.codec.encoder.tuning import TUNING
from segcodec.codec.scheduler import Scheduler
from segcodec.codec.wavefront import Wavefront

TALL = VideoFormat(136, 712)


@cache
def scrolling(speed):
    """Footage that moves up, so that blocks point down."""
    (frame,) = real_clip(1, TALL, "bigbuckbunny")[1]
    return [tuple(np.roll(plane, -speed * n * len(plane) // 712, 0) for plane in frame) for n in range(5)]


@pytest.fixture
def jobs(monkeypatch):
    """Of the frames that are decoded, whose tasks also dawdle at random so that their order varies."""
    seen, random, start, submit = [], Random(0), FrameDecoder.__init__, Scheduler.submit

    def dawdling(scheduler, work, *rest, **named):
        pause = 0.003 * (scheduler.threads > 1 and random.random() < 0.1)
        return submit(scheduler, lambda: (time.sleep(pause), work()), *rest, **named)

    monkeypatch.setattr(
        FrameDecoder, "__init__", lambda own, job, *rest: (seen.append(job), start(own, job, *rest))[1]
    )
    monkeypatch.setattr(Scheduler, "submit", dawdling)
    return seen


@pytest.mark.parametrize("gop", ["random-access", "low-delay"])
@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_lanes_and_rows_decode_alike_on_any_threads(preset, gop, jobs, monkeypatch):
    monkeypatch.setattr(TUNING, "lane_bytes", 100)
    header, groups, recon = encoded(scrolling(30), TALL, preset=preset, gop=gop, qp=27)
    assert encoded(scrolling(30), TALL, preset=preset, gop=gop, qp=27, threads=3)[1] == groups
    for threads in (1, 2, 3, 8):
        assert_same_frames(decoded(header, groups, threads), recon)
    assert any(len(job.lanes) == 4 for job in jobs) and any(job.coded.header.reach for job in jobs)


def test_the_reach_grows_with_the_motion_and_costs_nothing(jobs, monkeypatch):
    reaches = []
    for speed in (0, 90):
        header, groups, recon = encoded(scrolling(speed), TALL, gop="low-delay")
        decoded(header, groups)
        reaches.append(jobs[-1].coded.header.reach)
    assert reaches[0] == 1 != reaches[1]
    monkeypatch.setattr(frame_encoder, "choose_reach", lambda vectors: 0)
    _, free, theirs = encoded(scrolling(90), TALL, gop="low-delay")
    assert size_of(groups) < 1.02 * size_of(free)
    assert luma_psnr(recon, scrolling(90), TALL) > luma_psnr(theirs, scrolling(90), TALL) - 0.1


@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_vectors_beyond_the_reach_cannot_race(preset, jobs):
    header, (group,), _ = encoded(scrolling(0), TALL, preset=preset, gop="low-delay")
    for seed in range(3):
        noise = [payload[:1] + Random(seed).randbytes(3000) for payload in group.payloads[1:]]
        damaged = [replace(group, payloads=[group.payloads[0], *noise])]
        assert_same_frames(decoded(header, damaged, 4), decoded(header, damaged, 1))


def test_only_the_frames_that_a_wanted_one_needs_are_decoded():
    format, frames = real_clip(17, VideoFormat(32, 32))
    header, groups, recon = encoded(frames, format)
    ((_, shown),) = Decoder(header, 2).groups(groups, {3})
    found = [index for index, frame in enumerate(shown) if frame is not None]
    assert found == [0, 2, 3, 4, 8, 16]
    assert_same_frames([shown[index] for index in found], [recon[index] for index in found])


@pytest.mark.parametrize(("across", "width"), [(1, 2), (7, 1), (7, 2), (7, 3), (7, 7)])
def test_a_wavefronts_units_follow_those_above_right_and_precede_those_below_left(across, width):
    done, lock, faults = set(), threading.Lock(), []

    def work(row, left, right):
        for column in range(left, right):
            with lock:
                needed = {(row, column - 1)} if column else set()
                needed |= {(row - 1, min(column + 1, across - 1))} if row else set()
                faults.extend(needed - done | {(row, column), (row + 1, column - 1)} & done)
                done.add((row, column))

    with Scheduler(4) as scheduler:
        front = Wavefront(scheduler.submit, work, across, width)
        scheduler.wait([front.submit_row([]) for _ in range(9)][-1])
    assert not faults and len(done) == 9 * across
