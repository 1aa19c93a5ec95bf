"""Encoding chunks on Dask workers. The key frame after an open group is coded by those on both sides."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from segcodec.codec.container import Group
from segcodec.codec.encoder.frame import FrameStats
from segcodec.codec.encoder.jobs.workers import Workers, connect
from segcodec.codec.encoder.lookahead.grouping import key_interval, read_runs
from segcodec.codec.encoder.rate.control import GroupByGroup, RateControl
from segcodec.codec.encoder.rate.second_pass import SecondPass
from segcodec.codec.encoder.runs import OnFrame, Result, stream_header
from segcodec.codec.encoder.sequence import encode_groups
from segcodec.codec.errors import SegcodecError
from segcodec.codec.networks.names import shipped_id
from segcodec.codec.scheduler import Scheduler
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video.format import Frame, VideoFormat

_Encoded = tuple[list[Result], list[FrameStats], float | None]


def _encode_chunk(
    frames: list[Frame],
    part: range,
    video: VideoFormat,
    settings: EncoderSettings,
    model: bytes,
    keeps_recon: bool,
    rate: RateControl | None,
) -> _Encoded:
    """Runs on a worker. Also gives the QP that rate control gave the next key frame, if it coded that."""
    stats: list[FrameStats] = []
    with tempfile.TemporaryDirectory() as folder:
        if model:
            settings = replace(settings, model=Path(folder, "model"))
            Path(folder, "model").write_bytes(model)
        results = encode_groups(frames, video, settings, stats.append, rate, part=part)
        groups = [(group, recon * keeps_recon) for group, recon in results]
    own = [each for each in stats if each.index in part]
    return groups, own, rate.key_qps.get(part.stop) if rate else None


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


def check_cluster_settings(settings: EncoderSettings, has_first_pass: bool) -> None:
    if settings.bitrate and not has_first_pass:
        raise SegcodecError(
            "one pass codes each group knowing the earlier sizes, so --scheduler needs --qp or --passes 2"
        )
    if settings.max_rate:
        raise SegcodecError(
            "--max-rate codes each frame knowing the size of the last, so --scheduler cannot help"
        )
    if settings.keyint == 0 and settings.gop != "intra":
        raise SegcodecError("--keyint 0 makes one chunk, which --scheduler cannot share among workers")


class _Job:
    """The chunks that workers have, and what rate control has heard of those before them."""

    def __init__(
        self, workers: Workers, work: Callable[..., _Encoded], on_frame: OnFrame, rate: SecondPass | None
    ) -> None:
        self.workers, self._work, self._on_frame, self._rate = workers, work, on_frame, rate
        self.pending: deque[tuple[int, range, Any]] = deque()
        self._far_keys: list[Group] = []  # the next chunk's key frame, as the last one's worker coded it
        self._reported = 0  # frames

    def submit(self, first: int, frames: list[Frame], part: range, own_rate: RateControl | None) -> None:
        if self._rate:
            own_rate = own_rate or GroupByGroup(self._rate.kbps, self._rate.framing)  # only to carry the QP
            known = self._rate.key_qps
            own_rate.key_qps = {n: known[first + n] for n in (part.start, part.stop) if first + n in known}
        work = partial(self._work, frames, part, rate=own_rate)
        self.pending.append((first, part, self.workers.submit(work, priority=-first - part.start)))

    def oldest(self) -> list[Result]:
        first, part, future = self.pending.popleft()
        groups, stats, key_qp = self.workers.result(future)
        if self._far_keys and self._far_keys.pop() != groups[0][0]:
            raise SegcodecError("two workers coded a key frame differently; --disable opengop avoids that")
        self.report(first + part.start, [group for group, _ in groups])
        if self._rate and key_qp is not None:
            self._rate.key_qps[first + part.stop] = key_qp
        if groups[1:] and groups[-2][0].is_open:
            self._far_keys.append(groups.pop()[0])
        for each in stats:
            self._on_frame(replace(each, index=first + each.index))
        return groups

    def report(self, start: int, groups: list[Group]) -> None:
        if self._rate:
            new = [payload for group in groups for payload in group.payloads][self._reported - start :]
            self._rate.report(new)
            self._reported += len(new)

    def must_wait(self, start: int) -> bool:
        """Whether the QPs of the chunk that starts there depend on sizes that are not known yet."""
        if self._rate and start in self._rate.starts:
            return self._reported < self._rate.frames_needed()
        return bool(self._rate and start not in self._rate.key_qps)  # it is only a key frame

    def plan(self, start: int) -> RateControl | None:
        return self._rate.plan() if self._rate and start in self._rate.starts else None

    def report_key(self, first: int, frames: list[Frame], part: range) -> None:
        """That which the last chunk of an earlier job leads up to, and whose size counts with it."""
        self.submit(first, frames, part[:1], None)
        ((key, _),), *_ = self.workers.result(self.pending.pop()[2])
        self.report(first + part.start, [key])


def encode_on_cluster(
    frames: Iterable[Frame],
    video: VideoFormat,
    settings: EncoderSettings,
    on_frame: OnFrame,
    rate: RateControl | None,
    done: Iterator[Group],
    address: str,
    keeps_recon: bool,
) -> Iterator[Result]:
    """Like `encode_groups`. The scheduler holds each chunk's frames, so it can hand a lost one out again."""
    assert rate is None or isinstance(rate, SecondPass)
    model = Path(settings.model).read_bytes() if settings.model and not shipped_id(settings.model) else b""
    # A chunk ends at the next cut, so it has none inside. Each of a worker's threads takes a chunk.
    own = replace(
        settings,
        keyint=key_interval(video, settings),
        disable=settings.disable | {"scenecut"},
        threads=settings.threads or 1,
    )
    work = partial(_encode_chunk, video=video, settings=own, model=model, keeps_recon=keeps_recon)
    with connect(address) as workers:
        job = _Job(workers, work, on_frame, rate)
        for first, chunk, part in _chunks(frames, video, settings):
            start = first + part.start
            if group := next(done, None):
                groups = list(_groups_covering(chain([group], done), len(part)))
                job.report(start, groups)
                job.plan(start)
                yield from ((each, []) for each in groups)
                continue
            while job.pending and job.must_wait(start):
                yield from job.oldest()
            if job.must_wait(start):
                job.report_key(first, chunk, part)
            job.submit(first, chunk, part, job.plan(start))
            chunk.clear()
            while job.pending and (job.pending[0][2].done() or len(job.pending) > workers.threads()):
                yield from job.oldest()
        while job.pending:
            yield from job.oldest()
    if rate:
        rate.settle()


def _groups_covering(groups: Iterator[Group], frames: int) -> Iterator[Group]:
    while frames > 0 and (group := next(groups, None)):
        frames -= len(group.payloads)
        yield group
