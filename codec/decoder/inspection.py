"""Decoding one frame, and keeping how it was coded."""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from segcodec.codec.container import Group, StreamReader, picture_crc
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.format.pictures import coded_size
from segcodec.codec.format.state import FrameState
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.model import Model
from segcodec.codec.video.files import naming, open_input
from segcodec.codec.video.paths import StrPath
from segcodec.kernels.native.memory import columns


@dataclass
class Inspection:
    index: int
    is_key: bool
    layer: int
    qp: int
    luma: np.ndarray  # in 8-bit levels, as floats
    seda_change: np.ndarray  # to luma, likewise
    blocks: np.ndarray  # Block records
    motion: np.ndarray  # Motion records, [row][column] of 8x8 cells


def _chunk_up_to(reader: StreamReader, index: int) -> list[Group]:
    groups: list[Group] = []
    for group in reader:
        groups = [*groups * (not group.key or index < group.first_frame), group]
        if index < group.indices.stop and not group.is_open:
            return groups
    raise SegcodecError(f"there is no frame {index}: it has {reader.frames}, counted from 0")


def inspect_frame(source: StrPath | BinaryIO, index: int, model: Model | None) -> Inspection:
    with open_input(source) as file, naming(source):
        reader = StreamReader(file)
        if Tool.LOSSLESS in reader.header.tools:
            raise SegcodecError("it is lossless, and so has no partitions or modes to draw")
        groups, video = _chunk_up_to(reader, index), reader.header.format
        kept, before = list[FrameState](), np.empty(coded_size(video)[::-1], np.int16)

        def watch(frame: FrameState, rows: slice) -> None:
            if frame.picture.order == index - groups[0].first_frame:
                kept.append(frame)
                before[rows] = frame.picture.planes[0].origin[rows]

        for group, frames in Decoder(reader.header, None, model, watcher=watch).groups(groups):
            if picture_crc(frames) != group.picture_crc:
                raise StreamError(f"{group.place}: the decoded pictures do not match their checksum")
    frame, crop = kept[0], (slice(video.height), slice(video.width))
    luma, level = frame.picture.planes[0].origin, 1 << frame.depth - 8
    blocks = columns(frame.blocks)[1:].reshape(-1, frame.unit_blocks)
    return Inspection(
        index,
        frame.is_key,
        frame.layer,
        frame.qp,
        luma[crop] / level,
        (luma - before)[crop] / level,
        blocks[np.arange(frame.unit_blocks) < frame.block_counts[:, None]],
        columns(frame.picture.motion).reshape(frame.height // 8, -1),
    )
