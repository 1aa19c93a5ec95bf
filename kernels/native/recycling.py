"""Uninitialised arrays whose memory is used again. Fresh pages for every frame cost a fifth of decoding."""

import math
import weakref

import numpy as np
import numpy.typing as npt

from segcodec.kernels.native.memory import aligned

_SMALLEST = 1 << 18  # bytes. The allocator does well enough below this
_KEPT = 128 << 20  # bytes that may lie idle, unless they are only a few buffers
_FEW = 12
# By id, the oldest first. A buffer may come back in the midst of any code, so each step here is atomic.
_spare: dict[int, np.ndarray] = {}


def _spare_buffer(size: int) -> np.ndarray:
    """The latest, which is the likeliest to be in the CPU's cache."""
    for key, buffer in reversed(_spare.copy().items()):
        if len(buffer) == size and _spare.pop(key, None) is not None:
            return buffer
    return aligned(np.empty, size, np.uint8)


def _give_back(buffer: np.ndarray) -> None:
    _spare[id(buffer)] = buffer
    idle = _spare.copy()
    excess = sum(map(len, idle.values())) - _KEPT
    for key in list(idle)[:-_FEW] if excess > 0 else ():
        if excess > 0:
            excess -= len(_spare.pop(key, ()))


def recycled(shape: tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """Like np.empty, and starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return aligned(np.empty, math.prod(shape), dtype).reshape(shape)
    buffer = _spare_buffer(size)
    lent = np.frombuffer(buffer.data, dtype)  # every view keeps this one alive
    weakref.finalize(lent, _give_back, buffer).atexit = False
    return lent.reshape(shape)
