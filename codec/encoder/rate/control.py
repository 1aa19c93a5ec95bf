"""Choosing each group's QP in one pass, so that the stream comes out at a given rate."""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from segcodec.codec.encoder.rate.aim import CURVE_QPS, Aim, Bias, Forecast, GroupCost, solve, stored_size
from segcodec.codec.format.structure import LOW_DELAY_PERIOD
from segcodec.codec.settings import MAX_USER_QP

HORIZON = 64  # frames over which one pass pays back a debt, or spends a surplus
SWING = 2.5  # the most by which a debt may divide the rate, or a surplus multiply it
SETTLING = 200  # frames that one pass needs to learn how its forecasts fare
TOLERANCE = 0.1  # a larger miss is explained
SURPRISE = 0.5  # after a larger miss, the next choice waits for the latest size
INTER_SHARE = 0.05  # of a scene's first frame, what those after it are taken to cost until they are seen

Forecasts = Callable[[float], list[Forecast]]  # of a group and, if it is known, of the next, near a QP
Payloads = Callable[[], Sequence[bytes]]  # waits until a group is coded


def _unlimited(seconds: float) -> float:
    return math.inf


class RateControl(ABC):
    """Call `choose` and then `expect` for each group in turn, and `settle` at the end.

    A choice does not wait for the last group, so that threads can work on both. Which sizes it knows is
    fixed all the same, and so the stream does not depend on how far the threads have got.
    """

    advice = "; two passes come closer"

    def __init__(self, kbps: float, framing: float) -> None:
        self.kbps, self.framing = kbps, framing
        self.costs: list[GroupCost] | None = None  # given a list, it keeps them for a second pass
        # By index, for the key frames that open groups lead up to. A resumed job codes one of them again.
        self.key_qps: dict[int, float] = {}
        self.most: Callable[[float], float] = _unlimited  # the bytes that a cap allows in so many seconds
        self._pending = deque[tuple[Aim, Payloads]]()
        self._allowed = self._debt = 0.0  # the bytes that the groups so far might take, and took beyond that
        self._frames, self._seconds, self._is_surprised = 0, 0.0, False
        self._pinned: dict[float, Counter[str]] = {0: Counter(), MAX_USER_QP: Counter()}

    @abstractmethod
    def choose(self, forecasts: Forecasts) -> Aim: ...

    def _informed(self, choose: Callable[[], Aim]) -> Aim:
        """Waits for the last group too if this one is critical, or if the forecasts have just gone wrong."""
        self._catch_up()
        if self._pending and not self._is_surprised and not (aim := choose()).is_critical:
            return aim
        self.settle()
        return choose()

    def expect(self, aim: Aim, payloads: Payloads) -> None:
        self._pending.append((aim, payloads))

    def settle(self) -> None:
        self._catch_up(0)

    def _catch_up(self, lag: int = 1) -> None:
        while self._pending and (len(self._pending) > lag or self._pending[0][0].is_critical):
            aim, payloads = self._pending.popleft()
            self.record(aim, stored_size(payloads(), self.framing))

    def record(self, aim: Aim, size: float) -> None:
        """Later choices depend on the size and not on the attempts, so a resumed job makes the same."""
        own, share = aim.forecast, self._share(aim.forecast.seconds)
        self._allowed, self._debt = self._allowed + share, self._debt + size - share
        self._frames, self._seconds = self._frames + own.frames, self._seconds + own.seconds
        self._is_surprised = abs(size - aim.size) > SURPRISE * max(share, min(size, aim.size))
        if aim.qp in self._pinned:
            self._pinned[aim.qp].update(
                {"frames": own.frames, "seconds": own.seconds, "excess": size - share}
            )
        if self.costs is not None:
            curve = tuple(math.log(size * own.size_at(qp) / own.size_at(aim.qp)) for qp in CURVE_QPS.tolist())
            self.costs.append(
                GroupCost(own.frames, own.seconds, own.is_key, own.is_open, aim.qp, size, curve)
            )
        self._learn(aim, size, size * own.frames / share)

    @abstractmethod
    def _learn(self, aim: Aim, size: float, shares: float) -> None: ...

    def _share(self, seconds: float) -> float:
        return 125 * self.kbps * seconds

    def _coming_debt(self, gain: float) -> float:
        """As it will be if the group that is still being coded turns out as is now expected."""
        return self._debt + sum(
            gain * aim.expected - self._share(aim.forecast.seconds) for aim, _ in self._pending
        )

    def explain_miss(self, kbps: float, is_capped: bool = False) -> str | None:
        """Why the finished stream's rate is far from the one wanted, if it is."""
        if abs(kbps / self.kbps - 1) <= TOLERANCE:
            return None
        cause = self._cause(kbps > self.kbps, is_capped)
        return f"the stream has {kbps:,.1f} kbit/s, not {self.kbps:g}: {cause}"

    def _cause(self, too_large: bool, is_capped: bool) -> str:
        limit = MAX_USER_QP * too_large
        pinned, kind = self._pinned[limit], "busy" if too_large else "still or plain"
        if is_capped and not too_large:
            return "--max-rate and --buffer keep busy stretches from making up for quiet ones"
        if pinned["frames"] == self._frames:
            return f"no QP gives that, as even {limit} takes {'more' if too_large else 'less'}"
        if pinned["excess"] / (self._debt or 1) > 0.5:
            part = f"{pinned['seconds']:.1f} of its {self._seconds:.1f} s"
            return f"{part} are too {kind} for that even at QP {limit}{self.advice}"
        if self._frames < SETTLING:
            return f"the clip is too short for the rate to settle{self.advice}"
        return f"the video changes too much near its end to be made up for{self.advice}"


