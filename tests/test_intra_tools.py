"""Learned prediction and block copy, in whole streams."""

from dataclasses import replace

import numpy as np
import pytest
from clips import assert_same_frames, luma_psnr, real_clip
from streams import decoded, encoded, size_of

from segcodec.codec import VideoFormat
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.format.intra import IntraKind
from segcodec.codec.format.state import CTU, Tree
from segcodec.codec.recon.intra.copies import may_copy
from segcodec.kernels.native.memory import columns


def page(format, seed=0):
    """Text of a dozen glyphs, each in its own colour."""
    random, top = np.random.default_rng(seed), (1 << format.depth) - 1
    glyphs = np.pad(random.random((12, 1, 8, 7)) < 0.45, ((0, 0), (0, 0), (1, 3), (1, 2)))
    glyphs = np.where(glyphs, random.integers(top, size=(12, 3, 1, 1)), top - 9)
    lines = random.integers(12, size=(format.height // 12 + 1, format.width // 10 + 1))
    planes = np.block([[glyphs[each] for each in line] for line in lines])[:, : format.height, : format.width]
    return tuple(
        np.ascontiguousarray(plane[:: format.height // height, :: format.width // width], format.dtype)
        for plane, (height, width) in zip(planes, format.plane_shapes, strict=False)
    )


def watched(frames, format, **settings):
    """What `encoded` gives, and each frame's state."""
    states = []
    return *encoded(
        frames, format, Observer(before_writing=lambda frame, *_: states.append(frame)), **settings
    ), states


def blocks_of(state):
    return columns(state.blocks)[np.union1d(state.luma_cells, state.chroma_cells)]


@pytest.mark.parametrize(("chroma", "depth"), [("420", 8), ("422", 10), ("444", 12), ("400", 8)])
def test_text_is_copied_and_decodes_on_any_number_of_threads(chroma, depth):
    format = VideoFormat(200, 264, chroma, depth)
    frames = [page(format), page(format, seed=1)]
    header, groups, recon, states = watched(frames, format, gop="low-delay", disable={"scenecut"})
    assert all((blocks_of(state)["intra"]["kind"] == IntraKind.COPY).any() for state in states)
    for threads in (1, 4):
        assert_same_frames(decoded(header, groups, threads), recon)


def test_copies_halve_the_size_of_text():
    format = VideoFormat(192, 128, "400")
    frames = [page(format)]
    (_, groups, recon), (_, plain, plain_recon) = (
        encoded(frames, format, qp=22, disable=off) for off in ((), {"copy"})
    )
    assert size_of(groups) < 0.5 * size_of(plain)
    assert luma_psnr(recon, frames, format) > luma_psnr(plain_recon, frames, format) - 0.5


def test_the_networks_predict_much_of_real_footage():
    format, frames = real_clip(1)
    header, groups, recon, (state,) = watched(frames, format, qp=30, preset="medium")
    blocks = blocks_of(state)
    luma, chroma = (blocks["intra"][blocks["tree"] == tree] for tree in (Tree.LUMA, Tree.CHROMA))
    assert (luma["kind"] == IntraKind.LEARNED).mean() > 0.3
    assert chroma["learned_chroma"].mean() > 0.3
    assert_same_frames(decoded(header, groups), recon)


def test_a_header_may_ask_for_networks_that_its_tables_lack():
    format, frames = real_clip(1, VideoFormat(64, 64))
    header, groups, _ = encoded(frames, format, preset="medium")
    assert len(decoded(replace(header, tables=1), groups)) == 1


def test_a_block_may_copy_only_earlier_blocks_of_two_rows_of_units():
    format, frames = real_clip(1)
    (state,), random, allowed = watched(frames, format)[-1], np.random.default_rng(0), 0
    for cells in (np.asarray(state.luma_cells), np.asarray(state.chroma_cells)):
        order = cells.repeat(4, axis=0).repeat(4, axis=1)
        for index in np.unique(cells).tolist():
            block = state.blocks[index]
            for x, y in np.concatenate(
                [random.integers(-reach, reach, (40, 2)) for reach in (12, 140)]
            ).tolist():
                if may_copy(state, block, x, y):
                    left, top, allowed = block.x + x, block.y + y, allowed + 1
                    assert 0 <= left <= min(format.width, (block.x // CTU + 2) * CTU) - block.width
                    assert max(block.y // CTU - 1, 0) * CTU <= top <= format.height - block.height
                    assert order[top : top + block.height, left : left + block.width].max() < index
    assert allowed > 1000
