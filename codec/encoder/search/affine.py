"""Fitting affine motion by Gauss-Newton steps."""

import numpy as np

from segcodec.codec.encoder.search.counting import prediction_bits
from segcodec.codec.encoder.search.inter import try_inter
from segcodec.codec.encoder.search.rates import difference_bits
from segcodec.codec.encoder.search.trellis import NEVER
from segcodec.codec.encoder.search.workspace import Search, estimated_cost, source_of
from segcodec.codec.format.modes import PRECISION_SHIFTS, PRECISIONS
from segcodec.codec.format.state import Block, Mode, is_bi, uses
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.inter.compensate import combine
from segcodec.codec.recon.inter.motion import add_differences, predict_parameters, warp_step
from segcodec.codec.recon.inter.prediction import fetch_warped
from segcodec.codec.syntax.inter import MAX_DIFFERENCE, difference_count
from segcodec.kernels.flow import tile_gradients
from segcodec.kernels.interpolate import PRECISE_BITS
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, F64, I16, Record, embed, table
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import (
    clear_items,
    clip,
    load,
    load_rows,
    local,
    madd,
    same,
    scratch,
    store,
    total,
)

# By axis: how the vector at (x, y) depends on a shift, zoom, turn, stretch and shear, as 1, x and y.
_JACOBIAN = table(
    [
        [[1, 0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 1, 0, 0, 0], [0, 0, 0, -1, 0, 1, 0, 0]],
        [[0, 1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 1, 0, 0], [0, 0, 1, 0, -1, 0, 0, 0]],
    ],
    np.float32,
)


class _Fit(Record):
    """An affine block, with its prediction and the model that it aims for."""

    block: Block = embed()
    wanted: F64 = embed(2, 6)  # by list: the vector and the warp, unrounded
    halves: I16 = embed(2, BLOCK_AREA)
    prediction: I16 = embed(BLOCK_AREA)


@inline
def _rounded(value: float) -> int:
    return int(value + (0.5 if value > 0 else -0.5))


@unit
def _express(search: Search, fit: _Fit, side: int) -> None:
    """Codes one list's wanted model as nearly as the block's variant and precision allow."""
    block, wanted, predicted = fit.block, fit.wanted[side], scratch(np.int16, 6)
    tried, fewest = local(Block), NEVER
    unit, step = 1 << PRECISION_SHIFTS[1][block.precision], 2 * warp_step(block)
    for index in range(2):
        tried[0] = block
        tried.candidate[side] = index
        predict_parameters(
            predicted,
            tried,
            side,
            search.leaf.predictors[side][block.motion.reference[side]],
            search.leaf.warps,
        )
        xx, xy = wanted[2] - predicted[2], wanted[3] - predicted[3]
        yx, yy = wanted[4] - predicted[4], wanted[5] - predicted[5]
        shifts = ((wanted[0] - predicted[0]) / unit, (wanted[1] - predicted[1]) / unit)
        exact = (shifts[0], shifts[1], (xx + yy) / step, (yx - xy) / step, (xx - yy) / step, (yx + xy) / step)
        bits = 0.0
        for number in range(6):
            value = clip(_rounded(exact[number]), -MAX_DIFFERENCE, MAX_DIFFERENCE)
            tried.difference[side][number] = value if number < difference_count(block) else 0
            bits += difference_bits(search.unit.rates, value)
        if bits < fewest:
            fewest = bits
            add_differences(tried, side, predicted)
            block[0] = tried


@inline
def _cost(search: Search, fit: _Fit) -> float:
    block = fit.block
    combine(
        fit.prediction, search.frame, block.motion, fit.halves[0], fit.halves[1], block.width, block.height
    )
    return estimated_cost(search, block, 0, fit.prediction) + prediction_bits(search, block)


@inline
def _solve(system: F32, count: int) -> None:
    """Gauss-Jordan elimination of rows of 8, whose column 6 is the right-hand side and then the solution."""
    for i in range(count):
        pivot = load(system + 8 * i, 8) / max(system[9 * i], 1.0)
        for row in range(count):
            store(system + 8 * row, load(system + 8 * row, 8) - pivot * system[8 * row + i])
        store(system + 8 * i, pivot)


