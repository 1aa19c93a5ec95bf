"""Finding where a block of text or graphics has already been drawn."""

from segcodec.codec.encoder.search.workspace import Search, source_of
from segcodec.codec.format.state import Block
from segcodec.codec.recon.intra.copies import Area, highest_displacement, scan_coded
from segcodec.kernels.distortion import repeated_samples
from segcodec.kernels.matching import FARTHEST_LEFT, FARTHEST_UP, Matches, add_probe, start_matching
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.vector import scratch

_REPEATED = 0.125  # of the samples, in a drawing
_CONTRAST = 40.0  # in bits: what the gap between a drawing's extremes would cost as one sample's error
_LEAST_GAP = 128  # and that gap itself, in 10-bit samples
_CELLS = 3  # along each side, for probes


@inline
def _probe_extremes(matches: Matches, source: I16, stride: int, width: int, height: int) -> int:
    """Probes the darkest and the brightest sample of each of a grid of cells. Returns the widest gap."""
    gap = 0
    for row in range(_CELLS):
        for column in range(_CELLS):
            left, top = column * width // _CELLS, row * height // _CELLS
            darkest = brightest = top * stride + left
            for y in range(top, (row + 1) * height // _CELLS):
                for at in range(y * stride + left, y * stride + (column + 1) * width // _CELLS):
                    darkest = at if source[at] < source[darkest] else darkest
                    brightest = at if source[at] >= source[brightest] else brightest
            add_probe(matches, darkest)
            add_probe(matches, brightest)
            gap = max(gap, source[brightest] - source[darkest])
    return gap


@unit
def find_copies(matches: Matches, search: Search, block: Block) -> None:
    """Compares source with source. It leaves no matches for a block that looks like footage."""
    (source, stride), area = source_of(search, block, 0), scratch(Area, 1)
    start_matching(matches)
    least = 0.0 if search.effort.copies_footage else _REPEATED * block.width * block.height
    if repeated_samples(source, stride, block.width, block.height) < least:
        return
    gap = _probe_extremes(matches, source, stride, block.width, block.height)
    if search.leaf.weights[0] * gap * gap < _CONTRAST or gap < _LEAST_GAP << search.frame.depth - 10:
        return
    area.left, area.right = max(-FARTHEST_LEFT, -block.x), 63
    area.top, area.bottom = max(-FARTHEST_UP, highest_displacement(block)), 31
    scan_coded(matches, search.frame, block, source, area)
