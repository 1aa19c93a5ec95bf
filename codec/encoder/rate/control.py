"""Choosing each group's QP so that the stream comes out at a given rate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from segcodec.codec.settings import MAX_USER_QP

GROUP_OVERHEAD = 10  # bytes of the container, beside two or so for each frame
HORIZON = 64  # frames over which one pass pays back a debt, or spends a surplus
HALVING = 5.5  # QPs that halve the rate
EVENING = 0.5  # the share of the first pass's changes of QP that the second takes out
SWING = 2.5  # the most by which a debt may divide the rate, or a surplus multiply it


@dataclass(frozen=True)
class Forecast:
    """Of one group."""

    first_frame: int
    frames: int
    starts_scene: bool
    size: Callable[[float], float]  # in bytes, by QP


@dataclass(frozen=True)
class GroupCost:
    first_frame: int
    frames: int
    qp: float
    size: int  # in bytes


def _solve(size: Callable[[float], float], wanted: float, low: float, high: float) -> float:
    """To a sixteenth of a QP. Sizes fall as it rises."""
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if size(middle) > wanted else (low, middle)
    return round(8 * (low + high)) / 16


class RateControl:
    """Call `choose` and then `record` for each group in turn."""

    def __init__(self, kbps: float, fps: Fraction, first_pass: Sequence[GroupCost] = ()) -> None:
        self.frame_size, self.first_pass = kbps * 125 / fps, first_pass
        self.kbps = kbps
        self.costs: list[GroupCost] = []
        self._debt = 0.0
        self._bias = self._scene_bias = 0.0  # logarithms of true sizes over forecast ones
        self._chosen = 0, 0, 0.0, 1.0

    def choose(self, forecasts: Callable[[], list[Forecast]]) -> float:
        """`forecasts` gives those of this group and, unless it is the last, of the next."""
        coming = self.first_pass[len(self.costs) :]
        if coming:
            own, qp = self._choose_again(coming)
        else:
            window = forecasts()
            own, qp = window[0], self._choose_ahead(window)
        self._chosen = own.first_frame, own.frames, qp, own.size(qp)
        return qp

    def record(self, payloads: Sequence[bytes]) -> None:
        first_frame, frames, qp, forecast = self._chosen
        size = GROUP_OVERHEAD + sum(len(payload) + 1 + (len(payload) > 127) for payload in payloads)
        self.costs.append(GroupCost(first_frame, frames, qp, size))
        self._debt += size - frames * self.frame_size
        error = math.log(size / forecast)
        trust = min(size / (16 * self.frame_size), 1) if len(self.costs) > 1 else 1
        self._scene_bias += trust * 0.8 * (error - self._scene_bias)
        self._bias += trust * max(0.3, 1 / len(self.costs)) * (error - self._bias)

    def explain_miss(self, kbps: float) -> str | None:
        """Why the finished stream's rate is far from the one wanted, if it is."""
        if abs(kbps / self.kbps - 1) <= 0.1:
            return None
        return (
            f"the stream has {kbps:,.1f} kbit/s, not {self.kbps:g}: "
            "the clip is too short, or no QP gives that"
        )

    def _choose_ahead(self, window: list[Forecast]) -> float:
        if window[0].starts_scene:
            self._scene_bias = self._bias
        gains = [math.exp(self._bias if each.starts_scene else self._scene_bias) for each in window]
        frames = sum(each.frames for each in window)
        share = frames * self.frame_size
        wanted = share - self._debt * (min(frames / HORIZON, 1) if len(window) > 1 else 1)

        def size(qp: float) -> float:
            return sum(gain * each.size(qp) for gain, each in zip(gains, window, strict=True))

        return _solve(size, min(max(wanted, share / SWING), share * SWING), 0, MAX_USER_QP)

    def _choose_again(self, coming: Sequence[GroupCost]) -> tuple[Forecast, float]:
        """Shares what is left among all the groups that are, by what they took in the first pass."""
        qps, sizes, frames = np.array([(each.qp, each.size, each.frames) for each in coming]).T
        first = self.first_pass
        mean = math.fsum(each.qp * each.frames for each in first) / sum(each.frames for each in first)
        # Near the end nothing can make up for a wrong guess, so the QPs there stay close to those tried.
        evened = qps + EVENING * np.minimum((frames.sum() - frames.cumsum()) / HORIZON, 1) * (mean - qps)

        def size(shift: float) -> float:
            changes = np.clip(evened + shift, 0, MAX_USER_QP) - qps
            return math.exp(self._bias) * math.fsum(sizes * np.exp2(-changes / HALVING))

        wanted, own = sum(each.frames for each in coming) * self.frame_size - self._debt, coming[0]
        qp = min(max(evened[0] + _solve(size, wanted, -12, 12), 0), MAX_USER_QP)
        return Forecast(
            own.first_frame, own.frames, False, lambda qp: own.size * 2 ** ((own.qp - qp) / HALVING)
        ), round(16 * qp) / 16
