"""Encoding one frame: a wavefront of searches, then the loop filters and the codeword."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from segcodec.codec.chunk import Chunk
from segcodec.codec.encoder.advice.graph import block_shapes, embed_graph
from segcodec.codec.encoder.advice.readout import new_advisor
from segcodec.codec.encoder.advice.texture import measure_cells
from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.filters.chain import choose_filters
from segcodec.codec.encoder.lookahead.allocation import allocate
from segcodec.codec.encoder.lookahead.planning import FramePlan
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.encoder.search.tree import search_unit
from segcodec.codec.encoder.search.workspace import Search
from segcodec.codec.format.pictures import coded_size, unit_grid
from segcodec.codec.format.state import CTU, Cursor
from segcodec.codec.format.structure import Slot
from segcodec.codec.format.tools import Aid, Tool
from segcodec.codec.recon.filters.cdef import analyse_directions
from segcodec.codec.recon.filters.deblock import deblock_frame
from segcodec.codec.scheduler import Scheduler, Task
from segcodec.codec.syntax.coder import Coder, finish_writing, new_writer
from segcodec.codec.syntax.filters import code_filters
from segcodec.codec.syntax.headers import FrameHeader
from segcodec.codec.video.format import Frame, VideoFormat
from segcodec.codec.walk import code_units

BYTES_PER_SAMPLE = 4  # more than noise takes at QP 0, or without loss
_workspaces = threading.local()


@dataclass(frozen=True)
class FrameStats:
    index: int  # in display order
    kind: str  # I, P or B
    layer: int
    qp: int
    size: int  # in bytes


@dataclass
class EncodedFrame:
    payload: bytes
    reconstruction: Frame
    stats: FrameStats


def new_frame_writer(video: VideoFormat) -> Coder:
    width, height = coded_size(video)
    return new_writer(4096 + BYTES_PER_SAMPLE * len(video.plane_shapes) * width * height)


class FrameEncoder:
    def __init__(
        self,
        chunk: Chunk,
        slot: Slot,
        plan: FramePlan,
        coder: Coder,
        effort: Effort,
        aids: Aid,
        observer: Observer,
    ) -> None:
        """Writes the frame's header, so frames are made in coding order."""
        self.plan, self.effort, self.observer = plan, effort, observer
        qp, qps, weights = allocate(plan.qps, chunk.stream.format)
        self.guidance = Guidance(
            source=plan.target, weights=weights, qps=qps, vectors=plan.vectors, advised=Aid.GNN in aids
        )
        self.job = chunk.add_frame(coder, slot, FrameHeader(qp, bool((qps != qp).any())))
        self.rows, self.across = unit_grid(*coded_size(chunk.stream.format))

    def submit(self, scheduler: Scheduler, deliver: Callable[[EncodedFrame], None]) -> Task:
        """Each unit waits for those to its left and above right."""
        above = [scheduler.submit(self._start, [each.task for each in self.job.references])] * self.across
        for row in range(self.rows):
            tasks: list[Task] = []
            for column in range(self.across):
                after = [above[min(column + 1, self.across - 1)], *tasks[-1:]]
                tasks.append(scheduler.submit(partial(self._search, row, column), after))
            above = tasks
        self.job.coded.task = scheduler.submit(lambda: deliver(self._finish()), above[-1:])
        return self.job.coded.task

    def _start(self) -> None:
        self.frame = self.job.start()
        directions = analyse_directions(self.plan.target.planes[0], self.frame.depth)
        self.guidance.angles, self.guidance.variances = directions.angles, directions.variances
        if self.guidance.advised:
            self._prepare_advice()
        self.cursors = [Cursor(frame=self.frame, next_levels=levels) for levels in self.frame.levels]
        self.counters = [Coder(model=self.job.coder.model) for _ in range(self.rows)]

    def _prepare_advice(self) -> None:
        guidance, slot = self.guidance, self.job.coded.slot
        shapes = {each.slot.order: each.legacy.shapes for each in self.job.references}
        guidance.earlier = np.array([shapes[orders[0]] for orders in slot.lists if orders], np.int8)
        guidance.cells, guidance.advisor = (
            measure_cells(self.frame, self.plan.target, self.plan.vectors),
            new_advisor(),
        )
        embed_graph(guidance, self.frame)
        self.observer.before_search(guidance, self.effort)

    def _search(self, row: int, column: int) -> None:
        if not hasattr(_workspaces, "search"):
            _workspaces.search = Search()
        search = _workspaces.search
        search.frame, search.guidance, search.effort = self.frame, self.guidance, self.effort
        search.cursor, search.coder = self.cursors[row], self.counters[row]
        search_unit(search, column * CTU, row * CTU)
        if row + 1 < self.rows and column == min(1, self.across - 1):
            self.counters[row + 1].model.state.counters = self.counters[row].model.state.counters

    def _finish(self) -> EncodedFrame:
        frame, job, slot = self.frame, self.job, self.job.coded.slot
        self.observer.before_writing(frame, self.guidance, job.coder)
        code_units(job.coder, frame)
        if frame.tools & Tool.DEBLOCK:
            deblock_frame(frame)
        inherited, effort, tables = job.inherited_filters, self.effort.filter_effort, job.chunk.profile.tables
        anchor_size = min((each.legacy.anchor_size for each in job.references), default=0)
        weights, price = np.asarray(self.guidance.weights), 8 * anchor_size * self.effort.seda_price
        filters = choose_filters(
            frame, tables, self.plan.target, weights, inherited, effort, job.network, price, self.observer
        )
        code_filters(job.coder, frame, tables, filters, inherited)
        payload = finish_writing(job.coder)
        kind = "I" if slot.is_key else "B" if max(slot.references) > slot.order else "P"
        stats = FrameStats(self.plan.index, kind, slot.layer, frame.qp, len(payload))
        shown = job.finish(frame, filters)
        job.coded.legacy.shapes = block_shapes(frame)
        job.coded.legacy.anchor_size = len(payload) if slot.layer <= 1 else anchor_size
        return EncodedFrame(payload, shown, stats)