def _within_swing(wanted: float, share: float, debt: float) -> float:
    """A surplus that a long idle stretch has left would never be spent within the usual swing."""
    return min(max(wanted, share / SWING), max(share * SWING, share - debt / 3))


class GroupByGroup(RateControl):
    """Sees a group ahead."""

    def __init__(self, kbps: float, framing: float) -> None:
        super().__init__(kbps, framing)
        self._bias, self._scene_bias = Bias(0.7), Bias(0.2)
        self._qp = 32.0  # the last one chosen

    def choose(self, forecasts: Forecasts) -> Aim:
        window = forecasts(self._qp)
        # Nothing follows the last group, and a large surplus is spent at QPs where forecasts are untried.
        is_saving = -self._debt > self._share(HORIZON * window[0].seconds / window[0].frames)
        self._catch_up(0 if is_saving or len(window) == 1 else 1)
        return self._informed(partial(self._aim, window))

    def _aim(self, window: list[Forecast]) -> Aim:
        debt = self._coming_debt(self._scene_bias.gain)
        is_new = accumulate((each.starts_scene for each in window), max)
        gains = [(self._bias if each else self._scene_bias).gain for each in is_new]
        frames, share = sum(each.frames for each in window), self._share(sum(each.seconds for each in window))
        wanted = _within_swing(share - debt * (min(frames / HORIZON, 1) if window[1:] else 1), share, debt)
        sizes = np.sum([gain * sum(each.by_frame) for gain, each in zip(gains, window, strict=True)], axis=0)
        first = window[0]
        self._qp = qp = solve(lambda qp: first.size_at(qp, sizes), wanted)
        own = wanted * gains[0] * first.size_at(qp) / first.size_at(qp, sizes)
        return Aim(first, qp, own, 1.5 * (wanted - own) + 0.05 * (self._allowed + share))

    def _learn(self, aim: Aim, size: float, shares: float) -> None:
        if isinstance(aim.forecast, Forecast) and aim.forecast.starts_scene:
            self._scene_bias.logarithm = self._bias.logarithm
        for bias in (self._bias, self._scene_bias):
            bias.learn(size / aim.expected, shares)


class FrameByFrame(RateControl):
    """Sees nothing ahead, and takes the frames to come to be like the last few."""

    _MEMORY = 1 - 1 / (2 * LOW_DELAY_PERIOD)
    _SEEDS = 8  # guesses, which the frames of a new scene then outweigh
    _JUMP = 4  # a frame so many times larger than any of the last few starts a scene

    def __init__(self, kbps: float, framing: float, savings: float = math.inf) -> None:
        """`savings` is how many seconds' worth of unspent bytes may be spent later."""
        super().__init__(kbps, framing)
        self._savings = savings
        self._recent = deque[np.ndarray](maxlen=2 * LOW_DELAY_PERIOD)  # forecasts, by LEAF_QPS
        self._sizes = deque[float](maxlen=LOW_DELAY_PERIOD)  # likewise, at the QP of their time
        self._gaps = deque[float](maxlen=LOW_DELAY_PERIOD)
        self._taken = self._expected = 0.0  # by the last few frames, in frames of the mean size
        self._qp = 32.0

    def change(self, kbps: float) -> None:
        if kbps != self.kbps:
            self.settle()
            # It is called often, so a debt is kept; but it is made no longer to pay than it was.
            self.kbps, self._debt = kbps, self._debt * min(kbps / self.kbps, 1)

    def choose(self, forecasts: Forecasts) -> Aim:
        (own,) = forecasts(self._qp)
        self._catch_up()
        self._note(own)
        gain = (self._taken + 1) / (self._expected + 1)
        self._debt = max(self._debt, -self._share(self._savings))
        seconds = HORIZON * sum(self._gaps) / len(self._gaps)
        debt, share = self._coming_debt(gain), self._share(seconds)
        wanted = _within_swing(min(share - debt, self.most(seconds)), share, debt)
        sizes = gain * (own.by_frame[0] + sum(self._recent) * (HORIZON - 1) / len(self._recent))
        self._qp = solve(lambda qp: own.size_at(qp, sizes), wanted)
        return Aim(own, self._qp, gain * own.size_at(self._qp))

    def _note(self, own: Forecast) -> None:
        self._gaps.append(own.seconds)
        (sizes,), largest = own.by_frame, max(self._sizes, default=0)
        self._sizes.append(own.size_at(self._qp))
        if not self._recent or (self._sizes[-1] > self._JUMP * largest and not own.is_key):
            self._recent.clear()
            self._recent.extend([sizes * INTER_SHARE] * self._SEEDS)
        elif not own.is_key:
            self._recent.append(sizes)

    def _learn(self, aim: Aim, size: float, shares: float) -> None:
        if not aim.forecast.is_key:
            self._taken = self._MEMORY * self._taken + shares
            self._expected = self._MEMORY * self._expected + shares * aim.expected / size
