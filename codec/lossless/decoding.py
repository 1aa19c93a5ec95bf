"""Decoding lossless groups."""

import io
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from segcodec.codec.container import Group, Header
from segcodec.codec.container.wire import Cursor
from segcodec.codec.errors import StreamError
from segcodec.codec.lossless.frames import LosslessChunk, LosslessFrame
from segcodec.codec.lossless.samples import BLOCK
from segcodec.codec.scheduler import Batch, Scheduler, Task
from segcodec.codec.syntax.coder import new_reader
from segcodec.codec.video.format import Frame
from segcodec.kernels.native.loader import link_packages

_FILTER_REACH = 8  # in luma rows: four taps of subsampled chroma


def _codewords(payload: bytes, count: int) -> list[bytes]:
    cursor = Cursor(io.BytesIO(payload))
    try:
        sizes = [cursor.varint() for _ in range(count - 1)]
    except StreamError:  # any bytes decode to some picture, and the checksums find the damage
        return [b""] * count
    edges = [*accumulate(sizes, initial=cursor.position), len(payload)]
    return [payload[start:end] for start, end in pairwise(edges)]


def _lowest_bands(chunk: LosslessChunk, frame: LosslessFrame) -> list[list[int]]:
    """By band and reference: the last band that its vectors, and those of the next row of blocks, reach."""
    ends = BLOCK * np.arange(1, chunk.grid[0] + 1)[:, None] + (frame.vectors[..., 1].max(axis=1) >> 2)
    bands = np.searchsorted([BLOCK * band.start for band in chunk.bands[1:]], ends + _FILTER_REACH)
    return [bands[band.start : band.stop + 1].max(axis=0).tolist() for band in chunk.bands]


def _submit(chunk: LosslessChunk, payload: bytes, shown: list[Frame], index: int) -> Task:
    frame = chunk.add_frame(list(map(new_reader, _codewords(payload, chunk.codewords))))
    chunk.code_vectors(frame)
    lowest, planes = _lowest_bands(chunk, frame), frame.picture.planes

    def needs(plane: int, band: int) -> list[Task]:
        pairs = zip(frame.references, lowest[band], strict=True)
        return [] if frame.is_key else [reference.tasks[plane][last] for reference, last in pairs]

    def export() -> None:
        shown[index] = tuple(plane.origin.astype(chunk.video.dtype) for plane in planes)

    return chunk.submit(frame, needs, export)


def lossless_batches(
    groups: Iterable[Group], header: Header, scheduler: Scheduler
) -> Iterator[Batch[tuple[Group, list[Frame]]]]:
    """Submits each group, for `scheduler.finished`. Its frames are in display order."""
    link_packages("segcodec.codec.lossless")
    chunk = None
    for group in groups:
        chunk = LosslessChunk(header, scheduler) if group.key else chunk
        if chunk is None:
            raise StreamError("the stream does not start with a key frame")
        shown = list[Frame]([()] * len(group.payloads))
        tasks = [_submit(chunk, payload, shown, index) for index, payload in enumerate(group.payloads)]
        yield Batch((group, shown), tasks)
