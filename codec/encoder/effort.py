"""How hard each preset searches."""

from segcodec.kernels.native.memory import Record


class Effort(Record):
    """Margins are ratios to the best cost so far: what lies beyond one is not pursued."""

    key_split_depth: int  # binary and ternary splits in a row
    split_depth: int
    settled_bits: float  # a block that costs less is not split
    settled_density: float  # and a skipped one may cost so much more for each 8x8 cell
    quiet_margin: float  # like `deeper_margin`, when the unsplit block is skipped
    quiet_splits: int  # a skipped block this deep in binary and ternary splits is not split further
    ternary_margin: float  # for the binary split of the same direction
    deeper_margin: float  # for a binary split, before the quad split of a small node is tried
    outlook: float  # a split is dropped when even this share of the unsplit cost for its other parts loses
    directions: int  # intra directions that are coded in earnest
    chroma_modes: int
    transforms: int  # transforms that are quantised, for a candidate that may win
    merges: int  # merge candidates that are predicted in full
    shortlist_margin: float  # for an estimated cost
    transform_margin: float  # for the cost with the DCT, before other transforms are tried
    intra_margin: float  # for the estimated cost of intra prediction in an inter frame
    motion_bits: float  # vectors are not searched for a skipped block that costs less
    wedge_bits: float  # nor wedges and offsets, if the best plain merge is estimated to cost less
    references: int  # of each list, that are searched
    bi_rounds: int
    precisions: int
    affine_rounds: int
    filter_effort: int


_FAST = {
    "key_split_depth": 1,
    "split_depth": 1,
    "settled_bits": 60.0,
    "settled_density": 0.0,
    "quiet_margin": 1.08,
    "wedge_bits": 0.0,
    "references": 4,
    "quiet_splits": 0,
    "ternary_margin": 0.98,
    "deeper_margin": 1.08,
    "outlook": 0.6,
    "directions": 2,
    "chroma_modes": 2,
    "transforms": 1,
    "merges": 2,
    "shortlist_margin": 1.04,
    "transform_margin": 1.0,
    "intra_margin": 1.0,
    "motion_bits": 30.0,
    "bi_rounds": 1,
    "precisions": 2,
    "affine_rounds": 1,
    "filter_effort": 0,
}
_MEDIUM = _FAST | {
    "key_split_depth": 2,
    "split_depth": 2,
    "settled_bits": 30.0,
    "quiet_splits": 1,
    "ternary_margin": 1.0,
    "deeper_margin": 1.12,
    "outlook": 0.5,
    "directions": 3,
    "chroma_modes": 3,
    "transforms": 2,
    "merges": 4,
    "shortlist_margin": 1.08,
    "transform_margin": 1.02,
    "intra_margin": 1.1,
    "motion_bits": 20.0,
    "precisions": 4,
    "affine_rounds": 2,
    "filter_effort": 1,
}
_SLOW = _MEDIUM | {
    "key_split_depth": 3,
    "split_depth": 3,
    "settled_bits": 16.0,
    "quiet_splits": 2,
    "ternary_margin": 1.03,
    "deeper_margin": 1.2,
    "outlook": 0.4,
    "directions": 6,
    "chroma_modes": 5,
    "transforms": 3,
    "merges": 7,
    "shortlist_margin": 1.15,
    "transform_margin": 1.06,
    "intra_margin": 1.25,
    "motion_bits": 20.0,
    "bi_rounds": 2,
    "affine_rounds": 3,
    "filter_effort": 2,
}
PRESET_EFFORTS = {"fast": _FAST, "medium": _MEDIUM, "slow": _SLOW}
