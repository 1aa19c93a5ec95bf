"""What the keys and the mouse do."""

import time

import pygame

from segcodec.cli.player.playback import Playback
from segcodec.cli.player.window import Window

_JUMPS = {pygame.K_LEFT: -5, pygame.K_RIGHT: 5, pygame.K_DOWN: -60, pygame.K_UP: 60}  # seconds
_STEPS = {pygame.K_COMMA: -1, pygame.K_PERIOD: 1}
BAR_SECONDS = 1.5  # for which the bar stays up after the user acts
BAR_REACH = 40  # a click this near the window's bottom is on the bar


class Controls:
    def __init__(self, playback: Playback, window: Window) -> None:
        self._playback, self._window = playback, window
        self._last_use = -float("inf")
        self._dragging = False
        self.quit = False
        pygame.key.set_repeat(300, 40)

    @property
    def wants_bar(self) -> bool:
        return time.monotonic() - self._last_use < BAR_SECONDS

    def handle(self, event: pygame.Event) -> None:
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
            self.quit = True
        elif event.type == pygame.KEYDOWN:
            self._press(event.key)
        elif event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP, pygame.MOUSEMOTION):
            self._point(event)

    def _press(self, key: int) -> None:
        playback = self._playback
        if key in (pygame.K_q, pygame.K_ESCAPE):
            self.quit = True
        elif key == pygame.K_SPACE:
            playback.toggle_pause()
        elif key == pygame.K_f:
            self._window.toggle_fullscreen()
        elif key in _STEPS:
            playback.step(_STEPS[key])
        elif key in _JUMPS:
            self._seek(playback.clock.position + _JUMPS[key])
        elif key == pygame.K_HOME:
            self._seek(playback.timeline.start)

    def _point(self, event: pygame.Event) -> None:
        self._last_use = time.monotonic()
        (x, y), (width, height) = event.pos, self._window.window.size
        if event.type != pygame.MOUSEMOTION and event.button == pygame.BUTTON_LEFT:
            pressed = event.type == pygame.MOUSEBUTTONDOWN
            self._dragging = pressed and y >= height - BAR_REACH
            if pressed and not self._dragging:
                self._playback.toggle_pause()
        if self._dragging:
            self._seek(x / width * self._playback.timeline.end)

    def _seek(self, seconds: float) -> None:
        self._last_use = time.monotonic()
        self._playback.seek(seconds)
