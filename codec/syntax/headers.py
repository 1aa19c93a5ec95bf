"""The few bits at the start of each frame's codeword."""

from dataclasses import dataclass

from segcodec.codec.format.state import MAX_QP
from segcodec.codec.syntax.coder import Coder, code_bits, code_golomb, code_rare_flag, code_signed

REACHES = (0, 1, 2, 4)
MAX_CHROMA_CHANGE = 15
LANE_COUNTS = (1, 2, 4, 8, 16)
_SIZE_ORDER = 12  # of the Golomb code of a lane's size


@dataclass(frozen=True)
class ChunkHeader:
    """Opens a key frame, and holds until the next."""

    low_delay: bool = False
    key_split_depth: int = 0
    split_depth: int = 0
    chroma_qp_offset: int = 0
    low_layers: int = 0  # frames of lower layers take the stream's last SEDA network, and the rest its first


@dataclass(frozen=True)
class FrameHeader:
    qp: int = 0
    varying_qp: bool = False
    reach: int = 0  # the rows of units below its own that a block may read in the nearest reference, or 0
    chroma: tuple[int, int] = (0, 0)  # what U and V add to the chunk's offset of their QP


def code_chunk_header(coder: Coder, header: ChunkHeader) -> ChunkHeader:
    return ChunkHeader(
        bool(code_bits(coder, 1, header.low_delay)),
        code_bits(coder, 2, header.key_split_depth),
        code_bits(coder, 2, header.split_depth),
        code_bits(coder, 4, header.chroma_qp_offset + 8) - 8,
        code_bits(coder, 3, header.low_layers),
    )


def _limited(offset: int) -> int:
    return min(max(offset, -MAX_CHROMA_CHANGE), MAX_CHROMA_CHANGE)


def code_frame_header(
    coder: Coder, header: FrameHeader, expected: FrameHeader, has_reach: bool, has_chroma: bool
) -> FrameHeader:
    qp = expected.qp + code_signed(coder, 0, 0, 0, header.qp - expected.qp)
    varying_qp, reach = bool(code_bits(coder, 1, header.varying_qp)), expected.reach * has_reach
    if has_reach and code_rare_flag(coder, header.reach != reach):
        reach = REACHES[code_bits(coder, 2, REACHES.index(header.reach))]
    chroma = expected.chroma
    if has_chroma and code_rare_flag(coder, header.chroma != chroma):
        u, v = (
            _limited(old + code_signed(coder, 0, 0, 1, new - old))
            for old, new in zip(chroma, header.chroma, strict=True)
        )
        chroma = u, v
    return FrameHeader(min(max(qp, 0), MAX_QP), varying_qp, reach, chroma)


def code_lane_sizes(coder: Coder, sizes: list[int]) -> list[int]:
    """In bytes, of the codewords that follow this one in the payload. The rows of units take them in turn."""
    if not code_rare_flag(coder, bool(sizes)):
        return []
    count = LANE_COUNTS[1 + code_bits(coder, 2, LANE_COUNTS.index(len(sizes) + 1) - 1)] - 1
    return [code_golomb(coder, 0, 0, _SIZE_ORDER, size) for size in sizes or [0] * count]
