"""Encoding frames, and the packets between them, into a stream."""

from __future__ import annotations

import logging
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from segcodec.codec.api.decoding import timed_frames
from segcodec.codec.api.info import StreamInfo
from segcodec.codec.container import Group, StreamWriter, picture_crc
from segcodec.codec.errors import SegcodecError
from segcodec.codec.regions.weights import Weights, emphases, with_emphasis
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video.clip import OUT_OF_STEP, Item, Video
from segcodec.codec.video.extras import NO_EXTRAS, Extras, Packet
from segcodec.codec.video.files import open_output
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.codec.video.paths import StrPath, is_pipe, is_special

if TYPE_CHECKING:
    from segcodec.codec.encoder.frame import FrameStats
    from segcodec.codec.encoder.jobs.resuming import Journal
    from segcodec.codec.encoder.rate.aim import GroupCost

OnFrame = Callable[["FrameStats"], None]
FirstPass = tuple["GroupCost", ...]
log = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dv .f4v .flv .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v .mkv .mod .mov "
    ".mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m .yuv".split()
)
_IMAGE_SUFFIXES = frozenset({".avif", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".webp"})


def check_stream_name(path: StrPath) -> None:
    """Refuse a name that would pass the stream off as another kind of file."""
    if (suffix := Path(path).suffix).lower() in VIDEO_SUFFIXES | _IMAGE_SUFFIXES:
        raise SegcodecError(
            f"cannot write {path}: encode makes only .sgc streams, which nothing would open as {suffix}; "
            f"name it {Path(path).with_suffix('.sgc').name}, and decode that to get an ordinary file"
        )


def first_pass(
    frames: Iterable[Item],
    format: VideoFormat,
    settings: EncoderSettings,
    *,
    weights: Weights | None = None,
    on_frame: OnFrame | None = None,
) -> FirstPass:
    """What each group takes in a quick encode. With it, `encode` meets `settings.bitrate` more closely."""
    if not settings.bitrate:
        raise SegcodecError("two passes need a bit rate")
    source = _Input((item for item in frames if not isinstance(item, Packet)), format, weights)
    from segcodec.codec.encoder.sequence import encode_groups, new_rate_control

    rate, quick = new_rate_control(format, settings), settings.quick
    assert rate
    rate.costs = []
    for group, _ in encode_groups(source, format, quick, on_frame or _ignore, rate):
        source.take(group)
    return tuple(rate.costs)


def encode(
    frames: Iterable[Item],
    format: VideoFormat,
    output: StrPath | BinaryIO,
    settings: EncoderSettings | None = None,
    *,
    extras: Extras | None = None,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    first_pass: FirstPass = (),
    weights: Weights | None = None,
    on_recon: Callable[[Frame], None] | None = None,
    on_frame: OnFrame | None = None,
    on_finish: Callable[[], None] = lambda: None,
    origin: Callable[[], bytes] = bytes,
) -> StreamInfo:
    """Write a stream. A path gets its file only once the stream is complete, and `on_finish` has returned.

    A `Video` keeps its other tracks, chapters and tags, or those of them that are in `extras`. Other
    `frames` may have the packets of the tracks in `extras` among them. `weights` says how much each sample's
    error counts: one map, or one for each frame.

    `on_recon` receives what a decoder will show, in display order; `on_frame`, each frame's statistics
    as it is coded. With `resume`, neither hears of the frames that an earlier run finished. `origin` is
    called once the input has ended, for the body of the record of that name.
    """
    settings = settings or EncoderSettings()
    if settings.lossless and weights is not None:
        raise SegcodecError("lossless coding keeps every region, so it takes no weights")
    is_file = isinstance(output, str | os.PathLike) and not is_pipe(output) and not is_special(output)
    if resume and not is_file:
        raise SegcodecError("only an encode into a file can be resumed")
    if is_file:
        check_stream_name(cast(StrPath, output))
    if isinstance(frames, Video):
        extras = frames.extras if extras is None else extras
        frames = _kept(frames, format, extras)
    extras = extras or NO_EXTRAS
    source = _Input(frames, format, weights)  # so that bad input is refused before anything compiles
    from segcodec.codec.encoder import sequence
    from segcodec.codec.encoder.jobs import cluster, identity, resuming

    if scheduler:
        cluster.check_cluster_settings(settings, bool(first_pass))
    header = sequence.stream_header(format, settings)
    with ExitStack() as stack:
        if is_file:
            decisive = replace(settings, threads=1, device="cpu", model=None, disable=frozenset())
            job = identity.release(), header, decisive, sorted(settings.disable), first_pass
            journal = stack.enter_context(
                resuming.open_resumable(cast(StrPath, output), job, overwrite, resume)
            )
        else:
            journal = resuming.Journal(stack.enter_context(open_output(output)))
        # Someone may be waiting at the other end of a pipe.
        at_once = not scheduler and not getattr(journal.file, "seekable", bool)()
        rate = sequence.new_rate_control(format, settings, first_pass, at_once)
        report, done = on_frame or _ignore, stack.enter_context(closing(journal.earlier.groups()))
        key_qps = rate.key_qps if rate else {}
        key_qps |= journal.earlier.key_qps
        if scheduler:
            groups = cluster.encode_on_cluster(
                source, format, settings, report, rate, done, scheduler, bool(on_recon)
            )
        else:
            groups = sequence.encode_groups(source, format, settings, report, rate, done, at_once=at_once)
        stack.enter_context(closing(cast(Any, groups)))  # which ends its threads as soon as anything fails
        writer = StreamWriter(journal.file, header, extras)
        for group, recon in _written(groups, source, writer, journal, key_qps):
            if on_recon and recon:
                for _, frame in timed_frames(group, recon, format):
                    on_recon(frame)
            recon.clear()  # or the loops' variables would hold it while the next group is coded
        index = writer.finish(source.packets, origin())
        on_finish()
    info = StreamInfo.of(header, extras, index, writer.size)
    if rate and (miss := rate.explain_miss(info.picture_kbps, bool(settings.max_rate))):
        log.warning(miss)
    return info


