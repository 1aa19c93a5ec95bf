"""What is prepared for a frame before its search starts."""

from segcodec.codec.encoder.search.findings import Advisor, Trace
from segcodec.codec.format.state import FrameState, Picture
from segcodec.kernels.native.functions import inline
from segcodec.kernels.native.memory import F32, I8, I16, I32, U8, Record, embed

LEVELS = 3  # the graph's sizes of square


class Graph(Record):
    count: int
    starts: I32 = embed(LEVELS + 1)  # the first node of each size, and of the places in other frames
    features: I16  # [node][WIDTH]
    edges: I32  # [node][MAX_DEGREE]
    degrees: I32
    embeddings: I16  # [node][WIDTH]


class Guidance(Record):
    source: Picture = embed()
    weights: F32  # [plane][8x8 cell]: the bits that a unit of squared error is worth
    qps: I8  # [unit][region]
    vectors: I16  # [list][16x16 cell][axis]: motion towards each list's first reference
    angles: U8  # [8x8 cell]: the source's CDEF direction
    variances: I32  # [8x8 cell]: and how pronounced it is
    # For advice on splits.
    advised: bool
    advisor: Advisor = embed()
    trace: Trace = embed()
    cells: F32  # from `measure_cells`
    graph: Graph = embed()
    earlier: I8  # [list][8x8 cell]: `block_shapes` of each list's first reference


@inline
def cell_weights(guidance: Guidance, frame: FrameState, plane: int, x: int, y: int) -> F32:
    return guidance.weights + ((plane * (frame.height >> 3) + (y >> 3)) * (frame.width >> 3) + (x >> 3))
