"""Turning one run of frames into tasks, at a QP, towards a size, or under a cap."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from segcodec.codec.chunk import Chunk
from segcodec.codec.container import Group, Header
from segcodec.codec.encoder.effort import LOW_LAYERS, PRESET_EFFORTS, PRESET_MODELS, PRESET_TOOLS, Effort
from segcodec.codec.encoder.frame import EncodedFrame, FrameEncoder, FrameStats
from segcodec.codec.encoder.lookahead.balance import chroma_qp_offset
from segcodec.codec.encoder.lookahead.grouping import Run, is_frame_by_frame, key_interval
from segcodec.codec.encoder.lookahead.planning import FramePlan, Lookahead
from segcodec.codec.encoder.observer import NOBODY, Observer
from segcodec.codec.encoder.rate.aim import Aim, Forecast, stored_size
from segcodec.codec.encoder.rate.cap import BLANK, RISES, Cap
from segcodec.codec.encoder.rate.control import RateControl
from segcodec.codec.encoder.writing import new_frame_writer
from segcodec.codec.format.pictures import import_frame
from segcodec.codec.format.structure import Slot
from segcodec.codec.format.tables import TABLE_IDS
from segcodec.codec.format.tools import Tool, enabled
from segcodec.codec.networks.model import Model, read_model, shipped_model
from segcodec.codec.networks.network import Network
from segcodec.codec.scheduler import Batch, Scheduler, Task
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.syntax.headers import ChunkHeader, code_chunk_header
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.kernels.native.loader import link_packages

OnFrame = Callable[[FrameStats], None]
Result = tuple[Group, list[Frame]]
Batches = list[Batch[Result]]  # of a run: its group's, and then its far key frame's if it has one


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


def link_encoder(settings: EncoderSettings) -> None:
    parts = ("lossless",) if settings.lossless else ("walk", "syntax", "recon", "networks", "encoder")
    link_packages("segcodec.kernels", *(f"segcodec.codec.{name}" for name in parts))


def new_cap(video: VideoFormat, settings: EncoderSettings, framing: float, key_framing: float) -> Cap | None:
    if not settings.max_rate:
        return None
    interval = key_interval(video, settings) if is_frame_by_frame(settings) else None
    return Cap(settings.max_rate, settings.buffer or settings.max_rate, framing, key_framing, interval)


class RunEncoder:
    """Takes the runs in turn. `following` is always the next one, if it is known."""

    chunk: Chunk

    def __init__(
        self, stream: Header, settings: EncoderSettings, scheduler: Scheduler, observer: Observer = NOBODY
    ) -> None:
        self.video, self.settings, self.scheduler = stream.format, settings, scheduler
        self.effort, self.aids = Effort(**PRESET_EFFORTS[settings.preset]), enabled(settings.disable)[1]
        self.stream, self.observer, self.lookahead = stream, observer, Lookahead(self.video, settings)
        self.networks = [Network(model, settings.device) for model in _models(settings)]
        depths = self.effort.key_split_depth, self.effort.split_depth
        self.header = ChunkHeader(
            settings.gop == "low-delay", *depths, chroma_qp_offset(self.video), LOW_LAYERS[settings.gop]
        )
        self.rate: RateControl | None = None
        self.cap: Cap | None = None

    def submit(self, run: Run, following: Run | None, on_frame: OnFrame, done: Batches) -> Batches:
        """`done` is what an earlier job made of the run, which the rate and the cap must hear of."""
        forecasts = _once(partial(self._forecasts, run, following))
        if (cap := self.cap) and self.rate:
            self.rate.most = cap.most
        aim = self.rate and self.rate.choose(lambda qp: cap.limited(forecasts(qp)) if cap else forecasts(qp))
        qp = aim.qp if aim else self.settings.qp
        if done:
            batches = done + (self.submit_far_key(run, following, qp, on_frame) if len(done) == 1 else [])
            if cap:
                cap.pour(run, done[0].result[0].payloads)
        elif cap:
            batches = [self._fit(cap, run, following, qp, forecasts(qp), on_frame)]
        elif aim and self.rate:
            batches = self._meet(aim, self.rate.framing, run, following, on_frame)
        else:
            batches = self._submit(run, following, qp, on_frame)
        if aim and self.rate:
            self.rate.expect(aim, self._payloads(batches))
            if run.far_key:
                self.rate.key_qps.setdefault(run.sources[-1].index, aim.qp)
        return batches

    def _forecasts(self, run: Run, following: Run | None, qp: float) -> list[Forecast]:
        return self.scheduler.call(partial(self.lookahead.forecasts, run, following, qp))

    def _payloads(self, batches: Batches) -> Callable[[], list[bytes]]:
        """The function waits for them. It keeps no picture alive."""
        groups, tasks = (
            [each.result[0] for each in batches],
            [task for each in batches for task in each.tasks],
        )

        def wait() -> list[bytes]:
            for task in tasks:
                self.scheduler.wait(task)
            return [payload for group in groups for payload in group.payloads]

        return wait

    def _meet(self, aim: Aim, framing: float, run: Run, following: Run | None, on_frame: OnFrame) -> Batches:
        """Codes a run again if it misses by more than later ones can make up for."""
        while not aim.is_final:
            start, held = None if run.is_key else self.chunk.branch(), list[FrameStats]()
            batches = self._submit(run, following, aim.qp, held.append)
            if not aim.try_again(stored_size(self._payloads(batches)(), framing)):
                for stats in held:
                    on_frame(stats)
                return batches
            self.chunk = start or self.chunk
        return self._submit(run, following, aim.qp, on_frame)

    def _submit(self, run: Run, following: Run | None, qp: float, on_frame: OnFrame) -> Batches:
        chunk = self._chunk_for(run)
        key = self.submit_far_key(run, following, qp, on_frame)
        plans = self.scheduler.call(partial(self.lookahead.plan, run, following, qp))
        return [self._submit_group(chunk, plans, on_frame, self.chunk if key else None), *key]

    def _chunk_for(self, run: Run) -> Chunk:
        if run.is_key:
            self.chunk = Chunk(self.stream, self.header, self.networks)
        return self.chunk

    def submit_far_key(self, run: Run, following: Run | None, qp: float, on_frame: OnFrame) -> Batches:
        """If the run has one, which starts the next chunk. A QP that rate control has settled comes first."""
        if not run.far_key:
            return []
        qp = self.rate.key_qps.get(run.sources[-1].index, qp) if self.rate else qp
        plan = self.scheduler.call(partial(self.lookahead.plan_far_key, run, following, qp))
        self.chunk = Chunk(self.stream, self.header, self.networks, run.far_key.order)
        return [self._submit_group(self.chunk, [plan], on_frame)]

    def _submit_group(
        self, chunk: Chunk, plans: list[FramePlan], on_frame: OnFrame, following: Chunk | None = None
    ) -> Batch[Result]:
        slots = chunk.next_group(len(plans), following)
        result, deliver = _empty_result(slots, plans, on_frame, bool(following))
        tasks = [
            self._submit_frame(chunk, slot, plan, partial(deliver, number))
            for number, (slot, plan) in enumerate(zip(slots, plans, strict=True))
        ]
        return Batch(result, tasks)

    def _submit_frame(
        self, chunk: Chunk, slot: Slot, plan: FramePlan, deliver: Callable[[EncodedFrame], None]
    ) -> Task:
        coder = new_frame_writer(self.video)
        if slot.is_key:
            code_chunk_header(coder, self.header)
        encoder = FrameEncoder(chunk, slot, plan, coder, self.effort, self.aids, self.observer)
        return encoder.submit(self.scheduler, deliver)

    def _fit(
        self,
        cap: Cap,
        run: Run,
        following: Run | None,
        qp: float,
        forecasts: list[Forecast],
        on_frame: OnFrame,
    ) -> Batch[Result]:
        """Codes a run to its end, a frame at a time, as each one's room depends on the last one's size."""
        plans = self.scheduler.call(partial(self.lookahead.plan, run, following, qp))
        slots = self._chunk_for(run).next_group(len(plans))
        coming = cap.outlook([run, following] if following else [run], forecasts, qp)
        result, deliver = _empty_result(slots, plans, on_frame)
        for number, (slot, plan) in enumerate(zip(slots, plans, strict=True)):
            start, payloads, frames = self.chunk, list[bytes](), list[EncodedFrame]()
            for rise in cap.attempts(coming[number:], payloads):
                self.chunk = start.branch()
                raised = self._blank(slot, plan) if rise == BLANK else replace(plan, qps=plan.qps + rise)
                self.scheduler.wait(self._submit_frame(self.chunk, slot, raised, frames.append))
                payloads.append(frames[-1].payload)
            deliver(number, frames[-1])
        return Batch(result, [])

    def _blank(self, slot: Slot, plan: FramePlan) -> FramePlan:
        """Aims at what needs no bits: the nearest reference, or else grey."""
        source, video = copy(plan.source), self.video
        if slot.is_key:
            grey = tuple(np.full(shape, 1 << video.depth - 1, video.dtype) for shape in video.plane_shapes)
            source.filtered = import_frame(grey, video)
        else:
            source.filtered = self.chunk.picture(slot.references[0])
        return replace(plan, source=source, qps=plan.qps + 2 * RISES[-1], vectors=np.zeros_like(plan.vectors))


def _once(forecasts: Callable[[float], list[Forecast]]) -> Callable[[float], list[Forecast]]:
    """Those for the first QP asked for serve for any other."""
    made: list[Forecast] = []

    def kept(qp: float) -> list[Forecast]:
        made.extend(() if made else forecasts(qp))
        return made

    return kept


def _empty_result(
    slots: list[Slot], plans: list[FramePlan], on_frame: OnFrame, is_open: bool = False
) -> tuple[Result, Callable[[int, EncodedFrame], None]]:
    """With the function that fills in a frame, given its place in coding order."""
    group, first = (
        Group(slots[0].is_key, [b""] * len(plans), is_open=is_open),
        min(each.source.index for each in plans),
    )
    shown = list[Frame]([()] * len(plans))

    def deliver(number: int, frame: EncodedFrame) -> None:
        group.payloads[number], shown[frame.stats.index - first] = frame.payload, frame.reconstruction
        on_frame(frame.stats)

    return (group, shown), deliver
