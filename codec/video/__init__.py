"""Video files as NumPy planes."""

from segcodec.codec.video.clip import Video
from segcodec.codec.video.extras import Attachment, Chapter, Extras, Packet, Track
from segcodec.codec.video.format import ContentLight, Frame, MasteringDisplay, TimedFrame, VideoFormat
from segcodec.codec.video.reader import open_video
from segcodec.codec.video.writer import VideoWriter, create_video

__all__ = [
    "Attachment",
    "Chapter",
    "ContentLight",
    "Extras",
    "Frame",
    "MasteringDisplay",
    "Packet",
    "TimedFrame",
    "Track",
    "Video",
    "VideoFormat",
    "VideoWriter",
    "create_video",
    "open_video",
]
