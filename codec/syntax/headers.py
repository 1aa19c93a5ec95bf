"""The few bits at the start of each frame's codeword."""

from dataclasses import dataclass

from segcodec.codec.format.state import MAX_QP
from segcodec.codec.syntax.coder import Coder, code_bits, code_signed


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


def code_chunk_header(coder: Coder, header: ChunkHeader) -> ChunkHeader:
    return ChunkHeader(
        bool(code_bits(coder, 1, header.low_delay)),
        code_bits(coder, 2, header.key_split_depth),
        code_bits(coder, 2, header.split_depth),
        code_bits(coder, 4, header.chroma_qp_offset + 8) - 8,
        code_bits(coder, 3, header.low_layers),
    )


def code_frame_header(coder: Coder, header: FrameHeader, expected_qp: int) -> FrameHeader:
    qp = expected_qp + code_signed(coder, 0, 0, 0, header.qp - expected_qp)
    return FrameHeader(min(max(qp, 0), MAX_QP), bool(code_bits(coder, 1, header.varying_qp)))
