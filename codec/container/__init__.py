"""The .sgc container: a header, then checksummed groups of opaque coded frames, with records between them."""

from segcodec.codec.container.checksums import picture_crc
from segcodec.codec.container.groups import MAX_GROUP, Group
from segcodec.codec.container.header import VERSION, Header
from segcodec.codec.container.reading import StreamReader
from segcodec.codec.container.writing import StreamWriter

__all__ = ["MAX_GROUP", "VERSION", "Group", "Header", "StreamReader", "StreamWriter", "picture_crc"]
