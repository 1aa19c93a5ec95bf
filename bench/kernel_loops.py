"""Calls a kernel many times from compiled code, so that Python's overhead is not measured."""

import enum

from segcodec.kernels.chroma_model import FEATURES, TEMPLATE, Guide, build_guide, predict_from_guide
from segcodec.kernels.deblock import MAX_REACH, Segments, add_segment
from segcodec.kernels.distortion import hadamard_error, sad, sse
from segcodec.kernels.flow import average_along_flow, follow_offsets
from segcodec.kernels.interpolate import average_blocks, interpolate, interpolate_roughly
from segcodec.kernels.intra import HORIZONTAL, PLANAR, VERTICAL, Edges, predict_intra
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I16, Record, embed
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, Plane, copy_block
from segcodec.kernels.transform import MAX_FREQUENCIES, Basis, add_inverse_transform, forward_transform
from segcodec.kernels.vector import local

DEPTH = 10


class Kernel(enum.IntEnum):
    NOTHING = 0  # the loop's own cost
    COPY = enum.auto()
    SAD = enum.auto()
    SSE = enum.auto()
    HADAMARD = enum.auto()
    INTERPOLATE_8_TAPS = enum.auto()
    INTERPOLATE_4_TAPS = enum.auto()
    AVERAGE = enum.auto()
    FORWARD_TRANSFORM = enum.auto()
    INVERSE_TRANSFORM = enum.auto()
    INTRA_PLANAR = enum.auto()
    INTRA_FROM_ABOVE = enum.auto()
    INTRA_FROM_LEFT = enum.auto()
    CHROMA_MODEL = enum.auto()
    OPTICAL_FLOW = enum.auto()
    AFFINE_OFFSETS = enum.auto()
    DEBLOCK = enum.auto()


class Operands(Record):
    plane: Plane
    first: I16 = embed(BLOCK_AREA)
    second: I16 = embed(BLOCK_AREA)
    out: I16 = embed(2, BLOCK_AREA)
    edges: Edges = embed()
    guide: Guide = embed()


@unit
def repeat_kernel(kernel: int, operands: Operands, side: int, calls: int) -> None:
    """On square blocks. No call is optimised away, as the compiler does not see into other units."""
    samples, stride, guide = operands.plane.origin, operands.plane.stride, operands.guide
    first, second, out, kept = operands.first, operands.second, operands.out[0], min(side, MAX_FREQUENCIES)
    guide.width, guide.height, guide.depth = side, side, DEPTH
    segments = local(Segments)
    segments.origin, segments.stride, segments.vertical, segments.depth = out, STRIDE, True, DEPTH
    for _ in range(calls):
        if kernel == Kernel.COPY:
            copy_block(out, STRIDE, samples, stride, side, side)
        elif kernel == Kernel.SAD:
            sad(samples, stride, first, STRIDE, side, side)
        elif kernel == Kernel.SSE:
            sse(samples, stride, first, STRIDE, side, side)
        elif kernel == Kernel.HADAMARD:
            hadamard_error(samples, stride, first, STRIDE, side, side, DEPTH, 100)
        elif kernel == Kernel.INTERPOLATE_8_TAPS:
            interpolate(out, samples, stride, side, side, 5, 19, DEPTH)
        elif kernel == Kernel.INTERPOLATE_4_TAPS:
            interpolate_roughly(out, samples, stride, side, side, 5, 19, DEPTH)
        elif kernel == Kernel.AVERAGE:
            average_blocks(out, first, second, side, side, DEPTH)
        elif kernel == Kernel.FORWARD_TRANSFORM:
            forward_transform(out, first, side, side, Basis.DCT2, Basis.DCT2, DEPTH)
        elif kernel == Kernel.INVERSE_TRANSFORM:
            add_inverse_transform(out, first, side, side, kept, kept, Basis.DCT2, Basis.DCT2, DEPTH)
        elif kernel == Kernel.INTRA_PLANAR:
            predict_intra(out, operands.edges, side, side, PLANAR, True, DEPTH)
        elif kernel == Kernel.INTRA_FROM_ABOVE:
            predict_intra(out, operands.edges, side, side, VERTICAL - 7, True, DEPTH)
        elif kernel == Kernel.INTRA_FROM_LEFT:
            predict_intra(out, operands.edges, side, side, HORIZONTAL - 7, True, DEPTH)
        elif kernel == Kernel.CHROMA_MODEL:
            build_guide(guide, samples, stride, 1, 1, TEMPLATE, TEMPLATE)
            predict_from_guide(out, operands.out[1], guide, samples, samples, stride, True, True, FEATURES)
        elif kernel == Kernel.OPTICAL_FLOW:
            average_along_flow(out, first, second, side, side, DEPTH)
        elif kernel == Kernel.AFFINE_OFFSETS:
            follow_offsets(out, second)
        elif kernel == Kernel.DEBLOCK:
            add_segment(segments, 8, MAX_REACH, MAX_REACH, 256, 64)
