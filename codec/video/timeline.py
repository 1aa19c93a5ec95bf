"""Makes rising times of timestamps that may be missing, repeated, out of order or restarted."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Generic, TypeVar

T = TypeVar("T")

_WINDOW = 17  # pictures held at most: codecs reorder by up to 16
_BREAK = 4  # periods by which a timestamp must fall to be taken for a new start


class Timeline(Generic[T]):
    """Takes pictures in display order, and gives them back a little later with a time and a duration."""

    def __init__(self, rate: Fraction, tick: Fraction) -> None:
        # What turns a timestamp into a time: one for the start, and one for each recent break.
        self.shifts: deque[Fraction] = deque(maxlen=_WINDOW)
        # Stamps need sorting if packets rise and pictures do not: AVI stamps them in the order of coding.
        self._awaited: deque[Fraction] = deque(maxlen=2 * _WINDOW)  # of packets that have given no picture
        self._packets_rise, self._shuffled = True, False
        self._period = 1 / rate
        self._slack = max(tick, Fraction(1, 1000))  # containers round a constant rate, often to milliseconds
        self._pictures: deque[tuple[T, Fraction | None]] = deque()
        self._stamps: deque[Fraction | None] = deque()
        self._stamp: Fraction | None = None  # the latest used
        self._timed: tuple[T, Fraction, Fraction | None] | None = None  # waiting for its successor's time
        self._count = 0

    def expect(self, stamp: Fraction) -> None:
        """Note the stamp of a packet on its way to the decoder."""
        if self._awaited and stamp < self._awaited[-1]:
            self._packets_rise = self._shuffled = False
        self._awaited.append(stamp)

    def add(
        self, picture: T, stamp: Fraction | None, duration: Fraction | None
    ) -> Iterator[tuple[T, Fraction, Fraction]]:
        if stamp is not None and stamp in self._awaited:
            self._shuffled |= self._packets_rise and stamp > self._awaited[0]
            self._awaited.remove(stamp)
        self._pictures.append((picture, duration))
        self._stamps.append(stamp)
        while len(self._stamps) > _WINDOW or self._is_settled():
            yield from self._advance()

    def finish(self) -> Iterator[tuple[T, Fraction, Fraction]]:
        while self._stamps:
            yield from self._advance()
        if self._timed:
            picture, time, duration = self._timed
            if not duration or abs(duration - self._period) < self._slack:
                duration = self._period
            yield picture, time, duration

    def _is_settled(self) -> bool:
        """Whether later stamps cannot change the first waiting picture's time."""
        if not self._stamps or self._shuffled:
            return False
        first = self._stamps[0]
        return first is None or first != self._stamp or self._stamps[-1] != first

    def _advance(self) -> Iterator[tuple[T, Fraction, Fraction]]:
        picture, duration = self._pictures.popleft()
        previous = self._timed[1] if self._timed else -self._period
        time = self._time(self._next_stamp(), previous)
        steady = self._count * self._period
        if abs(time - steady) < self._slack and steady > previous:
            time = steady
        if self._timed:
            yield self._timed[0], previous, time - previous
        self._timed = picture, time, duration
        self._count += 1

    def _next_stamp(self) -> Fraction | None:
        known = [stamp for stamp in self._stamps if stamp is not None] if self._shuffled else []
        if not known:
            return self._stamps.popleft()
        stamp = min([each for each in known if self._stamp is None or each >= self._stamp] or known)
        self._stamps.remove(stamp)
        return stamp

    def _time(self, stamp: Fraction | None, previous: Fraction) -> Fraction:
        period, last = self._period, self._stamp
        if stamp is None:
            return previous + period
        self._stamp = stamp
        if last is None or stamp < last - _BREAK * period:
            self.shifts.append(previous + period - stamp)
        shift = self.shifts[-1]
        if stamp + shift > previous:
            return stamp + shift
        if stamp != last:
            return previous + period / 2  # to catch up
        # Pictures with one stamp share the time until the next.
        later = min((each for each in self._stamps if each is not None and each > stamp), default=None)
        if later is None or later + shift <= previous:
            return previous + period
        return previous + min(period, (later + shift - previous) / (self._stamps.count(stamp) + 2))
