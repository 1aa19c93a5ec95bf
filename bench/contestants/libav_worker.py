"""The process in which one of FFmpeg's encoders or decoders is run and timed."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np

from segcodec.bench.clips import Source, write_video
from segcodec.bench.contestants.base import parse_format
from segcodec.bench.process import charged
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video import VideoFormat
from segcodec.codec.video.format import Frame, planar_layout
from segcodec.codec.video.pixels import Unpacker, to_picture

_H264_SEI = 6


def encode(library: str, options: str, source: str, stream: str, size: str, pix_fmt: str, fps: str) -> None:
    format = parse_format(size, pix_fmt, fps)
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(library, "w"))
    encoder.width, encoder.height, encoder.pix_fmt = format.width, format.height, pix_fmt
    encoder.framerate, encoder.time_base = format.fps, 1 / format.fps
    encoder.thread_count = 1
    encoder.options = json.loads(options)
    with Source.raw(Path(source), format).open() as (_, frames), open(stream, "wb") as file:
        for packet in _packets(encoder, frames, format):
            file.write(_without_banner(bytes(packet)) if library == "libx264" else bytes(packet))


def _packets(
    encoder: av.VideoCodecContext, frames: Iterator[Frame], format: VideoFormat
) -> Iterator[av.Packet]:
    for index, planes in enumerate(frames):
        frame = to_picture(planes, format)
        frame.pts = index
        yield from encoder.encode(frame)
    yield from encoder.encode(None)


def _without_banner(packet: bytes) -> bytes:
    """x264 writes its settings into the stream, in 600 bytes that it has no switch to leave out."""
    head, *units = packet.split(b"\0\0\1")
    return b"\0\0\1".join([head, *(unit for unit in units if unit[0] & 31 != _H264_SEI)])


def decode(demuxer: str, stream: str, decoded: str, size: str, pix_fmt: str) -> None:
    format = parse_format(size, pix_fmt)
    with (
        open(stream, "rb") as file,
        av.open(file, "r", format=demuxer, options={"probesize": "32"}) as container,
    ):
        video = container.streams.video[0]
        video.codec_context.thread_count = 1
        write_video(Path(decoded), format, (_planes(frame, format) for frame in container.decode(video)))


def _planes(frame: av.VideoFrame, format: VideoFormat) -> Frame:
    """The frame at the source's depth. VVenC and HM code 8-bit video at 10 bits, which is rounded back."""
    chroma, depth = planar_layout(frame.format.name) or (format.chroma, format.depth)
    planes = Unpacker(VideoFormat(frame.width, frame.height, chroma, depth))(frame)
    planes = planes[: len(format.plane_shapes)]  # FFmpeg gives grey H.264 flat chroma planes
    shift, peak = depth - format.depth, 2**format.depth - 1
    if shift < 0:
        raise SegcodecError(f"the stream has {depth} bits, fewer than the source's {format.depth}")
    if shift == 0:
        return planes
    return tuple(
        np.minimum((plane + (1 << shift - 1)) >> shift, peak).astype(format.dtype) for plane in planes
    )


if __name__ == "__main__":
    with charged():
        (encode if sys.argv[1] == "encode" else decode)(*sys.argv[2:])
