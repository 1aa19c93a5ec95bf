"""A video being read: what every reader, and the decoder, hands over."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any, Self

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.extras import NO_EXTRAS, Extras, Packet
from segcodec.codec.video.format import Frame, VideoFormat, check_choice

log = logging.getLogger(__name__)

DEFAULT_FPS = Fraction(30)
OUT_OF_STEP = "--fps changes only the picture's speed, so the other tracks will drift out of step with it"

Item = Frame | Packet
NumberedItem = tuple[int, Frame] | Packet


@dataclass
class Video:
    """Frames that can be iterated over once, alone or with the packets of the other tracks."""

    format: VideoFormat
    frames: Iterator[Frame]
    frame_count: int | None = None  # what the file declares, where it does; only iterating is certain
    exact: bool = True  # whether its samples are the file's own, with none converted or dropped
    extras: Extras = NO_EXTRAS
    left_out: tuple[str, ...] = ()  # what the file has, and `extras` cannot describe
    items: Iterator[Item] | None = None  # what `frames` is drawn from, if there are packets
    skip_packets: Callable[[], None] = lambda: None  # tells the source that only frames are wanted

    @classmethod
    def interleaved(cls, format: VideoFormat, items: Iterator[Item], **fields: Any) -> Self:
        """A video from frames and packets in the order that `with_packets` promises."""

        def frames() -> Iterator[Frame]:
            video.skip_packets()
            yield from (item for item in items if not isinstance(item, Packet))

        video = cls(format, frames(), items=items, **fields)
        return video

    def giving(self, items: Iterator[Item], **changes: Any) -> Self:
        """This video with other frames and packets, which are usually made from its own."""
        fields = {name: value for name, value in vars(self).items() if name not in ("frames", "items")}
        return self.interleaved(items=items, **fields | changes)

    def __iter__(self) -> Iterator[Frame]:
        return self.frames

    def with_packets(self) -> Iterator[Item]:
        """Frames and packets in order of time: a packet comes before the frames shown at or after its own.

        From a badly interleaved file some may be early or late, but each track keeps its order.
        """
        for thing in self.left_out:
            log.warning(f"{thing} cannot be kept")
        return self.items or self.frames


@dataclass(frozen=True)
class Span:
    """The frames wanted: `count` of them, or all, from index `seek`."""

    seek: int = 0
    count: int | None = None

    def __post_init__(self) -> None:
        check_choice("first frame", self.seek, range(2**31))
        object.__setattr__(self, "seek", int(self.seek))
        if self.count is not None:
            check_choice("number of frames", self.count, range(1, 2**31))
            object.__setattr__(self, "count", int(self.count))

    @property
    def stop(self) -> int | None:
        return None if self.count is None else self.seek + self.count

    def length(self, total: int | None) -> int | None:
        """How many of `total` frames lie in the span."""
        return None if total is None else max(0, min(total, self.stop or total) - self.seek)

    def select(self, format: VideoFormat, numbered: Iterable[tuple[int, Frame]]) -> Iterator[Frame]:
        """The frames whose index lies in the span. After a seek, time starts at the first of them."""
        return (item for item in self._select(format, numbered, NO_EXTRAS) if not isinstance(item, Packet))

    def cut(
        self, format: VideoFormat, numbered: Iterable[NumberedItem], extras: Extras
    ) -> tuple[Extras, Iterator[Item]]:
        """`select` for frames and packets together, with the extras that describe the result.

        After a seek, it reads up to the first frame at once if the extras depend on that frame's time.
        """
        numbered, cut = iter(numbered), extras
        if self.seek and (extras.tracks or extras.chapters):
            packets, (index, frame) = self._first(format, numbered, extras)
            numbered = chain[NumberedItem](packets, [(index, frame)], numbered)
            cut = extras.starting_at(format.time_of(frame, index))
        if self.count is not None:
            cut = cut.ending_at(self.count / format.fps)  # the true end is not known until it is read
        return cut, self._select(format, numbered, extras)

    def _first(
        self, format: VideoFormat, numbered: Iterator[NumberedItem], extras: Extras
    ) -> tuple[list[Packet], tuple[int, Frame]]:
        """The span's first frame, and those packets before it that the span needs."""
        packets: list[Packet] = []
        for item in numbered:
            if isinstance(item, Packet):
                packets.append(item)
                continue
            index, frame = item
            if self.seek and packets:
                packets = extras.needed_from(format.time_of(frame, index), packets)
            if self.stop is not None and index >= self.stop:  # past a gap in the indices
                break
            if index >= self.seek:
                return packets, item
        raise self.no_frames()

    def no_frames(self) -> SegcodecError:
        return SegcodecError(
            f"there are no frames from {self.seek} on" if self.seek else "no frames can be read"
        )

    def _select(
        self, format: VideoFormat, numbered: Iterable[NumberedItem], extras: Extras
    ) -> Iterator[Item]:
        numbered = iter(numbered)
        packets, first = self._first(format, numbered, extras)
        yield from packets
        origin = format.time_of(first[1], first[0]) if self.seek else 0
        kept, end = 0, None
        for item in chain[NumberedItem]([first], numbered):
            if isinstance(item, Packet):
                if end is None or extras.time_of(item) < end:
                    yield item
                continue
            index, frame = item
            if self.stop is not None and index >= self.stop:
                return
            time = format.time_of(frame, index)
            yield format.shown_at(frame, kept, time - origin)
            kept += 1
            if kept == self.count:
                if not extras.tracks:
                    return
                end = time + format.duration_of(frame)
