"""Writing a frame's payload, laid out so that a decoder can share the work among threads."""

import numpy as np

from segcodec.codec.chunk import FrameJob
from segcodec.codec.encoder.tuning import TUNING
from segcodec.codec.format.filters import LoopFilters
from segcodec.codec.format.pictures import coded_size, new_cursors
from segcodec.codec.format.state import CTU, FrameState, first_block, units_across, units_down
from segcodec.codec.scheduler import spread
from segcodec.codec.syntax.coder import Coder, finish_writing, new_writer
from segcodec.codec.syntax.filters import code_filters
from segcodec.codec.syntax.headers import LANE_COUNTS, REACHES, code_lane_sizes
from segcodec.codec.video.format import VideoFormat
from segcodec.codec.walk import code_units
from segcodec.kernels.native.functions import unit

BYTES_PER_SAMPLE = 4  # more than noise takes at QP 0, or without loss
_STRAY = 0.002  # the share of a frame's cells whose motion may go beyond its reach
_SLACK = 16  # luma rows, for filter taps and for what the search adds to the lookahead's motion


def new_frame_writer(video: VideoFormat) -> Coder:
    width, height = coded_size(video)
    return new_writer(4096 + BYTES_PER_SAMPLE * len(video.plane_shapes) * width * height)


def choose_reach(vectors: np.ndarray) -> int:
    """The least that leaves room for the lookahead's motion."""
    down = vectors[..., 1].max(axis=0) // 16
    return next(
        (reach for reach in REACHES[1:] if (down > CTU * reach - _SLACK).sum() <= _STRAY * down.size), 0
    )


@unit
def counted_bits(frame: FrameState) -> int:
    """What the search expects the frame's blocks to take."""
    bits = 0
    for index in range(units_across(frame) * units_down(frame)):
        for number in range(frame.block_counts[index]):
            bits += frame.blocks[first_block(frame, index) + number].bits
    return bits


def write_frame(job: FrameJob, frame: FrameState, filters: LoopFilters) -> bytes:
    chunk, first, cursors, (rows, across) = job.chunk, job.lanes[0], new_cursors(frame), job.chunk.grid
    most = min(counted_bits(frame) // (8 * TUNING.lane_bytes), rows // 2) * chunk.has_lanes
    count = max(count for count in LANE_COUNTS if count <= max(most, 1))
    for _ in range(count - 1):
        job.add_lane(new_frame_writer(chunk.stream.format))

    def write_lane(lane: int) -> None:
        for row in range(lane, rows, count):
            code_units(job.lanes[lane], cursors, row, row + 1, 0, across)

    def write_filters() -> None:
        code_filters(first, frame, chunk.profile.tables, filters, job.inherited_filters)

    spread(write_lane, range(1, count))
    others = list(map(finish_writing, job.lanes[1:]))
    if chunk.has_lanes:
        code_lane_sizes(first, list(map(len, others)))
    seen = first.position + 4 if others else 0  # by a decoder, before it knows where the first lane ends
    if chunk.profile.row_pipeline:
        write_filters()
    write_lane(0)
    if not chunk.profile.row_pipeline:
        write_filters()
    return b"".join([finish_writing(first).ljust(seen, b"\0"), *others])
