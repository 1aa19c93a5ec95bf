"""Forecasting a group's size at any QP, from the lookahead's motion errors."""

from collections.abc import Callable

import numpy as np

from segcodec.codec.encoder.lookahead.grouping import Run, nearest_references
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.rate.control import Forecast

_BINS = np.arange(-24, 96)  # a cell's error, as the QP whose step it equals
# For key frames, frames that look back only, those that look both ways, and those of low delay: a cell takes
# scale * log2(1 + 2 ** ((error - QP - knee) / width)) bytes. Fitted to the training clips at `fast`.
_CURVES = ((28.3, -4.8, 3.9), (14.2, -5.6, 3.0), (5.5, -11.9, 1.8), (12.0, -10.5, 2.9))  # scale, knee, width
_FRAME_BYTES = 5


def _detail(source: Source, grid: tuple[int, ...]) -> np.ndarray:
    """Each 16x16 cell's sum of differences between neighbouring samples."""
    luma = source.plane(0).origin
    luma = np.pad(luma, ((1, 16 * grid[0] - luma.shape[0]), (1, 16 * grid[1] - luma.shape[1])), "edge")
    steps = np.abs(luma[1::2, 1:] - luma[1::2, :-1]) + np.abs(luma[1::2, 1:] - luma[:-1:2, 1:])
    return steps.reshape(grid[0], 8, grid[1], 16).sum(axis=(1, 3))


def _error_histograms(run: Run, offsets: list[np.ndarray], low_delay: bool) -> np.ndarray:
    """[curve][bin]: the cells by their error less their QP's offset, which is given for each slot."""
    counts = np.zeros((len(_CURVES), len(_BINS)))
    for slot, offset in zip(run.all_slots, offsets, strict=True):
        source, nearest = run.known[slot.order], nearest_references(slot)
        errors = [source.motion(run.known[order]).errors for order in nearest] or [
            _detail(source, offset.shape)
        ]
        qps = 4 + 6 * np.log2((np.min(errors, axis=0) + 1) / (1 << source.depth)) - offset
        bins = np.clip(np.round(qps).astype(int) - _BINS[0], 0, len(_BINS) - 1)
        counts[3 if nearest and low_delay else len(nearest)] += np.bincount(
            bins.ravel(), minlength=len(_BINS)
        )
    return counts


def forecast(
    run: Run, offsets: list[np.ndarray], leaf_qp: Callable[[float], float], low_delay: bool
) -> Forecast:
    counts, frames = _error_histograms(run, offsets, low_delay), len(run.sources)
    scales, knees, widths = np.array(_CURVES).T[..., None]

    def size(qp: float) -> float:
        cells = scales * np.logaddexp2(0, (_BINS - leaf_qp(qp) - knees) / widths)
        return _FRAME_BYTES * frames + float((counts * cells).sum())

    return Forecast(frames, sum(each.seconds for each in run.sources), run.sources[0].is_cut, size)
