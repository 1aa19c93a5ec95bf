"""What a motion costs: roughly, from its plain luma prediction, and in earnest."""

import numpy as np

from segcodec.codec.encoder.search.counting import header_bits, prediction_bits
from segcodec.codec.encoder.search.residual import ANY_TRANSFORM, ONLY_DCT, choose_residual, improve_residual
from segcodec.codec.encoder.search.workspace import (
    CACHED_MOTIONS,
    TRIED_MOTIONS,
    Search,
    cell_in_unit,
    cells_of,
    error_cost,
    estimated_cost,
    keep_if_best,
    source_of,
)
from segcodec.codec.format.state import Block, Correction, Motion
from segcodec.codec.recon.inter.bilateral import refine_block
from segcodec.codec.recon.inter.compensate import Area, Taps, combine, fetch, leave_out_outside, set_area
from segcodec.codec.recon.inter.correction import Surround, apply_correction, correct_plane, gather_surround
from segcodec.codec.recon.inter.overlap import apply_overlap
from segcodec.codec.recon.inter.prediction import follows_flow, predict_inter
from segcodec.kernels.distortion import hadamard_tiles
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block
from segcodec.kernels.vector import local, reinterpret, same, scratch

FLOW_GAIN = 0.96  # what optical flow is expected to leave of a plain prediction's cost


@unit
def predict_plainly(out: I16, search: Search, block: Block, motion: Motion) -> None:
    """A block's luma without refinement. A list that has not changed since the last call is reused."""
    area, held = set_area(local(Area), block.x, block.y, block.width, block.height), search.leaf.fetched
    for side in range(2):
        reference, vector = motion.reference[side], reinterpret(motion.vector[side], np.int32)[0]
        held_vector = reinterpret(held.vector[side], np.int32)
        if reference >= 0 and (reference != held.reference[side] or vector != held_vector[0]):
            fetch(search.leaf.halves[side], search.frame, motion, side, 0, area, Taps.LONG)
            held.reference[side], held_vector[0] = reference, vector
    combine(
        out, search.frame, motion, search.leaf.halves[0], search.leaf.halves[1], block.width, block.height
    )
    leave_out_outside(out, search.frame, motion, search.leaf.halves[0], search.leaf.halves[1], 0, area)


@inline
def _slot(motion: Motion) -> int:
    words = reinterpret(motion, np.int32)
    return (
        words[0] * 0x9E3779B1
        + words[1] * 0x85EBCA77
        + reinterpret(motion.reference, np.int16)[0] * 0xC2B2AE3D
    ) >> 28 & (CACHED_MOTIONS - 1)


@unit
def motion_cost(search: Search, block: Block, motion: Motion) -> float:
    """The estimated cost of the plain luma prediction."""
    entry = search.unit.cell_costs[_slot(motion)]
    if entry.stamp != search.unit.stamp or not same(entry.motion, motion):
        entry.motion, entry.stamp, entry.known = motion, search.unit.stamp, 0
    left, top = cell_in_unit(block.x), cell_in_unit(block.y)
    across, down = block.width >> 3, block.height >> 3
    cells = cells_of(block)
    if search.leaf.tried_count < TRIED_MOTIONS:
        search.leaf.tried_motions[search.leaf.tried_count] = _slot(motion)
        search.leaf.tried_count += 1
    if cells & ~entry.known:
        predicted, (source, stride) = scratch(np.int16, BLOCK_AREA), source_of(search, block, 0)
        predict_plainly(predicted, search, block, motion)
        for y in range(down):
            errors, wanted, tiles = (
                entry.costs[top + y] + left,
                source + 8 * y * stride,
                predicted + 8 * y * STRIDE,
            )
            hadamard_tiles(
                errors, wanted, stride, tiles, STRIDE, block.width, search.frame.depth, search.unit.knee
            )
        entry.known |= cells
    cost = 0
    for y in range(top, top + down):
        for x in range(left, left + across):
            cost += entry.costs[y][x]
    return search.leaf.weights[0] * cost


@unit
def block_estimate(search: Search, block: Block) -> float:
    """For a block that moves as one: its syntax and its prediction's error."""
    gain = FLOW_GAIN if follows_flow(search.frame, block.motion) else 1.0
    return gain * motion_cost(search, block, block.motion) + prediction_bits(search, block)


@unit
def _add_residuals(search: Search, error: float, again: bool) -> float:
    """Gives the trial its residuals, first by the DCT and then by any transform, and returns its cost."""
    trial = search.leaf.trial
    for plane in range(search.frame.plane_count):
        if again:
            error += improve_residual(search, trial, plane, ANY_TRANSFORM, search.effort.transforms)
        else:
            error += choose_residual(search, trial, plane, ONLY_DCT, 1)
    return error + header_bits(search, trial.block)


@unit
def try_inter(search: Search, block: Block) -> None:
    """Codes a block whose motion is set, without a residual and, if that looks promising, with one."""
    frame, trial, effort = search.frame, search.leaf.trial, search.effort
    refine_block(frame, block)
    trial.block = block
    predict_inter(trial.prediction, frame, block, frame.plane_count)
    apply_correction(trial.prediction, frame, block, frame.plane_count)
    apply_overlap(trial.prediction, search.leaf.overlap, frame, block, frame.plane_count)
    error = 0.0
    for plane in range(frame.plane_count):
        error += error_cost(search, block, plane, trial.prediction + plane * BLOCK_AREA)
    bare = trial.cost = error + header_bits(search, block)
    estimate = estimated_cost(search, block, 0, trial.prediction) + prediction_bits(search, block)
    search.leaf.best_estimate = min(search.leaf.best_estimate, estimate)
    if estimate <= search.leaf.best_estimate * (1 + effort.shortlist_margin) / 2:
        trial.cost = _add_residuals(search, error, False)
        if (
            trial.cost < search.leaf.best.cost * effort.transform_margin
            and trial.cost < bare * effort.transform_margin
        ):
            trial.cost = _add_residuals(search, error, True)
        if bare <= trial.cost:
            trial.block, trial.cost = block, bare
    keep_if_best(search)


@unit
def try_corrections(search: Search) -> None:
    """Tries the best block again, with the correction that helps its luma most, if one does."""
    block, surround, corrected = local(Block), scratch(Surround, 1), scratch(np.int16, BLOCK_AREA)
    block[0] = search.leaf.best.block
    for plane in range(3):
        block.residual[plane].count = 0
    lowest = (
        estimated_cost(search, block, 0, search.leaf.best.prediction) + prediction_bits(search, block) + 1
    )
    gather_surround(surround, search.frame, block, 0)
    best: int = Correction.NONE
    for correction in range(Correction.RELIGHT, Correction.SPREAD + 1):
        block.correction = correction
        copy_block(corrected, STRIDE, search.leaf.best.prediction, STRIDE, block.width, block.height)
        correct_plane(corrected, search.frame, block, 0, surround)
        cost = estimated_cost(search, block, 0, corrected) + prediction_bits(search, block)
        if cost < lowest:
            lowest, best = cost, correction
    if best != Correction.NONE:
        block.correction = best
        try_inter(search, block)
