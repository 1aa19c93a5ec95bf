"""The lines along which a wedge block changes from one motion to the other.

They are defined on the block scaled to a square, so that oblongs get angles that suit them.
"""

import numpy as np

from segcodec.codec.format.modes import WEDGE_ANGLES, WEDGES
from segcodec.codec.format.state import Block
from segcodec.kernels.interpolate import blend_ramp
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16, table
from segcodec.kernels.vector import log2

_angles = np.arange(WEDGES) % WEDGE_ANGLES * np.pi / WEDGE_ANGLES
_shifts = np.array([0, 1, -1, 2, -2])[np.arange(WEDGES) // WEDGE_ANGLES] / 3
_reach = np.abs(np.cos(_angles)) + np.abs(np.sin(_angles))
# With u and v from -1 to 1 across the block, the second motion holds where a * u + b * v > c.
WEDGE_LINES = table(
    np.round(64 * np.stack([np.cos(_angles), np.sin(_angles), _shifts * _reach**0.5], axis=1))
)
# By log2 of the shorter side: the width of the blend, in samples.
_SOFTNESS = table([0, 0, 0, 4, 6, 9, 14])


@inline
def wedge_side(block: Block, half_x: int, half_y: int) -> int:
    """Positive on the second motion's side, for a position in half samples from the block's corner."""
    line = WEDGE_LINES[block.variant]
    across, down = (half_x - block.width) * block.height, (half_y - block.height) * block.width
    return line[0] * across + line[1] * down - line[2] * block.width * block.height


@unit
def blend_wedge(first: I16, second: I16, block: Block, shift_x: int, shift_y: int) -> None:
    """Blends one plane of the second motion's prediction into the first's."""
    line = WEDGE_LINES[block.variant]
    step_x, step_y = 2 * line[0] * block.height, 2 * line[1] * block.width
    steepness = (
        max(abs(step_x), abs(step_y)) + 3 * min(abs(step_x), abs(step_y)) // 8
    )  # near enough their norm
    scale = steepness * _SOFTNESS[log2(min(block.width, block.height))]
    start = 8192 + (wedge_side(block, 1 << shift_x, 1 << shift_y) << 14) // scale
    step_x, step_y = (step_x << (14 + shift_x)) // scale, (step_y << (14 + shift_y)) // scale
    blend_ramp(first, second, block.width >> shift_x, block.height >> shift_y, start, step_x, step_y)
