"""Choosing and applying a frame's loop filters."""

from dataclasses import dataclass

import numpy as np

from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.filters.alf import choose_alf, new_stage
from segcodec.codec.encoder.filters.cdef import cdef_options, choose_cdef
from segcodec.codec.encoder.filters.options import Goal, new_goal
from segcodec.codec.encoder.filters.seda import choose_seda
from segcodec.codec.encoder.observer import NOBODY, Observer
from segcodec.codec.format.filters import LoopFilters, inherit_filters
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import FrameState, Picture
from segcodec.codec.format.tables import Tables
from segcodec.codec.networks.network import Network
from segcodec.codec.recon.filters.chain import STEP_TOOLS, Step, advance_chain, new_chain, set_choices
from segcodec.codec.scheduler import spread

_LARGE = 1280 * 720  # a smaller picture decodes quickly anyway, so its filters' time matters less


@dataclass
class FilterSearch:
    """Minimises weighted squared error plus bits, plus a price on the time that a decoder takes."""

    frame: FrameState
    tables: Tables
    source: Picture
    weights: np.ndarray  # float32 [plane, height / 8, width / 8], in bits
    effort: Effort
    anchor_bits: int = 0  # what the effort's prices are shares of
    network: Network | None = None
    observer: Observer = NOBODY

    def run(self, inherited: list[LoopFilters]) -> LoopFilters:
        """Leaves the picture as a decoder would."""
        frame, filters, goals = self.frame, inherit_filters(inherited), Goal(3)
        for plane in range(frame.plane_count):
            goals[plane] = new_goal(self.source.planes[plane], self.weights[plane])
        chain, (rows, _) = new_chain(frame, self.tables), unit_grid(frame.width, frame.height)
        for step in Step:
            if step == Step.SEDA:
                self.observer.before_seda(frame, self.source)
            if frame.tools & STEP_TOOLS[step]:
                self._choose(step, filters, goals)
            set_choices(chain, filters)
            advance_chain(chain, rows, step)
        return filters

    def _choose(self, step: Step, filters: LoopFilters, goals: Goal) -> None:
        frame, planes = self.frame, range(self.frame.plane_count)
        effort, urgency = self.effort.filter_effort, min(frame.width * frame.height / _LARGE, 1)
        price = self.anchor_bits * self.effort.wiener_price * urgency

        def choose_wiener(plane: int) -> None:
            stage = new_stage(frame, self.tables, plane, goals[plane])
            self.observer.before_wiener(stage)
            filters.alf[plane] = choose_alf(stage, self.tables, filters.heritage[plane], effort, price)

        if step == Step.CDEF:
            filters.cdef[: len(planes)] = choose_cdef(frame, goals, cdef_options(frame.tools, effort), price)
        elif step in (Step.LUMA_WIENER, Step.CHROMA_WIENER):
            spread(choose_wiener, planes[:1] if step == Step.LUMA_WIENER else planes[1:])
        elif step == Step.SEDA and self.network:  # which also applies it, from the corrections that it tried
            own, grid = [goals[plane] for plane in planes], unit_grid(frame.width, frame.height)
            filters.seda[: len(planes)] = choose_seda(
                frame, self.network, own, grid, self.anchor_bits * self.effort.seda_price
            )
