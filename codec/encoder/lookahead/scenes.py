"""Finding cuts."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.tuning import TUNING


def _unexplained_share(source: Source, previous: Source) -> float:
    """From 0 to 1: how much of a frame's detail the frame before it fails to predict."""
    field, half = source.coarse_motion(previous), source.pyramid[1].origin
    rows, across = field.errors.shape
    half = np.pad(half, ((0, 8 * rows - half.shape[0]), (0, 8 * across - half.shape[1])), "edge")
    blocks = half.reshape(rows, 8, across, 8)[:, ::2].swapaxes(1, 2).reshape(rows, across, 32)
    means = (blocks.sum(axis=2, keepdims=True, dtype=np.int32) >> 5).astype(np.int16)
    detail = 2 * np.abs(blocks - means).sum(axis=2, dtype=np.int64) + (64 << source.depth - 8)
    return float(np.minimum(field.errors, detail).sum() / detail.sum())


def mark_cuts(sources: Iterable[Source]) -> Iterator[Source]:
    """Sets `is_cut` where prediction fails once. Flashes and turmoil, where it fails again, are no cuts."""
    shares = deque([1.0, 0.0], maxlen=3)
    for source, following in pairwise(chain(sources, [None])):
        assert source is not None
        shares.append(_unexplained_share(following, source) if following else 1.0)
        before, own, after = shares
        source.is_cut = own > TUNING.cut_share and own > TUNING.cut_jump * max(before, after)
        yield source
