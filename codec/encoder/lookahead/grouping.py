"""Dividing the input into chunks and groups."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise, starmap

from segcodec.codec.container import Header
from segcodec.codec.encoder.lookahead.prefilter import prefiltered
from segcodec.codec.encoder.lookahead.scenes import mark_cuts
from segcodec.codec.encoder.lookahead.sources import Recent, Source
from segcodec.codec.encoder.tuning import TUNING
from segcodec.codec.format.profile import profile_of
from segcodec.codec.format.structure import GROUP_LENGTH, LOW_DELAY_PERIOD, Slot, Structure
from segcodec.codec.format.tools import Aid, enabled
from segcodec.codec.regions.weights import WeightedFrame
from segcodec.codec.scheduler import Scheduler
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video.format import Frame, VideoFormat

KEY_SECONDS = 5
SAMPLES_IN_GROUP = 300_000_000  # groups of larger frames are shorter, to bound the memory
_USABLE_AIDS = {"random-access": ~Aid(0), "low-delay": Aid.TPL | Aid.BALANCE, "intra": Aid.BALANCE}


@dataclass
class Run:
    """The frames of one group and, if that is open, the key frame that it leads up to."""

    sources: list[Source]
    slots: list[Slot]
    known: dict[int, Source] = field(default_factory=dict)  # by order: its own, and those it refers to
    before: list[Source] = field(default_factory=list)  # the chunk's last few, for the temporal filter
    far_key: Slot | None = None  # of that key frame, which is the last source and not among `slots`

    @property
    def is_key(self) -> bool:
        return self.slots[0].is_key

    @property
    def all_slots(self) -> list[Slot]:
        return [*self.slots, self.far_key] if self.far_key else self.slots

    @property
    def anchor(self) -> int:
        """The order of the key frame that starts it, or else of the last frame before it."""
        return min(slot.order for slot in self.slots) - (not self.is_key)


def group_length(video: VideoFormat, gop: str) -> int:
    fitting = max(SAMPLES_IN_GROUP // sum(rows * across for rows, across in video.plane_shapes), 1)
    return min(LOW_DELAY_PERIOD if gop == "low-delay" else GROUP_LENGTH, 1 << fitting.bit_length() - 1)


def key_interval(video: VideoFormat, settings: EncoderSettings) -> int:
    """0 for no limit. By default whole groups, the last of which ends with the key frame if it is open."""
    if settings.gop == "intra":
        return 1
    if settings.keyint is None:
        length = group_length(video, settings.gop)
        return max(round(KEY_SECONDS * video.fps / length), 1) * length + (
            Aid.OPENGOP not in usable_aids(settings)
        )
    return settings.keyint


def _divide(
    sources: Iterable[Source], video: VideoFormat, settings: EncoderSettings, first_key: int
) -> Iterator[tuple[list[Source], bool, bool]]:
    """The frames of each run, and whether a key frame starts it and whether one ends it."""
    length, interval = group_length(video, settings.gop), key_interval(video, settings)
    if is_frame_by_frame(settings):
        yield from (([each], each.index % (interval or 2**63) == 0, False) for each in sources)
        return
    opens = Aid.OPENGOP in usable_aids(settings)
    group, is_key, due = list[Source](), True, first_key or interval
    for source in sources:
        if source.is_cut or source.index == due > 0:
            due = interval and source.index + interval
            if opens and not source.is_cut and len(group) > is_key:
                yield [*group, source], is_key, True
                group, is_key = [], False
                continue
            yield from [(group, is_key, False)] * bool(group)
            group, is_key = [], interval > 0
        group.append(source)
        anchor = group[0].index - (not is_key)
        # An anchor just before a key frame would cost much and serve few.
        most = length // 2 if opens and length < due - anchor < 1.5 * length else length
        if source.index == anchor + most or (source.index + 1 == due and not opens):
            yield group, is_key, False
            group, is_key = [], False
    yield from [(group, is_key, False)] * bool(group)


def is_frame_by_frame(settings: EncoderSettings) -> bool:
    """Whether each run is one frame, which is coded before the next is looked at."""
    return settings.gop == "low-delay" and not settings.lossless


def usable_aids(settings: EncoderSettings) -> Aid:
    aids = enabled(settings.disable)[1] & _USABLE_AIDS[settings.gop]
    # An open group is stored before a key frame that is decoded first, so no one order would fill the bucket.
    return aids & ~Aid.OPENGOP if settings.max_rate else aids


class SourceMaker:
    """Takes the frames in turn."""

    def __init__(self, video: VideoFormat, settings: EncoderSettings) -> None:
        self._video, self._prefilter, self._recent = video, settings.prefilter, Recent()
        self._last_time = math.inf

    def make(self, index: int, frame: Frame) -> Source:
        """Its `seconds` are those since the last frame, as the next is not known."""
        source = Source(index, *prefiltered(frame, self._video, self._prefilter), self._recent)
        source.emphasis = frame.emphasis if isinstance(frame, WeightedFrame) else None
        source.time = float(self._video.time_of(frame, index))
        gap, self._last_time = source.time - self._last_time, source.time
        source.seconds = gap if gap > 0 else float(self._video.duration_of(frame))
        return source

    def with_durations(self, frames: Iterable[Frame]) -> Iterator[Source]:
        for index, (frame, following) in enumerate(pairwise(chain(frames, [()]))):
            source, start = self.make(index, frame), self._video.time_of(frame, index)
            end = self._video.time_of(following, index + 1) if following else None
            source.seconds = float(self._video.duration_of(frame) if end is None else end - start)
            yield source


class RunMaker:
    """Takes the groups in turn."""

    def __init__(self, stream: Header, settings: EncoderSettings) -> None:
        self._new_structure = partial(Structure, settings.gop == "low-delay", profile_of(stream).references)
        self._structure, self._filters = self._new_structure(), Aid.MCTF in usable_aids(settings)
        self._known: dict[int, Source] = {}
        self._before: list[Source] = []

    def branch(self) -> "RunMaker":
        """A copy that can go on with other frames than this one does."""
        other = copy(self)
        other._structure = copy(self._structure)
        return other

    def make(self, group: list[Source], is_key: bool, is_open: bool = False) -> Run:
        if is_key:
            self._structure, self._before = self._new_structure(), []
        structure, far_key = self._structure, None
        known = {order: self._known[order] for order in structure.kept} | dict(
            enumerate(group, structure.end)
        )
        slots = structure.next_group(len(group) - is_open, is_open)
        if is_open:
            self._structure = self._new_structure(structure.end)
            (far_key,) = self._structure.next_group(1)
        run, reach = (
            Run(group, slots, known, self._before, far_key),
            1 if is_open else max(TUNING.filter_radii),
        )
        self._known, self._before = known, group[-reach:] if self._filters else []
        return run


def read_runs(
    frames: Iterable[Frame],
    stream: Header,
    settings: EncoderSettings,
    scheduler: Scheduler,
    first_key: int = 0,
) -> Iterator[Run]:
    """`first_key`, unless 0, is the index of the first key frame after frame 0, whatever the interval."""
    maker = SourceMaker(stream.format, settings)
    sources: Iterable[Source] = starmap(maker.make, enumerate(frames))
    if settings.bitrate and not is_frame_by_frame(settings):
        sources = maker.with_durations(frames)
    if Aid.SCENECUT in usable_aids(settings):
        sources = mark_cuts(sources, scheduler)
    return starmap(RunMaker(stream, settings).make, _divide(sources, stream.format, settings, first_key))


def nearest_references(slot: Slot) -> list[int]:
    """The first reference of each list, once."""
    return list(dict.fromkeys(side[0] for side in slot.lists if side))
