"""The arithmetic between samples and RGB (ITU-T H.273), in floating point."""

from collections.abc import Sequence

import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.format import UNSPECIFIED, Frame, VideoFormat

BT709, BT601 = 1, 6
# The shares of red and blue in luma, by matrix code.
_LUMA_WEIGHTS = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
_STRIP = 16384  # pixels converted at a time, so that their floats stay in the cache


def assumed_matrix(format: VideoFormat) -> int:
    """The format's matrix or, if it has none, the one that players take: BT.709 for HD, else BT.601."""
    if format.matrix != UNSPECIFIED:
        return format.matrix
    return BT709 if format.width >= 1280 or format.height > 576 else BT601


def assumed_range(format: VideoFormat) -> str:
    return format.color_range or ("full" if format.chroma == "400" else "limited")


def levels(color_range: str, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """For Y, U and V: the sample that stands for 0, and how far 1 lies from it."""
    if color_range == "full":
        return np.array([0, 1, 1]) << depth - 1, np.full(3, 2**depth - 1)
    return np.array([16, 128, 128]) << depth - 8, np.array([219, 224, 224]) << depth - 8


def from_rgb(planes: Sequence[np.ndarray], bits: int, format: VideoFormat) -> Frame:
    """R, G and B as full-size Y, U and V, with the format's matrix, range and depth."""
    zeros, _ = levels(assumed_range(format), format.depth)
    rows = _rgb_to_samples(format) / (2**bits - 1)
    return tuple(_mix(planes, row, zero, format.depth) for row, zero in zip(rows, zeros, strict=True))


def rgb_pixels(planes: Sequence[np.ndarray], unit: int, format: VideoFormat, bits: int) -> np.ndarray:
    """Full-size Y, U and V, each `unit` times the format's samples, as an array of (height, width, 3)."""
    zeros, _ = levels(assumed_range(format), format.depth)
    rows = np.linalg.inv(_rgb_to_samples(format)) * (2**bits - 1)
    weights = np.vstack([rows.T / unit, 0.5 - rows @ zeros]).astype(np.float32)
    height, width = planes[0].shape
    pixels = np.empty((height, width, 3), np.uint8 if bits == 8 else np.uint16)
    step = max(1, _STRIP // width)
    terms = np.ones((4, step, width), np.float32)  # Y, U, V and 1
    for top in range(0, height, step):
        strip = pixels[top : top + step]
        for term, plane in zip(terms, planes, strict=False):
            term[: len(strip)] = plane[top : top + step]
        total = terms.reshape(4, -1).T @ weights
        strip[:] = total.clip(0, 2**bits - 1, total).reshape(step, width, 3)[: len(strip)]
    return pixels


def rescaled_luma(luma: np.ndarray, old: tuple[str, int], new: tuple[str, int]) -> np.ndarray:
    """From one (range, depth) to another."""
    (old_zero, old_span), (new_zero, new_span) = ([part[0] for part in levels(*each)] for each in (old, new))
    gain = new_span / old_span
    return _mix([luma], [gain], new_zero - gain * old_zero, new[1])


def _mix(planes: Sequence[np.ndarray], weights: Sequence[float], offset: float, depth: int) -> np.ndarray:
    """A weighted sum of planes, rounded and clipped to `depth` bits."""
    total = np.full(planes[0].shape, offset + 0.5, np.float32)
    for plane, weight in zip(planes, weights, strict=True):
        total += plane * np.float32(weight)
    return np.clip(total, 0, 2**depth - 1, total).astype(np.uint8 if depth == 8 else np.uint16)


def _rgb_to_samples(format: VideoFormat) -> np.ndarray:
    """From R, G and B in 0..1 to the samples' distances from their zeros."""
    matrix = BT709 if format.chroma == "400" else assumed_matrix(format)
    if matrix not in _LUMA_WEIGHTS:
        raise SegcodecError(f"cannot convert between RGB and colour matrix {matrix}")
    red, blue = _LUMA_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    rows = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    _, spans = levels(assumed_range(format), format.depth)
    return np.array(rows) * spans[:, None]
