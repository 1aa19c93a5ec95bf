"""Choosing each group's QP so that the stream comes out at a given rate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from segcodec.codec.settings import MAX_USER_QP

GROUP_OVERHEAD = 10  # bytes of the container, beside two or so for each frame
HORIZON = 64  # frames over which one pass pays back a debt, or spends a surplus
EVENING = 0.5  # the share of the first pass's changes of QP that the second takes out
SWING = 2.5  # the most by which a debt may divide the rate, or a surplus multiply it
SETTLING = 200  # frames that one pass needs to learn how its forecasts fare
TOLERANCE = 0.1  # a larger miss is explained
ATTEMPTS = 4  # at a group whose miss nothing can make up for
CURVE_QPS = np.arange(0, MAX_USER_QP + 1, 3)


@dataclass(frozen=True)
class Forecast:
    """Of one group."""

    frames: int
    seconds: float
    starts_scene: bool
    size: Callable[[float], float]  # in bytes, by QP


@dataclass(frozen=True)
class GroupCost:
    frames: int
    seconds: float
    qp: float
    size: int  # in bytes
    curve: tuple[float, ...]  # the logarithm of its size at each of CURVE_QPS, forecast from this one

    def size_at(self, qp: float) -> float:
        return math.exp(np.interp(qp, CURVE_QPS, self.curve))


def _solve(size: Callable[[float], float], wanted: float, low: float, high: float) -> float:
    """To a sixteenth of a QP. Sizes fall as it rises."""
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if size(middle) > wanted else (low, middle)
    return round(8 * (low + high)) / 16


class _Bias:
    """How true sizes stand to forecast ones. Groups count by their size, so idle ones hardly do."""

    def __init__(self, memory: float) -> None:
        self._memory, self._logarithm, self._weight = memory, 0.0, 0.0

    @property
    def gain(self) -> float:
        return math.exp(self._logarithm)

    def learn(self, ratio: float, trust: float) -> None:
        self._weight = self._weight * self._memory**trust + trust
        self._logarithm += trust / max(self._weight, 0.5) * (math.log(ratio) - self._logarithm)

    def start_from(self, other: "_Bias") -> None:
        self._logarithm = other._logarithm


@dataclass
class Aim:
    """What one group should take, and the attempts at it so far."""

    forecast: Forecast
    qp: float  # for the next attempt
    size: float
    allowance: float  # the miss that later groups can make up for, or that does not matter
    attempts: list[tuple[float, int]] = field(default_factory=list)  # QP and size

    @property
    def is_final(self) -> bool:
        """Whether this attempt stands whatever it takes. Most do."""
        return self.allowance > self.size or len(self.attempts) >= ATTEMPTS - 1

    def try_again(self, payloads: Sequence[bytes]) -> bool:
        """Says whether these miss by too much, and if so moves the QP."""
        size = _group_size(payloads)
        if self.is_final or abs(size - self.size) <= self.allowance:
            return False
        self.attempts.append((self.qp, size))
        above = [each for each in self.attempts if each[1] > self.size]
        below = [each for each in self.attempts if each[1] < self.size]
        if above and below:
            (fine, large), (coarse, small) = max(above), min(below)
            qp = fine + (coarse - fine) * math.log(large / self.size) / math.log(large / small)
        else:
            qp = _solve(self.forecast.size, self.forecast.size(self.qp) * self.size / size, 0, MAX_USER_QP)
        moved, self.qp = abs(qp - self.qp) > 1 / 16, round(16 * qp) / 16
        return moved


def _group_size(payloads: Sequence[bytes]) -> int:
    return GROUP_OVERHEAD + sum(len(payload) + 1 + (len(payload) > 127) for payload in payloads)


class RateControl:
    """Call `choose` and then `record` for each group in turn."""

    def __init__(self, kbps: float, first_pass: Sequence[GroupCost] = ()) -> None:
        self.kbps, self.first_pass = kbps, first_pass
        self.costs: list[GroupCost] = []
        # By index, for the key frames that open groups lead up to. A resumed job codes one of them again.
        self.key_qps: dict[int, float] = {}
        self._allowed = self._debt = 0.0  # the bytes that the groups so far might take, and took beyond that
        self._bias, self._scene_bias = _Bias(0.7), _Bias(0.2)
        self._qp = 32.0  # the last one chosen
        self._evened = _evened_qps(first_pass) if first_pass else []

    def choose(self, forecasts: Callable[[float], list[Forecast]]) -> Aim:
        """`forecasts` gives those of this group and, unless it is the last, of the next, near a QP."""
        repeats = len(self.costs) < len(self.first_pass)
        aim = self._choose_again() if repeats else self._choose_ahead(forecasts(self._qp))
        self._qp, self._expected = aim.qp, aim.forecast.size(aim.qp)
        return aim

    def record(self, aim: Aim, payloads: Sequence[bytes]) -> None:
        """Later choices depend on the payloads and not on the attempts, so a resumed job makes the same."""
        own, size = aim.forecast, _group_size(payloads)
        curve = tuple(math.log(size * own.size(each) / own.size(aim.qp)) for each in CURVE_QPS.tolist())
        self.costs.append(GroupCost(own.frames, own.seconds, aim.qp, size, curve))
        share = self._share(own.seconds)
        self._allowed, self._debt = self._allowed + share, self._debt + size - share
        for bias in (self._bias, self._scene_bias):
            bias.learn(size / self._expected, min(size / (16 * share / own.frames), 1))

    def explain_miss(self, kbps: float) -> str | None:
        """Why the finished stream's rate is far from the one wanted, if it is."""
        if abs(kbps / self.kbps - 1) <= TOLERANCE:
            return None
        return f"the stream has {kbps:,.1f} kbit/s, not {self.kbps:g}: {self._cause(kbps > self.kbps)}"

    def _cause(self, too_large: bool) -> str:
        limit, whole = MAX_USER_QP * too_large, sum(cost.seconds for cost in self.costs)
        pinned = [cost for cost in self.costs if cost.qp == limit]
        excess = sum(cost.size - self._share(cost.seconds) for cost in pinned)
        advice = "" if self.first_pass else "; two passes come closer"
        if len(pinned) == len(self.costs):
            return f"no QP gives that, as even {limit} takes {'more' if too_large else 'less'}"
        if excess / (self._debt or 1) > 0.5:
            seconds, kind = sum(cost.seconds for cost in pinned), "busy" if too_large else "still or plain"
            return f"{seconds:.1f} of its {whole:.1f} s are too {kind} for that even at QP {limit}{advice}"
        if sum(cost.frames for cost in self.costs) < SETTLING:
            return f"the clip is too short for the rate to settle{advice}"
        return f"the video changes too much near its end to be made up for{advice}"

    def _share(self, seconds: float) -> float:
        return 125 * self.kbps * seconds

    def _choose_ahead(self, window: list[Forecast]) -> Aim:
        if window[0].starts_scene:
            self._scene_bias.start_from(self._bias)
        gains = [(self._bias if each.starts_scene else self._scene_bias).gain for each in window]
        frames, share = sum(each.frames for each in window), self._share(sum(each.seconds for each in window))
        wanted = share - self._debt * (min(frames / HORIZON, 1) if len(window) > 1 else 1)

        def size(qp: float) -> float:
            return sum(gain * each.size(qp) for gain, each in zip(gains, window, strict=True))

        # A surplus that a long idle stretch has left would never be spent within the usual swing.
        most = max(share * SWING, share - self._debt / 3)
        wanted = min(max(wanted, share / SWING), most)
        qp = _solve(size, wanted, 0, MAX_USER_QP)
        own = wanted * gains[0] * window[0].size(qp) / size(qp)
        return Aim(window[0], qp, own, 1.5 * (wanted - own) + 0.05 * (self._allowed + share))

    def _choose_again(self) -> Aim:
        """Shares what is left among all the groups that are, by what they took in the first pass."""
        coming, qps = self.first_pass[len(self.costs) :], np.array(self._evened[len(self.costs) :])
        curves, rows = np.array([each.curve for each in coming]), np.arange(len(coming))

        def size(shift: float) -> float:
            places = np.clip(qps + shift, 0, MAX_USER_QP) / CURVE_QPS[1]
            below = np.minimum(places.astype(int), len(CURVE_QPS) - 2)
            logarithms = curves[rows, below] + (places - below) * np.diff(curves)[rows, below]
            return self._bias.gain * math.fsum(np.exp(logarithms))

        share = self._share(sum(each.seconds for each in coming))
        wanted = max(share - self._debt, 1)
        shift = _solve(size, wanted, -MAX_USER_QP, MAX_USER_QP)
        qp, first = round(16 * min(max(qps[0] + shift, 0), MAX_USER_QP)) / 16, coming[0]
        own = wanted * self._bias.gain * first.size_at(qp) / size(shift)
        allowance = 0.3 * (wanted - own) + 0.015 * (self._allowed + share)
        return Aim(Forecast(first.frames, first.seconds, False, first.size_at), qp, own, allowance)


def _evened_qps(first_pass: Sequence[GroupCost]) -> list[float]:
    """The first pass's QPs, drawn towards their mean. Groups count by their bytes."""
    qps, sizes, frames = np.array([(each.qp, each.size, each.frames) for each in first_pass]).T
    mean = math.fsum(qps * sizes) / sizes.sum()
    # Near the end nothing can make up for a wrong guess, so the QPs there stay close to those tried.
    frames_left = frames.sum() * (1 - sizes.cumsum() / sizes.sum())
    return list(qps + EVENING * np.minimum(frames_left / HORIZON, 1) * (mean - qps))
