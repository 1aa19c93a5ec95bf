"""Decoding a stream's groups, with independent frames in parallel."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from segcodec.codec.chunk import Chunk, FrameJob
from segcodec.codec.container import Group, Header
from segcodec.codec.container.header import unknown
from segcodec.codec.errors import StreamError
from segcodec.codec.format.state import FrameState
from segcodec.codec.format.tables import TABLE_IDS
from segcodec.codec.format.tools import Tool
from segcodec.codec.lossless.decoding import lossless_batches
from segcodec.codec.networks.correction import correct_frame
from segcodec.codec.networks.model import Model, models_for
from segcodec.codec.networks.network import Network
from segcodec.codec.recon.filters.chain import apply_filters
from segcodec.codec.recon.filters.deblock import deblock_frame
from segcodec.codec.scheduler import Batch, Scheduler
from segcodec.codec.settings import thread_count
from segcodec.codec.syntax.coder import new_reader
from segcodec.codec.syntax.filters import code_filters
from segcodec.codec.syntax.headers import ChunkHeader, FrameHeader, code_chunk_header
from segcodec.codec.video.format import Frame
from segcodec.codec.walk import code_units
from segcodec.kernels.native.loader import link_packages


class Decoder:
    def __init__(
        self,
        header: Header,
        threads: int | None = None,
        model: Model | None = None,
        device: str = "cpu",
        before_seda: Callable[[FrameState], None] = lambda frame: None,
    ) -> None:
        """Refuses a stream that needs tables or a network that are not at hand."""
        if header.tables not in TABLE_IDS:
            raise unknown(f"table set {header.tables}")
        self.header, self.threads = header, thread_count(threads)
        self.before_seda = before_seda
        self.networks = [Network(each, device) for each in models_for(header, model)]

    def groups(self, groups: Iterable[Group]) -> Iterator[tuple[Group, list[Frame]]]:
        """Each group with its frames in display order. If `groups` fails, those before come out first."""
        if Tool.LOSSLESS in self.header.tools:
            with Scheduler(self.threads) as scheduler:
                yield from scheduler.finished(lossless_batches(groups, self.header, scheduler))
            return
        link_packages(*(f"segcodec.codec.{name}" for name in ("walk", "recon", "networks", "syntax.filters")))
        with Scheduler(self.threads) as scheduler:
            for group, frames in scheduler.finished(self._submit(groups, scheduler)):
                yield group, [frames.pop(order) for order in sorted(frames)]

    def _submit(
        self, groups: Iterable[Group], scheduler: Scheduler
    ) -> Iterator[Batch[tuple[Group, dict[int, Frame]]]]:
        chunk = None
        for group in groups:
            coders = map(new_reader, group.payloads)
            coder = next(coders)
            if group.key:
                chunk = Chunk(self.header, code_chunk_header(coder, ChunkHeader()), self.networks)
            if chunk is None:
                raise StreamError("the stream does not start with a key frame")
            frames: dict[int, Frame] = {}
            tasks = []
            for slot in chunk.next_group(len(group.payloads)):
                job = chunk.add_frame(coder, slot, FrameHeader())
                after = [each.task for each in job.references]
                job.coded.task = scheduler.submit(partial(self._decode_frame, job, frames), after)
                tasks.append(job.coded.task)
                coder = next(coders, coder)
            yield Batch((group, frames), tasks)

    def _decode_frame(self, job: FrameJob, frames: dict[int, Frame]) -> None:
        frame = job.start()
        code_units(job.coder, frame)
        filters = code_filters(job.coder, frame, job.chunk.profile.tables, None, job.inherited_filters)
        if frame.tools & Tool.DEBLOCK:
            deblock_frame(frame)
        apply_filters(frame, filters, job.chunk.profile.tables)
        self.before_seda(frame)
        if job.network and any(choice.options for choice in filters.seda):
            correct_frame(frame, job.network, [choice.by_unit for choice in filters.seda])
        frames[job.coded.slot.order] = job.finish(frame, filters)
