"""Describing a stream without decoding it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import BinaryIO, Self

from segcodec.codec.container import Header, StreamReader
from segcodec.codec.container.index import Index, TrackTotals
from segcodec.codec.video.extras import Extras
from segcodec.codec.video.files import naming, open_input
from segcodec.codec.video.format import VideoFormat
from segcodec.codec.video.paths import StrPath


@dataclass(frozen=True)
class StreamInfo:
    header: Header
    frames: int
    key_frames: tuple[int, ...]
    size: int  # bytes
    duration: Fraction  # of the picture, in seconds
    variable_rate: bool
    extras: Extras
    track_totals: tuple[TrackTotals, ...]  # one for each of extras.tracks
    picture_size: int  # bytes, without the extras and their packets

    @classmethod
    def of(cls, header: Header, extras: Extras, index: Index, size: int) -> Self:
        duration, picture = index.duration(header.format.fps), size - index.other_size
        return cls(
            header,
            index.frames,
            index.key_frames,
            size,
            duration,
            bool(index.times),
            extras,
            index.tracks,
            picture,
        )

    @property
    def format(self) -> VideoFormat:
        return self.header.format

    @property
    def kbps(self) -> float:
        return self.kbps_of(self.size)

    @property
    def picture_kbps(self) -> float:
        return self.kbps_of(self.picture_size)

    def kbps_of(self, size: int) -> float:
        return float(size * 8 / self.duration / 1000) if self.duration else 0.0


def read_info(source: StrPath | BinaryIO, *, check: bool = True) -> StreamInfo:
    """Describe a stream, decoding nothing. Without `check`, a file with an index is not read through."""
    with open_input(source) as file, naming(source):
        reader = StreamReader(file)
        if check or reader.extras_error or not (reader.index and reader.ends.size):
            return StreamInfo.of(reader.header, reader.extras, reader.scan(), reader.position)
        return StreamInfo.of(reader.header, reader.extras, reader.index, reader.ends.size)
