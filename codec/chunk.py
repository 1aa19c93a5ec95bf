"""What the frames of a chunk inherit from each other, in the encoder and in the decoder alike."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from segcodec.codec.container import Header
from segcodec.codec.format.filters import LoopFilters
from segcodec.codec.format.pictures import export_frame, new_frame_state
from segcodec.codec.format.profile import profile_of
from segcodec.codec.format.state import FrameState, Picture
from segcodec.codec.format.structure import Slot, Structure
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.network import Network
from segcodec.codec.recon.residual import trained_transforms
from segcodec.codec.scheduler import Task
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.syntax.headers import ChunkHeader, FrameHeader, code_frame_header
from segcodec.codec.syntax.model import Probabilities
from segcodec.codec.syntax.trained import counter_set, trained_model
from segcodec.codec.video.format import Frame
from segcodec.kernels.plane import extend_borders


@dataclass
class Legacy:
    """What a finished frame leaves to those that refer to it."""

    picture: Picture
    probabilities: Probabilities
    filters: LoopFilters
    # Only in the encoder.
    shapes: np.ndarray = field(init=False)  # of its blocks, for the partition network
    anchor_size: int = field(init=False)  # in bytes, of the frame low in the hierarchy that it descends from


@dataclass
class CodedFrame:
    """A frame from when its header is known. Its legacy exists once its task is done."""

    slot: Slot
    header: FrameHeader
    task: Task = field(init=False)
    legacy: Legacy = field(init=False)


class Chunk:
    """A key frame and those that depend on it."""

    def __init__(self, stream: Header, header: ChunkHeader, networks: list[Network]) -> None:
        self.stream, self.header, self.networks = stream, header, networks
        self.profile = profile_of(stream)
        self.structure = Structure(header.low_delay, self.profile.references)
        self._frames: dict[int, CodedFrame] = {}
        self._uses = Counter[int]()  # by order: how many frames, or later groups, may still refer to it
        self._layer_qps: dict[int, int] = {}

    def branch(self) -> "Chunk":
        """A copy that can go on with other frames than this one does."""
        other = copy(self)
        other.structure = copy(self.structure)
        other._frames, other._layer_qps = {**self._frames}, {**self._layer_qps}
        return other

    def next_group(self, count: int) -> list[Slot]:
        slots = self.structure.next_group(count)
        self._uses = Counter([*self.structure.kept, *(order for slot in slots for order in slot.references)])
        return slots

    def add_frame(self, coder: Coder, slot: Slot, header: FrameHeader) -> "FrameJob":
        """Writes or reads the header of the next frame in coding order."""
        references = [self._frames[order] for order in slot.references]
        usual = max((each.header.qp + 2 for each in references[:2]), default=28)
        header = code_frame_header(coder, header, self._layer_qps.get(slot.layer, usual))
        self._layer_qps[slot.layer] = header.qp
        self._uses.subtract(slot.references)
        coded = self._frames[slot.order] = CodedFrame(slot, header)
        self._frames = {order: frame for order, frame in self._frames.items() if self._uses[order] > 0}
        return FrameJob(self, coded, references, coder)


@dataclass
class FrameJob:
    """The coding of one frame. It may start once the tasks of its references are done."""

    chunk: Chunk
    coded: CodedFrame
    references: list[CodedFrame]  # the nearest first
    coder: Coder

    @property
    def inherited_filters(self) -> list[LoopFilters]:
        return [each.legacy.filters for each in self.references]

    @property
    def network(self) -> Network | None:
        networks, is_low = self.chunk.networks, self.coded.slot.layer < self.chunk.header.low_layers
        return networks[-1 if is_low else 0] if networks else None

    def start(self) -> FrameState:
        """An empty frame that knows its references. Also gives the coder its first probabilities."""
        stream, chunk, slot, header = self.chunk.stream, self.chunk.header, self.coded.slot, self.coded.header
        frame = new_frame_state(stream.format, self.chunk.profile, slot.is_key)
        frame.layer, frame.qp, frame.varying_qp = slot.layer, header.qp, header.varying_qp
        frame.qp_offset[1:] = chunk.chroma_qp_offset
        frame.split_depth = (chunk.key_split_depth if slot.is_key else chunk.split_depth) * (
            Tool.MTT in stream.tools
        )
        frame.transforms, frame.picture.order = trained_transforms(self.chunk.profile.tables), slot.order
        pictures = {each.slot.order: each.legacy.picture for each in self.references}
        for side, orders in enumerate(slot.lists):
            frame.reference_count[side] = len(orders)
            for index, order in enumerate(orders):
                frame.references[side][index] = pictures[order]
                frame.picture.distances[side, index] = slot.order - order
        if self.references:
            frame.collocated = self._nearest_in_hierarchy().legacy.picture
        self._start_probabilities()
        return frame

    def _nearest_in_hierarchy(self) -> CodedFrame:
        if self.chunk.header.low_delay:
            return self.references[0]
        nearest = [
            each for each in self.references if each.slot.order in (side[0] for side in self.coded.slot.lists)
        ]
        return max(nearest, key=lambda each: (each.slot.layer, each.slot.order))

    def _start_probabilities(self) -> None:
        model, slot, header = self.coder.model, self.coded.slot, self.coded.header
        trained = trained_model(self.chunk.profile.tables)
        model.mixer, model.mixing = trained.mixer, Tool.MIXER in self.chunk.profile.tools
        counters = trained.counters[counter_set(slot.is_key, slot.layer, header.qp)]
        if not self.references:
            model.state = trained.first
            model.state.counters = counters
            return
        parent = min(self.references, key=lambda each: (each.slot.is_key, abs(each.header.qp - header.qp)))
        model.state = parent.legacy.probabilities
        inherited = counters if parent.slot.is_key else model.state.counters
        model.state.counters = (inherited.astype(int) + counters) >> 1

    def finish(self, frame: FrameState, filters: LoopFilters) -> Frame:
        """Leaves the legacy, as copies that keep nothing else alive, and returns the frame to show."""
        for plane in range(frame.plane_count):
            extend_borders(frame.picture.planes[plane])
        self.coded.legacy = Legacy(Picture(), Probabilities(), filters)
        self.coded.legacy.picture[0], self.coded.legacy.probabilities[0] = (
            frame.picture,
            self.coder.model.state,
        )
        return export_frame(frame.picture, self.chunk.stream.format)
