"""From the importance of a frame's parts to their weights and QPs."""

import numpy as np

from segcodec.codec.encoder.lookahead.balance import chroma_weight
from segcodec.codec.encoder.tuning import TUNING, squared_error_per_bit
from segcodec.codec.format.pictures import coded_depth, coded_size, unit_grid
from segcodec.codec.format.state import MAX_QP
from segcodec.codec.syntax.block import QP_STEP
from segcodec.codec.video.format import VideoFormat
from segcodec.kernels.plane import Plane

_SSIM_FLOOR = 58.5  # its constant C2, at 8 bits
_FINE = 16  # QPs are worked out in steps this much finer than 1, by tables, alike on every machine
_OCTAVE = np.round(2 ** (np.arange(3 * _FINE) / (3 * _FINE)), 6)


def _fine_qps(weights: np.ndarray) -> np.ndarray:
    """Each doubling of a weight is worth 3 QPs."""
    fraction, exponent = np.frexp(weights)
    return 3 * _FINE * (exponent - 1) + np.searchsorted(_OCTAVE, 2 * fraction, side="right") - 1


def masking_offsets(luma: Plane, depth: int) -> np.ndarray:
    """By 16x16 cell. SSIM divides an error by the variance around it, so flat parts need finer steps."""
    samples = np.pad(luma.origin, [(0, -length % 16) for length in luma.origin.shape], "edge").astype(
        np.int32
    )
    blocks = samples.reshape(len(samples) // 8, 8, -1, 8)
    sums, squares = (each.sum(axis=1).sum(axis=2, dtype=np.int64) for each in (blocks, blocks * blocks))
    variances = (64 * squares - sums * sums) / (4096 << 2 * (depth - 8))
    qps = _pooled(_fine_qps(2 * variances + _SSIM_FLOOR), 2)
    return TUNING.masking * (qps - qps.mean())


def qp_offsets(importance: np.ndarray) -> np.ndarray:
    fine = _fine_qps(importance)
    mean = fine.sum() / fine.size
    return -TUNING.importance_power * (mean + TUNING.spatial_power * (fine - mean)) / _FINE


def _pooled(cells: np.ndarray, side: int) -> np.ndarray:
    rows, across = cells.shape
    return cells.reshape(rows // side, side, across // side, side).sum(axis=(1, 3)) / (side * side * _FINE)


def allocate(
    qps: np.ndarray, chroma: tuple[int, int], video: VideoFormat
) -> tuple[int, np.ndarray, np.ndarray]:
    """The frame's QP, its regions' QPs and its weights, from an unrounded QP for each 16x16 cell."""
    width, height = coded_size(video)
    rows, across = unit_grid(width, height)
    fine = np.round(_FINE * np.clip(qps, 0, MAX_QP)).astype(np.int64)
    frame_qp = round(fine.sum() / (fine.size * _FINE))
    whole = np.pad(fine, ((0, 4 * rows - fine.shape[0]), (0, 4 * across - fine.shape[1])), "edge")
    quadrants = _pooled(whole, 2).reshape(rows, 2, across, 2).swapaxes(1, 2).reshape(rows, across, 4)
    regions = np.concatenate([quadrants, _pooled(whole, 4)[..., None]], axis=2)
    steps = np.clip(
        np.round((regions - frame_qp) / QP_STEP), -(frame_qp // QP_STEP), (MAX_QP - frame_qp) // QP_STEP
    )
    octaves, rest = np.divmod(fine, 3 * _FINE)
    luma = 1 / np.ldexp(_OCTAVE[rest] * squared_error_per_bit(0, coded_depth(video)), octaves)
    luma = luma.repeat(2, axis=0).repeat(2, axis=1)[: height // 8, : width // 8]
    weights = np.stack([luma, *(luma * chroma_weight(video, change) for change in chroma)]).astype(np.float32)
    return frame_qp, (frame_qp + QP_STEP * steps).astype(np.int8), weights
