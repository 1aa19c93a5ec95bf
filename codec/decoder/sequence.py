"""Decoding a stream's groups, several frames at a time."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from segcodec.codec.chunk import Chunk, FrameJob
from segcodec.codec.container import Group, Header
from segcodec.codec.container.header import unknown
from segcodec.codec.decoder.frame import FrameDecoder, Watcher
from segcodec.codec.decoder.memory import frames_in_hand
from segcodec.codec.errors import StreamError
from segcodec.codec.format.tables import TABLE_IDS
from segcodec.codec.format.tools import Tool
from segcodec.codec.lossless.decoding import lossless_batches
from segcodec.codec.networks.model import Model, models_for
from segcodec.codec.networks.network import Network
from segcodec.codec.scheduler import Batch, Scheduler, Task
from segcodec.codec.settings import thread_count
from segcodec.codec.syntax.coder import Coder, new_reader
from segcodec.codec.syntax.headers import ChunkHeader, FrameHeader, code_chunk_header, code_lane_sizes
from segcodec.codec.video.format import Frame
from segcodec.kernels.native.loader import link_packages

_PACKAGES = ("walk", "recon", "format", "networks", "syntax")


@dataclass
class _Decoded(Batch[tuple[Group, list[Frame | None]]]):
    is_lone: bool  # one frame of low delay


def link_decoder() -> None:
    link_packages(*(f"segcodec.codec.{name}" for name in _PACKAGES))


class Decoder:
    def __init__(
        self,
        header: Header,
        threads: int | None = None,
        model: Model | None = None,
        device: str = "cpu",
        watcher: Watcher | None = None,
    ) -> None:
        """Refuses a stream that needs tables or a network that are not at hand."""
        if header.tables not in TABLE_IDS:
            raise unknown(f"table set {header.tables}")
        self.header, self.threads = header, thread_count(threads)
        self.watcher = watcher
        self.networks = [Network(each, device) for each in models_for(header, model)]

    def groups(
        self, groups: Iterable[Group], wanted: Container[int] | None = None, may_stall: bool = False
    ) -> Iterator[tuple[Group, Any]]:
        """Each group with its frames in display order. If `groups` fails, those before come out first.

        With `wanted`, a frame may be None unless its index in the stream is in it. If `groups` `may_stall`,
        as a pipe does, a lone frame of low delay comes out before the next is read.
        """
        with Scheduler(self.threads) as scheduler:
            if Tool.LOSSLESS in self.header.tools:
                yield from scheduler.finished(lossless_batches(groups, self.header, scheduler))
                return
            link_decoder()
            batches = self._submit(iter(groups), wanted, scheduler)
            goes_on = True

            def up_to_a_lone_frame() -> Iterator[_Decoded]:
                nonlocal goes_on
                for batch in batches:
                    yield batch
                    if may_stall and batch.is_lone:
                        return
                goes_on = False

            while goes_on:
                yield from scheduler.finished(up_to_a_lone_frame())

    def submit_frame(
        self, chunk: Chunk | None, payload: bytes, scheduler: Scheduler, deliver: Callable[[Frame], None]
    ) -> tuple[Chunk, Task]:
        """One that follows the chunk's last, or else is a key frame. The chunk given does not change."""
        coder = new_reader(payload)
        chunk = chunk.branch() if chunk else self._new_chunk(coder, 0)
        (slot,) = chunk.next_group(1)
        return chunk, self._submit_job(chunk.add_frame(coder, slot, FrameHeader()), scheduler, [], deliver)

    def _submit_job(
        self, job: FrameJob, scheduler: Scheduler, after: list[Task], deliver: Callable[[Frame], None]
    ) -> Task:
        job.lanes += _further_lanes(job.lanes[0]) if job.chunk.has_lanes else []
        return FrameDecoder(job, scheduler, self.watcher).submit(after, deliver)

    def _submit(
        self, groups: Iterator[Group], wanted: Container[int] | None, scheduler: Scheduler
    ) -> Iterator[_Decoded]:
        chunk, latest = None, deque[Task](maxlen=frames_in_hand(self.threads))

        def submit(group: Group, coder: Coder, chunk: Chunk, following: Chunk | None = None) -> _Decoded:
            """`coder` reads its first payload."""
            first, slots = chunk.structure.end, chunk.next_group(len(group.payloads), following)
            needed = set(chunk.structure.kept)
            for slot in reversed(slots):
                if wanted is None or slot.order in needed or group.first_frame + slot.order - first in wanted:
                    needed |= {slot.order, *slot.references}
            is_lone = chunk.header.low_delay and len(slots) == 1
            batch = _Decoded((group, list[Frame | None]([None] * len(slots))), [], is_lone)
            for slot, own in zip(slots, chain([coder], map(new_reader, group.payloads[1:])), strict=True):
                job = chunk.add_frame(own, slot, FrameHeader())
                if slot.order in needed:
                    after = [latest[0]] if len(latest) == latest.maxlen else []
                    deliver = partial(batch.result[1].__setitem__, slot.order - first)
                    latest.append(self._submit_job(job, scheduler, after, deliver))
                    batch.tasks.append(latest[-1])
            return batch

        for group in groups:
            coder = new_reader(group.payloads[0])
            chunk = self._new_chunk(coder, 0) if group.key else chunk
            if chunk is None:
                raise StreamError("the stream does not start with a key frame")
            if not group.is_open:
                yield submit(group, coder, chunk)
                continue
            key = next(groups, None)
            if not key or not key.key or key.is_open or len(key.payloads) > 1:
                raise StreamError("damaged: the key frame that they refer to does not follow")
            key_coder = new_reader(key.payloads[0])
            following = self._new_chunk(key_coder, chunk.structure.end + len(group.payloads))
            batch = submit(key, key_coder, following)
            yield submit(group, coder, chunk, following)
            yield batch
            chunk = following

    def _new_chunk(self, coder: Coder, start: int) -> Chunk:
        return Chunk(self.header, code_chunk_header(coder, ChunkHeader()), self.networks, start)


def _further_lanes(first: Coder) -> list[Coder]:
    """Cuts them from the end of the payload, of which `first` has read the header."""
    lanes = []
    for size in reversed(code_lane_sizes(first, [])):
        end, first.size = first.size, max(first.size - size, 0)
        lanes.append(new_reader(first.data[first.size : end].tobytes()))
    return lanes[::-1]
