"""The state of the search through one unit. All costs are in bits: rate plus weighted distortion."""

from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.search.findings import Prospect
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.encoder.search.rates import Rates
from segcodec.codec.format.modes import MERGE_CANDIDATES, SUBBLOCK_CANDIDATES
from segcodec.codec.format.state import (
    BLOCKS_PER_CTU,
    CTU,
    LEVELS_PER_CTU,
    MAX_REFERENCES,
    Block,
    Cursor,
    FrameState,
    Motion,
    plane_size,
)
from segcodec.codec.recon.block import PLANES_AREA
from segcodec.codec.recon.inter.overlap import Overlap
from segcodec.codec.recon.inter.warps import Candidate
from segcodec.codec.recon.intra import block_samples
from segcodec.codec.syntax.coder import Coder
from segcodec.kernels.distortion import hadamard_error, sse
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F64, I16, I32, Record, embed
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.transform import COEFFICIENT_AREA

MAX_LEVELS = 12  # of the partition tree
SHORTLIST = 8
CACHED_MOTIONS = 1024
TRIED_MOTIONS = 128
UNIT_CELLS = CTU // 8  # along a side
_FIRST_COLUMN = sum(1 << UNIT_CELLS * row for row in range(UNIT_CELLS))  # of a set of cells
_SIDES = CTU.bit_length() - 2  # that a block may have


class Trial(Record):
    """One way to code the current block."""

    block: Block = embed()
    cost: float
    quantised: I32 = embed(3)  # by plane, the set of transforms that this prediction has had
    changes: F64 = embed(3)  # and the least change in cost that one brought
    levels: I16 = embed(3, COEFFICIENT_AREA)
    prediction: I16 = embed(PLANES_AREA)


class Shortlist(Record):
    """The blocks with the lowest estimated costs, in order."""

    size: int
    count: int
    costs: F64 = embed(SHORTLIST)
    blocks: Block = embed(SHORTLIST)


class CellCosts(Record):
    """A motion's Hadamard error in each 8x8 cell of the unit, for other partitions to reuse."""

    motion: Motion = embed()
    stamp: int
    known: int  # a bit for each cell
    costs: I32 = embed(UNIT_CELLS, UNIT_CELLS)


class Memory(Record):
    """How a rectangle was coded when another order of splits led to it."""

    block: Block = embed()
    stamp: int
    unsplit_depth: int  # the least depth at which no split of it paid, plus one; else 0


class Snapshot(Record):
    """The best way to code a node so far, while others are tried."""

    block_count: int
    level_count: int
    blocks: Block = embed(BLOCKS_PER_CTU)
    levels: I16 = embed(LEVELS_PER_CTU)
    samples: I16 = embed(PLANES_AREA)


class Leaf(Record):
    """What lasts while one block is chosen."""

    weights: F64 = embed(3)
    sad_weight: float
    best: Trial  # this and the next point into `trials`
    trial: Trial
    trials: Trial = embed(2)
    best_estimate: float  # the lowest estimated cost of a full prediction
    merge_count: int
    merges: Motion = embed(MERGE_CANDIDATES)
    warp_count: int
    warps: Candidate = embed(SUBBLOCK_CANDIDATES)
    predictors: I16 = embed(2, MAX_REFERENCES, 4)
    fetched: Motion = embed()  # the motion whose lists `halves` holds
    halves: I16 = embed(2, BLOCK_AREA)
    overlap: Overlap = embed()
    tried_count: int
    tried_motions: I16 = embed(TRIED_MOTIONS)  # the first so many, as indices into `cell_costs`


class UnitSearch(Record):
    """What lasts while one unit is searched."""

    stamp: int  # changes with each tree, and so empties the caches
    prospect: Prospect = embed()  # for the node that is about to be searched
    work: float  # grows with the time spent
    knee: int  # for `hadamard_error`
    rates: Rates = embed()
    seeds: I16 = embed(2, MAX_REFERENCES, UNIT_CELLS, UNIT_CELLS, 2)  # by 8x8 cell, the last vector found
    cell_costs: CellCosts = embed(CACHED_MOTIONS)
    memories: Memory = embed(_SIDES, _SIDES, CTU // 4, CTU // 4)  # by log2 of the sides, and 4x4 cell
    snapshots: Snapshot = embed(MAX_LEVELS)


class Search(Record):
    """A thread's workspace, and the row of a frame that it is working on."""

    frame: FrameState
    guidance: Guidance
    effort: Effort
    cursor: Cursor
    coder: Coder  # counts bits
    unit: UnitSearch = embed()
    leaf: Leaf = embed()


@inline
def cell_in_unit(position: int) -> int:
    """The column or the row, within its unit, of the 8x8 cell at a position."""
    return position % CTU >> 3


@inline
def cells_of(block: Block) -> int:
    """A bit for each 8x8 cell of the unit that the block covers."""
    row, rows = (1 << (block.width >> 3)) - 1, _FIRST_COLUMN >> CTU - block.height
    return row * rows << UNIT_CELLS * cell_in_unit(block.y) + cell_in_unit(block.x)


@inline
def source_of(search: Search, block: Block, plane: int) -> tuple[I16, int]:
    """A block's source samples, and their stride."""
    planes = search.guidance.source.planes
    return block_samples(planes, search.frame, block, plane), planes[plane].stride


@unit
def error_cost(search: Search, block: Block, plane: int, samples: I16) -> float:
    source, stride = source_of(search, block, plane)
    width, height = plane_size(search.frame, block, plane)
    return search.leaf.weights[plane] * sse(source, stride, samples, STRIDE, width, height)


@unit
def estimated_cost(search: Search, block: Block, plane: int, samples: I16) -> float:
    source, stride = source_of(search, block, plane)
    width, height = plane_size(search.frame, block, plane)
    error = hadamard_error(
        source, stride, samples, STRIDE, width, height, search.frame.depth, search.unit.knee
    )
    return search.leaf.weights[plane] * error


@inline
def keep_if_best(search: Search) -> bool:
    """Makes the trial the best if it is, by swapping the two."""
    better = search.leaf.trial.cost < search.leaf.best.cost
    if better:
        search.leaf.best, search.leaf.trial = search.leaf.trial, search.leaf.best
    return better


@inline
def worth_listing(shortlist: Shortlist, cost: float) -> bool:
    return shortlist.count < shortlist.size or cost < shortlist.costs[shortlist.count - 1]


@unit
def add_to_shortlist(shortlist: Shortlist, block: Block, cost: float) -> None:
    if not worth_listing(shortlist, cost):
        return
    place = min(shortlist.count, shortlist.size - 1)
    shortlist.count = place + 1
    while place and shortlist.costs[place - 1] > cost:
        shortlist.costs[place], shortlist.blocks[place] = (
            shortlist.costs[place - 1],
            shortlist.blocks[place - 1],
        )
        place -= 1
    shortlist.costs[place], shortlist.blocks[place] = cost, block


@inline
def empty_shortlist(shortlist: Shortlist, size: int) -> Shortlist:
    shortlist.size, shortlist.count = min(size, SHORTLIST), 0
    return shortlist
