"""Video files as NumPy planes."""

from segcodec.codec.video.clip import Video
from segcodec.codec.video.format import ContentLight, Frame, MasteringDisplay, TimedFrame, VideoFormat
from segcodec.codec.video.reader import open_video
from segcodec.codec.video.writer import VideoWriter, create_video

__all__ = [
    "ContentLight",
    "Frame",
    "MasteringDisplay",
    "TimedFrame",
    "Video",
    "VideoFormat",
    "VideoWriter",
    "create_video",
    "open_video",
]
