"""The time in the video."""

import time
from collections.abc import Callable


class Clock:
    """Runs with the machine's clock. `position` is in seconds, and may be set at any moment."""

    def __init__(self, ticks: Callable[[], float] = time.monotonic) -> None:
        self._ticks = ticks
        self._position, self._since = 0.0, ticks()
        self.running = False

    @property
    def position(self) -> float:
        return self._position + (self._ticks() - self._since if self.running else 0)

    @position.setter
    def position(self, seconds: float) -> None:
        self._position, self._since = seconds, self._ticks()

    def run(self, running: bool) -> None:
        self.position = self.position
        self.running = running
