"""Making what the mixer is shown of a block, from its prediction and from what is already decoded."""

import numpy as np

from segcodec.codec.format.scan import coefficient_count
from segcodec.codec.format.sight import LIKENESSES, SPECTRUM_BITS, SPECTRUM_LIMIT, Likeness, Sight, Subject
from segcodec.codec.format.state import Block, FrameState, Mode, Transform, is_bi, plane_size
from segcodec.codec.recon.inter.compensate import Area, Taps, compensate, fetch, set_area
from segcodec.codec.recon.inter.correction import Surround, gather_surround
from segcodec.codec.recon.intra import block_samples
from segcodec.codec.recon.residual import BASES, half_step, secondary_span
from segcodec.codec.recon.spectra import mix_lowest, primary_spectrum
from segcodec.kernels.interpolate import average_blocks
from segcodec.kernels.likeness import remove_mean, shrink, take_gradients
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.transform import COEFFICIENT_AREA, first_samples, subtract
from segcodec.kernels.vector import clear_items, clip, convert, load, local, round_shift, scratch, store

_SCALE_BITS = 12


@inline
def _picture(sight: Sight, likeness: int) -> I16:
    sight.present |= 1 << likeness
    return sight.pictures[likeness]


@inline
def _step_into(outside: I16, outwards: int, inside: I16, inwards: int) -> int:
    """What would make a sample go on from the two before it, by the mean of the slopes on either side."""
    return outside[0] - inside[0] + (outside[0] - outside[outwards] + inside[inwards] - inside[0] >> 1)


@inline
def _look_at_edges(sight: Sight, frame: FrameState, block: Block, plane: int, prediction: I16) -> None:
    edges, surround, limit = _picture(sight, Likeness.EDGES), scratch(Surround, 1), (1 << frame.depth - 1) - 1
    origin, stride = (
        block_samples(frame.picture.planes, frame, block, plane),
        frame.picture.planes[plane].stride,
    )
    clear_items(edges, sight.height * STRIDE)
    above, left = sight.width * (block.y > 0), sight.height * (block.x > 0)
    if block.mode != Mode.INTRA:
        gather_surround(surround, frame, block, plane)
    for number in range(above + left):
        x, y = (number, 0) if number < above else (0, number - above)
        if block.mode != Mode.INTRA:
            error = surround.actual[number] - surround.predicted[number]
        elif number < above:
            error = _step_into(origin + x - stride, -stride, prediction + x, STRIDE)
        else:
            error = _step_into(origin + y * stride - 1, -1, prediction + y * STRIDE, 1)
        edges[y * STRIDE + x] += clip(error, -limit, limit)


@inline
def _look_at_references(sight: Sight, frame: FrameState, block: Block) -> None:
    area, first = (
        set_area(local(Area), block.x, block.y, block.width, block.height),
        scratch(np.int16, BLOCK_AREA),
    )
    second = sight.pictures[Likeness.RIVAL]
    if block.mode == Mode.WEDGE:
        compensate(first, frame, block.motion, 0, area, Taps.SHORT)
        compensate(second, frame, block.second, 0, area, Taps.SHORT)
    elif is_bi(block.motion) and not block.warped:
        for side in range(2):
            own = second if side else first
            fetch(own, frame, block.motion, side, 0, area, Taps.SHORT)
            average_blocks(own, own, own, block.width, block.height, frame.depth)
    else:
        return
    subtract(_picture(sight, Likeness.RIVAL), first, STRIDE, second, block.width, block.height)


@inline
def _look_at_other_planes(
    sight: Sight, frame: FrameState, block: Block, plane: int, predictions: I16
) -> None:
    planes, width, height = frame.picture.planes, sight.width, sight.height
    luma, stride, shift_x, shift_y = (
        block_samples(planes, frame, block, 0),
        planes[0].stride,
        frame.shift_x[1],
        frame.shift_y[1],
    )
    shrunk = _picture(sight, Likeness.DOWN)
    if block.residual[0].count:
        subtract(shrunk, luma, stride, predictions, block.width, block.height)
        shrink(_picture(sight, Likeness.RIVAL), shrunk, STRIDE, width, height, shift_x, shift_y)
    shrink(shrunk, luma, stride, width, height, shift_x, shift_y)
    remove_mean(shrunk, shrunk, width, height)
    if plane == 2 and block.residual[1].count:
        blue = block_samples(planes, frame, block, 1)
        subtract(
            _picture(sight, Likeness.ACROSS), blue, planes[1].stride, predictions + BLOCK_AREA, width, height
        )


@unit
def look_at_plane(sight: Sight, frame: FrameState, block: Block, plane: int, predictions: I16) -> None:
    """`predictions` are of this plane and those before it, which must be decoded in the picture."""
    (sight.width, sight.height), prediction = (
        plane_size(frame, block, plane),
        predictions + plane * BLOCK_AREA,
    )
    sight.subject = (
        Subject.CHROMA if plane else Subject.INTRA_LUMA if block.mode == Mode.INTRA else Subject.INTER_LUMA
    )
    sight.present = 0
    remove_mean(_picture(sight, Likeness.PREDICTION), prediction, sight.width, sight.height)
    _look_at_edges(sight, frame, block, plane, prediction)
    if plane:
        _look_at_other_planes(sight, frame, block, plane, predictions)
        return
    across, down = _picture(sight, Likeness.ACROSS), _picture(sight, Likeness.DOWN)
    take_gradients(across, down, prediction, block.width, block.height)
    if block.mode != Mode.INTRA:
        _look_at_references(sight, frame, block)


@unit
def look_at_spectra(sight: Sight, frame: FrameState, block: Block, plane: int) -> None:
    """Follows `look_at_plane`, once the residual's transform is known."""
    transform, width, height = block.residual[plane].transform, sight.width, sight.height
    raster, count, (step, shift) = (
        scratch(np.int16, COEFFICIENT_AREA),
        coefficient_count(width, height),
        half_step(frame, block, plane),
    )
    scale = (1 << shift + SPECTRUM_BITS + _SCALE_BITS) // step
    sight.mixed = secondary_span(width, height) if transform >= Transform.SECONDARY else 0
    sight.left_ends, sight.top_ends = (
        first_samples(BASES[transform][0], width),
        first_samples(BASES[transform][1], height),
    )
    for likeness in range(LIKENESSES):
        spectrum = sight.spectra[likeness]
        if not sight.present >> likeness & 1:
            clear_items(spectrum, count)
            continue
        primary_spectrum(spectrum, raster, sight.pictures[likeness], width, height, transform, frame.depth)
        if sight.mixed:
            mix_lowest(spectrum, raster, frame, block, plane, transform, transform + 1)
        for at in range(0, count, 16):
            scaled = round_shift(convert(load(spectrum + at, 16), np.int32) * scale, _SCALE_BITS)
            store(spectrum + at, clip(scaled, -SPECTRUM_LIMIT, SPECTRUM_LIMIT))
