"""Scoring two videos whose samples stand for colours in different ways."""

from collections.abc import Iterable

import numpy as np

from segcodec.codec.video import VideoFormat
from segcodec.codec.video.colour import assumed_range, levels
from segcodec.codec.video.format import UNSPECIFIED, Frame

_BT601 = frozenset((5, 6))  # H.273 gives this one matrix two codes


def as_reference(
    reference: VideoFormat, distorted: VideoFormat, frames: Iterable[Frame]
) -> tuple[Iterable[Frame], list[str]]:
    """The distorted frames in the reference's range, and notes on how the two videos' colours differ."""
    notes = []
    ranges = reference.color_range, distorted.color_range
    if set(ranges) == {"limited", "full"}:
        frames = (_in_other_range(frame, distorted) for frame in frames)
        notes.append("the reference has {} range, so the other video was converted from {}".format(*ranges))
    elif set(ranges) == {None, "full"}:
        notes.append(
            "one video has full range and the other does not say; if it has limited range, "
            "the scores measure that difference too"
        )
    matrices = {reference.matrix, distorted.matrix} - {UNSPECIFIED}
    if len(matrices) > 1 and matrices != _BT601:
        notes.append("the two videos have different colour matrices, which the scores count as error")
    return frames, notes


def _in_other_range(frame: Frame, format: VideoFormat) -> Frame:
    new = "limited" if format.color_range == "full" else "full"
    (zeros, spans), (new_zeros, new_spans) = (
        levels(name, format.depth) for name in (assumed_range(format), new)
    )
    samples = np.arange(2**format.depth)[:, None]
    tables = ((samples - zeros) / spans * new_spans + new_zeros).round().clip(0, samples[-1]).T
    return tuple(table.astype(format.dtype)[plane] for table, plane in zip(tables, frame, strict=False))
