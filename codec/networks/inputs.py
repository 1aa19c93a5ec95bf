"""What the network sees of a tile: its samples, its two aligned references, and how it was coded."""

import enum

import numpy as np

from segcodec.codec.format.state import (
    CTU,
    MAX_QP,
    Block,
    FrameState,
    Mode,
    Motion,
    Tree,
    first_block,
    is_bi,
    motion_cell,
    plane_range,
    plane_size,
    unit_index,
)
from segcodec.codec.networks.seda import INPUTS
from segcodec.codec.recon.inter.candidates import scale_vector
from segcodec.codec.recon.inter.compensate import Area, Taps, fetch, has_motion, set_area
from segcodec.codec.recon.residual import add_residual
from segcodec.kernels.attention import Sight
from segcodec.kernels.interpolate import PRECISE_BITS
from segcodec.kernels.maps import (
    GAIN_BITS,
    MAX_SIDE,
    RUN,
    SPAN,
    WIDE_RUN,
    ZERO,
    Map,
    detail_at,
    feature,
    halve_plane,
    new_map,
    pack_luma_detail,
    pack_luma_difference,
    packed,
    row_of,
    samples_at,
    store_features,
)
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, Record, embed, table
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, Plane, copy_block, extend_edges, new_plane, sample_at
from segcodec.kernels.vector import clip, load, local, log2, round_shift, same, scratch, splat, store

TILE = 2 * MAX_SIDE  # luma samples a side; the network sees nothing beyond a tile
# The inputs and outputs are measured in quanta, which grow with the frame's QP as its errors do.
QUANTA = table(np.round(64 * 2 ** ((np.arange(MAX_QP + 1) - 16) / 8)), np.int32)  # in 1/64 of a 10-bit level


class Layer(enum.IntEnum):
    """The tile's pictures."""

    CURRENT = 0
    FIRST = 1  # aligned references
    SECOND = 2
    RESIDUAL = 3  # plus half the range
    GREY = 4  # half the range


class Samples(enum.IntEnum):
    """The groups of that input. The first four are the luma of the layers."""

    CHROMA = 4  # detail and residual
    CHROMA_REFERENCES = 5


class Coding(enum.IntEnum):
    """The groups of the other input."""

    SHAPE = 0  # at a block's side; at its top or bottom; its size; its QP
    KIND = 1  # the number of references; whether luma has a residual; the frame's QP; its layer


class Tile(Record):
    x: int
    y: int
    planes: Plane = embed(3, len(Layer))  # by plane and layer; chroma has half of luma's size once gathered
    samples: Map
    coding: Map
    sight: Sight


