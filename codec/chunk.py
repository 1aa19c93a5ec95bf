"""What the frames of a chunk inherit from each other, in the encoder and in the decoder alike."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from segcodec.codec.container import Header
from segcodec.codec.errors import StreamError
from segcodec.codec.format.filters import LoopFilters
from segcodec.codec.format.pictures import coded_size, new_frame_state, unit_grid
from segcodec.codec.format.profile import profile_of
from segcodec.codec.format.state import CTU, UNLIMITED_REACH, FrameState, Picture
from segcodec.codec.format.structure import Slot, Structure
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.network import Network
from segcodec.codec.recon.residual import trained_transforms
from segcodec.codec.scheduler import Task
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.syntax.headers import REACHES, ChunkHeader, FrameHeader, code_frame_header
from segcodec.codec.syntax.hints import hint_frame
from segcodec.codec.syntax.model import Probabilities
from segcodec.codec.syntax.trained import counter_set, trained_model

_TAP_REACH = 8  # luma rows that interpolation reads below a block: four of subsampled chroma


@dataclass
class Legacy:
    """What a frame leaves to those that refer to it. All but its samples is there once it is read."""

    picture: Picture
    filters: LoopFilters = field(init=False)
    probabilities: Probabilities = field(init=False)
    # Only in the encoder.
    shapes: np.ndarray = field(init=False)  # of its blocks, for the partition network
    anchor_size: int = field(init=False)  # in bytes, of the frame low in the hierarchy that it descends from


@dataclass
class CodedFrame:
    """A frame from when its header is known."""

    slot: Slot
    header: FrameHeader
    is_referred_to: bool = field(init=False)
    legacy: Legacy = field(init=False)
    task: Task = field(init=False)  # after which it has its legacy
    rows: list[Task] = field(default_factory=list)  # in a decoder: after which each row of units is final


class Chunk:
    """A key frame and those after it, up to the next."""

    def __init__(self, stream: Header, header: ChunkHeader, networks: list[Network], start: int = 0) -> None:
        self.stream, self.header, self.networks = stream, header, networks
        self.profile, self.grid = profile_of(stream), unit_grid(*coded_size(stream.format))
        self.structure = Structure(header.low_delay, self.profile.references, start)
        # A small picture has too few rows to gain from either.
        self.has_lanes = self.profile.row_pipeline and self.grid[0] > 1
        self.has_reach = self.profile.row_pipeline and self.grid[0] > max(REACHES)
        self._frames: dict[int, CodedFrame] = {}
        self._uses = Counter[int]()  # by order: how many frames, or later groups, may still refer to it
        self._layer_headers: dict[int, FrameHeader] = {}
        self._chroma = 0, 0  # the last frame's

    def branch(self) -> "Chunk":
        """A copy that can go on with other frames than this one does."""
        other = copy(self)
        other.structure, other._uses = copy(self.structure), self._uses.copy()
        other._frames, other._layer_headers = {**self._frames}, {**self._layer_headers}
        return other

    def picture(self, order: int) -> Picture:
        """Of a frame that is done, and may still be referred to."""
        return self._frames[order].legacy.picture

    def next_group(self, count: int, following: "Chunk | None" = None) -> list[Slot]:
        """An open group is given the chunk that follows, when that has just its key frame."""
        if following:
            if self.header.low_delay or not self.profile.open_groups:
                raise StreamError("damaged: this group cannot be open")
            self._frames |= following._frames
        slots = self.structure.next_group(count, bool(following))
        self._uses = Counter([*self.structure.kept, *(order for slot in slots for order in slot.references)])
        return slots

    def add_frame(self, coder: Coder, slot: Slot, header: FrameHeader) -> "FrameJob":
        """Writes or reads the header of the next frame in coding order."""
        references = [self._frames[order] for order in slot.references]
        usual = FrameHeader(max((each.header.qp + 2 for each in references[:2]), default=28), reach=1)
        expected = self._layer_headers.get(slot.layer, usual)
        expected = replace(expected, chroma=(0, 0) if slot.is_key else self._chroma)
        has_chroma = self.profile.chroma_by_frame and self.stream.format.chroma != "400"
        header = code_frame_header(coder, header, expected, self.has_reach and not slot.is_key, has_chroma)
        self._layer_headers[slot.layer], self._chroma = header, header.chroma
        self._uses.subtract(slot.references)
        coded = self._frames[slot.order] = CodedFrame(slot, header)
        coded.is_referred_to = self._uses[slot.order] > 0
        self._frames = {order: frame for order, frame in self._frames.items() if self._uses[order] > 0}
        return FrameJob(self, coded, references, [coder])


@dataclass
class FrameJob:
    """The coding of one frame. It may start once the tasks of its references are done."""

    chunk: Chunk
    coded: CodedFrame
    references: list[CodedFrame]  # the nearest first
    lanes: list[Coder]  # which the rows of units take in turn. The first also has the headers and the filters

    @property
    def inherited_filters(self) -> list[LoopFilters]:
        return [each.legacy.filters for each in self.references]

    @property
    def network(self) -> Network | None:
        networks, is_low = self.chunk.networks, self.coded.slot.layer < self.chunk.header.low_layers
        return networks[-1 if is_low else 0] if networks else None

    def reach(self, order: int) -> int:
        """The rows of units below a block's own that it may read in a reference: more, the farther."""
        own, reach = self.coded.slot.order, self.coded.header.reach
        return reach * abs(own - order) // abs(own - self.references[0].slot.order) or UNLIMITED_REACH // CTU

    def start(self) -> FrameState:
        """An empty frame that knows its references. Also gives the lanes their first probabilities."""
        profile, chunk, slot, header = (
            self.chunk.profile,
            self.chunk.header,
            self.coded.slot,
            self.coded.header,
        )
        frame = new_frame_state(self.chunk.stream.format, profile, slot.is_key)
        frame.layer, frame.qp, frame.varying_qp = slot.layer, header.qp, header.varying_qp
        frame.qp_offset[1:] = [chunk.chroma_qp_offset + change for change in header.chroma]
        depth = chunk.key_split_depth if slot.is_key else chunk.split_depth
        frame.split_depth, frame.transforms = (
            depth * (Tool.MTT in profile.tools),
            trained_transforms(profile.tables),
        )
        picture, pictures = frame.picture, {each.slot.order: each.legacy.picture for each in self.references}
        picture.order = slot.order
        for side, orders in enumerate(slot.lists):
            frame.reference_count[side], references = len(orders), frame.references[side]
            for index, order in enumerate(orders):
                references[index], picture.distances[side, index] = pictures[order], slot.order - order
                frame.reach[side, index] = CTU * self.reach(order) - _TAP_REACH
        if self.references:
            frame.collocated = self._nearest_in_hierarchy().legacy.picture
        self.coded.legacy = Legacy(Picture())
        self.coded.legacy.picture[0] = picture  # a copy, which keeps nothing else alive
        self._start_probabilities()
        hint_frame(self.lanes[0], frame)
        for lane in self.lanes[1:]:
            self._start_lane(lane)
        return frame

    def _nearest_in_hierarchy(self) -> CodedFrame:
        if self.chunk.header.low_delay:
            return self.references[0]
        nearest = [
            each for each in self.references if each.slot.order in (side[0] for side in self.coded.slot.lists)
        ]
        return max(nearest, key=lambda each: (each.slot.layer, not each.slot.is_key, each.slot.order))

    def _start_probabilities(self) -> None:
        model, slot, header = self.lanes[0].model, self.coded.slot, self.coded.header
        trained = trained_model(self.chunk.profile.tables)
        model.mixer, model.mixing = trained.mixer, Tool.MIXER in self.chunk.profile.tools
        counters = trained.counters[counter_set(slot.is_key, slot.layer, header.qp)]
        if self.references:
            parent = min(
                self.references, key=lambda each: (each.slot.is_key, abs(each.header.qp - header.qp))
            )
            model.state = parent.legacy.probabilities
            if not parent.slot.is_key:
                counters = (model.state.counters.astype(int) + counters) >> 1
        else:
            model.state = trained.first
        model.state.counters = counters

    def _start_lane(self, coder: Coder) -> Coder:
        coder.model = self.lanes[0].model
        return coder

    def add_lane(self, coder: Coder) -> None:
        """For the encoder, which chooses how many only when the frame has been searched."""
        self.lanes.append(self._start_lane(coder))

    def hand_on_probabilities(self) -> None:
        """The mean of those that the lanes ended with."""
        if not self.coded.is_referred_to:
            return
        self.coded.legacy.probabilities = mean = Probabilities()
        mean[0] = self.lanes[0].model.state
        for name in Probabilities.fields if self.lanes[1:] else ():
            total = np.sum([getattr(lane.model.state, name) for lane in self.lanes], axis=0, dtype=np.int32)
            setattr(mean, name, (total + len(self.lanes) // 2) // len(self.lanes))
