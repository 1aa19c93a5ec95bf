"""All that a stream's header settles about the decoding process. Nothing else looks at its version."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool

if TYPE_CHECKING:
    from segcodec.codec.container import Header


@dataclass(frozen=True)
class Profile:
    """The defaults are version 1's, and never change."""

    tools: Tool
    tables: Tables
    references: int = 2  # in each list, in random access; up to MAX_REFERENCES
    merge_candidates: int = 10  # from WEDGE_CANDIDATES to MERGE_CANDIDATES
    flow_gap: int = 0  # optical flow passes over tiles whose predictions differ by less, in 14 bits
    overlap_limit: int = (
        0  # in 1/16 quantiser step, the most by which a neighbour may differ in overlap; 0 is any
    )
    level_lift: int = 0  # in 1/64 half step, how far the smallest level is moved outwards; larger ones less
    deblock_strength: int = 16  # in sixteenths, of the largest step that is removed
    lossless_bands: bool = False  # whether a lossless frame has bands, and a codeword for each plane
    row_pipeline: bool = False  # whether a frame has a reach and lanes, and its filters before its units
    chroma_by_frame: bool = False  # whether frames may change each chroma plane's QP offset
    open_groups: bool = False  # whether a chunk's last group may refer to the next key frame

    @property
    def sees(self) -> bool:
        return Tool.SIGHT | Tool.MIXER in self.tools

    def reads_samples(self, is_key: bool) -> bool:
        """Whether a frame's syntax depends on them: through the mixer, or motion that a template ordered."""
        return self.sees or (Tool.REORDER in self.tools and not is_key)


_BY_VERSION: dict[int, dict[str, Any]] = {
    1: {},
    2: {
        "flow_gap": 80,
        "overlap_limit": 8,
        "level_lift": 8,
        "deblock_strength": 21,
        "lossless_bands": True,
        "row_pipeline": True,
        "chroma_by_frame": True,
        "open_groups": True,
    },
}


def profile_of(header: "Header") -> Profile:
    return Profile(header.tools, Tables(header.tables), **_BY_VERSION[header.version])
