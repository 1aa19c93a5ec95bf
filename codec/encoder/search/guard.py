"""Telling when the search of a node has gone wrong, so that no shortcut may end it.

The partition network has seen only footage. These tests rest on what a quantiser does, and hold for anything.
"""

from segcodec.codec.encoder.search.guidance import cell_weights
from segcodec.codec.encoder.search.workspace import Search
from segcodec.codec.format.state import plane_range
from segcodec.codec.syntax.partition import Node
from segcodec.kernels.distortion import peak_error, repeated_samples, sse
from segcodec.kernels.native.functions import unit
from segcodec.kernels.plane import sample_at

# A quantiser leaves errors worth about 0.7 bits a sample, evenly spread. Far more means that blocks are too
# large: a transform spreads a lone dot too thinly to be coded, and one of 64 drops half of the frequencies.
_MEAN_ERROR = 1.3  # in bits
_PEAK_ERROR = 45.0
# Footage that costs this much is never this flat. Text, lines and dither are, and need far smaller blocks.
_DEAR = 1.0  # bits a sample
_REPEATED = 0.4  # of the samples


@unit
def is_doubtful(search: Search, node: Node, cost: float) -> bool:
    """Judges the node's samples as they now stand in the picture, coded at this cost."""
    frame, (first, end) = search.frame, plane_range(search.frame, node.tree)
    for plane in range(first, end):
        shift_x, shift_y, coded = frame.shift_x[plane], frame.shift_y[plane], frame.picture.planes[plane]
        width = min(node.width, frame.width - node.x) >> shift_x
        height = min(node.height, frame.height - node.y) >> shift_y
        wanted = sample_at(search.guidance.source.planes[plane], node.x >> shift_x, node.y >> shift_y)
        got, area = sample_at(coded, node.x >> shift_x, node.y >> shift_y), width * height
        weight = cell_weights(search.guidance, frame, plane, node.x, node.y)[0]
        peak = peak_error(wanted, got, coded.stride, width, height)
        if weight * peak * peak > _PEAK_ERROR:
            return True
        if weight * sse(wanted, coded.stride, got, coded.stride, width, height) > _MEAN_ERROR * area:
            return True
        is_dear = plane == 0 and cost > _DEAR * area
        if is_dear and repeated_samples(wanted, coded.stride, width, height) > _REPEATED * area:
            return True
    return False
