"""Choosing and applying a frame's loop filters."""

import numpy as np

from segcodec.codec.encoder.filters.alf import choose_alf
from segcodec.codec.encoder.filters.cdef import cdef_options, choose_cdef
from segcodec.codec.encoder.filters.options import new_goal
from segcodec.codec.encoder.filters.seda import choose_seda
from segcodec.codec.encoder.observer import NOBODY, Observer
from segcodec.codec.format.filters import LoopFilters, inherit_filters
from segcodec.codec.format.pictures import unit_grid
from segcodec.codec.format.state import FrameState, Picture
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.network import Network
from segcodec.codec.recon.filters.chain import FilterInput, FrameCells


def choose_filters(
    frame: FrameState,
    tables: Tables,
    source: Picture,
    weights: np.ndarray,
    inherited: list[LoopFilters],
    effort: int,
    network: Network | None = None,
    seda_price: float = 0.0,
    observer: Observer = NOBODY,
) -> LoopFilters:
    """Minimises weighted squared error plus bits, and leaves the picture as a decoder would.

    `weights` is float32 [plane, height / 8, width / 8], in bits. `effort` is 0 or 1.
    """
    filters, cells, grid = inherit_filters(inherited), FrameCells(frame), unit_grid(frame.width, frame.height)
    goals = [new_goal(source.planes[plane], weights[plane]) for plane in range(frame.plane_count)]
    if frame.tools & Tool.CDEF:
        deblocked, options = FilterInput(frame, cells, tables), cdef_options(frame.tools, effort)
        for index, planes in enumerate([range(1), range(1, frame.plane_count)][: frame.plane_count]):
            filters.cdef[index] = choose_cdef(deblocked, planes, goals, grid, options)
        for plane, target in enumerate(deblocked.targets):
            deblocked.dering(target, plane, filters.cdef[plane > 0])
    if frame.tools & Tool.ALF:
        deringed = FilterInput(frame, cells, tables)
        for plane, target in enumerate(deringed.targets):
            filters.alf[plane] = choose_alf(
                deringed, plane, goals[plane], filters.heritage[plane], grid, effort
            )
            deringed.restore(target, plane, filters.alf[plane])
        observer.at_wiener(frame, deringed, goals)
    observer.before_seda(frame, source)
    if network:
        filters.seda[: frame.plane_count] = choose_seda(frame, network, goals, grid, seda_price)
    return filters
