"""Frame states with random blocks, for testing the loop filters without the block codec."""

import numpy as np
from scipy.fft import dctn, idctn

from segcodec.codec.format.pictures import import_frame, new_frame_state
from segcodec.codec.format.profile import Profile
from segcodec.codec.format.state import Mode
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.kernels.native.memory import columns
from segcodec.kernels.plane import extend_borders, new_plane

FILTER_TOOLS = Tool.CDEF | Tool.ALF


def plane_of(samples):
    plane = new_plane(samples.shape[1], samples.shape[0])
    plane.origin[:] = samples
    extend_borders(plane)
    return plane


def samples_of(kind, shape, depth, seed=0):
    """Noise on a ramp, or only the lowest and the highest value."""
    random, top = np.random.default_rng(seed), (1 << depth) - 1
    if kind == "extreme":
        return random.integers(2, size=shape) * top
    y, x = np.indices(shape)
    waves = top / 2 * (1 + np.sin(x * y / 90 + x / 7))
    return np.clip(waves + random.normal(0, top / 100, shape), 0, top).astype(int)


def quantised(samples, step, top):
    """With the ringing and blocking of a coarse 4x4 or 8x8 DCT."""
    height, width = samples.shape
    side = 4 if (height | width) & 4 else 8
    tiles = samples.reshape(height // side, side, width // side, side)
    levels = np.round(dctn(tiles, axes=(1, 3), norm="ortho") / step)
    return idctn(levels * step, axes=(1, 3), norm="ortho").reshape(height, width).round().clip(0, top)


def coded_frame(frame, video, qp=34, modes=(Mode.INTRA,), tools=FILTER_TOOLS):
    """The state after deblocking, with 8x8 blocks of these modes. Merged ones are skipped."""
    state, source = new_frame_state(video, Profile(tools, Tables()), False), import_frame(frame, video)
    rows, across = state.height // 8, state.width // 8
    blocks = columns(state.blocks)[1 : 1 + rows * across]
    blocks.view(np.uint8)[:] = 0
    blocks["y"], blocks["x"] = np.indices((rows, across)).reshape(2, -1) * 8
    blocks["width"] = blocks["height"] = 8
    blocks["qp"], blocks["mode"] = qp, np.random.default_rng(1).choice(modes, len(blocks))
    blocks["residual"]["count"] = (blocks["mode"] < Mode.MERGE)[:, None]
    state.luma_cells[:] = 1 + np.arange(len(blocks)).reshape(rows, across).repeat(2, 0).repeat(2, 1)
    step = 2 ** ((qp - 4) / 6 + state.depth - 8)
    for index in range(state.plane_count):
        coded = quantised(source.planes[index].origin, step, (1 << state.depth) - 1)
        state.picture.planes[index].origin[:] = coded
    return state


def planes_of(state):
    return [state.picture.planes[index].origin.copy() for index in range(state.plane_count)]
