"""SSIM (Wang et al., 2004) and MS-SSIM (2003), with the values of scikit-image and of pytorch-msssim."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # of each scale, from the finest
SHRINK = 2 ** (len(WEIGHTS) - 1)  # between the first scale and the last
WINDOW, SIGMA = 11, 1.5
LUMINANCE_FLOOR, CONTRAST_FLOOR = 0.01**2, 0.03**2  # C1 and C2, for samples from 0 to 1
_STRIP = 64  # rows at a time, so that the work stays in the CPU's cache


def window_size(side: int, shrink: int = 1) -> int:
    """The largest odd window, up to the standard one, that fits a side once it has been shrunk."""
    return min(WINDOW, (side - 1) // shrink + 1 - ((side - 1) // shrink) % 2)


def ssim(a: np.ndarray, b: np.ndarray, peak: int) -> float:
    """A frame that is smaller than the window is mirrored to fill it."""
    margin = (WINDOW - window_size(min(a.shape))) // 2
    pair = np.array([np.pad(plane, margin, "symmetric") for plane in (a, b)]) / peak
    return _similarity(pair, _gaussian(WINDOW), with_luminance=True)


def ms_ssim(a: np.ndarray, b: np.ndarray, peak: int) -> float:
    window = _gaussian(window_size(min(a.shape), SHRINK)).astype(np.float32)
    pair = np.array([a, b], np.float32) / np.float32(peak)
    factors = []
    for scale in range(len(WEIGHTS)):
        pair = _halved(pair) if scale else pair
        factors.append(_similarity(pair, window, with_luminance=scale == len(WEIGHTS) - 1))
    return math.prod(max(factor, 0) ** weight for factor, weight in zip(factors, WEIGHTS, strict=True))


def _gaussian(size: int) -> np.ndarray:
    window = np.exp(-((np.arange(size) - size // 2) ** 2) / (2 * SIGMA**2))
    return window / window.sum()


def _halved(pair: np.ndarray) -> np.ndarray:
    """Means of 2x2 samples. An odd side first gets a line of zeros in front."""
    pair = np.pad(pair, [(0, 0), *((side % 2, 0) for side in pair.shape[1:])])
    rows = pair[:, ::2] + pair[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _similarity(pair: np.ndarray, window: np.ndarray, with_luminance: bool) -> float:
    """The mean over every place where the window fits."""
    reach = len(window) - 1
    height, width = (side - reach for side in pair.shape[1:])
    total = 0.0
    for top in range(0, height, _STRIP):
        x, y = pair[:, top : top + _STRIP + reach]
        # From the sum and the difference, a small error is not lost in rounding the signal's variance.
        both, gap = x + y, x - y
        both_squared, gap_squared = (np.square(_blurred(plane, window)) for plane in (both, gap))
        both_variance = _blurred(both * both, window) - both_squared
        gap_variance = _blurred(gap * gap, window) - gap_squared
        similarity = _closeness(both_variance, gap_variance, CONTRAST_FLOOR)
        if with_luminance:
            similarity *= _closeness(both_squared, gap_squared, LUMINANCE_FLOOR)
        total += float(similarity.sum())
    return total / (height * width)


def _closeness(both: np.ndarray, gap: np.ndarray, floor: float) -> np.ndarray:
    """(2xy + floor) / (x² + y² + floor), given (x + y)² and (x - y)²."""
    return 1 - 2 * gap / (both + gap + 2 * floor)


def _blurred(plane: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Transposed, since BLAS filters quickly only down the columns."""
    down = sliding_window_view(plane, len(window), axis=0) @ window
    return sliding_window_view(np.ascontiguousarray(down.T), len(window), axis=0) @ window
