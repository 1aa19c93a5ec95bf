"""Frame states with random blocks, for testing the loop filters without the block codec."""

from itertools import product

import numpy as np
from scipy.fft import dctn, idctn

from segcodec.codec.format.pictures import import_frame, new_frame_state, unit_grid
from segcodec.codec.format.profile import Profile
from segcodec.codec.format.state import CTU, Block, Mode
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.filters.chain import Step, advance_chain, new_chain, set_choices
from segcodec.kernels.native.memory import columns
from segcodec.kernels.plane import STRIDE, extend_borders, new_plane
from segcodec.kernels.window import HALO, WINDOW_AREA, WINDOW_CORNER, Place, load_window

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
    random, counts = np.random.default_rng(1), state.block_counts
    for y, x in product(range(0, state.height, 8), range(0, state.width, 8)):
        unit = y // CTU * unit_grid(state.width, state.height)[1] + x // CTU
        index, mode = 1 + unit * state.unit_blocks + int(counts[unit]), random.choice(modes)
        state.blocks[index] = Block(x=x, y=y, width=8, height=8, qp=qp, mode=mode)
        columns(state.blocks)["residual"]["count"][index] = mode < Mode.MERGE
        state.luma_cells[y // 4 : y // 4 + 2, x // 4 : x // 4 + 2] = index
        counts[unit] += 1
    step = 2 ** ((qp - 4) / 6 + state.depth - 8)
    for index in range(state.plane_count):
        coded = quantised(source.planes[index].origin, step, (1 << state.depth) - 1)
        state.picture.planes[index].origin[:] = coded
    return state


def planes_of(state):
    return [state.picture.planes[index].origin.copy() for index in range(state.plane_count)]


def apply_filters(state, filters, rows_at_once=99):
    chain, rows = new_chain(state, Tables()), unit_grid(state.width, state.height)[0]
    set_choices(chain, filters)
    for done in [*range(0, rows, rows_at_once), rows]:
        advance_chain(chain, done, Step.SEDA)


def window_on(samples, x=0, y=0):
    """The room of a window that holds one of a plane's units."""
    room, plane = np.zeros(WINDOW_AREA + STRIDE, np.int16), plane_of(samples)
    place = Place(x=x, y=y, width=min(plane.width - x, 64), height=min(plane.height - y, 64), pitch=64)
    load_window(room[WINDOW_CORNER:], plane, plane, place, HALO, False)
    return room
