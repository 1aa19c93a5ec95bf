"""Dividing the input into chunks and groups."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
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
    """The frames of one group."""

    sources: list[Source]
    slots: list[Slot]
    known: dict[int, Source] = field(default_factory=dict)  # by order: its own, and those it refers to
    before: list[Source] = field(default_factory=list)  # the chunk's last few, for the temporal filter

    @property
    def is_key(self) -> bool:
        return self.slots[0].is_key


def group_length(video: VideoFormat, gop: str) -> int:
    fitting = max(SAMPLES_IN_GROUP // sum(rows * across for rows, across in video.plane_shapes), 1)
    return min(LOW_DELAY_PERIOD if gop == "low-delay" else GROUP_LENGTH, 1 << fitting.bit_length() - 1)


def key_interval(video: VideoFormat, settings: EncoderSettings) -> int:
    """0 for no limit. By default a whole number of groups after the key frame."""
    if settings.gop == "intra":
        return 1
    if settings.keyint is None:
        length = group_length(video, settings.gop)
        return max(round(KEY_SECONDS * video.fps / length), 1) * length + 1
    return settings.keyint


def _divide(
    sources: Iterable[Source], video: VideoFormat, settings: EncoderSettings
) -> Iterator[list[Source] | None]:
    """The frames of each group, and None before each chunk."""
    length, interval = group_length(video, settings.gop), key_interval(video, settings)
    group: list[Source] = []
    order = 0
    for source in sources:
        if source.index == 0 or order == interval or (source.is_cut and interval):
            yield from [group] * bool(group)
            yield None
            group, order = [], 0
        elif source.is_cut and group:
            yield group
            group = []
        group.append(source)
        order += 1
        if len(group) == length + (len(group) == order) or order == interval:
            yield group
            group = []
    yield from [group] * bool(group)


def usable_aids(settings: EncoderSettings) -> Aid:
    return enabled(settings.disable)[1] & _USABLE_AIDS[settings.gop]


def _with_durations(frames: Iterable[Frame], video: VideoFormat) -> Iterator[tuple[int, Frame, float]]:
    for index, (frame, following) in enumerate(pairwise(chain(frames, [()]))):
        start = video.time_of(frame, index)
        end = video.time_of(following, index + 1) if following else start + video.duration_of(frame)
        yield index, frame, float(end - start)


def read_runs(
    frames: Iterable[Frame], stream: Header, settings: EncoderSettings, scheduler: Scheduler
) -> Iterator[Run]:
    video, recent, references = stream.format, Recent(), profile_of(stream).references

    def read(index: int, frame: Frame, seconds: float = 0.0) -> Source:
        return Source(index, *prefiltered(frame, video, settings.prefilter), recent, seconds)

    numbered = _with_durations(frames, video) if settings.bitrate else enumerate(frames)
    sources: Iterable[Source] = starmap(read, numbered)
    if Aid.SCENECUT in usable_aids(settings):
        sources = mark_cuts(sources, scheduler)
    known: dict[int, Source] = {}
    for group in _divide(sources, video, settings):
        if group is None:
            structure, before = Structure(settings.gop == "low-delay", references), list[Source]()
            continue
        origin = group[0].index - structure.length
        known = {order: known[order] for order in structure.kept} | {
            each.index - origin: each for each in group
        }
        yield Run(group, structure.next_group(len(group)), known, before)
        before = group[-max(TUNING.filter_radii) :] if Aid.MCTF in usable_aids(settings) else []


def nearest_references(slot: Slot) -> list[int]:
    """The first reference of each list, once."""
    return list(dict.fromkeys(side[0] for side in slot.lists if side))
