"""A video being read: what every reader, and the decoder, hands over."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.format import Frame, VideoFormat, check_choice

DEFAULT_FPS = Fraction(30)


@dataclass
class Video:
    """Frames that can be iterated over once."""

    format: VideoFormat
    frames: Iterator[Frame]
    frame_count: int | None = None  # what the file declares, where it does; only iterating is certain
    exact: bool = True  # whether its samples are the file's own, with none converted or dropped

    def __iter__(self) -> Iterator[Frame]:
        return self.frames


@dataclass(frozen=True)
class Span:
    """The frames wanted: `count` of them, or all, from index `seek`."""

    seek: int = 0
    count: int | None = None

    def __post_init__(self) -> None:
        check_choice("first frame", self.seek, range(2**31))
        if self.count is not None:
            check_choice("number of frames", self.count, range(1, 2**31))

    @property
    def stop(self) -> int | None:
        return None if self.count is None else self.seek + self.count

    def length(self, total: int | None) -> int | None:
        """How many of `total` frames lie in the span."""
        return None if total is None else max(0, min(total, self.stop or total) - self.seek)

    def select(self, format: VideoFormat, numbered: Iterable[tuple[int, Frame]]) -> Iterator[Frame]:
        """The frames whose index lies in the span. After a seek, time starts at the first of them."""
        origin = None if self.seek else Fraction(0)
        kept = 0
        for index, frame in islice((pair for pair in numbered if pair[0] >= self.seek), self.count):
            if self.stop is not None and index >= self.stop:  # past a gap in the indices
                break
            time = format.time_of(frame, index)
            origin = time if origin is None else origin
            yield format.shown_at(frame, kept, time - origin)
            kept += 1
        if not kept:
            raise SegcodecError(
                f"there are no frames from {self.seek} on" if self.seek else "no frames can be read"
            )
