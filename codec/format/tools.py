"""The coding tools that can be switched off, for ablation."""

import enum
from collections.abc import Iterable

from segcodec.codec.errors import SegcodecError


class Tool(enum.IntFlag):
    """Tools that change the decoding process. A stream's header says which ones it uses."""

    DEBLOCK = 1 << 0  # deblocking filter
    CDEF = 1 << 1  # constrained directional enhancement filter
    ALF = 1 << 2  # adaptive Wiener loop filter
    MTT = 1 << 3  # binary and ternary splits
    TCQ = 1 << 4  # trellis-coded quantisation
    MTS = 1 << 5  # DST-VII and DCT-VIII
    SECONDARY = 1 << 6  # trained secondary transforms
    TSKIP = 1 << 7  # transform skip
    CFL = 1 << 8  # chroma from luma
    AFFINE = 1 << 9  # affine motion
    BDOF = 1 << 10  # bi-directional optical flow
    AMVR = 1 << 11  # adaptive vector precision
    MMVD = 1 << 12  # merge with an offset
    WEDGE = 1 << 13  # two motions blended along a line
    REORDER = 1 << 14  # merge lists ordered by template
    OBMC = 1 << 15  # overlapped motion compensation
    LIC = 1 << 16  # inter prediction corrected by its errors around the block
    MIXER = 1 << 17  # the network that refines each bin's probability
    SEDA = 1 << 18  # the attention network in the loop
    LOSSLESS = 1 << 19  # a different coder, which uses none of the others
    LEARNED = 1 << 20  # intra prediction by small networks
    COPY = 1 << 21  # intra prediction by a block of the same picture
    TAPS = 1 << 22  # luma is interpolated by twelve taps, not eight
    BILATERAL = 1 << 23  # a merged pair of vectors is moved, tile by tile, to where its predictions agree
    BORDERS = 1 << 24  # of two predictions, one that lies outside its reference is left out
    SIGHT = 1 << 25  # the mixer is told what the prediction and the samples around a block look like
    INFILL = 1 << 26  # LEARNED also serves the intra blocks of other frames than key frames


class Aid(enum.IntFlag):
    """Tools that only the encoder knows about."""

    TPL = 1 << 0  # block QP from temporal propagation
    MCTF = 1 << 1  # motion-compensated temporal pre-filter
    SCENECUT = 1 << 2  # key frames at cuts, and adaptive group length
    GNN = 1 << 3  # the texture gates and the graph network that prune the partition search
    BALANCE = 1 << 4  # chroma's weight and QP from its content
    OPENGOP = 1 << 5  # the frames before a key frame refer to it, unless it is at a cut


TOOL_NAMES = tuple(name.lower() for name in (*Tool.__members__, *Aid.__members__) if name != "LOSSLESS")


def enabled(disabled: Iterable[str]) -> tuple[Tool, Aid]:
    """What is left when the named tools are switched off."""
    names = {name.upper() for name in disabled}
    for name in sorted(names):
        if name.lower() not in TOOL_NAMES:
            raise SegcodecError(f"unknown tool {name.lower()!r}; the tools are {', '.join(TOOL_NAMES)}")
    return (
        Tool(sum(tool for tool in Tool if tool.name not in names)) & ~Tool.LOSSLESS,
        Aid(sum(aid for aid in Aid if aid.name not in names)),
    )
