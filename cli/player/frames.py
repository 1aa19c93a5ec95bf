"""Decoding ahead of the frame that is shown, on a thread of its own and in bounded memory."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

from segcodec.codec.video import Frame

BURST = 32  # the most frames that the decoder delivers at once
BUDGET_BYTES = 512 << 20


class FrameBuffer:
    """Holds a run of frames around a position: some before it to step back to, and more after it."""

    def __init__(
        self, decode_from: Callable[[int], Generator[Frame, None, None]], count: int, frame_bytes: int
    ) -> None:
        self._decode_from, self._count = decode_from, count
        room = min(max(BUDGET_BYTES // frame_bytes, 4), 4 * BURST)
        self.behind, self.ahead = room // 4, room - room // 4
        self._changed = threading.Condition()
        self._held: deque[Frame] = deque()
        self._first = self._position = 0
        self._run = 0  # counts the jumps, so that the thread can tell that its frames are unwanted
        self._failure: Exception | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._run:
            self._thread.join()

    def move(self, position: int, backwards: bool = False) -> None:
        """With `backwards`, a jump also decodes the frames before the position, which will be wanted next."""
        with self._changed:
            self._position = position
            if not (self._run and self._first <= position <= self._end + (0 if self._failure else BURST)):
                if not self._run:
                    self._thread.start()
                self._run += 1
                self._first, self._failure = max(position - self.behind * backwards, 0), None
                self._held.clear()
            self._trim()
            self._changed.notify()

    def get(self, index: int) -> Frame | None:
        """None if it is not decoded yet. Raises what stopped the decoder from reaching it."""
        with self._changed:
            if index >= self._end and self._failure:
                raise self._failure
            return self._held[index - self._first] if self._first <= index < self._end else None

    @property
    def newest(self) -> int:
        """The index of the last frame that is decoded."""
        with self._changed:
            return self._end - 1

    @property
    def primed(self) -> bool:
        """Whether there is enough to play while the decoder works on its next delivery."""
        with self._changed:
            wanted = min(self._position + min(BURST + 1, self.ahead), self._count)
            return self._end >= wanted or self._failure is not None

    @property
    def _end(self) -> int:
        return self._first + len(self._held)

    def _trim(self) -> None:
        while self._held and self._first < self._position - self.behind:
            self._held.popleft()
            self._first += 1

    def _serve(self) -> None:
        run = 0
        while True:
            with self._changed:
                while self._wanted(run):
                    self._changed.wait()
                if self._closed:
                    return
                run, first = self._run, self._first
            try:
                self._fill(run, first)
            except Exception as error:
                with self._changed:
                    self._failure = error if self._wanted(run) else None

    def _wanted(self, run: int) -> bool:
        return run == self._run and not self._closed

    def _fill(self, run: int, first: int) -> None:
        with closing(self._decode_from(first)) as frames:
            for frame in frames:
                with self._changed:
                    while self._wanted(run) and self._end >= self._position + self.ahead:
                        self._changed.wait()
                    if not self._wanted(run):
                        return
                    self._held.append(frame)
                    self._trim()
