"""Dividing the input into chunks and groups."""

from collections.abc import Iterable, Iterator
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


def usable_aids(settings: EncoderSettings) -> Aid:
    return enabled(settings.disable)[1] & _USABLE_AIDS[settings.gop]


def _with_durations(frames: Iterable[Frame], video: VideoFormat) -> Iterator[tuple[int, Frame, float]]:
    for index, (frame, following) in enumerate(pairwise(chain(frames, [()]))):
        start = video.time_of(frame, index)
        end = video.time_of(following, index + 1) if following else start + video.duration_of(frame)
        yield index, frame, float(end - start)


def read_runs(
    frames: Iterable[Frame],
    stream: Header,
    settings: EncoderSettings,
    scheduler: Scheduler,
    first_key: int = 0,
) -> Iterator[Run]:
    """`first_key`, unless 0, is the index of the first key frame after frame 0, whatever the interval."""
    video, recent, references = stream.format, Recent(), profile_of(stream).references

    def read(index: int, frame: Frame, seconds: float = 0.0) -> Source:
        return Source(index, *prefiltered(frame, video, settings.prefilter), recent, seconds)

    numbered = _with_durations(frames, video) if settings.bitrate else enumerate(frames)
    sources: Iterable[Source] = starmap(read, numbered)
    if Aid.SCENECUT in usable_aids(settings):
        sources = mark_cuts(sources, scheduler)
    new_structure = partial(Structure, settings.gop == "low-delay", references)
    known: dict[int, Source] = {}
    for group, is_key, is_open in _divide(sources, video, settings, first_key):
        if is_key:
            structure, before = new_structure(), list[Source]()
        known = {order: known[order] for order in structure.kept} | dict(enumerate(group, structure.end))
        slots, far_key = structure.next_group(len(group) - is_open, is_open), None
        if is_open:
            structure = new_structure(structure.end)
            (far_key,) = structure.next_group(1)
        yield Run(group, slots, known, before, far_key)
        reach = 1 if is_open else max(TUNING.filter_radii)
        before = group[-reach:] if Aid.MCTF in usable_aids(settings) else []


def nearest_references(slot: Slot) -> list[int]:
    """The first reference of each list, once."""
    return list(dict.fromkeys(side[0] for side in slot.lists if side))
