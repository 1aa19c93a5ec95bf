"""The .sgc container: a header, then checksummed groups of opaque coded frames."""

from segcodec.codec.container.header import VERSION, Header
from segcodec.codec.container.stream import MAX_GROUP, Group, StreamReader, StreamWriter, picture_crc

__all__ = ["MAX_GROUP", "VERSION", "Group", "Header", "StreamReader", "StreamWriter", "picture_crc"]