@unit
def _step(search: Search, fit: _Fit, side: int) -> None:
    """Moves one list's wanted model to where the prediction's gradients say the error is least."""
    block, excess = fit.block, search.frame.depth - 10
    (source, stride), system, jacobian = (
        source_of(search, block, 0),
        scratch(np.float32, 48),
        scratch(np.float32, 16),
    )
    clear_items(system, 48)
    for y in range(0, block.height, 8):
        for x in range(0, block.width, 8):
            gx, gy = tile_gradients(
                load_rows(fit.halves[side] + y * STRIDE + x, STRIDE, 8, 8) >> (PRECISE_BITS - 10)
            )
            error = load_rows(source + y * stride + x, stride, 8, 8) - load_rows(
                fit.prediction + y * STRIDE + x, STRIDE, 8, 8
            )
            xx, xy, yy = total(madd(gx, gx)), total(madd(gx, gy)), total(madd(gy, gy))
            xe, ye = total(madd(gx, error >> excess)), total(madd(gy, error >> excess))
            u, v = (x + 4 - block.width // 2) / 256, (y + 4 - block.height // 2) / 256
            for axis in range(2):
                terms = _JACOBIAN[axis]
                store(jacobian + 8 * axis, load(terms[0], 8) + load(terms[1], 8) * u + load(terms[2], 8) * v)
            along_x, along_y = load(jacobian, 8), load(jacobian + 8, 8)
            for i in range(6):
                a, b = jacobian[i], jacobian[8 + i]
                store(
                    system + 8 * i,
                    load(system + 8 * i, 8) + along_x * (a * xx + b * xy) + along_y * (a * xy + b * yy),
                )
                system[8 * i + 6] += a * xe + b * ye
    for i in range(6):
        system[9 * i] = system[9 * i] * 1.02 + 1
    count, wanted = difference_count(block), fit.wanted[side]
    _solve(system, count)
    scale = 64.0 if is_bi(block.motion) else 32.0  # for doubled gradients, in 1/16 sample
    zoom, turn = scale * system[22], scale * system[30]
    stretch, shear = (scale * system[38], scale * system[46]) if count == 6 else (0.0, 0.0)
    changes = (
        scale * system[6],
        scale * system[14],
        zoom + stretch,
        shear - turn,
        shear + turn,
        zoom - stretch,
    )
    for number in range(6):
        now = block.motion.vector[side][number] if number < 2 else block.warp[side][number - 2]
        wanted[number] = now + min(max(changes[number], -512.0), 512.0)


@inline
def _aim_at(fit: _Fit, model: Block) -> None:
    for side in range(2):
        for number in range(6):
            fit.wanted[side][number] = (
                model.motion.vector[side][number] if number < 2 else model.warp[side][number - 2]
            )


@unit
def _refine(search: Search, fit: _Fit, best: Block, lowest: float, rounds: int) -> float:
    """Codes the wanted model, improves it, and puts into `best` whatever costs less than `lowest`."""
    block, before = fit.block, local(Block)
    for side in range(2):
        if block.motion.reference[side] >= 0:
            _express(search, fit, side)
            fetch_warped(fit.halves[side], search.frame, block, side)
    cost = _cost(search, fit)
    if cost < lowest:
        lowest, best[0] = cost, block
    for _ in range(rounds):
        started = cost
        for side in range(2):
            if block.motion.reference[side] >= 0:
                before[0] = block
                _step(search, fit, side)
                _express(search, fit, side)
                if not same(before, block):
                    fetch_warped(fit.halves[side], search.frame, block, side)
                    cost = _cost(search, fit)
                if cost < lowest:
                    lowest, best[0] = cost, block
        if cost >= started:
            break
    return lowest


@unit
def try_affine(search: Search, blank: Block, start: Block, rounds: int) -> None:
    """Starts from another block's motion and warp. The search's predictors and warps are the block's."""
    fit, best, margin = scratch(_Fit, 1), local(Block), search.effort.shortlist_margin
    block = fit.block
    block[0] = blank
    block.mode, block.motion = Mode.AFFINE, start.motion
    if start.mode == Mode.AFFINE:
        block.variant, block.precision = start.variant, start.precision
    _aim_at(fit, start)
    lowest = _refine(search, fit, best, NEVER, rounds)
    if rounds and lowest < search.leaf.best_estimate * margin:
        _aim_at(fit, best)
        block.variant = 1
        lowest = _refine(search, fit, best, lowest, rounds)
    if rounds and lowest < search.leaf.best_estimate * (1 + margin) / 2 and uses(search.frame, Tool.AMVR):
        for precision in range(1, PRECISIONS - 1):
            _aim_at(fit, best)
            block.variant, block.precision = best.variant, precision
            lowest = _refine(search, fit, best, lowest, 1)
    if lowest < search.leaf.best_estimate * (1 + margin) / 2:
        try_inter(search, best)
