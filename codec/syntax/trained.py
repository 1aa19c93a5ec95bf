"""The entropy coder's trained tables, between the layout of its contexts and hints, and files that name them.

A file has `embeddings/NAME` for each `Hint`, and `PART/NAME` for each other part and each `Context`.
What it lacks, such as a tool that is newer than it, starts at even odds and adds nothing to the mixer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from segcodec.codec.format.tables import Tables
from segcodec.codec.syntax.contexts import CONTEXTS, Context
from segcodec.codec.syntax.hints import HINTS, Hint
from segcodec.codec.syntax.model import EMBEDDINGS, HIDDEN, ONE, WEIGHT_BITS, Mixer, Probabilities

COUNTER_SETS = (4, 6)  # kinds of frame, and bands of QP
Tensors = dict[str, np.ndarray]


def counter_set(is_key: bool, layer: int, qp: int) -> tuple[int, int]:
    """Which trained counters suit a frame."""
    return 0 if is_key else 1 + min(layer // 2, 2), min(max((qp - 12) // 6, 0), COUNTER_SETS[1] - 1)


def _named_rows(parts: Tensors) -> Iterator[tuple[str, np.ndarray]]:
    for part, rows in parts.items():
        elements, end = (list(Hint), HINTS) if part == "embeddings" else (list(Context), CONTEXTS)
        for element, after in zip(elements, [*elements[1:], end], strict=True):
            yield f"{part}/{element.name}", rows[element:after]


def by_name(parts: Tensors) -> Tensors:
    """A file's tensors, from parts that have a row for each context or embedding."""
    return {name: np.ascontiguousarray(rows) for name, rows in _named_rows(parts)}


def by_position(tensors: Tensors) -> Tensors:
    """The inverse of `by_name`. An element that has grown keeps its first rows."""
    parts: Tensors = {
        "counters": np.full((CONTEXTS, *COUNTER_SETS), ONE // 2, np.int16),
        "weights": np.zeros((CONTEXTS, HIDDEN), np.int16),
        "bias": np.zeros(CONTEXTS, np.int32),
        "trust": np.full((CONTEXTS, 2), 1 << WEIGHT_BITS - 1, np.int16),
        "embeddings": np.zeros((EMBEDDINGS, HIDDEN), np.int16),
    }
    for name, rows in _named_rows(parts):
        if name in tensors:
            rows[: len(tensors[name])] = tensors[name]
    return parts


@dataclass(frozen=True)
class TrainedModel:
    mixer: Mixer
    first: Probabilities  # the mixer's weights at a key frame
    counters: np.ndarray  # [kind of frame][band of QP][context][fast or slow]


@cache
def trained_model(tables: Tables) -> TrainedModel:
    parts = by_position(tables["entropy"])
    return TrainedModel(
        Mixer(embeddings=parts["embeddings"], trust=parts["trust"]),
        Probabilities(weights=parts["weights"], bias=parts["bias"]),
        np.moveaxis(parts["counters"], 0, -1)[..., None].repeat(2, axis=-1),
    )
