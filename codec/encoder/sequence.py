"""Encoding a sequence of frames into groups."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, repeat

from segcodec.codec.container import Group, Header, picture_crc
from segcodec.codec.container.header import pack_header
from segcodec.codec.encoder.lookahead.grouping import Run, group_length, is_frame_by_frame, read_runs
from segcodec.codec.encoder.lossless import lossless_batches
from segcodec.codec.encoder.observer import NOBODY, Observer
from segcodec.codec.encoder.rate.aim import GroupCost
from segcodec.codec.encoder.rate.cap import Cap
from segcodec.codec.encoder.rate.control import FrameByFrame, GroupByGroup, RateControl
from segcodec.codec.encoder.rate.second_pass import SecondPass
from segcodec.codec.encoder.runs import OnFrame, Result, RunEncoder, link_encoder, new_cap, stream_header
from segcodec.codec.scheduler import Batch, Scheduler
from segcodec.codec.settings import EncoderSettings, thread_count
from segcodec.codec.video.format import Frame, VideoFormat

log = logging.getLogger(__name__)

_GROUP_FRAMING = 10  # bytes of the container, beside each frame's size
_MARKER = 8  # bytes at the most, before a chunk
_FRAMES_AHEAD = 4  # for each thread
_ALL = range(2**63 - 1)


def _frame_framing(video: VideoFormat, settings: EncoderSettings, at_once: bool) -> float:
    """Each frame's part of its group's framing, where groups are not cut short."""
    alone = settings.gop == "intra" or (at_once and is_frame_by_frame(settings))
    return _GROUP_FRAMING / (1 if alone else group_length(video, settings.gop))


def new_rate_control(
    video: VideoFormat, settings: EncoderSettings, first_pass: Sequence[GroupCost] = (), at_once: bool = False
) -> RateControl | None:
    if not settings.bitrate:
        return None
    framing = _frame_framing(video, settings, at_once) if is_frame_by_frame(settings) else _GROUP_FRAMING
    if first_pass:
        return SecondPass(settings.bitrate, framing, first_pass)
    return (FrameByFrame if is_frame_by_frame(settings) else GroupByGroup)(settings.bitrate, framing)


def _new_cap(stream: Header, settings: EncoderSettings, at_once: bool) -> Cap | None:
    """A key frame also pays for the rest of the framing of a group that it cuts short."""
    framing = _frame_framing(stream.format, settings, at_once)
    if cap := new_cap(stream.format, settings, framing, _MARKER + _GROUP_FRAMING - framing):
        cap.pour_header(len(pack_header(stream)))
    return cap


def _batches(
    encoder: RunEncoder, runs: Iterable[Run], on_frame: OnFrame, done: Iterator[Group], part: range
) -> Iterator[Batch[Result]]:
    settings = encoder.settings
    forecasts = (encoder.rate or encoder.cap) and not is_frame_by_frame(settings)
    looks_ahead = forecasts or settings.gop == "random-access"
    for run, following in pairwise(chain(runs, [None])) if looks_ahead else zip(runs, repeat(None)):
        assert run is not None
        if run.sources[0].index >= part.stop:
            break
        if run.sources[0].index < part.start:  # its group is another worker's
            batches = encoder.submit_far_key(run, following, settings.qp, on_frame)
        else:
            earlier = [Batch((group, list[Frame]()), []) for group in islice(done, 1 + bool(run.far_key))]
            batches = encoder.submit(run, following, on_frame, earlier)
        tasks = [task for batch in reversed(batches) for task in batch.tasks]
        while batches:
            yield batches.pop(0)
        # More frames are read only once most of these have been let go.
        del run
        for task in tasks[: -_FRAMES_AHEAD * thread_count(settings.threads)]:
            encoder.scheduler.wait(task)
    if encoder.rate:
        encoder.rate.settle()
    if encoder.cap and encoder.cap.blanks:
        log.warning(
            f"no QP could fit {encoder.cap.blanks} of the frames into the buffer, so they repeat an earlier "
            "picture or are grey; raise --max-rate or --buffer"
        )


def _split(groups: Iterable[Group]) -> Iterator[Group]:
    """Into single frames, each with its group's checksum, for `_joined` to put together again."""
    for group in groups:
        for place, payload in enumerate(group.payloads):
            yield Group(group.key and not place, [payload], group.picture_crc)


def _joined(singles: Iterable[Result], length: int) -> Iterator[Result]:
    """Frames of low delay decode the same however they are grouped, and a group has framing of its own."""
    held: list[Result] = []

    def whole() -> Iterator[Result]:
        if held:
            payloads, shown = (
                [each.payloads[0] for each, _ in held],
                [each for _, some in held for each in some],
            )
            group = replace(held[0][0], payloads=payloads)
            held.clear()
            yield group, shown

    for single in singles:
        if single[0].key:
            yield from whole()
        held.append(single)
        if len(held) == length + held[0][0].key:
            yield from whole()
    yield from whole()


def _checked(results: Iterable[Result]) -> Iterator[Result]:
    for group, recon in results:
        yield replace(group, picture_crc=picture_crc(recon)) if recon else group, recon


def encode_groups(
    frames: Iterable[Frame],
    video: VideoFormat,
    settings: EncoderSettings,
    on_frame: OnFrame = lambda stats: None,
    rate: RateControl | None = None,
    done: Iterable[Group] = (),
    observer: Observer = NOBODY,
    part: range = _ALL,
    at_once: bool = False,
) -> Iterator[Result]:
    """Each group with its reconstruction in display order. Any thread may call `on_frame`.

    `done` are whole chunks from the stream's start. They come out as they are, with no reconstruction.
    `part` is the one chunk to code, if the other frames are only those that `plan_far_key` needs around it.
    Where it ends open, the next key frame comes out too.
    With `at_once`, each frame of low delay is a group, which comes out before the next frame is read.
    """
    link_encoder(settings)
    stream, singly = stream_header(video, settings), is_frame_by_frame(settings)
    with Scheduler(thread_count(settings.threads)) as scheduler:
        runs, done = read_runs(frames, stream, settings, scheduler, part.start), iter(done)
        if settings.lossless:
            yield from ((group, []) for group, _ in zip(done, runs, strict=False))
            yield from _checked(scheduler.finished(lossless_batches(runs, stream, scheduler, on_frame)))
            return
        encoder = RunEncoder(stream, settings, scheduler, observer)
        encoder.rate = rate or new_rate_control(video, settings, at_once=at_once)
        encoder.cap = _new_cap(stream, settings, at_once)
        batches = _batches(encoder, runs, on_frame, _split(done) if singly else done, part)
        if singly and at_once:
            yield from _checked(result for each in batches for result in scheduler.finished(iter([each])))
        elif singly:
            yield from _checked(_joined(scheduler.finished(batches), group_length(video, settings.gop)))
        else:
            yield from _checked(scheduler.finished(batches))
