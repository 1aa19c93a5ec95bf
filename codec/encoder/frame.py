"""Encoding one frame: a wavefront of searches, then the loop filters and the codeword."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from segcodec.codec.chunk import Chunk
from segcodec.codec.container.checksums import SummedFrame
from segcodec.codec.encoder.advice.graph import block_shapes, embed_graph
from segcodec.codec.encoder.advice.readout import new_advisor
from segcodec.codec.encoder.advice.texture import measure_cells
from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.filters.chain import FilterSearch
from segcodec.codec.encoder.lookahead.allocation import allocate
from segcodec.codec.encoder.lookahead.planning import FramePlan
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.encoder.search.tree import search_units
from segcodec.codec.encoder.search.workspace import Search
from segcodec.codec.encoder.writing import choose_reach, counted_bits, write_frame
from segcodec.codec.format.filters import LoopFilters
from segcodec.codec.format.pictures import finish_rows, new_cursors, new_output, with_own_samples
from segcodec.codec.format.structure import Slot
from segcodec.codec.format.tools import Aid
from segcodec.codec.scheduler import Rank, Scheduler, Task
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.syntax.headers import FrameHeader
from segcodec.codec.video.format import Frame
from segcodec.codec.wavefront import Wavefront
from segcodec.kernels.cdef import analyse_directions

_RUN = 2  # units in a task of the search: one would leave many threads waiting for the GIL
_EARLY_LAYERS = 2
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
        qp, qps, weights = allocate(plan.qps, plan.chroma, chunk.stream.format)
        self.guidance = Guidance(weights=weights, qps=qps, vectors=plan.vectors, advised=Aid.GNN in aids)
        self.job = chunk.add_frame(
            coder, slot, FrameHeader(qp, bool((qps != qp).any()), choose_reach(plan.vectors), plan.chroma)
        )
        self.rows, self.across = chunk.grid

    def submit(self, scheduler: Scheduler, deliver: Callable[[EncodedFrame], None]) -> Task:
        # The frames that the others wait for go first, even before those of the last group.
        is_early = self.job.coded.slot.layer <= _EARLY_LAYERS
        submit = partial(scheduler.submit, rank=Rank.EARLY if is_early else Rank.USUAL)
        start = submit(self._start, [each.task for each in self.job.references])
        front = Wavefront(submit, self._search, self.across, _RUN if scheduler.threads > 1 else self.across)
        for _ in range(self.rows):
            front.submit_row([start])
        self.job.coded.task = submit(lambda: deliver(self._finish()), front.ends[-1:])
        return self.job.coded.task

    def _start(self) -> None:
        self.frame, guidance = self.job.start(), self.guidance
        guidance.source = self.plan.source.target
        guidance.angles, guidance.variances = analyse_directions(guidance.source.planes[0], self.frame.depth)
        if guidance.advised:
            self._prepare_advice()
        self.cursors, self.counters = new_cursors(self.frame), Coder(self.rows)
        for row in range(self.rows):
            self.counters[row].model = self.job.lanes[0].model

    def _prepare_advice(self) -> None:
        guidance, slot = self.guidance, self.job.coded.slot
        shapes = {each.slot.order: each.legacy.shapes for each in self.job.references}
        guidance.earlier = np.array([shapes[orders[0]] for orders in slot.lists if orders], np.int8)
        guidance.cells = measure_cells(self.frame, guidance.source, self.plan.vectors)
        guidance.advisor = new_advisor()
        embed_graph(guidance, self.frame)
        self.observer.before_search(guidance, self.effort)

    def _search(self, row: int, left: int, right: int) -> None:
        if not hasattr(_workspaces, "search"):
            _workspaces.search = Search()
        search = _workspaces.search
        search.frame, search.guidance, search.effort = self.frame, self.guidance, self.effort
        search_units(search, self.cursors, self.counters, row, left, right)

    def _finish(self) -> EncodedFrame:
        frame, job, slot, legacy = self.frame, self.job, self.job.coded.slot, self.job.coded.legacy
        self.observer.before_writing(frame, self.guidance, job.lanes[0])
        anchor_sizes = [each.legacy.anchor_size for each in job.references]
        anchor_size = min(anchor_sizes) if anchor_sizes else counted_bits(frame) // 8
        unfiltered = with_own_samples(frame) if frame.sees else frame
        legacy.filters = self._filter(8 * anchor_size)
        payload = write_frame(job, unfiltered, legacy.filters)
        job.hand_on_probabilities()
        legacy.shapes = block_shapes(frame)
        legacy.anchor_size = len(payload) if slot.layer <= 1 else anchor_size
        output, shown = new_output(job.chunk.stream.format)
        finish_rows(output, frame.picture, 0, frame.height, job.coded.is_referred_to)
        kind = "I" if slot.is_key else "B" if max(slot.references) > slot.order else "P"
        stats = FrameStats(self.plan.source.index, kind, slot.layer, frame.qp, len(payload))
        return EncodedFrame(payload, SummedFrame(shown), stats)

    def _filter(self, anchor_bits: int) -> LoopFilters:
        job, source, weights = self.job, self.guidance.source, np.asarray(self.guidance.weights)
        search = FilterSearch(self.frame, job.chunk.profile.tables, source, weights, self.effort, anchor_bits)
        search.network, search.observer = job.network, self.observer
        return search.run(job.inherited_filters)
