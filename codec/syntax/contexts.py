"""The adaptive contexts. Trained tables go by their names, so they may be numbered in any order."""

import enum

from segcodec.codec.format.intra import INTRA_CONTEXTS
from segcodec.codec.format.sight import SUBJECTS


class Numbering:
    """Each call hands out so many consecutive numbers, and returns the first."""

    def __init__(self, start: int) -> None:
        self.end = start

    def __call__(self, count: int) -> int:
        self.end += count
        return self.end - count


_reserve = Numbering(0)
LEVEL_BINS = 4  # a level's first bins say whether it exceeds 0, 1, 2 and 3
LEVEL_CLASSES = 8  # of the neighbouring levels' sum
LEVEL_REGIONS = 4  # of the distance from the DC coefficient


class Context(enum.IntEnum):
    """The first context of each syntax element."""

    SPLIT = _reserve(3 * 9)
    QUAD = _reserve(3 * 6)
    VERTICAL = _reserve(3 * 5)
    BINARY = _reserve(3 * 4)
    SKIP = _reserve(3)
    INTRA = _reserve(2)
    MERGE = _reserve(1)
    SUBBLOCK = _reserve(3)
    WEDGE = _reserve(2)
    OFFSET = _reserve(2)
    MERGE_INDEX = _reserve(2 * 9)
    SUBBLOCK_INDEX = _reserve(3)
    WEDGE_INDEX = _reserve(2 * 5)
    WEDGE_ANGLE = _reserve(15)
    WEDGE_SHIFT = _reserve(4)
    OFFSET_BASE = _reserve(1)
    OFFSET_DISTANCE = _reserve(5)
    OFFSET_DIRECTION = _reserve(3)
    BI = _reserve(4)
    LIST = _reserve(1)
    REFERENCE = _reserve(2 * 3)
    AFFINE = _reserve(3)
    SHEAR = _reserve(1)
    PRECISION = _reserve(2 * 3)
    PREDICTOR = _reserve(1)
    DIFFERENCE = _reserve(4 * 10)
    INTRA_CHOICE = _reserve(INTRA_CONTEXTS)
    PLANAR = _reserve(1)
    PROBABLE = _reserve(1)
    PROBABLE_INDEX = _reserve(5)
    NEARBY = _reserve(1)
    NEARBY_INDEX = _reserve(15)
    CHROMA_MODE = _reserve(9)
    ANY_RESIDUAL = _reserve(1)
    CODED = _reserve(2 * 8)
    QP = _reserve(7)
    LAST = _reserve(2 * 2 * 4 * 9)
    TRANSFORM_SKIP = _reserve(2)
    SECONDARY = _reserve(2 * 2 * 3)
    SECONDARY_INDEX = _reserve(2 * 2)
    SINE = _reserve(2 * 3)
    SINE_INDEX = _reserve(2 * 3)
    GROUP = _reserve(2 * 2)
    LEVEL = _reserve(2 * LEVEL_REGIONS * 2 * LEVEL_CLASSES * LEVEL_BINS)
    ESCAPE = _reserve(4 * 8)
    SIGN = _reserve(2)
    SEEN_SIGN = _reserve(SUBJECTS)
    VECTOR_SIGN = _reserve(2)
    CDEF = _reserve(24)
    ALF = _reserve(48)
    CORRECTED = _reserve(2 * 3)
    CORRECTION = _reserve(1)
    SEDA = _reserve(20)


CONTEXTS = _reserve.end
