"""The sets of trained tables that a stream may name."""

from dataclasses import dataclass

import numpy as np

from segcodec.codec.weights import load_weights

TABLE_IDS = (1,)  # each has a folder in codec/weights. New streams take the last
PARTS = ("entropy", "secondary", "alf")


@dataclass(frozen=True)
class Tables:
    """One set. Whoever arranges a part for compiled code caches the result by this."""

    id: int = TABLE_IDS[-1]

    def __getitem__(self, part: str) -> dict[str, np.ndarray]:
        return load_weights(f"{self.id}/{part}")
