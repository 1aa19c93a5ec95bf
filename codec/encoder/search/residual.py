"""Choosing a plane's transform and levels."""

import numpy as np

from segcodec.codec.encoder.search.trellis import NEVER, Quantiser, group_costs, group_in_scan_order, quantise
from segcodec.codec.encoder.search.workspace import Search, Trial, source_of
from segcodec.codec.format.scan import group_positions, odd_quantiser_mask
from segcodec.codec.format.state import (
    SECONDARY_KERNELS,
    SECONDARY_SPAN,
    Block,
    Residual,
    Transform,
    plane_size,
)
from segcodec.codec.recon.residual import (
    BASES,
    half_step,
    secondary_position,
    secondary_set,
    secondary_span,
)
from segcodec.codec.syntax.block import coded_context
from segcodec.codec.syntax.residual import allowed_transforms, code_transform
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.transform import (
    COEFFICIENT_AREA,
    COEFFICIENT_STRIDE,
    MAX_FREQUENCIES,
    coefficient_shift,
    forward_transform,
    multiply_vector,
    subtract,
)
from segcodec.kernels.vector import (
    convert,
    copy_items,
    load,
    local,
    rough_log,
    scratch,
    splat,
    store,
    total,
)

TRANSFORMS = Transform.SECONDARY + SECONDARY_KERNELS
ONLY_DCT = 1 << Transform.DCT
ANY_TRANSFORM = (1 << TRANSFORMS) - 1
_SPECTRA = TRANSFORMS * COEFFICIENT_AREA
# A coefficient of energy e, in bits, costs about knee * ln(1 + e / knee), and more the later it comes.
KNEES = table(0.6 + 0.2 * np.log2(1 + np.arange(COEFFICIENT_AREA)).round(3), np.float32)
_INVERSE_KNEES = table(1 / KNEES, np.float32)


@inline
def _rough_costs(scanned: I16, quantiser: Quantiser) -> tuple[float, float]:
    """Roughly what it costs to code these coefficients, and exactly what it costs to drop them."""
    scale = quantiser.bits_per_error * quantiser.half_steps * quantiser.half_steps
    costs = energies = splat(np.float32, 16, 0)
    for index in range(0, quantiser.width * quantiser.height, 16):
        size = convert(load(scanned + index, 16), np.float32)
        energy = size * size * scale
        costs += rough_log(energy * load(_INVERSE_KNEES + index, 16) + 1.0) * load(KNEES + index, 16)
        energies += energy
    return total(costs), total(energies)


@inline
def _set_up(quantiser: Quantiser, search: Search, block: Block, plane: int) -> None:
    frame = search.frame
    width, height = plane_size(frame, block, plane)
    step, shift = half_step(frame, block, plane)
    in_samples = step * 16.0 / (1 << (shift + coefficient_shift(width * height, frame.depth) + 4))
    quantiser.rates, quantiser.chroma, quantiser.odd_mask = (
        search.unit.rates,
        plane > 0,
        odd_quantiser_mask(frame),
    )
    quantiser.group_costs = group_costs(search.coder.costs[0], plane > 0)
    quantiser.width, quantiser.height = min(width, MAX_FREQUENCIES), min(height, MAX_FREQUENCIES)
    quantiser.half_steps = (1 << shift) / step
    quantiser.bits_per_error = search.leaf.weights[plane] * in_samples * in_samples


@unit
def _primary_spectrum(
    scanned: I16, raster: I16, residual: I16, width: int, height: int, transform: int, depth: int
) -> None:
    """A residual's coefficients, both in rows and in scan order."""
    forward_transform(raster, residual, width, height, BASES[transform][0], BASES[transform][1], depth)
    groups = group_positions(width, height)
    for group in range(min(width, MAX_FREQUENCIES) * min(height, MAX_FREQUENCIES) >> 4):
        store(scanned + 16 * group, group_in_scan_order(raster + groups[group], COEFFICIENT_STRIDE))


