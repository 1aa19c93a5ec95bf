"""Uninitialised arrays whose memory is used again. Fresh pages for every frame cost a fifth of decoding."""

import math
import weakref
from collections import deque

import numpy as np
import numpy.typing as npt

_SMALLEST = 1 << 18  # bytes. The allocator does well enough below this
_spare = deque[np.ndarray](maxlen=24)  # whose appends and pops need no lock


def _spare_buffer(size: int) -> np.ndarray:
    for _ in range(len(_spare)):
        try:
            buffer = _spare.pop()
        except IndexError:  # another thread took the last
            break
        if buffer.size == size:
            return buffer
        _spare.appendleft(buffer)
    return np.empty(size, np.uint8)


def recycled(shape: tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """Like np.empty."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return np.empty(shape, dtype)
    buffer = _spare_buffer(size)
    lent = np.frombuffer(buffer.data, dtype)  # every view keeps this one alive
    weakref.finalize(lent, _spare.append, buffer).atexit = False
    return lent.reshape(shape)
