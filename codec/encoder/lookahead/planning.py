"""Preparing each frame with knowledge of those that follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from segcodec.codec.encoder.lookahead.allocation import masking_offsets, qp_offsets
from segcodec.codec.encoder.lookahead.balance import chroma_changes
from segcodec.codec.encoder.lookahead.grouping import Run, nearest_references, usable_aids
from segcodec.codec.encoder.lookahead.propagation import Propagation, hand_back, inheritance
from segcodec.codec.encoder.lookahead.sources import Source
from segcodec.codec.encoder.lookahead.temporal_filter import filtered_picture
from segcodec.codec.encoder.rate.aim import Forecast
from segcodec.codec.encoder.rate.forecast import forecast
from segcodec.codec.encoder.tuning import TUNING, squared_error_per_bit
from segcodec.codec.format.pictures import coded_depth, coded_size
from segcodec.codec.format.structure import LOW_DELAY_PERIOD, TOP_LAYER, Slot
from segcodec.codec.format.tools import Aid
from segcodec.codec.scheduler import spread
from segcodec.codec.settings import EncoderSettings
from segcodec.codec.video.format import VideoFormat
from segcodec.kernels.motion_field import Field
from segcodec.kernels.plane import Plane

_OFFSET_SHARES = {"random-access": 1, "low-delay": 0.54, "intra": 0}  # so that a QP gives like quality
_Luma = Callable[[Source], Plane]


@dataclass
class FramePlan:
    source: Source
    qps: np.ndarray  # unrounded, for each 16x16 cell
    chroma: tuple[int, int]  # the changes to its planes' QP offsets
    vectors: np.ndarray  # [list][16x16 cell][axis], towards each list's first reference


def _original(source: Source) -> Plane:
    return source.plane(0)


def _target(source: Source) -> Plane:
    return source.filtered.planes[0] if source.filtered else source.plane(0)


def _window(run: Run, following: Run | None) -> list[Run]:
    return [run] if following is None or following.is_key else [run, following]


def _find_motion(window: list[Run]) -> None:
    """On all threads, the shorter spans first, as a longer one starts from two. Sources keep their own."""
    for run in window:
        middles = {frozenset(nearest_references(slot)): run.known[slot.order] for slot in run.slots}
        for slots in _generations(run.slots):
            links = [
                (run.known[slot.order], run.known[order], middles.get(frozenset((slot.order, order))))
                for slot in slots
                for order in nearest_references(slot)
            ]
            spread(lambda link: Source.motion(*link), links)


def _generations(slots: list[Slot]) -> Iterator[list[Slot]]:
    """First those that no other refers to, then those that only they refer to, and so on."""
    while slots:
        referred = {order for slot in slots for order in nearest_references(slot)}
        yield [slot for slot in slots if slot.order not in referred]
        slots = [slot for slot in slots if slot.order in referred]


class Lookahead:
    def __init__(self, video: VideoFormat, settings: EncoderSettings) -> None:
        self.video, self.settings, self.aids = video, settings, usable_aids(settings)
        width, height = coded_size(video)
        self.grid = -(-height // 16), -(-width // 16)
        self._chroma = 0, 0
        self.propagation = Propagation(finer=TUNING.finer, bi_share=TUNING.bi_share, depth=coded_depth(video))

    def _set_qp(self, qp: float) -> None:
        self.qp = qp
        self.propagation.distortion = TUNING.distortion * squared_error_per_bit(
            self._leaf_qp(qp), self.propagation.depth
        )

    def forecasts(self, run: Run, following: Run | None, qp: float) -> list[Forecast]:
        """From unfiltered pictures, so that they are the same whether or not earlier groups were planned."""
        self._set_qp(qp)
        low_delay = self.settings.gop == "low-delay"
        _find_motion([run, following] if following else [run])
        windows = [(run, following), (following, None)] if following else [(run, None)]
        return [
            forecast(
                own, self._offsets(own.all_slots, _window(own, after), _original), self._leaf_qp, low_delay
            )
            for own, after in windows
        ]

    def plan(self, run: Run, following: Run | None, qp: float) -> list[FramePlan]:
        """A group's frames in coding order. Only random access uses the group that follows."""
        self._set_qp(qp)
        window = [run] if run.far_key else _window(run, following)
        around = run.before + [source for each in window for source in each.sources]
        return self._plan(run.slots, window, around, run.sources[0], _target)

    def plan_far_key(self, run: Run, following: Run | None, qp: float) -> FramePlan:
        """For the frames on both sides, and before `plan`.

        It rests only on unfiltered frames from the run's anchor on, so it needs no earlier group's plan.
        """
        assert run.far_key
        self._set_qp(qp)
        key, window = run.sources[-1], _window(run, following)
        around = [run.known[order] for order in range(run.anchor, run.far_key.order + 1)]
        around += [source for each in window[1:] for source in each.sources]
        return self._plan(
            [run.far_key],
            window,
            around,
            key,
            lambda source: (_target if source is key else _original)(source),
        )[0]

    def _plan(
        self, slots: list[Slot], window: list[Run], around: list[Source], typical: Source, luma: _Luma
    ) -> list[FramePlan]:
        """`slots` are of the window's first run. `typical` sets the share of their chroma."""
        _find_motion(window)
        known = window[0].known
        is_due = self.settings.gop != "low-delay" or slots[0].order % LOW_DELAY_PERIOD == 0
        if Aid.BALANCE in self.aids and is_due:
            self._chroma = chroma_changes(typical, self.qp)
        if Aid.MCTF in self.aids:
            spread(lambda slot: self._filter(known[slot.order], slot.layer, around), slots)
        plans = []
        for slot, offsets in zip(slots, self._offsets(slots, window, luma), strict=True):
            source, vectors = known[slot.order], np.zeros((2, *self.grid, 2), np.int16)
            for side, orders in enumerate(slot.lists[: 2 * (not slot.is_key)]):
                vectors[side] = source.motion(known[orders[0]]).vectors
            plans.append(FramePlan(source, self._leaf_qp(self.qp) + offsets, self._chroma, vectors))
        return plans

    def _leaf_qp(self, qp: float) -> float:
        offset = (TUNING.leaf_qp_offset + TUNING.leaf_qp_slope * qp) * min(qp / 16, 1)
        return qp + offset * _OFFSET_SHARES[self.settings.gop]

    def _offsets(self, slots: list[Slot], window: list[Run], luma: _Luma) -> list[np.ndarray]:
        """By slot and 16x16 cell, from the QP of a frame that nothing refers to."""
        run, importance = window[0], {}
        if Aid.TPL in self.aids:
            importance = (
                self._importance(window, luma)
                if self.settings.gop == "random-access"
                else self._inheritance(run)
            )
        offsets = [
            qp_offsets(importance[slot.order])
            if slot.order in importance
            else self._fixed_offset(slot) + qp_offsets(run.known[slot.order].cell_emphasis)
            for slot in slots
        ]
        if self.settings.tune == "ssim":
            for slot, cells in zip(slots, offsets, strict=True):
                cells += masking_offsets(run.known[slot.order].plane(0), self.propagation.depth)
        return offsets

    def _filter(self, source: Source, layer: int, around: list[Source]) -> None:
        cuts = [each.index for each in around if each.is_cut]
        scene = [
            each for each in around if not any((each.index < cut) != (source.index < cut) for cut in cuts)
        ]
        source.filtered = filtered_picture(source, scene, min(layer, TOP_LAYER), self.qp, self.video)

    def _importance(self, window: list[Run], luma: _Luma) -> dict[int, np.ndarray]:
        """By order, for each 16x16 cell: how many frames' worth of quality depend on it."""
        importance = {
            order: source.cell_emphasis.copy() for run in window for order, source in run.known.items()
        }

        def links(run: Run, slot: Slot) -> list[tuple[int, Field, np.ndarray]]:
            source, orders = run.known[slot.order], nearest_references(slot)
            fields = [source.motion(run.known[order]) for order in orders]
            references = [
                (luma(run.known[order]), field) for order, field in zip(orders, fields, strict=True)
            ]
            amounts = inheritance(luma(source), importance[slot.order], references, self.propagation)
            return list(zip(orders, fields, amounts, strict=True))

        for run in reversed(window):
            for slots in _generations(run.slots[run.is_key :]):
                for order, field, amounts in chain(*spread(partial(links, run), slots)):
                    hand_back(importance[order], field, amounts)
        return importance

    def _inheritance(self, run: Run) -> dict[int, np.ndarray]:
        """Importance without looking ahead: later frames should inherit as much as this one did."""
        importance, ones = {}, np.ones(self.grid, np.float32)
        for slot in run.slots[run.is_key :]:
            source, previous = run.known[slot.order], run.known[slot.order - 1]
            inherited, field = np.zeros(self.grid, np.float32), source.motion(previous)
            (amounts,) = inheritance(_target(source), ones, [(_target(previous), field)], self.propagation)
            hand_back(inherited, field, amounts)
            share, importance[slot.order] = np.minimum(inherited, 1) * np.float32(TUNING.persistence), ones
            for _ in range(TUNING.low_delay_heirs[slot.layer]):
                importance[slot.order] = 1 + share * importance[slot.order]
            importance[slot.order] = importance[slot.order] * source.cell_emphasis
        return importance

    def _fixed_offset(self, slot: Slot) -> float:
        if self.settings.gop == "intra":
            return 0
        if self.settings.gop == "low-delay":
            return TUNING.low_delay_qp_offsets[slot.layer]
        return TUNING.key_qp_offset if slot.is_key else TUNING.layer_qp_offsets[min(slot.layer, TOP_LAYER)]
