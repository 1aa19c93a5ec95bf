"""Small pictures of the same spot in the source and in each decoded video, for the report."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from skimage.io import imsave
from skimage.util import view_as_windows

from segcodec.bench.clips import Source
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import Frame
from segcodec.codec.video.rgb import to_rgb

SIDE = 112


@dataclass(frozen=True)
class Spot:
    frame: int
    rows: range
    columns: range

    @classmethod
    def most_detailed(cls, source: Source, frames: int) -> "Spot":
        """In a frame near the middle whose number is odd, so that it is no encoder's favoured one."""
        index = min(frames // 2 | 1, frames - 1)
        luma = _read(source, index)[1][0].astype(np.int32)
        detail = sum(np.abs(np.diff(luma, axis=axis, prepend=luma.take([0], axis))) for axis in (0, 1))
        height, width = (min(SIDE, side) for side in luma.shape)
        step = SIDE // 4
        totals = view_as_windows(detail, (height, width), step).sum(axis=(2, 3))
        top, left = (step * int(position) for position in np.unravel_index(totals.argmax(), totals.shape))
        return cls(index, range(top, top + height), range(left, left + width))

    def save(self, source: Source, path: Path) -> None:
        """As a PNG, in the colours of untagged video: close enough to judge artefacts by."""
        format, frame = _read(source, self.frame)
        imsave(path, to_rgb(frame, format)[np.ix_(self.rows, self.columns)], check_contrast=False)


def _read(source: Source, index: int) -> tuple[VideoFormat, Frame]:
    with source.open() as (format, frames):
        return format, next(islice(frames, index, None))
