"""The places of the inputs of the network's head, as it was trained."""

import enum


class Situation(enum.IntEnum):
    """What holds throughout a node's search. These follow its texture's bands."""

    WIDTH = 0
    HEIGHT = 1
    DEPTH = 2
    DEPTH_LEFT = 3
    AFTER_QUAD = 4
    AFTER_TERNARY = 5
    AFTER_HORIZONTAL = 6
    PART = 7
    IS_CHROMA = 8
    IS_KEY = 9
    LAYER = 10
    SEEN_BEFORE = 11  # through another order of splits
    SEEN_UNSPLIT = 12
    SEEN_SKIPPED = 13
    LEFT = 14  # that neighbour's relative width and height, and whether it is skipped
    ABOVE = 17
    HAS_PROSPECT = 20
    SHARE = 21  # this and the next two are the `Prospect`'s
    STANDING = 22
    RIVAL = 23
    QP = 24
    WEIGHT = 25
    ENERGY = 26


class Finding(enum.IntEnum):
    """What the search has found so far. From BITS on, they describe the unsplit block."""

    TRIED = 0  # by split
    COSTS = 6  # by split, against the best
    BEST_COST = 12
    BITS = 13
    IS_SKIPPED = 14
    IS_INTRA = 15
    IS_UNMERGED = 16
    IS_WARPED = 17
    IS_WEDGE = 18
    LUMA_LEVELS = 19
    CHROMA_LEVELS = 20
    DISTORTION = 21
    IS_ANGULAR = 22
    IS_STEEP = 23
    ROW_COSTS = 24  # four
    COLUMN_COSTS = 28
    MISSES = 32  # by band
    MOTION_GAINS = 40  # by split