def _ignore(stats: FrameStats) -> None:
    pass


def _kept(video: Video, format: VideoFormat, extras: Extras) -> Iterator[Item]:
    if extras.tracks and format.fps != video.format.fps:
        log.warning(OUT_OF_STEP)
    return (
        item for item in video.with_packets() if not isinstance(item, Packet) or item.track in extras.by_id
    )


def _written(
    groups: Iterable[tuple[Group, list[Frame]]],
    source: _Input,
    writer: StreamWriter,
    journal: Journal,
    key_qps: dict[int, float],
) -> Iterator[tuple[Group, list[Frame]]]:
    is_open = False
    for group, recon in groups:
        if group.key:
            # An open chunk is of use only with the very key frame that it refers to.
            checksum = zlib.crc32(b"".join(group.payloads) * is_open, source.checksum)
            journal.start_chunk(writer.frames, checksum, key_qps)
        elif writer.frames == journal.earlier.frames:
            raise journal.mismatch()
        if len(group.payloads) > len(source.waiting):
            raise journal.mismatch()
        is_open = group.is_open
        yield writer.write(*source.take(group)), recon
    if writer.frames <= journal.earlier.frames:
        raise journal.mismatch()


class _Waiting(NamedTuple):
    time: Fraction
    is_steady: bool  # whether that is the time that its index implies
    duration: Fraction | None  # if it is not one period of the rate
    checksum: int
    packets: list[Packet]  # those that came just before it


class _Input:
    """Valid frames for the core, while all else about them waits here.

    A packet goes with the frame that follows it, so how far the core reads ahead cannot move it.
    """

    def __init__(self, items: Iterable[Item], format: VideoFormat, weights: Weights | None) -> None:
        self._emphases = emphases(weights, format)
        self.waiting: deque[_Waiting] = deque()
        self.packets: list[Packet] = []  # since the last frame
        self.checksum = 0  # of the frames taken
        self._frames = self._checked(items, format)
        self._first = list(islice(self._frames, 1))
        if not self._first:
            raise SegcodecError("there are no frames to encode")

    def __iter__(self) -> Iterator[Frame]:
        yield self._first.pop()
        yield from self._frames

    def take(self, group: Group) -> tuple[Group, list[Packet]]:
        """The group with its times, and the packets that go before it."""
        taken = [self.waiting.popleft() for _ in group.payloads]
        self.checksum = zlib.crc32(repr([each.checksum for each in taken]).encode(), self.checksum)
        times = None if all(each.is_steady for each in taken) else [each.time for each in taken]
        packets = [packet for each in taken for packet in each.packets]
        return replace(group, times=times, duration=taken[-1].duration), packets

    def _checked(self, items: Iterable[Item], format: VideoFormat) -> Iterator[Frame]:
        time, index = None, 0
        for item in items:
            if isinstance(item, Packet):
                self.packets.append(item)
                continue
            format.check_frame(item, index)
            time, duration = format.time_after(time, item, index), format.duration_of(item)
            # The core looks ahead, and the caller may fill the same arrays again.
            own = tuple(plane.copy() for plane in item)
            unusual = None if duration * format.fps == 1 else duration
            emphasis = next(self._emphases)
            checksum = picture_crc([own if emphasis is None else (*own, emphasis)])
            self.waiting.append(_Waiting(time, time * format.fps == index, unusual, checksum, self.packets))
            self.packets = []
            yield with_emphasis(format.shown_at(own, index, time, duration), index, format, emphasis)
            index += 1
