"""From samples to coefficients in scan order."""

import numpy as np

from segcodec.codec.format.scan import coefficient_count, group_positions, in_scan_order
from segcodec.codec.format.state import SECONDARY_SPAN, Block, FrameState, Transform, plane_size
from segcodec.codec.recon.residual import BASES, secondary_position, secondary_set, secondary_span
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.transform import (
    COEFFICIENT_AREA,
    COEFFICIENT_STRIDE,
    forward_transform,
    multiply_vector,
)
from segcodec.kernels.vector import load_rows, scratch, store


@unit
def primary_spectrum(
    scanned: I16, raster: I16, residual: I16, width: int, height: int, transform: int, depth: int
) -> None:
    """A residual's coefficients, both in rows and in scan order."""
    forward_transform(raster, residual, width, height, BASES[transform][0], BASES[transform][1], depth)
    groups = group_positions(width, height)
    for group in range(coefficient_count(width, height) >> 4):
        store(
            scanned + 16 * group, in_scan_order(load_rows(raster + groups[group], COEFFICIENT_STRIDE, 4, 4))
        )


@inline
def gather_secondary_input(out: I16, raster: I16, width: int, height: int, transposed: int) -> None:
    groups = group_positions(width, height)
    for index in range(secondary_span(width, height)):
        out[index] = raster[secondary_position(groups, index, transposed)]


@unit
def mix_lowest(
    spectra: I16, raster: I16, frame: FrameState, block: Block, plane: int, first: int, end: int
) -> None:
    """Starts a spectrum for each of a range of secondary transforms, from the DCT's coefficients in rows."""
    width, height = plane_size(frame, block, plane)
    span, choice = secondary_span(width, height), secondary_set(frame, block, plane)
    lowest, kernels = scratch(np.int16, SECONDARY_SPAN), frame.transforms.forward[span > 16][choice >> 1]
    gather_secondary_input(lowest, raster, width, height, choice & 1)
    for transform in range(first, end):
        spectrum = spectra + (transform - first) * COEFFICIENT_AREA
        multiply_vector(spectrum, lowest, kernels[transform - Transform.SECONDARY], span)
