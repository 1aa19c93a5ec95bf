"""segcodec's Python API. docs/api.md shows how to use it."""

from importlib import import_module
from typing import TYPE_CHECKING

from segcodec.codec.api.decoding import decode, open_video
from segcodec.codec.api.encoding import encode, first_pass
from segcodec.codec.api.frames import FrameReader
from segcodec.codec.api.info import StreamInfo, read_info
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.regions.masks import Regions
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
    from segcodec.codec.api.live_decoding import LiveDecoder, LiveFrame
    from segcodec.codec.api.live_encoding import LiveEncoder
    from segcodec.codec.video.rgb import to_rgb

__all__ = [
    "Attachment",
    "Chapter",
    "ContentLight",
    "EncoderSettings",
    "Extras",
    "Frame",
    "FrameReader",
    "LiveDecoder",
    "LiveEncoder",
    "LiveFrame",
    "MasteringDisplay",
    "Packet",
    "Regions",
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

# These load PyAV or the codec's core, so each is imported on first use.
_LAZY = {
    "LiveDecoder": "api.live_decoding",
    "LiveEncoder": "api.live_encoding",
    "LiveFrame": "api.live_decoding",
    "to_rgb": "video.rgb",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
