"""Bjøntegaard deltas and time changes of each encoder against the anchor: by clip, by class, overall."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import bjontegaard

from segcodec.bench.clips import Clip
from segcodec.bench.means import scopes
from segcodec.bench.metrics import decibels
from segcodec.bench.perceptual import NAMES as DISTANCES
from segcodec.bench.points import COST_COLUMNS, Point

MIN_RATES = 4
MIN_OVERLAP = 0.5  # of the quality range that the two curves span together
PSNRS = {"psnr_yuv": "PSNR-YUV", "psnr_y": "PSNR-Y", "psnr_u": "PSNR-U", "psnr_v": "PSNR-V"}
PERCEPTUAL = {"ms_ssim": "MS-SSIM", "vmaf": "VMAF", "vmaf_neg": "VMAF-NEG"}
PERCEPTUAL |= {name: name.upper() for name in DISTANCES}
QUALITIES = PSNRS | PERCEPTUAL
TIMES = tuple(name for name in COST_COLUMNS if name.endswith("seconds"))
PEAKS = tuple(name for name in COST_COLUMNS if name.endswith("mib"))
CHANGES = {time: time.replace("seconds", "change") for time in TIMES}
COLUMNS = (*(f"bd_rate_{name}" for name in QUALITIES), "bd_psnr", *TIMES, *CHANGES.values(), *PEAKS)

Curve = list[tuple[int, float]]  # (bytes, quality), by rising size


@dataclass(frozen=True)
class Delta:
    level: str  # "clip", "class" or "overall"
    scope: str  # the clip or the class
    encoder: str
    clips: int
    values: Mapping[str, float]  # those of COLUMNS that could be had
    flags: tuple[str, ...]  # reasons to doubt them

    def row(self) -> dict[str, object]:
        names = {name: getattr(self, name) for name in ("level", "scope", "encoder", "clips")}
        return names | {name: self.values.get(name) for name in COLUMNS} | {"flags": "; ".join(self.flags)}


def select(points: Sequence[Point], clip: str, encoder: str) -> list[Point]:
    """One encoder's points on one clip, by rising size."""
    return sorted((p for p in points if (p.clip, p.encoder) == (clip, encoder)), key=lambda p: p.bytes)


def curve(points: Sequence[Point], quality: str) -> Curve:
    """Empty unless every point has that score."""
    if any(quality not in point.values for point in points):
        return []
    return sorted((point.bytes, on_scale(quality, point.values[quality])) for point in points)


def on_scale(quality: str, score: float) -> float:
    """As it is plotted and interpolated: MS-SSIM and the distances in dB, so that higher is better."""
    if quality in DISTANCES:
        return decibels(score)
    return decibels(1 - score) if quality == "ms_ssim" else score


def bd_rate(anchor: Curve, test: Curve) -> tuple[float | None, str]:
    """The change in size at equal quality, in percent, and what is wrong with it, if anything."""
    for whose, pairs in (("the anchor's", anchor), ("its", test)):
        if len(pairs) < MIN_RATES:
            return None, f"{whose} curve has fewer than {MIN_RATES} points"
        if any(a[0] >= b[0] or a[1] >= b[1] for a, b in pairwise(pairs)):
            return None, f"{whose} curve is not monotonic"
    overlap = _overlap(anchor, test, 1)
    if overlap <= 0:
        return None, "the curves do not overlap"
    value = _bjontegaard(bjontegaard.bd_rate, anchor, test)
    return value, f"the curves overlap by only {overlap:.0%}" if overlap < MIN_OVERLAP else ""


def _overlap(anchor: Curve, test: Curve, axis: int) -> float:
    lows, highs = ([pairs[end][axis] for pairs in (anchor, test)] for end in (0, -1))
    return (min(highs) - max(lows)) / (max(highs) - min(lows))


def _bjontegaard(delta: Callable[..., float], anchor: Curve, test: Curve) -> float:
    axes = (*zip(*anchor, strict=True), *zip(*test, strict=True))
    return float(delta(*axes, method="pchip", require_matching_points=False, min_overlap=0))


def clip_delta(anchor: Sequence[Point], test: Sequence[Point]) -> Delta:
    """Both are by rising size, which is how times are paired. The anchor's own row has only its costs."""
    values = {
        name: (max if name in PEAKS else fmean)([point.values[name] for point in test])
        for name in COST_COLUMNS
        if all(name in point.values for point in test)
    }
    flags = [] if anchor else ["the anchor has no points"]
    if anchor and anchor[0].encoder != test[0].encoder:
        for quality, label in QUALITIES.items():
            first, second = curve(anchor, quality), curve(test, quality)
            if not (first and second):
                continue
            value, flag = bd_rate(first, second)
            flags += [f"{label}: {flag}"] if flag else []
            if value is not None:
                values[f"bd_rate_{quality}"] = value
                if quality == "psnr_yuv" and _overlap(first, second, 0) > 0:
                    values["bd_psnr"] = _bjontegaard(bjontegaard.bd_psnr, first, second)
        if anchor[0].stored == test[0].stored:
            values |= _time_changes(anchor, test)
    return Delta("clip", test[0].clip, test[0].encoder, 1, values, tuple(flags))


def _time_changes(anchor: Sequence[Point], test: Sequence[Point]) -> dict[str, float]:
    changes = {}
    for name, change in CHANGES.items():
        before, after = ([point.values.get(name, 0.0) for point in points] for points in (anchor, test))
        if all(before) and all(after):
            if len(before) != len(after):
                before, after = [fmean(before)], [fmean(after)]
            changes[change] = fmean(100 * (new / old - 1) for old, new in zip(before, after, strict=True))
    return changes


def summarize(
    clips: Sequence[Clip], encoders: Sequence[str], points: Sequence[Point], anchor: str
) -> list[Delta]:
    by_clip = [
        clip_delta(select(points, clip.name, anchor), test)
        for clip in clips
        for encoder in encoders
        if (test := select(points, clip.name, encoder))
    ]
    means = []
    for level, scope, members in scopes(clips):
        names = {clip.name for clip in members}
        for encoder in encoders:
            if rows := [row for row in by_clip if row.encoder == encoder and row.scope in names]:
                means.append(_mean(level, scope, rows, len(names)))
    return by_clip + means


def _mean(level: str, scope: str, rows: list[Delta], wanted: int) -> Delta:
    """A figure that one of the clips lacks has no mean: leaving the clip out would bias it."""
    values = {
        name: (max if name in PEAKS else fmean)([row.values[name] for row in rows])
        for name in COLUMNS
        if all(name in row.values for row in rows)
    }
    flags = [f"only {len(rows)} of {wanted} clips"] if len(rows) < wanted else []
    if flagged := sum(bool(row.flags) for row in rows):
        flags.append(f"{flagged} of its clips flagged")
    return Delta(level, scope, rows[0].encoder, len(rows), values, tuple(flags))
