"""Meeting a bit rate when what every group took in a first pass is known.

Each chunk has its own control, which knows the sizes of only some earlier chunks. So a cluster can code the
others meanwhile, and still make the choices that one machine would.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from segcodec.codec.encoder.rate.aim import CURVE_QPS, Aim, Bias, GroupCost, solve
from segcodec.codec.encoder.rate.control import HORIZON, Forecasts, Payloads, RateControl
from segcodec.codec.errors import SegcodecError
from segcodec.codec.settings import MAX_USER_QP

EVENING = 0.5  # the share of the first pass's changes of QP that the second takes out
MOST_AT_ONCE = 256  # chunks
_SHIFTS = np.arange(-MAX_USER_QP, MAX_USER_QP + 1, 1.5)  # of every QP alike


def other_frames() -> SegcodecError:
    return SegcodecError("the first pass was of other frames, or had other settings")


def _evened_qps(first_pass: Sequence[GroupCost]) -> list[float]:
    """The first pass's QPs, drawn towards their mean. Groups count by their bytes."""
    qps, sizes, frames = np.array([(each.qp, each.size, each.frames) for each in first_pass]).T
    mean = math.fsum(qps * sizes) / sizes.sum()
    # Near the end nothing can make up for a wrong guess, so the QPs there stay close to those tried.
    frames_left = frames.sum() * (1 - sizes.cumsum() / sizes.sum())
    return (qps + EVENING * np.minimum(frames_left / HORIZON, 1) * (mean - qps)).tolist()


def _by_shift(groups: Iterable[tuple[GroupCost, float]]) -> np.ndarray:
    """What these take together, if each one's QP moves by each of _SHIFTS."""
    sizes = (np.exp(np.interp(qp + _SHIFTS, CURVE_QPS, cost.curve)) for cost, qp in groups)
    return sum(sizes, np.zeros(len(_SHIFTS)))


def _at(sizes: np.ndarray, shift: float) -> float:
    return float(np.interp(shift, _SHIFTS, sizes))


class ChunkRate(RateControl):
    """Shares what is left among all the groups that are, but codes only those of one chunk."""

    def __init__(
        self,
        whole: RateControl,
        groups: list[tuple[GroupCost, float]],
        sizes: np.ndarray,
        left: float,
        total: float,
    ) -> None:
        """`groups` have their evened QPs. `sizes` and `left` are of them and of all later ones."""
        super().__init__(whole.kbps, whole.framing)
        self.groups, self.bias = deque(groups), Bias(0.7)
        self.results: list[tuple[Aim, float]] = []
        self._sizes, self._left, self._total = sizes, left, total

    def shifted(self) -> tuple[float, float]:
        """What is left for the groups not yet chosen, and the shift of their QPs that spends it."""
        cost, qp = self.groups[0]
        later, gain = self._later(), self.bias.gain
        left = max(self._left - gain * sum(aim.expected for aim, _ in self._pending), 1)
        return left, solve(
            lambda shift: gain * (cost.size_at(qp + shift) + _at(later, shift)),
            left,
            *_SHIFTS[[0, -1]].tolist(),
        )

    def choose(self, forecasts: Forecasts | None = None) -> Aim:
        aim = self._informed(self._aim)
        self._sizes = self._later()
        self.groups.popleft()
        return aim

    def _aim(self) -> Aim:
        (left, shift), (cost, evened) = self.shifted(), self.groups[0]
        qp = shifted_qp(evened, shift)
        own = left * cost.size_at(qp) / (cost.size_at(qp) + _at(self._later(), shift))
        return Aim(cost, qp, own, 0.3 * (left - own) + 0.015 * self._total)

    def _later(self) -> np.ndarray:
        return np.maximum(self._sizes - _by_shift([self.groups[0]]), 0)

    def _learn(self, aim: Aim, size: float, shares: float) -> None:
        self._left -= size
        self.bias.learn(size / aim.expected, shares)
        self.results.append((aim, size))


def shifted_qp(qp: float, shift: float) -> float:
    return round(16 * min(max(qp + shift, 0), MAX_USER_QP)) / 16


class SecondPass(RateControl):
    """One machine uses it as any control. A cluster calls `plan` and `report` for each chunk."""

    advice = ""

    def __init__(self, kbps: float, framing: float, first_pass: Sequence[GroupCost]) -> None:
        super().__init__(kbps, framing)
        self._groups = list(zip(first_pass, _evened_qps(first_pass), strict=True))
        self._firsts = [0, *accumulate(cost.frames for cost in first_pass)]  # each group's first frame
        starts = [n for n, cost in enumerate(first_pass) if cost.is_key or first_pass[n - 1].is_open]
        self._chunks = [slice(*ends) for ends in pairwise([*starts, len(first_pass)])]
        # A key frame counts with the open group before it, so one that is a whole chunk is not among these.
        self.starts = {self._firsts[n] - (not first_pass[n].is_key) for n in starts}
        self._total = self._share(sum(cost.seconds for cost in first_pass))
        self._unplanned, self._bias = _by_shift(self._groups), Bias(0.9)
        self._unknown = deque[tuple[ChunkRate, float]]()  # each with what it was expected to take, unbiased
        self._planned = 0
        self._reported = deque[bytes]()

    def _lag(self, chunk: int) -> int:
        """The first chunk shows how the passes differ, and ever fewer run at once towards the end."""
        return max(min(chunk, len(self._chunks) - 1 - chunk, MOST_AT_ONCE), 1)

    def frames_needed(self) -> int:
        """How many must have been reported before the next `plan`."""
        return self._firsts[self._chunks[self._planned - self._lag(self._planned) + 1].start]

    def plan(self) -> ChunkRate:
        if self._planned == len(self._chunks):
            raise other_frames()
        self._catch_up(self._lag(self._planned) - 1)
        span = self._chunks[self._planned]
        groups, self._planned = self._groups[span], self._planned + 1
        left = self._total - self._allowed - self._debt - self._bias.gain * sum(n for _, n in self._unknown)
        rate = ChunkRate(self, groups, self._unplanned, left, self._total)
        rate.bias = replace(self._bias, memory=0.7, weight=min(self._bias.weight, 2))
        shift, own = rate.shifted()[1], _by_shift(groups)
        if groups[-1][0].is_open and self._lag(self._planned) > 1:  # the next chunk cannot wait for this one
            self.key_qps[self._firsts[span.stop] - 1] = shifted_qp(groups[-1][1], shift)
        self._unplanned = np.maximum(self._unplanned - own, 0)
        self._unknown.append((rate, _at(own, shift)))
        return rate

    def report(self, payloads: Iterable[bytes]) -> None:
        """The next frames of the stream. Their chunks' controls go through the choices that a worker made."""
        self._reported += payloads
        for rate, _ in self._unknown:
            while rate.groups:
                if len(self._reported) < (count := rate.groups[0][0].frames):
                    return
                rate.expect(rate.choose(), partial(list, [self._reported.popleft() for _ in range(count)]))

    def choose(self, forecasts: Forecasts) -> Aim:
        return (
            self._unknown[-1][0] if self._unknown and self._unknown[-1][0].groups else self.plan()
        ).choose()

    def expect(self, aim: Aim, payloads: Payloads) -> None:
        self._unknown[-1][0].expect(aim, payloads)

    def _catch_up(self, lag: int = 1) -> None:
        self.report(())
        while len(self._unknown) > lag:
            rate, _ = self._unknown.popleft()
            rate.settle()
            for aim, size in rate.results:
                self.record(aim, size)

    def _learn(self, aim: Aim, size: float, shares: float) -> None:
        self._bias.learn(size / aim.expected, shares)
