"""Encoding groups without loss."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from segcodec.codec.container import Group
from segcodec.codec.encoder.frame import FrameStats, new_frame_writer
from segcodec.codec.encoder.lookahead.grouping import Run
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.format.pictures import export_frame
from segcodec.codec.lossless.frames import MAX_VECTOR, LosslessChunk
from segcodec.codec.syntax.coder import finish_writing
from segcodec.codec.video.format import Frame, VideoFormat


def _vectors(source: Source, earlier: list[Source]) -> np.ndarray | None:
    """In quarters of a sample, towards the last two frames."""
    if not earlier:
        return None
    fields = [source.motion(other).vectors for other in (earlier[-1], earlier[0])]
    return np.clip(np.stack(fields, axis=2) >> 2, -MAX_VECTOR, MAX_VECTOR)


def encode_losslessly(
    runs: Iterable[Run], video: VideoFormat, on_frame: Callable[[FrameStats], None]
) -> Iterator[tuple[Group, list[Frame]]]:
    for run in runs:
        if run.is_key:
            chunk, earlier = LosslessChunk(video), list[Source]()
        payloads, frames = [], []
        for source in run.sources:
            coder = new_frame_writer(video)
            frames.append(chunk.code(coder, export_frame(source.picture, video), _vectors(source, earlier)))
            payloads.append(finish_writing(coder))
            on_frame(FrameStats(source.index, "P" if earlier else "I", 0, 0, len(payloads[-1])))
            earlier = [*earlier[-1:], source]
        yield Group(run.is_key, payloads), frames
