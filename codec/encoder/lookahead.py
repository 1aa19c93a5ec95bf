"""Dividing the input into groups, and preparing each frame with knowledge of those that follow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, starmap

import numpy as np

from segcodec.codec.encoder.allocation import qp_offsets
from segcodec.codec.encoder.prefilter import prefilter
from segcodec.codec.encoder.propagation import Link, Propagation, propagate
from segcodec.codec.encoder.scenes import mark_cuts
from segcodec.codec.encoder.sources import Source
from segcodec.codec.encoder.temporal_filter import filtered_picture
from segcodec.codec.encoder.tuning import TUNING, squared_error_per_bit
from segcodec.codec.pictures import coded_depth, coded_size, import_frame
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.state import Picture
from segcodec.codec.structure import GROUP_LENGTH, LOW_DELAY_PERIOD, TOP_LAYER, Slot, Structure
from segcodec.codec.tools import Aid, enabled
from segcodec.codec.video.format import Frame, VideoFormat

KEY_SECONDS = 5
_OFFSET_SHARES = {"random-access": 1, "low-delay": 0.5, "intra": 0}  # so that a QP gives like quality in each
_USABLE_AIDS = {"random-access": ~Aid(0), "low-delay": Aid.TPL, "intra": Aid(0)}
SAMPLES_IN_GROUP = 300_000_000  # groups of larger frames are shorter, to bound the memory


@dataclass
class FramePlan:
    index: int  # in the input
    target: Picture
    qps: np.ndarray  # unrounded, for each 16x16 cell
    vectors: np.ndarray  # [list][16x16 cell][axis], towards each list's first reference


@dataclass
class _Run:
    """The frames of one group."""

    sources: list[Source]
    slots: list[Slot]
    known: dict[int, Source] = field(default_factory=dict)  # by order: its own, and those it refers to

    @property
    def is_key(self) -> bool:
        return self.slots[0].is_key


def group_length(video: VideoFormat, gop: str) -> int:
    if gop == "low-delay":
        return LOW_DELAY_PERIOD
    fitting = max(SAMPLES_IN_GROUP // sum(rows * across for rows, across in video.plane_shapes), 1)
    return min(GROUP_LENGTH, 1 << fitting.bit_length() - 1)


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


def _runs(sources: Iterable[Source], video: VideoFormat, settings: EncoderSettings) -> Iterator[_Run]:
    known: dict[int, Source] = {}
    for group in _divide(sources, video, settings):
        if group is None:
            structure = Structure(settings.gop == "low-delay")
            continue
        origin = group[0].index - structure.length
        known = {order: known[order] for order in structure.kept} | {
            each.index - origin: each for each in group
        }
        yield _Run(group, structure.next_group(len(group)), known)


def _nearest(slot: Slot) -> list[int]:
    """The first reference of each list, once."""
    return list(dict.fromkeys(side[0] for side in slot.lists if side))


class Lookahead:
    def __init__(self, video: VideoFormat, settings: EncoderSettings) -> None:
        self.video, self.settings = video, settings
        self.aids = enabled(settings.disable)[1] & _USABLE_AIDS[settings.gop]
        width, height = coded_size(video)
        self.grid = -(-height // 16), -(-width // 16)
        offset = (TUNING.leaf_qp_offset + TUNING.leaf_qp_slope * settings.qp) * min(settings.qp / 16, 1)
        self.leaf_qp = settings.qp + offset * _OFFSET_SHARES[settings.gop]
        depth = coded_depth(video)
        self.propagation = Propagation(finer=TUNING.finer, bi_share=TUNING.bi_share, depth=depth)
        self.propagation.distortion = TUNING.distortion * squared_error_per_bit(self.leaf_qp, depth)

    def groups(self, frames: Iterable[Frame]) -> Iterator[tuple[bool, list[FramePlan]]]:
        """For each group, whether it starts a chunk, and its frames in coding order."""
        sources: Iterable[Source] = starmap(self._source, enumerate(frames))
        runs = _runs(mark_cuts(sources) if Aid.SCENECUT in self.aids else sources, self.video, self.settings)
        if self.settings.gop != "random-access":
            for own in runs:
                yield own.is_key, self._plan(own, self._forecast(own) if Aid.TPL in self.aids else {})
            return
        before: list[Source] = []
        for run, following in pairwise(chain(runs, [None])):
            assert run is not None
            window = [run] if following is None or following.is_key else [run, following]
            around = ([] if run.is_key else before) + [source for each in window for source in each.sources]
            if Aid.MCTF in self.aids:
                self._filter(run, around)
            before = run.sources[-max(TUNING.filter_radii) :]
            yield run.is_key, self._plan(run, self._importance(window) if Aid.TPL in self.aids else {})

    def _source(self, index: int, frame: Frame) -> Source:
        picture = import_frame(frame, self.video)
        prefilter(picture, self.video, self.settings.prefilter, self.settings.qp)
        return Source(index, picture, coded_depth(self.video))

    def _filter(self, run: _Run, around: list[Source]) -> None:
        for slot in run.slots:
            source = run.known[slot.order]
            cuts = [each.index for each in around if each.is_cut]
            scene = [
                each for each in around if not any((each.index < cut) != (source.index < cut) for cut in cuts)
            ]
            source.target = filtered_picture(
                source, scene, min(slot.layer, TOP_LAYER), self.settings.qp, self.video
            )

    def _importance(self, window: list[_Run]) -> dict[int, np.ndarray]:
        """By order, for each 16x16 cell: how many frames' worth of quality depend on it."""
        importance = {order: np.ones(self.grid, np.float32) for run in window for order in run.known}
        for run in reversed(window):
            for slot in reversed(run.slots[run.is_key :]):
                source, links = run.known[slot.order], Link(2)
                for side, order in enumerate(_nearest(slot)):
                    other = run.known[order]
                    links[side] = Link(
                        plane=other.target.planes[0], field=source.motion(other), importance=importance[order]
                    )
                own = importance[slot.order]
                propagate(source.target.planes[0], own, links, len(_nearest(slot)), self.propagation)
        return importance

    def _forecast(self, run: _Run) -> dict[int, np.ndarray]:
        """Importance without looking ahead: later frames should inherit as much as this one did."""
        importance, ones = {}, np.ones(self.grid, np.float32)
        for slot in run.slots[run.is_key :]:
            source, previous = run.known[slot.order], run.known[slot.order - 1]
            inherited = np.zeros(self.grid, np.float32)
            link = Link(plane=previous.target.planes[0], field=source.motion(previous), importance=inherited)
            propagate(source.target.planes[0], ones, link, 1, self.propagation)
            share, importance[slot.order] = np.minimum(inherited, 1) * np.float32(TUNING.persistence), ones
            for _ in range(TUNING.low_delay_heirs[slot.layer]):
                importance[slot.order] = 1 + share * importance[slot.order]
        return importance

    def _fixed_offset(self, slot: Slot) -> float:
        if self.settings.gop == "intra":
            return 0
        if self.settings.gop == "low-delay":
            return TUNING.low_delay_qp_offsets[slot.layer]
        return TUNING.key_qp_offset if slot.is_key else TUNING.layer_qp_offsets[min(slot.layer, TOP_LAYER)]

    def _plan(self, run: _Run, importance: dict[int, np.ndarray]) -> list[FramePlan]:
        plans = []
        for slot in run.slots:
            source, vectors = run.known[slot.order], np.zeros((2, *self.grid, 2), np.int16)
            for side, orders in enumerate(slot.lists[: 2 * (not slot.is_key)]):
                vectors[side] = source.motion(run.known[orders[0]]).vectors
            offsets = (
                qp_offsets(importance[slot.order])
                if slot.order in importance
                else np.full(self.grid, self._fixed_offset(slot))
            )
            plans.append(FramePlan(source.index, source.target, self.leaf_qp + offsets, vectors))
        return plans
