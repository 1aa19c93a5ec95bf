"""Decoded sound, gathered into blocks that a speaker can play one after another."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

SAMPLE_RATE = 48_000
BLOCK_SECONDS = 0.25


class Block(NamedTuple):
    time: float  # seconds
    samples: np.ndarray  # (count, 2) int16

    @property
    def end(self) -> float:
        return self.time + len(self.samples) / SAMPLE_RATE

    def after(self, time: float) -> "Block":
        skipped = max(0, round((time - self.time) * SAMPLE_RATE))
        return Block(self.time + skipped / SAMPLE_RATE, self.samples[skipped:])


def gather(pieces: Iterable[Block]) -> Iterator[Block]:
    """A block starts exactly where the last one ended, unless the track's times jump there."""
    block = None
    for piece in pieces:
        if block is None:
            block = piece
        elif abs(piece.time - block.end) > 1 / SAMPLE_RATE:
            yield block
            block = piece
        elif block.end - block.time >= BLOCK_SECONDS:
            yield block
            block = Block(block.end, piece.samples)
        else:
            block = Block(block.time, np.concatenate([block.samples, piece.samples]))
    if block:
        yield block
