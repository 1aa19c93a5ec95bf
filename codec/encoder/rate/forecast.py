"""Forecasting a group's size at any QP, from the lookahead's motion errors."""

from collections.abc import Callable
from functools import cache

import numpy as np

from segcodec.codec.encoder.lookahead.grouping import Run, nearest_references
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.rate.aim import LEAF_QPS, Forecast
from segcodec.codec.format.structure import Slot

_BINS = np.arange(-24, 96)  # a cell's error, as the QP whose step it equals
# For key frames, frames that look back only, those that look both ways, and those of low delay: a cell takes
# scale * log2(1 + 2 ** ((error - QP - knee) / width)) bytes. Fitted to the training clips at `fast`.
_CURVES = ((28.3, -4.8, 3.9), (14.2, -5.6, 3.0), (5.5, -11.9, 1.8), (12.0, -10.5, 2.9))  # scale, knee, width
_FRAME_BYTES = 5
_UNITS = 1 << 16  # in a byte


def _detail(source: Source, grid: tuple[int, ...]) -> np.ndarray:
    """Each 16x16 cell's sum of differences between neighbouring samples."""
    luma = source.plane(0).origin
    luma = np.pad(luma, ((1, 16 * grid[0] - luma.shape[0]), (1, 16 * grid[1] - luma.shape[1])), "edge")
    steps = np.abs(luma[1::2, 1:] - luma[1::2, :-1]) + np.abs(luma[1::2, 1:] - luma[:-1:2, 1:])
    return steps.reshape(grid[0], 8, grid[1], 16).sum(axis=(1, 3))


@cache
def _cell_sizes() -> np.ndarray:
    """[curve][bin][LEAF_QPS], in whole units, so that their sums are the same on every machine."""
    scales, knees, widths = np.array(_CURVES).T[..., None, None]
    sizes = scales * np.logaddexp2(0, (_BINS[:, None] - LEAF_QPS - knees) / widths)
    return np.round(_UNITS * sizes).astype(np.int64)


def _frame_sizes(run: Run, slot: Slot, offsets: np.ndarray, low_delay: bool) -> np.ndarray:
    """By LEAF_QPS. Each cell counts by its error less its QP's offset."""
    source, nearest = run.known[slot.order], nearest_references(slot)
    errors = [source.motion(run.known[order]).errors for order in nearest] or [_detail(source, offsets.shape)]
    qps = 4 + 6 * np.log2((np.min(errors, axis=0) + 1) / (1 << source.depth)) - offsets
    bins = np.clip(np.round(qps).astype(int) - _BINS[0], 0, len(_BINS) - 1)
    counts = np.bincount(bins.ravel(), minlength=len(_BINS))
    return _FRAME_BYTES + counts @ _cell_sizes()[3 if nearest and low_delay else len(nearest)] / _UNITS


def forecast(
    run: Run, offsets: list[np.ndarray], leaf_qp: Callable[[float], float], low_delay: bool
) -> Forecast:
    """`offsets` are those of each slot's cells."""
    sizes = [_frame_sizes(run, *each, low_delay) for each in zip(run.all_slots, offsets, strict=True)]
    seconds = sum(each.seconds for each in run.sources)
    return Forecast(seconds, run.sources[0].is_cut, run.is_key, bool(run.far_key), np.array(sizes), leaf_qp)
