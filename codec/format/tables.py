"""The sets of trained tables that a stream may name."""

from dataclasses import dataclass

import numpy as np

from segcodec.codec.weights import load_weights, weights_path

TABLE_IDS = (1, 2)  # each has a folder in codec/weights, with the parts that differ from the set before
PARTS = ("entropy", "secondary", "intra", "alf")


@dataclass(frozen=True)
class Tables:
    """One set; new streams take the last. What is made of a part for compiled code is cached by this."""

    id: int = TABLE_IDS[-1]

    def __getitem__(self, part: str) -> dict[str, np.ndarray]:
        return load_weights(self.name_of(part))

    def name_of(self, part: str) -> str:
        """For `load_weights`. A part that no set up to this one has is looked for in the first."""
        names = [f"{number}/{part}" for number in range(self.id, 0, -1)]
        return next((name for name in names if weights_path(name).exists()), names[-1])
