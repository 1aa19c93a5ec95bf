"""Watching the encoder at work, for training."""

from collections.abc import Callable
from dataclasses import dataclass

from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.filters.wiener import Stage
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.format.state import FrameState, Picture
from segcodec.codec.syntax.coder import Coder


def _ignore(*seen: object) -> None:
    pass


@dataclass(frozen=True)
class Observer:
    """Each function is called for every frame, on any thread."""

    before_search: Callable[[Guidance, Effort], None] = _ignore
    before_writing: Callable[[FrameState, Guidance, Coder], None] = _ignore  # and before the loop filters
    before_wiener: Callable[[Stage], None] = _ignore  # for each plane
    before_seda: Callable[[FrameState, Picture], None] = _ignore  # with the source


NOBODY = Observer()
