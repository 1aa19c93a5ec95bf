"""segcodec's Python API. docs/api.md shows how to use it."""

from importlib import import_module
from typing import TYPE_CHECKING

from segcodec.codec.api.decoding import decode, open_video
from segcodec.codec.api.encoding import encode, first_pass
from segcodec.codec.api.frames import FrameReader
from segcodec.codec.api.info import StreamInfo, read_info
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video import (
    Attachment,
    Chapter,
    ContentLight,
    Extras,
    Frame,
    MasteringDisplay,
    Packet,
    TimedFrame,
    Track,
    Video,
    VideoFormat,
    VideoWriter,
    create_video,
)

if TYPE_CHECKING:
    from segcodec.codec.video.rgb import to_rgb

__all__ = [
    "Attachment",
    "Chapter",
    "ContentLight",
    "EncoderSettings",
    "Extras",
    "Frame",
    "FrameReader",
    "MasteringDisplay",
    "Packet",
    "SegcodecError",
    "StreamError",
    "StreamInfo",
    "TimedFrame",
    "Track",
    "Video",
    "VideoFormat",
    "VideoWriter",
    "create_video",
    "decode",
    "encode",
    "first_pass",
    "open_video",
    "read_info",
    "to_rgb",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """to_rgb is imported on first use, as it loads PyAV."""
        if name == "to_rgb":
            return import_module("segcodec.codec.video.rgb").to_rgb
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
