"""segcodec's Python API. docs/api.md shows how to use it."""

from segcodec.codec.api import StreamInfo, decode, encode, first_pass, read_info
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video import (
    ContentLight,
    Frame,
    MasteringDisplay,
    TimedFrame,
    Video,
    VideoFormat,
    VideoWriter,
    create_video,
    open_video,
)

__all__ = [
    "ContentLight",
    "EncoderSettings",
    "Frame",
    "MasteringDisplay",
    "SegcodecError",
    "StreamError",
    "StreamInfo",
    "TimedFrame",
    "Video",
    "VideoFormat",
    "VideoWriter",
    "create_video",
    "decode",
    "encode",
    "first_pass",
    "open_video",
    "read_info",
]
