"""Finding the QP that gives a video a wanted VMAF, from samples of it.

Two short samples are coded as asked, at a few QPs. They may not be typical, so a quick preset codes them and
much more of the video at one QP, which shows how the whole stands to them.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from itertools import islice, tee
from statistics import fmean

from segcodec.bench.vmaf import Vmaf, vmaf_refusal
from segcodec.codec import EncoderSettings, Frame, SegcodecError, Video
from segcodec.codec.encoder.sequence import encode_groups
from segcodec.codec.format.structure import GROUP_LENGTH
from segcodec.codec.regions.weights import Weights, emphases, with_emphasis
from segcodec.codec.settings import MAX_USER_QP

_CODED = 1 + GROUP_LENGTH  # frames of a sample
_SEEN = _CODED + GROUP_LENGTH  # with those that the lookahead sees, as it would in the whole
_NARROW, _WIDE = 2, 16  # samples
_TOP = 100.5  # the logarithm of a score's distance from this rises about evenly with the QP
_SLOPE = 0.12  # by so much, until two QPs have been tried
_START = 28.0, 93.0  # a QP, and its usual score
_CLOSE = 1.5  # QPs over which the slope is trusted
_TRIES = 5
_NEAR = 0.5  # points

Open = Callable[[], AbstractContextManager[Video]]


def _loss(score: float) -> float:
    return math.log(_TOP - min(score, 100))


def _limited(qp: float) -> float:
    return min(max(round(qp, 1), 0), MAX_USER_QP)


def _samples(frames: Iterator[Frame], total: int, count: int) -> Iterator[list[Frame]]:
    """One from the middle of each of so many equal parts. They may overlap."""
    held, read = list[Frame](), 0
    for part in range(count):
        start = (2 * part + 1) * total // (2 * count) - _CODED // 2
        kept = held[len(held) - max(read - start, 0) :]
        skipped = max(start - read, 0)
        held = [*kept, *islice(frames, skipped, skipped + _SEEN - len(kept))]
        read += skipped + len(held) - len(kept)
        if held:
            yield held


class _Sampler:
    def __init__(
        self, opened: Open, weights: Callable[[], Weights | None], on_frame: Callable[[], None]
    ) -> None:
        self._opened, self._weights, self._on_frame = opened, weights, on_frame
        with opened() as video:
            self._format, self._total = video.format, video.frame_count or sum(1 for _ in video)
        if reason := vmaf_refusal(self._format):
            raise SegcodecError(f"this video has no VMAF: {reason}")
        self.is_short = self._total <= _NARROW * _CODED + GROUP_LENGTH
        with opened() as video:
            frames = self._frames(video)
            self._narrow = [list(frames)] if self.is_short else list(_samples(frames, self._total, _NARROW))

    def _frames(self, video: Video) -> Iterator[Frame]:
        pairs = zip(video, emphases(self._weights(), self._format), strict=False)
        for index, (frame, emphasis) in enumerate(pairs):
            yield with_emphasis(frame, index, self._format, emphasis)

    def narrow(self, settings: EncoderSettings) -> float:
        return self._loss(self._narrow, settings, self.is_short)

    def wide(self, settings: EncoderSettings) -> float:
        with self._opened() as video:
            frames, is_whole = self._frames(video), self._total <= _WIDE * _CODED
            return self._loss(
                [frames] if is_whole else _samples(frames, self._total, _WIDE), settings, is_whole
            )

    def _loss(self, samples: Iterable[Iterable[Frame]], settings: EncoderSettings, whole: bool) -> float:
        return _loss(fmean(score for each in samples for score in self._scores(each, settings, whole)))

    def _scores(self, frames: Iterable[Frame], settings: EncoderSettings, whole: bool) -> list[float]:
        (given, originals), part = tee(frames), range(2**31 if whole else _CODED)
        with Vmaf(self._format, ["vmaf"]) as vmaf:
            for _, recon in encode_groups(given, self._format, settings, part=part):
                for shown, original in zip(recon, originals, strict=False):
                    vmaf.add(original[0], shown[0])
                    self._on_frame()
            return [each["vmaf"] for each in vmaf.finish()]


def _search(
    loss_at: Callable[[float], float], wanted: float, qp: float, slope: float
) -> tuple[float, float, tuple[float, float]]:
    """The QP, the slope there, and the last QP tried with its loss. `loss_at` is cached."""
    tried, loss = qp, loss_at(qp)
    for tries_left in reversed(range(_TRIES)):
        qp = _limited(tried + (wanted - loss) / slope)
        if abs(qp - tried) <= _CLOSE or not tries_left:
            break
        slope = min(max((loss_at(qp) - loss) / (qp - tried), _SLOPE / 4), 3 * _SLOPE)
        tried, loss = qp, loss_at(qp)
    return qp, slope, (tried, loss)


def _confirmed(
    loss_at: Callable[[float], float], wanted: float, qp: float, slope: float
) -> tuple[float, float]:
    """The best QP that was really tried, and its score. A small video's does not fall smoothly."""
    misses: dict[float, float] = {}
    while qp not in misses and len(misses) < 2 * _TRIES:
        misses[qp] = abs(math.exp(loss_at(qp)) - math.exp(wanted))
        if misses[qp] > _NEAR:
            qp = _limited(qp + (wanted - loss_at(qp)) / slope / math.sqrt(len(misses)))
    qp = min(misses, key=misses.__getitem__)
    return qp, _TOP - math.exp(loss_at(qp))


def qp_for_vmaf(
    opened: Open,
    score: float,
    settings: EncoderSettings,
    *,
    weights: Callable[[], Weights | None] = lambda: None,
    on_frame: Callable[[], None] = lambda: None,
) -> tuple[float, float]:
    """The QP, and the score expected of it: the one wanted, unless no QP gives that.

    Each call of `opened` and of `weights` starts from the first frame.
    """
    if not 0 < score <= 100:
        raise SegcodecError(f"a VMAF must be above 0 and at most 100, not {score:g}")
    if settings.bitrate or settings.lossless:
        raise SegcodecError("a VMAF takes the place of a bit rate, and of lossless coding")
    # A cap would hold back a sample, with its key frame, far more than the whole.
    settings = replace(settings, max_rate=None, buffer=None)
    sampler, wanted, slope = _Sampler(opened, weights, on_frame), _loss(score), _SLOPE
    qp = _limited(_START[0] + (wanted - _loss(_START[1])) / slope)

    @cache
    def narrow(own: EncoderSettings, qp: float) -> float:
        return sampler.narrow(replace(own, qp=qp))

    @cache
    def wide(qp: float) -> float:
        return sampler.wide(replace(settings.quick, qp=qp))

    if sampler.is_short:
        qp, slope, _ = _search(partial(narrow, settings), wanted, qp, slope)
        return _confirmed(partial(narrow, settings), wanted, qp, slope)
    _, slope, (qp, loss) = _search(partial(narrow, settings.quick), wanted, qp, slope)
    if settings == settings.quick:
        return _confirmed(wide, wanted, qp, slope)
    gap = wide(qp) - loss
    qp = _limited(qp + (wanted - gap - loss) / slope)
    qp, slope, (tried, loss) = _search(partial(narrow, settings), wanted - gap, qp, slope)
    return qp, min(_TOP - math.exp(loss + gap + slope * (qp - tried)), 100)
