"""Decoding a stream's groups, with independent frames in parallel."""

from collections.abc import Iterable, Iterator
from functools import partial

from segcodec.codec.chunk import Chunk, FrameJob
from segcodec.codec.container import Group, Header
from segcodec.codec.container.header import unknown
from segcodec.codec.decoder.units import decode_units
from segcodec.codec.errors import StreamError
from segcodec.codec.recon.deblock import deblock_frame
from segcodec.codec.recon.filters import apply_filters
from segcodec.codec.scheduler import Batch, Scheduler
from segcodec.codec.seda.model import Model, model_for
from segcodec.codec.seda.network import Network
from segcodec.codec.settings import thread_count
from segcodec.codec.syntax.coder import new_reader
from segcodec.codec.syntax.filters import code_filters
from segcodec.codec.syntax.headers import ChunkHeader, FrameHeader, code_chunk_header
from segcodec.codec.tools import Tool
from segcodec.codec.video.format import Frame
from segcodec.codec.weights import TABLES_ID
from segcodec.kernels.native.loader import link_packages


def _decode_frame(job: FrameJob, frames: dict[int, Frame]) -> None:
    frame = job.start()
    decode_units(job.coder, frame)
    filters = code_filters(job.coder, frame, None, job.inherited_filters)
    if frame.tools & Tool.DEBLOCK:
        deblock_frame(frame)
    apply_filters(frame, filters, job.chunk.network)
    frames[job.coded.slot.order] = job.finish(frame, filters)


def _submit(
    groups: Iterable[Group], header: Header, network: Network | None, scheduler: Scheduler
) -> Iterator[Batch[tuple[Group, dict[int, Frame]]]]:
    chunk = None
    for group in groups:
        coders = map(new_reader, group.payloads)
        coder = next(coders)
        if group.key:
            chunk = Chunk(header, code_chunk_header(coder, ChunkHeader()), network)
        if chunk is None:
            raise StreamError("the stream does not start with a key frame")
        frames: dict[int, Frame] = {}
        tasks = []
        for slot in chunk.next_group(len(group.payloads)):
            job = chunk.add_frame(coder, slot, FrameHeader())
            after = [each.task for each in job.references]
            job.coded.task = scheduler.submit(partial(_decode_frame, job, frames), after)
            tasks.append(job.coded.task)
            coder = next(coders, coder)
        yield Batch((group, frames), tasks)


class Decoder:
    def __init__(
        self, header: Header, threads: int | None = None, model: Model | None = None, device: str = "cpu"
    ) -> None:
        """Refuses a stream that needs tables or a network that are not at hand."""
        if header.tables != TABLES_ID:
            raise unknown(f"table set {header.tables}")
        model = model_for(header, model)
        self.header, self.threads = header, thread_count(threads)
        self.network = Network(model, device) if model else None

    def groups(self, groups: Iterable[Group]) -> Iterator[tuple[Group, list[Frame]]]:
        """Each group with its frames in display order. If `groups` fails, those before come out first."""
        link_packages(*(f"segcodec.codec.{name}" for name in ("decoder", "recon", "seda", "syntax.filters")))
        with Scheduler(self.threads) as scheduler:
            for group, frames in scheduler.finished(_submit(groups, self.header, self.network, scheduler)):
                yield group, [frames.pop(order) for order in sorted(frames)]
