"""Putting the player together, and its loop."""

import logging
import time
from contextlib import ExitStack, closing
from functools import partial

import pygame
from pygame._sdl2 import sdl2

from segcodec.cli.player.clock import Clock
from segcodec.cli.player.controls import Controls
from segcodec.cli.player.frames import FrameBuffer
from segcodec.cli.player.playback import Playback, Tally
from segcodec.cli.player.speaker import Speaker
from segcodec.cli.player.timeline import Timeline
from segcodec.cli.player.window import Window
from segcodec.codec import FrameReader, SegcodecError, Track

log = logging.getLogger(__name__)

POLL_SECONDS = 0.01


def run_player(reader: FrameReader, name: str, track: Track | None, first: int, paused: bool) -> Tally:
    """Plays from frame `first` until the stream ends or the user leaves."""
    timeline = Timeline(reader)
    with ExitStack() as stack:
        # Closed last, as the decoder may take a moment to stop.
        frames = stack.enter_context(
            closing(FrameBuffer(reader.frames, len(reader), reader.format.frame_bytes))
        )
        try:
            window = stack.enter_context(closing(Window(reader.format)))
        except (pygame.error, sdl2.error) as error:
            raise SegcodecError(f"cannot open a window: {error}") from None
        speaker = None
        try:
            if track:
                speaker = stack.enter_context(closing(Speaker(partial(timeline.sound, track))))
        except pygame.error as error:
            log.warning(f"playing without sound: {error}")
        playback = Playback(timeline, frames, speaker, Clock())
        playback.paused = paused
        playback.seek(timeline.time_of(first) if first else timeline.start)
        _loop(playback, window, name)
    return playback.tally


def _loop(playback: Playback, window: Window, name: str) -> None:
    controls, drawn_bar = Controls(playback, window), None
    while not controls.quit and not playback.finished:
        events = pygame.event.get()
        for event in events:
            controls.handle(event)
        if frame := playback.advance():
            window.load(frame)
        share = min(max(playback.clock.position / playback.timeline.end, 0), 1)
        bar = round(share, 3) if controls.wants_bar else None
        if frame or events or bar != drawn_bar:
            window.draw(drawn_bar := bar)
            window.present()
        window.set_title(_title(playback, name))
        wait = playback.seconds_to_next_frame
        time.sleep(POLL_SECONDS if wait is None else min(max(wait, 0), POLL_SECONDS))


def _title(playback: Playback, name: str) -> str:
    times = (max(int(seconds), 0) for seconds in (playback.clock.position, playback.timeline.end))
    place = " / ".join(f"{seconds // 60}:{seconds % 60:02}" for seconds in times)
    state = f", paused at frame {playback.index}" if playback.paused else ""
    return f"{name}  {place}{state}{' (decoding)' if playback.waiting else ''}"
