"""Playing sound, and keeping the clock with it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pygame

from segcodec.cli.player.blocks import SAMPLE_RATE, Block
from segcodec.cli.player.clock import Clock

DEVICE_SAMPLES = 1024
# SDL fills one buffer while another plays, and a block starts halfway through one on average.
LATENCY_SECONDS = 1.5 * DEVICE_SAMPLES / SAMPLE_RATE
CORRECTION_SHARE = 0.5  # of each error, as a block's start is known only to within a buffer


class Speaker:
    """The sound card's time never quite equals the machine's, so each block's start corrects the clock."""

    def __init__(self, blocks_from: Callable[[float], Iterator[Block]]) -> None:
        pygame.mixer.init(SAMPLE_RATE, -16, 2, DEVICE_SAMPLES, allowedchanges=0)
        self._channel = pygame.mixer.Channel(0)
        self._blocks_from = blocks_from
        self._reader = ThreadPoolExecutor(1)
        self._blocks: Iterator[Block] = iter(())
        self._next: Future[Block | None] = self._read()
        self._queued: Block | None = None
        self._end = 0.0  # of what SDL has been given
        self._last_call = 0.0  # the clock's position then

    def close(self) -> None:
        pygame.mixer.quit()
        self._reader.shutdown(cancel_futures=True)

    def cue(self, time: float) -> None:
        """Fall silent, and get ready to play from a time."""
        while self._channel.get_busy():  # stopping a sound starts the one that is queued
            self._channel.stop()
        self._next.cancel()
        self._blocks, self._queued = self._blocks_from(time), None
        self._next = self._read()

    @property
    def ready(self) -> bool:
        return self._next.done()

    @property
    def finished(self) -> bool:
        return self.ready and self._next.result() is None and not self._channel.get_busy()

    def feed(self, clock: Clock) -> None:
        """Call this often while the clock runs."""
        playing = self._channel.get_busy()
        if self._queued and not self._channel.get_queue():
            if playing:
                # It began between the last call and this one, which are far apart if the window was busy.
                due = self._queued.time - LATENCY_SECONDS
                clock.position += CORRECTION_SHARE * (due - min(max(due, self._last_call), clock.position))
            self._queued = None
        self._last_call = clock.position
        if self._queued or not self.ready or not (block := self._next.result()):
            return
        if playing and block.time == self._end:
            self._channel.queue(pygame.mixer.Sound(buffer=block.samples.tobytes()))
            self._queued = block
        elif playing or block.time > clock.position + LATENCY_SECONDS:
            return
        elif len(rest := block.after(clock.position).samples):
            self._channel.play(pygame.mixer.Sound(buffer=rest.tobytes()))
        self._end, self._next = block.end, self._read()

    def _read(self) -> Future[Block | None]:
        blocks = self._blocks
        return self._reader.submit(lambda: next(blocks, None))
