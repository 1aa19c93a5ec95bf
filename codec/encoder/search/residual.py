"""Choosing a plane's transform and levels."""

import numpy as np

from segcodec.codec.encoder.search.trellis import NEVER, Quantiser, group_costs, quantise
from segcodec.codec.encoder.search.workspace import Search, Trial, source_of
from segcodec.codec.format.scan import coefficient_count, odd_quantiser_mask
from segcodec.codec.format.state import (
    SECONDARY_KERNELS,
    Block,
    Residual,
    Transform,
    plane_size,
)
from segcodec.codec.recon.residual import (
    half_step,
)
from segcodec.codec.recon.spectra import mix_lowest, primary_spectrum
from segcodec.codec.syntax.block import coded_context
from segcodec.codec.syntax.residual import allowed_transforms, code_transform
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.transform import (
    COEFFICIENT_AREA,
    MAX_FREQUENCIES,
    coefficient_shift,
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
    total,
)

TRANSFORMS = Transform.SECONDARY + SECONDARY_KERNELS
ONLY_DCT = 1 << Transform.DCT
ANY_TRANSFORM = (1 << TRANSFORMS) - 1
_SPECTRA = TRANSFORMS * COEFFICIENT_AREA
# A transform is not quantised if its rough cost exceeds the lowest by so many bits and this share of that.
_SLACK_BITS, _SLACK = 2.0, 0.05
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
            primary_spectrum(spectrum, raster, residual, width, height, transform, frame.depth)
    if secondary:
        mixed = spectra + Transform.SECONDARY * COEFFICIENT_AREA
        for kernel in range(SECONDARY_KERNELS):
            copy_items(mixed + kernel * COEFFICIENT_AREA, spectra, coefficient_count(width, height))
        mix_lowest(mixed, raster, frame, block, plane, Transform.SECONDARY, TRANSFORMS)


@inline
def _transform_bits(search: Search, block: Block, plane: int, transform: int) -> float:
    search.coder.bits = 0.0
    code_transform(search.coder, search.frame, block, plane, transform)
    return search.coder.bits


@unit
def improve_residual(search: Search, trial: Trial, plane: int, transforms: int, tries: int) -> float:
    """Like `choose_residual`, for a trial whose plane has been through that with some of the transforms."""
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
    kept, tried, ceiling = block.residual[plane], local(Residual), NEVER
    tried.levels = scratch(np.int16, COEFFICIENT_AREA)
    for _ in range(tries):
        transform = 0
        for other in range(1, TRANSFORMS):
            transform = other if rough[other] < rough[transform] else transform
        if rough[transform] >= ceiling:
            break
        ceiling = min(ceiling, rough[transform] + _SLACK_BITS + _SLACK * abs(rough[transform]))
        rough[transform] = NEVER
        if trial.quantised[plane] >> transform & 1:
            continue
        trial.quantised[plane] |= 1 << transform
        cost = quantise(tried, spectra + transform * COEFFICIENT_AREA, quantiser) + extra[transform]
        if cost < trial.changes[plane]:
            trial.changes[plane], kept.count, kept.transform = cost, tried.count, transform
            copy_items(kept.levels, tried.levels, tried.count)
    return trial.changes[plane] if kept.count else 0.0


@unit
def choose_residual(search: Search, trial: Trial, plane: int, transforms: int, tries: int) -> float:
    """Quantises the `tries` most promising of a set of transforms, and keeps the best, or no residual.

    Returns the change in cost from having no residual, without the flag that says which it is.
    """
    kept, flag = trial.block.residual[plane], search.coder.costs[coded_context(trial.block, plane)]
    kept.levels, kept.count, kept.transform = trial.levels[plane], 0, Transform.DCT
    trial.quantised[plane], trial.changes[plane] = 0, flag[0] - flag[1]
    return improve_residual(search, trial, plane, transforms, tries)
