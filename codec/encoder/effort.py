"""How hard each preset searches."""

from segcodec.codec.format.tools import Tool
from segcodec.codec.settings import PRESETS
from segcodec.kernels.native.memory import Record


class Effort(Record):
    """Margins are ratios to the best cost so far: what lies beyond one is not pursued."""

    key_split_depth: int  # binary and ternary splits in a row
    split_depth: int
    gate_bits: float  # a block whose texture or residual is worth less is not split
    least_odds: float  # the network's log-odds from which a split is tried
    least_unsplit_odds: float
    settled_bits: float  # a block that costs less is not split
    quiet_splits: int  # a skipped block this deep in binary and ternary splits is not split further
    ternary_margin: float  # for the binary split of the same direction
    deeper_margin: float  # for a binary split, before the quad split of a small node is tried
    outlook: float  # a split is dropped when even this share of the unsplit cost for its other parts loses
    directions: int  # intra directions that are coded in earnest
    copies_footage: bool  # whether copies are sought for sharp footage too, beside drawings
    chroma_modes: int
    transforms: int  # transforms that are quantised, for a candidate that may win
    estimated_merges: int  # from the top of the list
    wedge_merges: int  # those that are paired for wedges, up to WEDGE_CANDIDATES
    merges: int  # merge candidates that are predicted in full
    refined_merges: int  # those from the top of the list whose estimates have the decoder's refinements
    refined_margin: float  # for their estimates without
    shortlist_margin: float  # for an estimated cost
    transform_margin: float  # for the cost with the DCT, before other transforms are tried
    intra_margin: float  # for the estimated cost of intra prediction in an inter frame
    motion_bits: float  # vectors are not searched for a skipped block that costs less
    bi_rounds: int
    affine_rounds: int
    filter_effort: int
    # What a decoder's time on a whole frame must gain, as a share of the frame's `anchor_size`.
    wiener_price: float  # for luma. The other planes and CDEF are priced by their time against that
    seda_price: float  # for seda-light


_BY_PRESET = {  # fast, medium, slow, slower
    "key_split_depth": (2, 3, 3, 3),
    "split_depth": (0, 3, 3, 3),
    "gate_bits": (40, 20, 10, 4),
    "least_odds": (-0.3, -0.3, -1.5, -2.2),
    "least_unsplit_odds": (-1.2, -1.2, -2.5, -4.0),
    "settled_bits": (60, 15, 10, 6),
    "quiet_splits": (0, 2, 2, 3),
    "ternary_margin": (0.98, 1.03, 1.05, 1.08),
    "deeper_margin": (1.08, 1.3, 1.4, 1.6),
    "outlook": (0.65, 0.65, 0.45, 0.35),
    "directions": (2, 3, 5, 8),
    "copies_footage": (False, False, True, True),
    "chroma_modes": (2, 2, 4, 5),
    "transforms": (1, 2, 3, 4),
    "estimated_merges": (7, 8, 10, 10),
    "wedge_merges": (4, 4, 6, 6),
    "merges": (2, 2, 4, 6),
    "refined_merges": (4, 4, 6, 10),
    "refined_margin": (1.3, 1.3, 1.5, 1.8),
    "shortlist_margin": (1.04, 1.05, 1.12, 1.2),
    "transform_margin": (1.0, 1.0, 1.04, 1.08),
    "intra_margin": (1.15, 1.15, 1.35, 1.5),
    "motion_bits": (30, 30, 15, 8),
    "bi_rounds": (1, 1, 2, 3),
    "affine_rounds": (2, 2, 3, 4),
    "wiener_price": (0.012, 0.006, 0, 0),
    "seda_price": (0, 0.0045, 0, 0),
    "filter_effort": (0, 0, 1, 1),
}
PRESET_EFFORTS = {
    preset: {name: values[index] for name, values in _BY_PRESET.items()}
    for index, preset in enumerate(PRESETS)
}
# A new tool is off until it is listed here.
_FAST_TOOLS = (
    (Tool.MTT | Tool.CFL | Tool.COPY | Tool.MIXER)
    | (Tool.AFFINE | Tool.BDOF | Tool.AMVR | Tool.MMVD | Tool.WEDGE | Tool.OBMC | Tool.LIC)
    | (Tool.BILATERAL | Tool.BORDERS)
    | (Tool.TCQ | Tool.MTS | Tool.SECONDARY | Tool.TSKIP)
    | (Tool.DEBLOCK | Tool.CDEF | Tool.ALF | Tool.SEDA)
)
# The last of these makes a decoder's parsing wait for samples.
_MEDIUM_TOOLS = _FAST_TOOLS | Tool.LEARNED | Tool.TAPS | Tool.REORDER
_SLOW_TOOLS = _MEDIUM_TOOLS | Tool.SIGHT | Tool.INFILL  # which take a decoder too long for `medium`
PRESET_TOOLS = {"fast": _FAST_TOOLS, "medium": _MEDIUM_TOOLS, "slow": _SLOW_TOOLS, "slower": _SLOW_TOOLS}
PRESET_MODELS = {"fast": (), "medium": (1, 2), "slow": (2,), "slower": (2,)}  # the ids of their SEDA networks
# By GOP mode, the layers that get the second of two networks: the frame in eight that the rest build on.
LOW_LAYERS = {"random-access": 3, "low-delay": 2, "intra": 0}