@inline
def gather_secondary_input(out: I16, raster: I16, width: int, height: int, transposed: int) -> None:
    groups = group_positions(width, height)
    for index in range(secondary_span(width, height)):
        out[index] = raster[secondary_position(groups, index, transposed)]


@unit
def _compute_spectra(spectra: I16, search: Search, trial: Trial, plane: int, transforms: int) -> None:
    """The coefficients, in scan order, of each of a set of transforms."""
    frame, block = search.frame, trial.block
    width, height = plane_size(frame, block, plane)
    source, stride = source_of(search, block, plane)
    residual, raster = scratch(np.int16, BLOCK_AREA), scratch(np.int16, COEFFICIENT_AREA)
    subtract(residual, source, stride, trial.prediction + plane * BLOCK_AREA, width, height)
    secondary = transforms >> Transform.SECONDARY
    for transform in range(Transform.SKIP, -1, -1):  # ends with the DCT in `raster`
        if transforms >> transform & 1 or (secondary and transform == Transform.DCT):
            spectrum = spectra + transform * COEFFICIENT_AREA
            _primary_spectrum(spectrum, raster, residual, width, height, transform, frame.depth)
    if secondary:
        span, choice = secondary_span(width, height), secondary_set(frame, block, plane)
        lowest = scratch(np.int16, SECONDARY_SPAN)
        gather_secondary_input(lowest, raster, width, height, choice & 1)
        for kernel in range(SECONDARY_KERNELS):
            spectrum = spectra + (Transform.SECONDARY + kernel) * COEFFICIENT_AREA
            copy_items(spectrum, spectra, min(width, MAX_FREQUENCIES) * min(height, MAX_FREQUENCIES))
            multiply_vector(spectrum, lowest, frame.transforms.forward[span > 16][choice >> 1][kernel], span)


@inline
def _transform_bits(search: Search, block: Block, plane: int, transform: int) -> float:
    search.coder.bits = 0.0
    code_transform(search.coder, search.frame, block, plane, transform)
    return search.coder.bits


@unit
def choose_residual(search: Search, trial: Trial, plane: int, transforms: int, tries: int) -> float:
    """Quantises the `tries` most promising of a set of transforms, and keeps the best, or no residual.

    Returns the change in cost from having no residual, without the flag that says which it is.
    """
    block, quantiser = trial.block, local(Quantiser)
    transforms &= allowed_transforms(search.frame, block, plane)
    spectra, rough = scratch(np.int16, _SPECTRA), scratch(np.float64, TRANSFORMS)
    _set_up(quantiser, search, block, plane)
    _compute_spectra(spectra, search, trial, plane, transforms)
    extra, common = scratch(np.float64, TRANSFORMS), 0.0
    for transform in range(TRANSFORMS):
        rough[transform] = NEVER
        if transforms >> transform & 1:
            rough[transform] = extra[transform] = _transform_bits(search, block, plane, transform)
            if transforms & (transforms - 1):
                coded, dropped = _rough_costs(spectra + transform * COEFFICIENT_AREA, quantiser)
                # Rounding changes each transform's energy a little, which must not pass for a gain.
                common = dropped if transform == Transform.DCT else common
                extra[transform] += dropped - common
                rough[transform] = extra[transform] + coded - dropped
    kept, tried = block.residual[plane], local(Residual)
    kept.levels, kept.count, kept.transform = trial.levels[plane], 0, Transform.DCT
    tried.levels = scratch(np.int16, COEFFICIENT_AREA)
    flag = search.coder.costs[coded_context(block, plane)]
    best = flag[0] - flag[1]
    for _ in range(tries):
        transform = 0
        for other in range(1, TRANSFORMS):
            transform = other if rough[other] < rough[transform] else transform
        if rough[transform] == NEVER:
            break
        rough[transform] = NEVER
        cost = quantise(tried, spectra + transform * COEFFICIENT_AREA, quantiser) + extra[transform]
        if cost < best:
            best, kept.count, kept.transform = cost, tried.count, transform
            copy_items(kept.levels, tried.levels, tried.count)
    return best if kept.count else 0.0
