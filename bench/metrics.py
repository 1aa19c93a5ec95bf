"""Picture quality. docs/benchmarking.md states each formula."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import fmean

import numpy as np

from segcodec.bench import perceptual
from segcodec.bench.clips import Source
from segcodec.bench.colours import as_reference
from segcodec.bench.similarity import SHRINK, WINDOW, ms_ssim, ssim, window_size
from segcodec.bench.vmaf import Vmaf, vmaf_refusal
from segcodec.codec.errors import SegcodecError
from segcodec.codec.extras import require
from segcodec.codec.regions.masks import Regions
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import Frame

# Each metric's scores.
METRICS = {
    "psnr": ("psnr_y", "psnr_u", "psnr_v", "psnr_yuv"),
    "ssim": ("ssim",),
    "ms-ssim": ("ms_ssim",),
    "vmaf": ("vmaf",),
    "vmaf-neg": ("vmaf_neg",),
    "temporal": ("temporal_psnr",),
    **{name: (name,) for name in perceptual.NAMES},
}
STANDARD = tuple(name for name in METRICS if name not in perceptual.NAMES)  # which need no extra
SCORES = tuple(score for scores in METRICS.values() for score in scores)
REGION_SCORES = ("psnr_roi", "psnr_rest")  # of luma, inside the regions and outside
_VMAFS = ("vmaf", "vmaf-neg")
MAX_DB = 100.0  # stands for no error at all, which has no finite value
MS_SSIM_MIN_SIDE = 2 * SHRINK + 1

Scores = dict[str, float]


@dataclass(frozen=True)
class Comparison:
    per_frame: list[Scores]  # a score that cannot be had is left out
    whole: Scores  # those that only the clip as a whole has
    notes: list[str]

    @property
    def means(self) -> Scores:
        columns = {
            name: [row[name] for row in self.per_frame if name in row] for name in SCORES + REGION_SCORES
        }
        return {name: fmean(column) for name, column in columns.items() if column} | self.whole


def choose_metrics(names: str) -> tuple[str, ...]:
    """The metrics in a list such as "ssim,vmaf", where "all" is the standard ones. PSNR is always in."""
    chosen = {name.strip().lower().replace("_", "-") for name in names.split(",")}
    for name in sorted(chosen - {*METRICS, "all"}):
        raise SegcodecError(f"unknown metric {name!r}; the metrics are {', '.join(METRICS)}")
    for name in sorted(chosen.intersection(perceptual.NAMES)):
        require(name.upper(), "lpips", "torchvision", "huggingface_hub")
    chosen.update(STANDARD if "all" in chosen else ["psnr"])
    return tuple(name for name in METRICS if name in chosen)


def compare(
    reference: Source, distorted: Source, metrics: Collection[str] = STANDARD, regions: Regions | None = None
) -> Comparison:
    with reference.video() as originals, distorted.video() as other, ExitStack() as stack:
        format = originals.format
        if layout(format) != layout(other.format):
            raise SegcodecError(
                f"{reference.path} is {layout(format)}, but {distorted.path} is {layout(other.format)}"
            )
        copies, notes = as_reference(format, other.format, other)
        masks = stack.enter_context(closing(regions.frames(format))) if regions else None
        result = measure(format, _pairs(reference, originals, distorted, copies), metrics, masks)
    if masks and "psnr_roi" not in result.means:
        notes.append("no PSNR-ROI: the regions are empty in every frame")
    return replace(result, notes=notes + result.notes)


def layout(format: VideoFormat) -> str:
    return f"{format.width}x{format.height} {format.pix_fmt}"


def measure(
    format: VideoFormat,
    pairs: Iterable[tuple[Frame, Frame]],
    metrics: Collection[str],
    masks: Iterator[np.ndarray] | None = None,
) -> Comparison:
    """Score (reference, distorted) frames. Only the previous pair is kept in memory."""
    peak, side = 2**format.depth - 1, min(format.width, format.height)
    rows: list[Scores] = []
    previous_error = None
    learned = perceptual.Perceptual(format, metrics)
    with ExitStack() as stack:
        models = [METRICS[name][0] for name in _VMAFS if name in metrics and not vmaf_refusal(format)]
        vmaf = stack.enter_context(Vmaf(format, models)) if models else None
        for original, copy in pairs:
            errors = [b.astype(np.int32) - a for a, b in zip(original, copy, strict=True)]
            planes = [psnr(error, peak) for error in errors]
            row = dict(zip(METRICS["psnr"], planes, strict=False))
            row["psnr_yuv"] = weighted_psnr(*planes)
            if masks:
                row |= _region_scores(errors[0], next(masks), peak)
            if "ssim" in metrics:
                row["ssim"] = ssim(original[0], copy[0], peak)
            if "ms-ssim" in metrics and side >= MS_SSIM_MIN_SIDE:
                row["ms_ssim"] = ms_ssim(original[0], copy[0], peak)
            if "temporal" in metrics and previous_error is not None:
                row["temporal_psnr"] = psnr(errors[0] - previous_error, peak)
            if vmaf:
                vmaf.add(original[0], copy[0])
            previous_error = errors[0]
            rows.append(row | learned.add(len(rows), original, copy))
        if vmaf:
            for row, scores in zip(rows, vmaf.finish(), strict=True):
                row |= scores
    return Comparison(rows, learned.finish(), treatments(format, len(rows), metrics))


def treatments(format: VideoFormat, frames: int, metrics: Collection[str]) -> list[str]:
    """How the metrics depart from their definitions on a small or short clip."""
    side = min(format.width, format.height)
    notes = []
    if "ssim" in metrics and side < WINDOW:
        notes.append(f"SSIM mirrors the frame's edges, which are closer than its {WINDOW}-sample window")
    if "ms-ssim" in metrics:
        if side < MS_SSIM_MIN_SIDE:
            notes.append(f"no MS-SSIM: it needs {MS_SSIM_MIN_SIDE} samples a side")
        elif (window := window_size(side, SHRINK)) < WINDOW:
            notes.append(f"MS-SSIM uses a window of {window}, not {WINDOW}, to fit the frame")
    if set(_VMAFS) & set(metrics) and (reason := vmaf_refusal(format)):
        notes.append(f"no VMAF: {reason}")
    if "temporal" in metrics and frames < 2:
        notes.append("no temporal PSNR: it needs two frames")
    return notes + perceptual.treatments(format, frames, metrics)


def decibels(ratio: float) -> float:
    """-10 log10 of an error ratio, up to MAX_DB."""
    return min(MAX_DB, -10 * math.log10(ratio)) if ratio > 0 else MAX_DB


def psnr(error: np.ndarray, peak: int) -> float:
    return decibels(float(np.square(error).mean()) / peak**2)


def _region_scores(error: np.ndarray, mask: np.ndarray, peak: int) -> Scores:
    parts = zip(REGION_SCORES, (mask, 1 - mask), strict=True)
    return {
        name: decibels(np.average(np.square(error), weights=part) / peak**2)
        for name, part in parts
        if part.any()
    }


def weighted_psnr(y: float, u: float | None = None, v: float | None = None) -> float:
    return y if u is None or v is None else (6 * y + u + v) / 8


def _pairs(
    reference: Source, originals: Iterable[Frame], distorted: Source, copies: Iterable[Frame]
) -> Iterable[tuple[Frame, Frame]]:
    first = second = 0
    for original, copy in zip_longest(originals, copies):
        first += original is not None
        second += copy is not None
        if first == second:
            yield original, copy
    if first != second:
        raise SegcodecError(f"{reference.path} has {first} frames, but {distorted.path} has {second}")
    if not first:
        raise SegcodecError(f"{reference.path} has no frames")
