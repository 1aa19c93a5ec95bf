"""What the encoder and the decoder both know about a frame while they code it."""

import enum

from segcodec.codec.format.intra import IntraChoice, IntraTables
from segcodec.kernels.native.functions import inline
from segcodec.kernels.native.memory import I8, I16, I32, U8, Int8, Int16, Int32, Record, embed
from segcodec.kernels.plane import Plane
from segcodec.kernels.vector import log2

CTU = 64  # the side of a coding tree unit
QUADRANT = CTU // 2
TILE = 16  # the side of the parts of a block whose motion a decoder refines
QP_REGIONS = 5  # of a unit: see `qp_region`
BLOCKS_PER_CTU = (CTU // 4) ** 2 + (CTU // 8) ** 2  # in a key frame: 4x4 luma blocks and 8x8 chroma blocks
LEVELS_PER_CTU = 3 * CTU * CTU
MAX_REFERENCES = 4  # in each of the two lists
MAX_QP = 63
MAX_VECTOR = 16383  # in 1/16 sample
HISTORY = 6
UNLIMITED_REACH = 1 << 20


class Tree(enum.IntEnum):
    """The planes that a partition tree covers. Key frames partition luma and chroma separately."""

    JOINT = 0
    LUMA = 1
    CHROMA = 2


class Mode(enum.IntEnum):
    """How a block is predicted."""

    ABSENT = 0  # outside the frame, or not coded yet
    INTRA = 1
    VECTOR = 2  # coded vectors
    AFFINE = 3  # coded vectors and their gradients
    MERGE = 4  # this and all that follow take their motion from a list of candidates
    OFFSET = 5  # a merge candidate, moved a little
    WEDGE = 6  # two merge candidates, blended along a line
    SUBBLOCK = 7  # an affine model from the neighbours


class Correction(enum.IntEnum):
    """How an inter prediction is corrected by its errors just outside the block."""

    NONE = 0
    RELIGHT = 1  # a gain and an offset
    SPREAD = 2  # the errors fade into the block


class Transform(enum.IntEnum):
    DCT = 0
    SINE = 1  # the first of four pairings of DST-VII and DCT-VIII
    SKIP = 5
    SECONDARY = 6  # the first of SECONDARY_KERNELS that follow a DCT


SECONDARY_KERNELS = 3
SECONDARY_SETS = 20  # planar, DC, 17 bands of directions, and inter
SECONDARY_SPAN = 48  # the most coefficients that a secondary transform mixes


class Motion(Record):
    vector: I16 = embed(2, 2)  # by list, (x, y) in 1/16 luma sample; zero where the list is unused
    reference: I8 = embed(2)  # by list; -1 where it is unused, so (-1, -1) means no motion


class Residual(Record):
    """One plane's quantised coefficients."""

    levels: I16  # in scan order
    count: Int16  # up to and including the last that is not zero; 0 when there is no residual
    transform: Int8


class Fits(Record):
    """How badly motions predict the samples around a block, in eighths of an octave, or 0 if unknown."""

    merges: U8 = embed(3)  # the first so many candidates
    mismatch: U8 = embed(1)  # between the two references of the first, within the block
    vectors: U8 = embed(2, 2, 2, 2)  # by list, predictor, and whether x and y are negated


class Block(Record):
    """A leaf of the partition tree. Position and size are in luma samples, also in a chroma tree."""

    x: Int16
    y: Int16
    width: Int8
    height: Int8
    tree: Int8
    mode: Int8
    path: int  # the splits that lead here from the root, three bits each, the first lowest
    qp: Int8
    direction: Int8  # the luma intra mode
    chroma_mode: Int8
    intra: IntraChoice = embed()
    above_run: (
        Int8  # for intra prediction: the luma samples that were coded before it, right of those above it
    )
    left_run: Int8  # and below those left of it
    candidate: I8 = embed(2)  # merge indices, or for coded vectors each list's predictor
    variant: Int8  # which offset or wedge; for coded affine motion, whether it has all six parameters
    precision: Int8  # of coded vectors
    correction: Int8
    warped: bool  # whether `warp` applies
    refined: bool  # whether `partings` apply
    partings: I8 = embed(
        CTU // TILE, CTU // TILE, 2
    )  # by tile: how far its vectors are drawn apart, in 1/16 sample
    motion: Motion = embed()  # at the block's centre
    second: Motion = embed()  # on a wedge's other side
    warp: I16 = embed(2, 4)  # by list: d(vx)/dx, d(vx)/dy, d(vy)/dx, d(vy)/dy in 1/4096
    difference: I16 = embed(2, 6)  # by list, as coded: the vector, then the warp
    fits: Fits = embed()
    residual: Residual = embed(3)
    bits: Int32  # what a decoder read for it, with the splits just before it; or what the search counted


class Picture(Record):
    """A decoded frame, as later frames see it."""

    planes: Plane = embed(3)  # padded to whole 8x8 luma cells
    motion: Motion  # for each 8x8 cell
    shapes: U8  # likewise, `shape_of` its block
    order: int  # its place in display order
    distances: I32 = embed(2, MAX_REFERENCES)  # its order minus each reference's


class Transforms(Record):
    """The trained secondary transforms, for 16 and for 48 coefficients, as `multiply_vector` takes them."""

    forward: I16 = embed(2, SECONDARY_SETS, SECONDARY_KERNELS, SECONDARY_SPAN * SECONDARY_SPAN)
    inverse: I16 = embed(2, SECONDARY_SETS, SECONDARY_KERNELS, SECONDARY_SPAN * SECONDARY_SPAN)


class FrameState(Record):
    width: int  # of luma, a multiple of 8
    height: int
    depth: int  # bits a sample inside the codec, at least 10
    plane_count: int
    shift_x: I8 = embed(3)  # by plane
    shift_y: I8 = embed(3)
    tools: int
    merge_candidates: int
    flow_gap: int  # this and the next three: see `Profile`
    overlap_limit: int
    level_lift: int
    deblock_strength: int
    is_key: bool
    reads_samples: bool  # whether reading its blocks depends on samples, and so cannot run ahead of them
    sees: bool  # whether the mixer is told of samples: see `Tool.SIGHT`
    layer: int  # in the hierarchy of its group
    qp: int
    qp_offset: I8 = embed(3)  # by plane
    split_depth: int  # how many binary or ternary splits may follow each other
    varying_qp: bool  # whether blocks may differ from the frame's QP
    reference_count: I8 = embed(2)
    references: Picture = embed(2, MAX_REFERENCES)
    reach: I32 = embed(2, MAX_REFERENCES)  # the most that a block is displaced downwards, in luma samples
    collocated: Picture = embed()  # the reference whose motion predicts this frame's
    picture: Picture = embed()
    transforms: Transforms
    intra_tables: IntraTables
    blocks: Block  # one absent block, and then `unit_blocks` for each unit
    unit_blocks: int
    block_counts: I32  # by unit
    levels: I16  # room for those of every block, `unit_levels` for each unit
    unit_levels: int
    luma_cells: I32  # for each 4x4 cell, its index in `blocks`
    chroma_cells: I32  # the same array, except in key frames


class Cursor(Record):
    """What is carried from block to block along a row of units."""

    frame: FrameState
    next_block: int  # an index into the frame's blocks
    next_levels: I16
    history: Motion = embed(HISTORY)  # the newest first
    history_count: int
    last_qp: int
    region_qp: I8 = embed(QP_REGIONS)  # -1 until the unit has coded it


@inline
def uses(frame: FrameState, tool: int) -> bool:
    return frame.tools & tool != 0


@inline
def block_covering(frame: FrameState, tree: int, x: int, y: int) -> Block:
    """The block of this tree at a luma position. Its mode is ABSENT where there is none yet."""
    if x < 0 or y < 0 or x >= frame.width or y >= frame.height:
        return frame.blocks
    cells = frame.chroma_cells if tree == Tree.CHROMA else frame.luma_cells
    return frame.blocks[cells[(y >> 2) * (frame.width >> 2) + (x >> 2)]]


@inline
def left_of(frame: FrameState, block: Block) -> Block:
    return block_covering(frame, block.tree, block.x - 1, block.y + block.height - 1)


@inline
def above_of(frame: FrameState, block: Block) -> Block:
    return block_covering(frame, block.tree, block.x + block.width - 1, block.y - 1)


@inline
def motion_cell(frame: FrameState, picture: Picture, x: int, y: int) -> Motion:
    return picture.motion[(y >> 3) * (frame.width >> 3) + (x >> 3)]


@inline
def plane_range(frame: FrameState, tree: int) -> tuple[int, int]:
    """The first plane of a tree, and one past its last."""
    return int(tree == Tree.CHROMA), 1 if tree == Tree.LUMA else frame.plane_count


@inline
def plane_size(frame: FrameState, block: Block, plane: int) -> tuple[int, int]:
    return block.width >> frame.shift_x[plane], block.height >> frame.shift_y[plane]


@inline
def has_residual(block: Block) -> bool:
    return block.residual[0].count | block.residual[1].count | block.residual[2].count != 0


@inline
def is_skipped(block: Block) -> bool:
    return block.mode >= Mode.MERGE and not has_residual(block)


@inline
def shape_of(block: Block) -> int:
    """Three bits each for log2 of the width and the height, and the lowest for a residual in luma."""
    return (log2(block.width) << 3 | log2(block.height)) << 1 | (block.residual[0].count > 0)


@inline
def is_bi(motion: Motion) -> bool:
    return motion.reference[0] >= 0 and motion.reference[1] >= 0


@inline
def qp_region(block: Block) -> int:
    """A unit has a QP for each quadrant, and a fifth for blocks that lie in more than one."""
    if block.x % QUADRANT + block.width > QUADRANT or block.y % QUADRANT + block.height > QUADRANT:
        return QP_REGIONS - 1
    return 2 * (block.y % CTU // QUADRANT) + block.x % CTU // QUADRANT


@inline
def units_across(frame: FrameState) -> int:
    return (frame.width + CTU - 1) // CTU


@inline
def units_down(frame: FrameState) -> int:
    return (frame.height + CTU - 1) // CTU


@inline
def unit_index(frame: FrameState, x: int, y: int) -> int:
    return y // CTU * units_across(frame) + x // CTU


@inline
def first_block(frame: FrameState, index: int) -> int:
    """Where a unit's blocks start among the frame's."""
    return 1 + index * frame.unit_blocks
