"""Encoding chunks on Dask workers. The key frame after an open group is coded by those on both sides."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from segcodec.codec.container import Group
from segcodec.codec.encoder.frame import FrameStats
from segcodec.codec.encoder.jobs.workers import connect
from segcodec.codec.encoder.lookahead.grouping import key_interval, read_runs
from segcodec.codec.encoder.sequence import OnFrame, encode_groups, stream_header
from segcodec.codec.errors import SegcodecError
from segcodec.codec.networks.names import shipped_id
from segcodec.codec.scheduler import Scheduler
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video.format import Frame, VideoFormat

_Encoded = tuple[list[tuple[Group, list[Frame]]], list[FrameStats]]


def _encode_chunk(
    frames: list[Frame],
    part: range,
    video: VideoFormat,
    settings: EncoderSettings,
    model: bytes,
    keeps_recon: bool,
) -> _Encoded:
    """Runs on a worker."""
    stats: list[FrameStats] = []
    with tempfile.TemporaryDirectory() as folder:
        if model:
            settings = replace(settings, model=Path(folder, "model"))
            Path(folder, "model").write_bytes(model)
        groups = encode_groups(frames, video, settings, stats.append, part=part)
        return [(group, recon * keeps_recon) for group, recon in groups], [
            each for each in stats if each.index in part
        ]


def _chunks(
    frames: Iterable[Frame], video: VideoFormat, settings: EncoderSettings
) -> Iterator[tuple[int, list[Frame], range]]:
    """For each, the frames that coding it needs, with the index of the first and its own place in them."""
    held: deque[Frame] = deque()

    def noted() -> Iterator[Frame]:
        for frame in frames:
            held.append(frame)
            yield frame

    first = start = 0

    def chunk(stop: int, needed: int) -> tuple[int, list[Frame], range]:
        return first, list(islice(held, needed - first)), range(start - first, stop - first)

    def move_on(index: int) -> int:
        for _ in range(first, index):
            held.popleft()
        return index

    runs = read_runs(noted(), stream_header(video, settings), settings, Scheduler(1))
    for run, following in pairwise(chain(runs, [None])):
        assert run
        end, goes_on = run.sources[-1].index + 1, following and not following.is_key
        if run.far_key:
            yield chunk(end - 1, following.sources[-1].index + 1 if following and goes_on else end)
            first, start = move_on(run.known[run.anchor].index), end - 1
        if not goes_on:
            yield chunk(end, end)
            first = start = move_on(end)


def check_cluster_settings(settings: EncoderSettings) -> None:
    if settings.bitrate:
        raise SegcodecError(
            "--bitrate codes each group knowing the size of the last, so --scheduler needs --qp"
        )
    if settings.keyint == 0 and settings.gop != "intra":
        raise SegcodecError("--keyint 0 makes one chunk, which --scheduler cannot share among workers")


def encode_on_cluster(
    frames: Iterable[Frame],
    video: VideoFormat,
    settings: EncoderSettings,
    on_frame: OnFrame,
    done: Iterator[Group],
    address: str,
    keeps_recon: bool,
) -> Iterator[tuple[Group, list[Frame]]]:
    """Like `encode_groups`. The scheduler holds each chunk's frames, so it can hand a lost one out again."""
    model = Path(settings.model).read_bytes() if settings.model and not shipped_id(settings.model) else b""
    # A chunk ends at the next cut, so it has none inside. Each of a worker's threads takes a chunk.
    own = replace(
        settings,
        keyint=key_interval(video, settings),
        disable=settings.disable | {"scenecut"},
        threads=settings.threads or 1,
    )
    pending: deque[tuple[int, Any]] = deque()
    far_keys: list[Group] = []  # the next chunk's key frame, as the last one's worker coded it

    def oldest() -> list[tuple[Group, list[Frame]]]:
        first, future = pending.popleft()
        groups, stats = workers.result(future)
        if far_keys and far_keys.pop() != groups[0][0]:
            raise SegcodecError("two workers coded a key frame differently; --disable opengop avoids that")
        if groups[1:] and groups[-2][0].is_open:
            far_keys.append(groups.pop()[0])
        for each in stats:
            on_frame(replace(each, index=first + each.index))
        return groups

    with connect(address) as workers:
        for first, chunk, part in _chunks(frames, video, settings):
            if group := next(done, None):
                yield from ((each, []) for each in _groups_covering(chain([group], done), len(part)))
                continue
            work = partial(_encode_chunk, chunk, part, video, own, model, keeps_recon)
            pending.append((first, workers.submit(work, priority=-first - part.start)))
            chunk.clear()
            while pending and (pending[0][1].done() or len(pending) > workers.threads()):
                yield from oldest()
        while pending:
            yield from oldest()


def _groups_covering(groups: Iterator[Group], frames: int) -> Iterator[Group]:
    while frames > 0 and (group := next(groups, None)):
        frames -= len(group.payloads)
        yield group
