"""The constants by which bits are shared among frames, blocks and planes."""

from dataclasses import dataclass


@dataclass
class Tuning:
    """Each was chosen by BD-rate on the tuning clips, and on crops of 720p video at its own scale."""

    lambda_scale: float = 0.8  # squared error for a bit, at 8 bits and QP 12
    leaf_qp_offset: float = 2.4  # for a frame that nothing refers to: over the user's QP,
    leaf_qp_slope: float = 0.2  # and this share of it, as more is inherited when less is coded
    importance_power: float = 1.1  # a block's weight is its importance to this power
    spatial_power: float = 0.9  # and so much of its difference from the frame's mean is kept
    masking: float = 0.6  # with --tune ssim, the power of the variance that a weight is divided by
    # The planes: see balance.py.
    chroma_weight: float = 3.0  # of a chroma sample's squared error at the most, in 4:2:0
    chroma_qp_offset: int = -4  # that goes with it
    chroma_changes: int = 8  # the most QPs by which that rises
    chroma_share: float = 0.18  # a chroma plane's decibel against luma's: 1/6, and a little for rounding down
    water_level: float = 2.0  # in squared errors that are worth a bit, at the user's QP
    # Frames.
    layer_qp_offsets: tuple[float, ...] = (-10, -7, -5.5, -3, -1, 0)  # stand in for propagation
    key_qp_offset: float = -11.0
    low_delay_qp_offsets: tuple[float, ...] = (-8, -6, 0, -3, -1.5, 0)
    # Temporal propagation: see propagation.py.
    distortion: float = 3.0  # in squared errors that are worth a bit
    finer: float = 0.1
    bi_share: float = 0.52
    low_delay_heirs: tuple[int, ...] = (0, 8, 0, 2, 1, 0)  # by layer, the frames expected to inherit
    persistence: float = 0.9  # of a cell's inheritance, into the future
    # The temporal filter.
    filter_radii: tuple[int, ...] = (8, 6, 4, 2, 0, 0)  # by layer
    filter_strengths: tuple[float, ...] = (1.0, 0.7, 0.5, 0.3, 0.2, 0.1)
    filter_decay: float = 0.85  # of a neighbour's strength, for each frame further away
    filter_tolerance: float = 3.0  # in squared errors that are worth a bit, at the user's QP
    filter_block_share: float = 0.6
    lane_bytes: int = 12_000  # the least for each codeword of a frame: each learns its probabilities alone
    # Scene cuts.
    cut_share: float = 0.6  # of a frame's own detail that motion must fail to explain
    cut_jump: float = 2.0  # and how many times more than in the frames around it


TUNING = Tuning()


def squared_error_per_bit(qp: float, depth: int) -> float:
    """Lambda."""
    return TUNING.lambda_scale * 2 ** ((qp - 12) / 3) * 4 ** (depth - 8)
