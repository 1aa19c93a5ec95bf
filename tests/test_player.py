"""The player, on SDL's dummy screen and sound card."""

import re
import threading
import time
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pygame
import pytest
from clips import footage_path, moving_clip

from segcodec.cli.player.blocks import SAMPLE_RATE, Block, gather
from segcodec.cli.player.clock import Clock
from segcodec.cli.player.controls import Controls
from segcodec.cli.player.frames import BURST, FrameBuffer
from segcodec.cli.player.playback import Playback, Tally
from segcodec.cli.player.speaker import LATENCY_SECONDS, Speaker
from segcodec.cli.player.timeline import Timeline, choose_track
from segcodec.cli.player.window import Window
from segcodec.codec import Extras, FrameReader, StreamError, Track, VideoFormat, encode
from segcodec.codec.video.rgb import to_rgb

FRAMES, FPS = 400, 10


@pytest.fixture(autouse=True)
def dummy_drivers(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return result


class Rig:
    """Playback of frames that are their own numbers, with a clock and a decoder that the test holds back."""

    def __init__(self):
        self.now, self.limit, self.damaged = 0.0, FRAMES, None
        self.starts, self.decoded = [], 0
        timeline = SimpleNamespace(start=0, end=FRAMES / FPS, last=FRAMES - 1)
        timeline.time_of = lambda index: index / FPS
        timeline.index_at = lambda seconds: min(int(seconds * FPS + 1e-6), FRAMES - 1)
        self.frames = FrameBuffer(self.decode, FRAMES, 1)
        self.playback = Playback(timeline, self.frames, None, Clock(lambda: self.now))

    def decode(self, first):
        self.starts.append(first)
        for index in range(first, FRAMES):
            until(lambda index=index: index < self.limit)
            if index == self.damaged:
                raise StreamError("damaged")
            self.decoded += 1
            yield (index,)

    def next_frame(self):
        return until(self.playback.advance)[0]

    def play_from(self, seconds):
        self.playback.seek(seconds)
        first = self.next_frame()
        until(lambda: self.playback.advance() or self.playback.clock.running)
        return first

    def after(self, seconds):
        self.now += seconds
        return self.playback.advance()


@pytest.fixture
def rig():
    threads, rig = threading.active_count(), Rig()
    yield rig
    rig.limit = FRAMES
    rig.frames.close()
    assert threading.active_count() == threads


def test_frames_come_when_due_and_late_ones_are_counted(rig):
    assert rig.play_from(0) == 0
    assert [rig.after(seconds) for seconds in (0.09, 0.02, 0.1, 0.3)] == [None, (1,), (2,), (5,)]
    assert rig.playback.tally == Tally(shown=4, dropped=2)
    rig.playback.toggle_pause()
    assert rig.after(100) is None
    rig.playback.toggle_pause()
    until(lambda: rig.playback.advance() or rig.playback.clock.running)
    assert rig.after(0.1) == (6,)


def test_a_slow_decoder_is_waited_for_and_loses_no_frame(rig):
    rig.limit = BURST + 1
    rig.play_from(0)
    assert [rig.after(0.1) for _ in range(BURST + 1)] == [*((n + 1,) for n in range(BURST)), None]
    rig.limit += 1
    assert rig.next_frame() == BURST + 1
    assert rig.after(5) is None and rig.playback.waiting
    rig.limit = FRAMES
    until(lambda: rig.playback.advance() or rig.playback.clock.running)
    assert rig.after(0.1) == (BURST + 2,)
    assert (rig.playback.tally.stalls, rig.playback.tally.dropped) == (1, 0)


def test_decoding_ahead_is_bounded_in_frames_and_in_bytes(rig):
    rig.play_from(0)
    until(lambda: rig.decoded > rig.frames.ahead)
    time.sleep(0.05)
    assert rig.decoded == rig.frames.ahead + 1  # one waits for room
    huge = FrameBuffer(rig.decode, FRAMES, 64 << 20)
    assert huge.behind + huge.ahead == 8


def test_seeking_is_exact_and_stepping_back_seldom_decodes_again(rig):
    assert rig.play_from(20.05) == 200
    for wanted in range(199, 150, -1):
        rig.playback.step(-1)
        assert rig.next_frame() == wanted
    assert rig.starts == [200, 199 - 32, 166 - 32]
    rig.playback.step(1)
    assert (rig.next_frame(), rig.after(9), rig.playback.paused) == (152, None, True)
    rig.playback.seek(-5)
    assert rig.next_frame() == 0
    rig.playback.toggle_pause()
    assert rig.play_from(1000) == FRAMES - 1 and not rig.playback.finished
    rig.after(0.11)
    assert rig.playback.finished


def test_damage_is_raised_only_when_it_is_reached(rig):
    rig.damaged = 3
    rig.play_from(0)
    assert [rig.after(0.1) for _ in range(2)] == [(1,), (2,)]
    with pytest.raises(StreamError):
        rig.after(0.1)


def test_keys_and_clicks_reach_the_playback(rig):
    with closing(Window(VideoFormat(400, 300))) as window:
        controls = Controls(rig.playback, window)
        rig.play_from(0)
        for key, frame in [
            (pygame.K_RIGHT, 50),
            (pygame.K_PERIOD, 51),
            (pygame.K_LEFT, 1),
            (pygame.K_HOME, 0),
        ]:
            controls.handle(pygame.Event(pygame.KEYDOWN, key=key))
            assert rig.next_frame() == frame
        controls.handle(pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=(300, 295)))
        assert rig.next_frame() == 300 and rig.playback.paused
        controls.handle(pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=(300, 100)))
        assert not rig.playback.paused and not controls.quit
        controls.handle(pygame.Event(pygame.KEYDOWN, key=pygame.K_q))
        assert controls.quit


