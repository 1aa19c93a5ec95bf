"""What the mixer is shown of one plane of a block: pictures that its residual tends to resemble."""

import enum

from segcodec.kernels.native.memory import I16, I32, Record, embed
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.transform import COEFFICIENT_AREA

SPECTRUM_BITS = 3  # fraction bits of a half step
SPECTRUM_LIMIT = 8191


class Likeness(enum.IntEnum):
    """The pictures. Each stands for one way in which a prediction goes wrong."""

    PREDICTION = 0  # less its mean: too sharp, too soft or too bright
    RIVAL = 1  # one reference less the other: the wrong mixture. For chroma, luma's residual
    ACROSS = 2  # the prediction's gradient: the wrong motion. For V, U's residual
    DOWN = 3  # likewise. For chroma, the decoded luma
    EDGES = 4  # zero but for the top and left lines, where it is the residual that the neighbours suggest


LIKENESSES = len(Likeness)


class Subject(enum.IntEnum):
    INTER_LUMA = 0
    INTRA_LUMA = 1
    CHROMA = 2


SUBJECTS = len(Subject)


class Sight(Record):
    subject: int
    width: int
    height: int
    present: int  # a bit for each likeness. The others' pictures are not made, and their spectra are zero
    pictures: I16 = embed(LIKENESSES, BLOCK_AREA)
    spectra: I16 = embed(LIKENESSES, COEFFICIENT_AREA)  # in scan order, by the residual's transform
    # The bases across and down, at their first sample.
    left_ends: I16
    top_ends: I16
    leans: I32 = embed(LIKENESSES, 2)  # by axis, from -10 to 10: how much of it lies in the left or top half
    mixed: int  # the coefficients of a secondary transform
