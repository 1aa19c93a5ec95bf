"""Encoding each frame into a packet as it comes."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from segcodec.codec.api.live import Threaded
from segcodec.codec.chunk import Chunk
from segcodec.codec.container.header import pack_header
from segcodec.codec.container.live import FRAMING, LivePacket, pack_live, picture_check
from segcodec.codec.encoder.frame import FrameStats
from segcodec.codec.encoder.lookahead.grouping import RunMaker, SourceMaker, key_interval
from segcodec.codec.encoder.rate.control import FrameByFrame
from segcodec.codec.encoder.runs import RunEncoder, link_encoder, new_cap, stream_header
from segcodec.codec.errors import SegcodecError
from segcodec.codec.history import History
from segcodec.codec.regions.weights import emphasis_of, with_emphasis
from segcodec.codec.settings import PRESETS, EncoderSettings, thread_count
from segcodec.codec.video.format import Frame, VideoFormat, check_choice

_SAVINGS = 0.5  # seconds' worth of unspent bytes that may be spent later: a line cannot carry them then


class LiveEncoder(Threaded):
    """Codes in low delay, whatever the settings' `gop`. Frames are numbered from 0."""

    def __init__(self, format: VideoFormat, settings: EncoderSettings | None = None) -> None:
        settings = settings or EncoderSettings(preset=PRESETS[0])
        if settings.lossless:
            raise SegcodecError("live coding cannot be lossless")
        self.format = format
        self.settings = settings = replace(
            settings, gop="low-delay", keyint=1 if settings.gop == "intra" else settings.keyint
        )
        self.stats: FrameStats | None = None  # of the last frame
        self.reconstruction: Frame | None = None  # and what a receiver makes of it
        self._header = stream_header(format, settings)
        link_encoder(settings)
        super().__init__(thread_count(settings.threads))
        self._encoder = RunEncoder(self._header, settings, self._scheduler)
        self._sources, self._history = SourceMaker(format, settings), History[tuple[RunMaker, Chunk]]()
        self._number = self._key = 0  # of the next frame, and of the last key frame
        self._time: Fraction | None = None
        self.change()

    def encode(self, frame: Frame, *, key: bool = False, weights: np.ndarray | None = None) -> bytes:
        """The frame's packet. With `key`, a receiver can start from it. `weights` are as for `encode`."""
        self._check_open()
        number, video, encoder = self._number, self.format, self._encoder
        video.check_frame(frame, number)
        time = video.time_after(self._time, frame, number)
        # It is compared with later frames, and the caller may fill the same arrays again.
        own = video.shown_at(tuple(plane.copy() for plane in frame), number, time, video.duration_of(frame))
        own = with_emphasis(own, number, video, emphasis_of(weights, number, video))
        is_due = 0 < key_interval(video, self.settings) <= number - self._key
        parent = None if key or is_due else self._history.last
        if parent is None:
            runs = RunMaker(self._header, self.settings)
        else:
            runs, chunk = self._history.states[parent]
            runs, encoder.chunk = runs.branch(), chunk.branch()
        stats = list[FrameStats]()
        self._number, self._time = number + 1, time  # a frame that fails is as good as lost
        run = runs.make([self._sources.make(number, own)], parent is None)
        batches = encoder.submit(run, None, stats.append, [])
        ((group, (shown,)),) = self._scheduler.finished(iter(batches))
        if parent is None:
            self._key = number
            self._history.cut(0)
        self._history.add(number, (runs, encoder.chunk))
        self.stats, self.reconstruction = stats[0], shown
        start = self._header if parent is None else parent
        return pack_live(LivePacket(number, start, group.payloads[0], picture_check(shown)))

    def report_loss(self, first: int, last: int | None = None) -> None:
        """The next frame will go on from one before frame `first`, or be a key frame if none is kept.

        With `last`, the receiver lacks every frame from `first` to that. Such a report does nothing if an
        earlier one has dealt with it, so it can be sent again until the picture is whole.
        """
        for number in (first, first if last is None else last):
            check_choice("number of a lost frame", number, range(2**63 - 1))
        if (first if last is None else last) >= self._key and (
            last is None or self._history.may_have(first, last)
        ):
            self._history.cut(first)

    def change(
        self,
        *,
        qp: float | None = None,
        bitrate: float | None = None,
        max_rate: float | None = None,
        buffer: float | None = None,
    ) -> None:
        """From the next frame on. A QP takes the place of a bit rate, and what is not given stays."""
        if qp is not None and bitrate is not None:
            raise SegcodecError("give a QP or a bit rate, not both")
        old, encoder = self.settings, self._encoder
        self.settings = encoder.settings = new = replace(
            old,
            qp=old.qp if qp is None else qp,
            bitrate=old.bitrate if qp is None and bitrate is None else bitrate,
            max_rate=old.max_rate if max_rate is None else max_rate,
            buffer=old.buffer if buffer is None else buffer,
        )
        if new.bitrate and isinstance(encoder.rate, FrameByFrame):
            encoder.rate.change(new.bitrate)
        else:
            encoder.rate = FrameByFrame(new.bitrate, FRAMING - 1, _SAVINGS) if new.bitrate else None
        if new.max_rate and encoder.cap:
            encoder.cap.change(new.max_rate, new.buffer or new.max_rate)
        else:
            encoder.cap = new_cap(self.format, new, FRAMING, len(pack_header(self._header)))
