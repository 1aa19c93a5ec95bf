"""The choices within each mode of prediction."""

import enum

from segcodec.kernels.native.functions import inline
from segcodec.kernels.native.memory import table

MERGE_CANDIDATES = 10  # the most that a profile may have
SUBBLOCK_CANDIDATES = 4
WEDGE_CANDIDATES = 6
WEDGE_ANGLES = 16
WEDGE_SHIFTS = 5
WEDGES = WEDGE_ANGLES * WEDGE_SHIFTS
OFFSET_DISTANCES = 6  # a quarter of a sample, and its doublings
PRECISIONS = 4
# By whether the motion is affine, and by precision: log2 of a coded unit, in 1/16 sample.
PRECISION_SHIFTS = table([[2, 4, 3, 6], [2, 0, 1, 4]])


class ChromaMode(enum.IntEnum):
    AS_LUMA = 0
    MODEL = 1  # from luma, fitted on both sides
    LINEAR = 2  # the same, without gradients
    MODEL_ABOVE = 3
    MODEL_LEFT = 4
    PLANAR = 5
    DC = 6
    HORIZONTAL = 7
    VERTICAL = 8


CHROMA_MODES = len(ChromaMode)


@inline
def is_modelled(mode: int) -> bool:
    return ChromaMode.MODEL <= mode <= ChromaMode.MODEL_LEFT