def drawn(window, frame):
    window.load(frame)
    window.draw(None)
    return pygame.surfarray.array3d(window.renderer.to_surface()).swapaxes(0, 1).astype(int)


def on_screen(format, frame):
    with closing(Window(format)) as window:
        return drawn(window, frame)


@pytest.mark.parametrize(
    "format",
    [
        VideoFormat(320, 16),
        VideoFormat(321, 17, matrix=1, color_range="full"),
        VideoFormat(320, 16, "422", 10, matrix=9),
        VideoFormat(320, 16, "444", 11, matrix=1),
        VideoFormat(320, 16, "444", 12, matrix=7, color_range="full"),
        VideoFormat(320, 16, "400", color_range="limited"),
        VideoFormat(320, 16, "400", 10),
        VideoFormat(1280, 720),
    ],
    ids=lambda format: f"{format.width} {format.pix_fmt} {format.metadata}",
)
def test_colours_are_those_of_the_exact_conversion(format):
    with closing(Window(format)) as window:
        for colour in [(90, 100, 170), (235, 240, 240), (255, 128, 128), (16, 16, 240), (0, 0, 0)]:
            levels = zip(format.plane_shapes, colour, strict=False)
            frame = tuple(np.full(shape, level << format.depth - 8, format.dtype) for shape, level in levels)
            assert np.abs(drawn(window, frame)[2:-2, 2:-2] - to_rgb(frame, format)[0, 0]).max() <= 2, colour