def new_tile() -> Tile:
    tile = Tile(**{name: new_map(form.count // 4) for name, form in INPUTS.items()})
    for plane in range(3):
        for layer in Layer:
            tile.planes[plane][layer] = new_plane(TILE, TILE)
    tile.sight = Sight(pictures=tile.planes[0], moved=new_plane(TILE, TILE), values=new_plane(TILE, TILE))
    return tile


@inline
def _place(tile: Tile, frame: FrameState, layer: int, plane: int, x: int, y: int) -> I16:
    return sample_at(
        tile.planes[plane][layer], (x - tile.x) >> frame.shift_x[plane], (y - tile.y) >> frame.shift_y[plane]
    )


@unit
def _fill(samples: I16, stride: int, width: int, height: int, value: int) -> None:
    for y in range(height):
        for x in range(0, width, 32):
            store(samples + y * stride + x, splat(np.int16, 32, value))


@inline
def _one_sided(out: Motion, frame: FrameState, motion: Motion, side: int) -> None:
    """A cell's motion towards one side. Where it has none, the other side's is stretched to fit."""
    distances, other = frame.picture.distances, 1 - side
    out.reference[side], out.reference[other] = motion.reference[side], -1
    out.vector[side][0], out.vector[side][1] = motion.vector[side][0], motion.vector[side][1]
    if motion.reference[side] >= 0:
        return
    given = distances[other][motion.reference[other]] if has_motion(motion) else distances[0][0]
    taken = distances[side][0] == given and frame.reference_count[side] > 1 and (side or has_motion(motion))
    out.reference[side] = int(taken)
    scale_vector(out.vector[side], motion.vector[other], distances[side][int(taken)], given)


@inline
def _round_into(target: I16, stride: int, precise: I16, width: int, height: int, depth: int) -> None:
    """May write past the right edge, where a later block lies."""
    for x in range(0, width, WIDE_RUN):
        for y in range(height):
            samples = round_shift(load(precise + y * STRIDE + x, WIDE_RUN), PRECISE_BITS - depth)
            store(target + y * stride + x, clip(samples, 0, (1 << depth) - 1))


@unit
def _align(tile: Tile, frame: FrameState, block: Block) -> None:
    """Predicts a block from each side alone, in runs of cells that move alike."""
    samples, motion, area = scratch(np.int16, BLOCK_AREA), local(Motion), local(Area)
    height = 8 if block.warped or block.mode == Mode.WEDGE else block.height
    for y in range(block.y, block.y + block.height, height):
        start = block.x
        for x in range(block.x + 8, block.x + block.width + 8, 8):
            cell = motion_cell(frame, frame.picture, start, y)
            if x < block.x + block.width and same(cell, motion_cell(frame, frame.picture, x, y)):
                continue
            set_area(area, start, y, x - start, height)
            if not has_motion(cell):  # an intra block borrows from the cell to its left or above
                left = motion_cell(frame, frame.picture, max(start - 1, 0), y)
                cell = left if has_motion(left) else motion_cell(frame, frame.picture, start, max(y - 1, 0))
            for side in range(2):
                _one_sided(motion, frame, cell, side)
                for plane in range(frame.plane_count):
                    fetch(samples, frame, motion, side, plane, area, Taps.LONG)
                    _round_into(
                        _place(tile, frame, Layer.FIRST + side, plane, start, y),
                        tile.planes[plane][0].stride,
                        samples,
                        area.width >> frame.shift_x[plane],
                        height >> frame.shift_y[plane],
                        frame.depth,
                    )
            start = x


@inline
def _copy_residual(tile: Tile, frame: FrameState, block: Block, plane: int) -> None:
    samples, (width, height) = scratch(np.int16, BLOCK_AREA), plane_size(frame, block, plane)
    _fill(samples, STRIDE, width, height, 1 << frame.depth - 1)
    add_residual(samples, frame, block, plane)
    target = _place(tile, frame, Layer.RESIDUAL, plane, block.x, block.y)
    copy_block(target, tile.planes[plane][0].stride, samples, STRIDE, width, height)


@inline
def _word(a: int, b: int, c: int, d: int) -> int:
    return packed(ZERO + a, ZERO + b, ZERO + c, ZERO + d)


@inline
def _describe(tile: Tile, frame: FrameState, block: Block) -> None:
    width, height = block.width >> 1, block.height >> 1
    size, finer = 4 * (log2(block.width * block.height) - 8), clip(4 * (frame.qp - block.qp), -48, 48)
    references = 0 if block.mode == Mode.INTRA else 1 + is_bi(block.motion)
    layer = -24 if frame.is_key else 6 * frame.layer - 12
    kind = _word(16 * references - 16, 16 * (block.residual[0].count > 0), 2 * (frame.qp - 32), layer)
    for y in range(height):
        shape = _word(0, 24 * (y == 0 or y == height - 1), size, finer)
        row = row_of(tile.coding, (block.y - tile.y >> 1) + y, 0) + (block.x - tile.x >> 1)
        shapes = row + Coding.SHAPE * SPAN
        for x in range(0, width, RUN):  # what spills is on a later block
            store(shapes + x, splat(np.int32, RUN, shape))
            store(row + Coding.KIND * SPAN + x, splat(np.int32, RUN, kind))
        shapes[0] = shapes[width - 1] = shape + 24


@unit
def _gather_block(tile: Tile, frame: FrameState, block: Block) -> None:
    first, end = plane_range(frame, block.tree)
    for plane in range(first, end):
        if block.residual[plane].count:
            _copy_residual(tile, frame, block, plane)
    if block.tree != Tree.CHROMA:
        _describe(tile, frame, block)
    if not frame.is_key:
        _align(tile, frame, block)


@inline
def _chroma_features(planes: Plane, x: int, y: int, grey: int, gain: int) -> tuple:
    """Of one plane's layers: its detail, its residual, and each reference less it."""
    own = samples_at(planes[Layer.CURRENT], x, y)
    return (
        feature(detail_at(planes[Layer.CURRENT], x, y), gain, 2),
        feature(samples_at(planes[Layer.RESIDUAL], x, y) - grey, gain, 4),
        feature(samples_at(planes[Layer.FIRST], x, y) - own, gain, 4),
        feature(samples_at(planes[Layer.SECOND], x, y) - own, gain, 4),
    )


@unit
def _pack_chroma(tile: Tile, grey: int) -> None:
    out, gain = tile.samples, tile.sight.gain
    for y in range(out.height):
        for x in range(0, out.width, WIDE_RUN):
            u, v = (
                _chroma_features(tile.planes[1], x, y, grey, gain),
                _chroma_features(tile.planes[2], x, y, grey, gain),
            )
            store_features(row_of(out, y, Samples.CHROMA) + x, u[0], v[0], u[1], v[1])
            store_features(row_of(out, y, Samples.CHROMA_REFERENCES) + x, u[2], v[2], u[3], v[3])


@inline
def _start_planes(tile: Tile, frame: FrameState) -> None:
    """In a key frame, both references are the frame itself. Absent chroma is grey."""
    picture = frame.picture.planes
    for layer in range(Layer.GREY + 1):
        for plane in range(1 if layer == Layer.GREY else 3):
            own, present = tile.planes[plane][layer], plane < frame.plane_count
            shift_x, shift_y = (frame.shift_x[plane], frame.shift_y[plane]) if present else (1, 1)
            own.width, own.height = 2 * tile.samples.width >> shift_x, 2 * tile.samples.height >> shift_y
            if layer >= Layer.RESIDUAL or not present:
                _fill(own.origin, own.stride, own.width, own.height, 1 << frame.depth - 1)
            elif layer == Layer.CURRENT or frame.is_key:
                source = sample_at(picture[plane], tile.x >> shift_x, tile.y >> shift_y)
                copy_block(own.origin, own.stride, source, picture[plane].stride, own.width, own.height)


@unit
def gather_tile(tile: Tile, frame: FrameState, x: int, y: int) -> None:
    """Fills the tile at (x, y) from the frame's picture and blocks."""
    out, planes, gain = tile.samples, tile.planes, (64 << GAIN_BITS + 10 - frame.depth) // QUANTA[frame.qp]
    tile.x, tile.y, tile.sight.gain = x, y, gain
    out.width = tile.coding.width = min(frame.width - x, TILE) >> 1
    out.height = tile.coding.height = min(frame.height - y, TILE) >> 1
    _start_planes(tile, frame)
    for top in range(y, y + 2 * out.height, CTU):
        for left in range(x, x + 2 * out.width, CTU):
            index = unit_index(frame, left, top)
            for number in range(frame.block_counts[index]):
                _gather_block(tile, frame, frame.blocks[first_block(frame, index) + number])
    for layer in range(Layer.GREY):
        for plane in range(1, 3):
            own = planes[plane][layer]
            if own.width > out.width or own.height > out.height:
                halve_plane(own, own.width > out.width, own.height > out.height)
    for plane in range(3):
        extend_edges(planes[plane][Layer.CURRENT])
    pack_luma_detail(out, Layer.CURRENT, planes[0][Layer.CURRENT], gain)
    for layer in range(Layer.FIRST, Layer.GREY):
        base = planes[0][Layer.GREY if layer == Layer.RESIDUAL else Layer.CURRENT]
        pack_luma_difference(out, layer, planes[0][layer], base, gain)
    _pack_chroma(tile, 1 << frame.depth - 1)
