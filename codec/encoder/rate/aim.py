"""What a group is expected to take, what it should take, and what it took."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from segcodec.codec.settings import MAX_USER_QP

ATTEMPTS = 4  # at a group whose miss nothing can make up for
CURVE_QPS = np.arange(0, MAX_USER_QP + 1, 3)
LEAF_QPS = np.arange(96.0)  # of a frame that nothing refers to. The last leaves no cell of any frame below 63


@dataclass(frozen=True)
class Forecast:
    """Of one group, with the key frame that it leads up to if it is open."""

    seconds: float
    starts_scene: bool
    is_key: bool
    is_open: bool
    by_frame: np.ndarray  # [frame in coding order][LEAF_QPS], in bytes
    leaf_qp: Callable[[float], float]

    @property
    def frames(self) -> int:
        return len(self.by_frame)

    def size_at(self, qp: float, sizes: np.ndarray | None = None) -> float:
        """`sizes`, by LEAF_QPS, stand in for its own."""
        return float(np.interp(self.leaf_qp(qp), LEAF_QPS, sum(self.by_frame) if sizes is None else sizes))


@dataclass(frozen=True)
class GroupCost:
    frames: int
    seconds: float
    is_key: bool
    is_open: bool
    qp: float
    size: float  # in bytes
    curve: tuple[float, ...]  # the logarithm of its size at each of CURVE_QPS, forecast from this one

    def size_at(self, qp: float) -> float:
        return math.exp(np.interp(qp, CURVE_QPS, self.curve))


def stored_size(payloads: Sequence[bytes], framing: float) -> float:
    """`framing` is what a group takes beside its frames and their sizes."""
    return framing + sum(len(payload) + 1 + (len(payload) > 127) for payload in payloads)


def solve(size: Callable[[float], float], wanted: float, low: float = 0, high: float = MAX_USER_QP) -> float:
    """To a sixteenth of a QP. Sizes fall as it rises."""
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if size(middle) > wanted else (low, middle)
    return round(8 * (low + high)) / 16


@dataclass
class Bias:
    """How true sizes stand to forecast ones. Groups count by their size, so idle ones hardly do."""

    memory: float
    logarithm: float = 0.0
    weight: float = 0.0

    @property
    def gain(self) -> float:
        return math.exp(self.logarithm)

    def learn(self, ratio: float, shares: float) -> None:
        """`shares` is the group's size, in frames of the mean size."""
        trust = min(shares / 16, 1)
        self.weight = self.weight * self.memory**trust + trust
        self.logarithm += trust / max(self.weight, 0.5) * (math.log(ratio) - self.logarithm)


@dataclass
class Aim:
    """What one group should take, and the attempts at it so far."""

    forecast: Forecast | GroupCost
    qp: float  # for the next attempt
    size: float
    allowance: float = math.inf  # the miss that later groups can make up for, or that does not matter
    attempts: list[tuple[float, float]] = field(default_factory=list)  # QP and size

    def __post_init__(self) -> None:
        self.expected = self.forecast.size_at(self.qp)  # of the first attempt, with no bias

    @property
    def is_critical(self) -> bool:
        """Whether what it takes must be known before the next group starts. Few are."""
        return self.allowance <= self.size

    @property
    def is_final(self) -> bool:
        """Whether this attempt stands whatever it takes."""
        return not self.is_critical or len(self.attempts) >= ATTEMPTS - 1

    def try_again(self, size: float) -> bool:
        """Says whether this misses by too much, and if so moves the QP."""
        if self.is_final or abs(size - self.size) <= self.allowance:
            return False
        self.attempts.append((self.qp, size))
        above = [each for each in self.attempts if each[1] > self.size]
        below = [each for each in self.attempts if each[1] < self.size]
        if above and below:
            (fine, large), (coarse, small) = max(above), min(below)
            qp = fine + (coarse - fine) * math.log(large / self.size) / math.log(large / small)
        else:
            qp = solve(self.forecast.size_at, self.forecast.size_at(self.qp) * self.size / size)
        moved, self.qp = abs(qp - self.qp) > 1 / 16, round(16 * qp) / 16
        return moved
