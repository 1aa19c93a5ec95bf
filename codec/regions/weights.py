"""From a user's weight map to the emphasis of each cell that the lookahead works with."""

from collections.abc import Iterable, Iterator
from itertools import count, repeat

import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.format import Frame, TimedFrame, VideoFormat

CELL = 16
MOST_WEIGHT = 256  # against the least in a frame: 24 QPs

Weights = np.ndarray | Iterable[np.ndarray | None]  # one map for all frames, or one for each


class WeightedFrame(TimedFrame):
    """Carries its emphasis through the encoder, and to a cluster's workers."""

    emphasis: np.ndarray


def with_emphasis(frame: Frame, index: int, format: VideoFormat, emphasis: np.ndarray | None) -> Frame:
    if emphasis is None:
        return frame
    weighted = WeightedFrame(frame, format.time_of(frame, index), format.duration_of(frame))
    weighted.emphasis = emphasis
    return weighted


def stretched(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """By the nearest sample."""
    for axis, (old, new) in enumerate(zip(picture.shape, shape, strict=True)):
        if old != new:
            picture = picture.take((2 * np.arange(new) + 1) * old // (2 * new), axis)
    return picture


def emphasis_of(weights: np.ndarray | None, index: int, format: VideoFormat) -> np.ndarray | None:
    """Each cell's mean weight. Together they average 1, so that a QP gives a rate like its usual one."""
    if weights is None:
        return None
    if (
        not isinstance(weights, np.ndarray)
        or weights.ndim != 2
        or not weights.size
        or weights.dtype.kind not in "buif"
    ):
        raise SegcodecError(f"the weight map of frame {index} must be a 2-D NumPy array of numbers")
    if not 0 <= weights.min() <= weights.max() < 1e30:
        raise SegcodecError(f"the weights of frame {index} must be finite, and not negative")
    cells = stretched(weights, (format.height, format.width))
    for axis in (1, 0):
        starts = np.arange(0, cells.shape[axis], CELL)
        lengths = np.expand_dims(np.diff(starts, append=cells.shape[axis]), 1 - axis)
        cells = np.add.reduceat(cells, starts, axis, np.float64) / lengths
    if cells.min() == cells.max():
        return None
    cells = np.maximum(cells / cells.max(), 1 / MOST_WEIGHT)
    return (cells / cells.mean()).astype(np.float32)


def emphases(weights: Weights | None, format: VideoFormat) -> Iterator[np.ndarray | None]:
    """For each frame in turn."""
    if weights is None or (isinstance(weights, np.ndarray) and weights.ndim != 3):
        yield from repeat(emphasis_of(weights, 0, format))
        return
    indices = count()
    yield from (emphasis_of(each, next(indices), format) for each in weights)
    raise SegcodecError(f"there is no weight map for frame {next(indices)}")
