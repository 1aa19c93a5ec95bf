"""Decoding each packet into a frame as it comes, whatever was lost on the way."""

from typing import Any, Self

import numpy as np

from segcodec.codec.api.live import Threaded
from segcodec.codec.chunk import Chunk
from segcodec.codec.container import Header
from segcodec.codec.container.live import LivePacket, picture_check, unpack_live
from segcodec.codec.decoder.memory import MemoryBudget
from segcodec.codec.decoder.sequence import Decoder, link_decoder
from segcodec.codec.errors import StreamError
from segcodec.codec.format.tools import Tool
from segcodec.codec.history import SPAN, History
from segcodec.codec.networks.model import read_model
from segcodec.codec.settings import DEVICES, thread_count
from segcodec.codec.video.format import Frame, VideoFormat, check_choice
from segcodec.codec.video.paths import StrPath


class LiveFrame(tuple[np.ndarray, ...]):
    """The sender's frame of that `number` or, if it is `concealed`, the last exact picture in its place."""

    number: int
    concealed: bool

    def __new__(cls, planes: Frame, number: int, concealed: bool) -> Self:
        frame = super().__new__(cls, planes)
        frame.number, frame.concealed = number, concealed
        return frame

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self), self.number, self.concealed


class LiveDecoder(Threaded):
    """The options are those of `decode`."""

    def __init__(
        self,
        *,
        threads: int | None = None,
        model: StrPath | None = None,
        device: str = "cpu",
        max_memory: float | None = None,
    ) -> None:
        check_choice("device", device, DEVICES)
        self._model = None if model is None else read_model(model)
        self._device, self._max_memory = device, max_memory
        link_decoder()
        super().__init__(thread_count(threads))
        self._decoder: Decoder | None = None
        self._history = History[Chunk]()
        self._picture: Frame = ()  # the last exact one
        self._number = -1  # of the last frame that was given, or would have been

    @property
    def format(self) -> VideoFormat | None:
        """That of the last key frame."""
        return self._decoder.header.format if self._decoder else None

    @property
    def lost(self) -> tuple[int, int] | None:
        """The first and last of the frames since the last exact one, for `LiveEncoder.report_loss`."""
        first = max(self._history.states, default=-1) + 1
        return (first, self._number) if first <= self._number else None

    def decode(self, packet: bytes | None) -> LiveFrame | None:
        """None stands for a packet that is known to be lost.

        There is no frame before the first key frame, nor for a packet that a later one has overtaken.
        """
        self._check_open()
        own = None if packet is None else unpack_live(bytes(packet))
        last = self._history.last
        if own and last is not None and not isinstance(own.start, Header) and own.number <= last:
            if last - own.number <= 2 * SPAN:
                return None
            self._history.cut(0)  # the sender has started again
        self._number = own.number if own else self._number + 1
        is_exact = own is not None and self._decode(own)
        planes = tuple(plane.copy() for plane in self._picture)
        return LiveFrame(planes, self._number, not is_exact) if planes else None

    def _decode(self, packet: LivePacket) -> bool:
        """Whether that could be done."""
        if isinstance(packet.start, Header):
            self._start(packet.start)
            chunk = None
        elif packet.start in self._history.states:
            chunk = self._history.states[packet.start]
            self._history.cut(packet.start + 1)
        else:
            return False
        assert self._decoder
        shown = list[Frame]()
        chunk, task = self._decoder.submit_frame(chunk, packet.payload, self._scheduler, shown.append)
        self._scheduler.wait(task)
        if picture_check(shown[0]) != packet.picture_check:  # as when it follows another sender's frame
            self._history.cut(0)
            return False
        self._history.add(packet.number, chunk)
        self._picture = shown[0]
        return True

    def _start(self, header: Header) -> None:
        if not self._decoder or header != self._decoder.header:
            if Tool.LOSSLESS in header.tools:
                raise StreamError("a live packet cannot be lossless")
            # The pictures that are kept for going back to take about as much as a group of this length.
            MemoryBudget(header, self._max_memory).check(self._scheduler.threads, 0, SPAN // 2)
            self._decoder = Decoder(header, self._scheduler.threads, self._model, self._device)
            self._picture = ()
        self._history.cut(0)
