"""Encoding a run of frames into groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, repeat

from segcodec.codec.chunk import Chunk
from segcodec.codec.container import Group, Header, picture_crc
from segcodec.codec.encoder.effort import LOW_LAYERS, PRESET_EFFORTS, PRESET_MODELS, PRESET_TOOLS, Effort
from segcodec.codec.encoder.frame import EncodedFrame, FrameEncoder, FrameStats
from segcodec.codec.encoder.lookahead.balance import chroma_qp_offset
from segcodec.codec.encoder.lookahead.grouping import Run, read_runs
from segcodec.codec.encoder.lookahead.planning import FramePlan, Lookahead
from segcodec.codec.encoder.lossless import lossless_batches
from segcodec.codec.encoder.observer import NOBODY, Observer
from segcodec.codec.encoder.rate.control import Aim, GroupCost, RateControl
from segcodec.codec.encoder.writing import new_frame_writer
from segcodec.codec.format.tables import TABLE_IDS
from segcodec.codec.format.tools import Tool, enabled
from segcodec.codec.networks.model import Model, read_model, shipped_model
from segcodec.codec.networks.network import Network
from segcodec.codec.scheduler import Batch, Scheduler
from segcodec.codec.settings import EncoderSettings, thread_count
from segcodec.codec.syntax.headers import ChunkHeader, code_chunk_header
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.native.loader import link_packages

_FRAMES_AHEAD = 4  # for each thread
OnFrame = Callable[[FrameStats], None]
_Result = tuple[Group, list[Frame]]
_Batches = list[Batch[_Result]]  # of a run: its group's, and then its far key frame's if it has one
_ALL = range(2**63 - 1)


def _models(settings: EncoderSettings) -> list[Model]:
    if "seda" in settings.disable or settings.lossless:
        return []
    if settings.model is not None:
        return [read_model(settings.model)]
    return list(map(shipped_model, PRESET_MODELS[settings.preset]))


def stream_header(video: VideoFormat, settings: EncoderSettings) -> Header:
    if settings.lossless:
        return Header(video, Tool.LOSSLESS, TABLE_IDS[-1])
    tools = PRESET_TOOLS[settings.preset] & enabled(settings.disable)[0]
    networks = tuple(model.id for model in _models(settings))
    return Header(video, tools if networks else tools & ~Tool.SEDA, TABLE_IDS[-1], networks)


def new_rate_control(
    video: VideoFormat, settings: EncoderSettings, first_pass: Sequence[GroupCost] = ()
) -> RateControl | None:
    return RateControl(settings.bitrate, first_pass) if settings.bitrate else None


class _Encoder:
    """Turns groups into tasks."""

    chunk: Chunk

    def __init__(
        self,
        stream: Header,
        settings: EncoderSettings,
        scheduler: Scheduler,
        on_frame: OnFrame,
        observer: Observer,
    ) -> None:
        self.video, self.settings = stream.format, settings
        self.scheduler, self.on_frame = scheduler, on_frame
        self.effort, self.aids = Effort(**PRESET_EFFORTS[settings.preset]), enabled(settings.disable)[1]
        self.stream, self.observer, self.lookahead = stream, observer, Lookahead(self.video, settings)
        self.networks = [Network(model, settings.device) for model in _models(settings)]
        depths = self.effort.key_split_depth, self.effort.split_depth
        self.header = ChunkHeader(
            settings.gop == "low-delay", *depths, chroma_qp_offset(self.video), LOW_LAYERS[settings.gop]
        )

    def batches(
        self, runs: Iterable[Run], rate: RateControl | None, done: Iterator[Group], part: range
    ) -> Iterator[Batch[_Result]]:
        looks_ahead = rate or self.settings.gop == "random-access"
        for run, following in pairwise(chain(runs, [None])) if looks_ahead else zip(runs, repeat(None)):
            assert run is not None
            first, last = run.sources[0].index, run.sources[-1].index
            if first >= part.stop:
                return
            forecasts = partial(self.lookahead.forecasts, run, following)
            aim = self.scheduler.call(partial(rate.choose, forecasts)) if rate else None
            batches = [Batch((group, list[Frame]()), []) for group in islice(done, 1 + bool(run.far_key))]
            qp = aim.qp if aim else self.settings.qp
            if not batches and first >= part.start:
                batches = (
                    self._meet(aim, run, following)
                    if aim
                    else self._submit(run, following, qp, self.on_frame)
                )
            elif run.far_key and len(batches) < 2:  # its group is done, or another worker's
                qp = rate.key_qps.get(last, qp) if rate else qp
                batches.append(self._submit_far_key(run, following, qp, self.on_frame))
            if rate and aim:
                rate.record(aim, self._payloads(batches))
                if run.far_key:
                    rate.key_qps.setdefault(last, aim.qp)
            tasks = [task for batch in reversed(batches) for task in batch.tasks]
            while batches:
                yield batches.pop(0)
            # More frames are read only once most of these have been let go.
            del run, forecasts
            for task in tasks[: -_FRAMES_AHEAD * thread_count(self.settings.threads)]:
                self.scheduler.wait(task)

    def _payloads(self, batches: _Batches) -> list[bytes]:
        """Waits for them."""
        for task in (task for batch in batches for task in batch.tasks):
            self.scheduler.wait(task)
        return [payload for batch in batches for payload in batch.result[0].payloads]

    def _meet(self, aim: Aim, run: Run, following: Run | None) -> _Batches:
        """Codes a run to its end, as the next one's QP depends on its size, and again if it misses."""
        while True:
            start, held = None if run.is_key else self.chunk.branch(), list[FrameStats]()
            batches = self._submit(run, following, aim.qp, self.on_frame if aim.is_final else held.append)
            if not aim.try_again(self._payloads(batches)):
                for stats in held:
                    self.on_frame(stats)
                return batches
            self.chunk = start or self.chunk

    def _submit(self, run: Run, following: Run | None, qp: float, on_frame: OnFrame) -> _Batches:
        if run.is_key:
            self.chunk = Chunk(self.stream, self.header, self.networks)
        chunk = self.chunk
        key = [self._submit_far_key(run, following, qp, on_frame)] if run.far_key else []
        plans = self.scheduler.call(partial(self.lookahead.plan, run, following, qp))
        return [self._submit_group(chunk, plans, on_frame, self.chunk if key else None), *key]

    def _submit_far_key(
        self, run: Run, following: Run | None, qp: float, on_frame: OnFrame
    ) -> Batch[_Result]:
        """Starts the next chunk."""
        assert run.far_key
        plan = self.scheduler.call(partial(self.lookahead.plan_far_key, run, following, qp))
        self.chunk = Chunk(self.stream, self.header, self.networks, run.far_key.order)
        return self._submit_group(self.chunk, [plan], on_frame)

    def _submit_group(
        self, chunk: Chunk, plans: list[FramePlan], on_frame: OnFrame, following: Chunk | None = None
    ) -> Batch[_Result]:
        slots, first = chunk.next_group(len(plans), following), min(plan.source.index for plan in plans)
        group = Group(slots[0].is_key, [b""] * len(plans), is_open=bool(following))
        shown = list[Frame]([()] * len(plans))

        def deliver(number: int, frame: EncodedFrame) -> None:
            group.payloads[number], shown[frame.stats.index - first] = frame.payload, frame.reconstruction
            on_frame(frame.stats)

        tasks = []
        for number, (slot, plan) in enumerate(zip(slots, plans, strict=True)):
            coder = new_frame_writer(self.video)
            if slot.is_key:
                code_chunk_header(coder, self.header)
            encoder = FrameEncoder(chunk, slot, plan, coder, self.effort, self.aids, self.observer)
            tasks.append(encoder.submit(self.scheduler, partial(deliver, number)))
        return Batch((group, shown), tasks)


def _checked(results: Iterable[_Result]) -> Iterator[_Result]:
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
) -> Iterator[tuple[Group, list[Frame]]]:
    """Each group with its reconstruction in display order. Any thread may call `on_frame`.

    `done` are whole chunks from the stream's start. They come out as they are, with no reconstruction.
    `part` is the one chunk to code, if the other frames are only those that `plan_far_key` needs around it.
    Where it ends open, the next key frame comes out too.
    """
    parts = ("lossless",) if settings.lossless else ("walk", "syntax", "recon", "networks", "encoder")
    link_packages("segcodec.kernels", *(f"segcodec.codec.{name}" for name in parts))
    stream = stream_header(video, settings)
    with Scheduler(thread_count(settings.threads)) as scheduler:
        runs, done = read_runs(frames, stream, settings, scheduler, part.start), iter(done)
        if settings.lossless:
            yield from ((group, []) for group, _ in zip(done, runs, strict=False))
            yield from _checked(scheduler.finished(lossless_batches(runs, stream, scheduler, on_frame)))
            return
        encoder = _Encoder(stream, settings, scheduler, on_frame, observer)
        yield from _checked(
            scheduler.finished(encoder.batches(runs, rate or new_rate_control(video, settings), done, part))
        )
