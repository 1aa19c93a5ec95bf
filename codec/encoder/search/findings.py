"""What the search knows about a node of the partition tree, and a record of it for training."""

from segcodec.codec.format.state import Block
from segcodec.kernels.dense import Dense
from segcodec.kernels.native.memory import F32, F64, I16, I32, Int8, Record, embed

SPLITS = 6
NODE_FEATURES = 64


class Progress(Record):
    costs: F64 = embed(SPLITS)  # by split; for one that was abandoned, an estimate
    tried: int  # a bit for each split
    best: int
    unsplit: Block = embed()
    bits: float  # of the unsplit block
    shares: F64 = embed(16)  # its cost, on a 4x4 grid
    misses: F32 = embed(8)  # its prediction's weighted error, in four bands down and four across
    motion_gains: F32 = embed(SPLITS)  # by split; first, what the best motion costs unsplit
    features: I16 = embed(NODE_FEATURES)
    nodes: I32 = embed(2)  # of the graph, under its two ends
    doubted: bool  # whether this node, or one around it, went wrong: its parts then take no advice
    # For training.
    work: F64 = embed(SPLITS)  # a measure of the time that each split took
    level: Int8
    parent_split: Int8
    described: bool


class Prospect(Record):
    """What a node's parent expects. All is zero if the parent was not coded whole."""

    share: float  # of the parent's unsplit cost
    standing: float  # the expected cost of the split in hand, over that of the best so far
    rival: float  # the best so far, over the unsplit cost
    doubted: bool


class Advisor(Record):
    lower: Dense = embed()
    upper: Dense = embed()
    odds: Dense = embed()


class Trace(Record):
    """Each node as its search ends, while there is room."""

    nodes: Progress
    count: int
    room: int
