"""Intra prediction of a block from the picture around it."""

from segcodec.codec.recon.intra.neighbours import block_samples, plane_direction, survey_edges
from segcodec.codec.recon.intra.prediction import predict_intra_planes

__all__ = ["block_samples", "plane_direction", "predict_intra_planes", "survey_edges"]