def test_hdr_is_tone_mapped():
    format = VideoFormat(320, 16, "444", 10, primaries=9, transfer=16, matrix=9)
    luma = np.tile(np.linspace(64, 940, 320).astype(np.uint16), (16, 1))
    grey = on_screen(format, (luma, np.full_like(luma, 512), np.full_like(luma, 512)))[8, :, 1]
    plain = np.linspace(0, 255, 320)
    assert grey[80] < plain[80] - 10 and grey[240] > plain[240] + 10  # 5 and 1,000 cd/m²


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_the_picture_is_stretched_turned_and_mirrored(rotation, mirrored):
    format = VideoFormat(
        160, 200, "400", aspect=Fraction(2), color_range="full", rotation=rotation, mirrored=mirrored
    )
    corners = np.array([[0, 80], [160, 240]], np.uint8)
    shown = on_screen(format, (corners.repeat(100, 0).repeat(80, 1),))[..., 1]
    assert shown.shape == ((320, 200) if rotation % 180 else (200, 320))
    wanted = np.rot90(corners, rotation // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(shown[np.ix_([5, -5], [5, -5])] - wanted).max() <= 2


def ramp(start, count):
    return np.arange(start, start + count, dtype=np.int16).repeat(2).reshape(-1, 2)


def test_blocks_follow_each_other_exactly_but_for_gaps():
    times = [*(n * 1024 / SAMPLE_RATE for n in range(20)), 3.0]
    first, second, third = gather(Block(at, ramp(1024 * n, 1024)) for n, at in enumerate(times))
    assert (first.time, second.time, third.time) == (0, first.end, 3)
    assert np.array_equal(np.concatenate([first.samples, second.samples]), ramp(0, 20 * 1024))


def test_the_speaker_plays_every_sample_from_the_clocks_time(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_AUDIODRIVER", "disk")
    monkeypatch.setenv("SDL_DISKAUDIOFILE", str(tmp_path / "heard"))
    first = Block(0, ramp(1, 29000))
    blocks = [first, Block(first.end, ramp(29001, 1000))]
    clock = Clock(lambda: 0)
    clock.position = 0.1
    with closing(Speaker(lambda seconds: iter(blocks))) as speaker:
        speaker.cue(0.1)
        until(lambda: speaker.feed(clock) or speaker.finished)
        time.sleep(0.1)  # for the last buffer
    heard = np.fromfile(tmp_path / "heard", np.int16).reshape(-1, 2)
    assert np.array_equal(heard[heard[:, 0] > 0], ramp(1 + 4800, 30000 - 4800))


@pytest.mark.parametrize("position", [0.1, 0.9])
def test_the_clock_is_drawn_halfway_to_the_sound(position):
    blocks = [
        Block(start, np.zeros((int(length * SAMPLE_RATE), 2), np.int16))
        for start, length in [(0, 0.5), (0.5, 30)]
    ]
    clock = Clock(lambda: 0)
    with closing(Speaker(lambda seconds: iter(blocks))) as speaker:
        speaker.cue(0)
        until(lambda: speaker.feed(clock) or pygame.mixer.get_busy())
        clock.position = position
        until(lambda: speaker.feed(clock) or clock.position != position)
    assert clock.position == pytest.approx((position + 0.5 - LATENCY_SECONDS) / 2)


def test_the_default_track_is_chosen():
    kinds = [("subtitle", ("default",)), ("audio", ()), ("audio", ("default",))]
    extras = Extras(
        tuple(Track(n, k, "x", Fraction(1), flags=f, sample_rate=1) for n, (k, f) in enumerate(kinds))
    )
    assert [choose_track(extras, wanted).id for wanted in (None, 1)] == [2, 1]
    assert choose_track(Extras(), None) is None


def test_sound_after_a_seek_is_the_same_sound(segcodec):
    segcodec(
        "encode", footage_path("bigbuckbunny"), "-o", "a.sgc", "--frames", 20, "--qp", 51, "--preset", "fast"
    )
    reader = FrameReader("a.sgc")
    timeline, track = Timeline(reader), choose_track(reader.extras, None)
    whole, late = (list(timeline.sound(track, start)) for start in (0, 0.5))
    a, b = (
        Block(run[0].time, np.concatenate([x.samples for x in run])).after(0.5).samples
        for run in (whole, late)
    )
    assert len(a) == len(b) > 0.25 * SAMPLE_RATE and a.std() > 20 * (a - b).std()
    assert "Showed" in segcodec("play", "a.sgc", "--seek", 17).stderr


def test_the_command_shows_or_drops_every_frame_and_refuses_in_one_line(segcodec, monkeypatch):
    format = VideoFormat(32, 32, fps=100)
    encode(moving_clip(format, 12), format, "a.sgc")
    shown, dropped, stalls = map(int, re.findall(r"\d+", segcodec("play", "a.sgc").stderr.splitlines()[-1]))
    assert (shown + dropped, stalls) == (12, 0)
    monkeypatch.setenv("SDL_VIDEODRIVER", "absent")
    for flags, message in [
        ("", "cannot open a window"),
        ("--seek 12", "no frames"),
        ("--track 1", "no audio"),
    ]:
        (line,) = segcodec("play", "a.sgc", *flags.split(), status=1).stderr.splitlines()
        assert message in line
