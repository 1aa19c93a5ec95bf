"""Capping the rate by a leaky bucket: each frame pours its bytes in, and they drain at the maximum rate."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from segcodec.codec.encoder.lookahead.grouping import Run
from segcodec.codec.encoder.rate.aim import LEAF_QPS, Forecast, stored_size
from segcodec.codec.encoder.rate.control import INTER_SHARE
from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.structure import LOW_DELAY_PERIOD

RISES = np.arange(0, 64.5, 0.5)  # what the cap may add to a frame's QPs
BLANK = math.inf  # in place of a rise: the frame repeats its reference, or is grey if it has none
_RESERVE = 16  # bytes, as a group's framing is not spread evenly over its frames
_OWN_MARGIN = 1.1  # on the forecast of the frame in hand, as an overflow means coding it again
_LATER_MARGIN = 1.1
_HEAVY = 0.25  # of the bucket: such a frame is coded again if its rise turns out to be wrong
_WRONG = 2  # by so many QPs
_RESTING = 0.25  # of the bucket: how full rate control may keep it
_HASTE = 5  # more than that counts so many times as much as other debts
_KEY = -1  # in place of a layer


@dataclass(frozen=True)
class Coming:
    """A frame that is yet to be coded."""

    time: float  # in seconds. The nth frame to be coded enters the bucket when the nth is shown
    layer: int
    sizes: np.ndarray  # forecast, by RISES


class Cap:
    """What it has learnt is forgotten at each key frame, so a resumed job needs only the earlier sizes."""

    def __init__(
        self, kbps: float, kbit: float, framing: float, key_framing: float, key_interval: int | None
    ) -> None:
        """The framings are the bytes beside each frame and its size, and those added to a key frame.

        `key_interval` is None unless nothing can be seen ahead, and 0 if no key frame is ever due.
        """
        self._framing, self._key_framing, self._interval = framing, key_framing, key_interval
        self._level = self._time = self._capacity = 0.0
        self.change(kbps, kbit)
        self.blanks = 0
        self._sums: dict[int, np.ndarray] = {}  # by layer: what the last few took, and their forecasts
        self._past = deque[Coming](maxlen=2 * LOW_DELAY_PERIOD)

    def change(self, kbps: float, kbit: float) -> None:
        """A smaller bucket is taken to be as full, in proportion."""
        capacity = 125 * kbit - _RESERVE
        if self._level:
            self._level *= min(capacity / self._capacity, 1)
        self._rate, self._capacity = 125 * kbps, capacity

    def outlook(self, runs: Sequence[Run], forecasts: Sequence[Forecast], qp: float) -> list[Coming]:
        """The frames of these runs, in coding order."""
        return [
            Coming(
                source.time,
                _KEY if slot.is_key else slot.layer,
                np.interp(forecast.leaf_qp(qp) + RISES, LEAF_QPS, sizes),
            )
            for run, forecast in zip(runs, forecasts, strict=False)
            for source, slot, sizes in zip(run.sources, run.slots, forecast.by_frame, strict=True)
        ]

    def limited(self, forecasts: Sequence[Forecast]) -> list[Forecast]:
        """For rate control, which should not set bytes aside for a group that cannot have them."""
        if self._interval is not None:  # a frame's forecast then also stands for those after it
            return list(forecasts)
        limited = []
        for each in forecasts:
            sizes = np.minimum(each.by_frame, max(self._capacity, 1))
            most = max(self._capacity, 1) + self._rate * each.seconds
            limited.append(replace(each, by_frame=sizes * np.minimum(most / sum(sizes), 1)))
        return limited

    def most(self, seconds: float) -> float:
        """The bytes that so long may take, if the bucket is to have room for the frames that need it."""
        return self._rate * seconds - _HASTE * (self._level - _RESTING * self._capacity)

    def pour_header(self, size: int) -> None:
        self._level += size

    def pour(self, run: Run, payloads: Sequence[bytes]) -> None:
        """Frames that an earlier job coded."""
        for source, slot, payload in zip(run.sources, run.slots, payloads, strict=False):
            self._drain(source.time)
            self._level += self._stored(slot.is_key, payload)

    def _drain(self, time: float) -> None:
        self._level, self._time = max(self._level - self._rate * (time - self._time), 0), time

    def _stored(self, is_key: bool, payload: bytes) -> float:
        return stored_size([payload], self._framing + is_key * self._key_framing)

    def attempts(self, coming: Sequence[Coming], payloads: list[bytes]) -> Iterator[float]:
        """The rises at which to code the first of these. Append each result to `payloads`: the last fits."""
        own, is_key = coming[0], coming[0].layer == _KEY
        if is_key:
            self._sums.clear()
            self._past.clear()
            self._key, self._since_key = own, -1
        self._since_key += 1
        self._drain(own.time)
        later = coming[1:] if self._interval is None else self._like_the_last(own)
        step = self._least_step(own.sizes * self._gain(own.layer), later)
        while True:
            yield float(RISES[step])
            size, expected = self._stored(is_key, payloads[-1]), own.sizes[step] * self._gain(own.layer)
            is_over, is_heavy = (
                self._level + size > self._capacity,
                max(size, expected) > _HEAVY * self._capacity,
            )
            if not is_over and (payloads[1:] or not is_heavy):
                break
            better = self._least_step(own.sizes * size / own.sizes[step], later)
            if not is_over and abs(RISES[better] - RISES[step]) < _WRONG:
                break
            if is_over and step == len(RISES) - 1:
                yield from self._blank(own, payloads)
                return
            step = min(max(better, step + (1 << len(payloads))), len(RISES) - 1) if is_over else better
        self._level += size
        if not is_key:
            self._sums[own.layer] = 0.6 * self._sums.get(own.layer, 0) + np.array([size, own.sizes[step]])
            self._past.append(own)

    def _blank(self, own: Coming, payloads: list[bytes]) -> Iterator[float]:
        yield BLANK
        size = self._stored(own.layer == _KEY, payloads[-1])
        if self._level + size > self._capacity:
            raise SegcodecError(
                f"at {own.time:.2f} s, even a frame with nothing in it, of {size:.0f} bytes, would overflow "
                "the buffer; raise --max-rate or --buffer"
            )
        self._level, self.blanks = self._level + size, self.blanks + 1

    def _gain(self, layer: int) -> float:
        if layer == _KEY or not self._sums:
            return 1.0
        taken, expected = self._sums.get(layer, np.sum([*self._sums.values()], axis=0))
        return float(taken / expected)

    def _like_the_last(self, own: Coming) -> list[Coming]:
        """Two periods. Each frame is like the smaller of its last two peers, as a cut does not recur."""
        past = [*self._past, own][-2 * LOW_DELAY_PERIOD :]
        gap = (own.time - past[0].time) / (len(past) - 1) if past[1:] else 0
        if len(past) < LOW_DELAY_PERIOD:
            typical = min((each.sizes for each in past), key=lambda sizes: sizes[0])
            period = [(own.layer, typical * (INTER_SHARE if own.layer == _KEY else 1))] * LOW_DELAY_PERIOD
        else:
            peers = (past[place::-LOW_DELAY_PERIOD] for place in range(-LOW_DELAY_PERIOD, 0))
            period = [(some[0].layer, np.minimum(some[0].sizes, some[-1].sizes)) for some in peers]
        period *= 2
        if 0 <= (due := (self._interval or 0) - self._since_key - 1) < len(period):
            period[due] = _KEY, self._key.sizes
        return [Coming(own.time + gap * n, *each) for n, each in enumerate(period, 1)] if gap else []

    def _least_step(self, own: np.ndarray, later: Sequence[Coming]) -> int:
        """The least of RISES that, given to every frame, has the bucket run empty before it overflows."""
        levels, time = self._level + _OWN_MARGIN * own, self._time
        overflows, matters = levels > self._capacity, np.ones(len(RISES), bool)
        gains = {layer: _LATER_MARGIN * self._gain(layer) for layer in {each.layer for each in later}}
        for each in later:
            levels, time = levels - self._rate * (each.time - time), each.time
            matters &= levels > 0
            levels += gains[each.layer] * each.sizes
            overflows |= matters & (levels > self._capacity)
        return min(int(overflows.sum()), len(RISES) - 1)
