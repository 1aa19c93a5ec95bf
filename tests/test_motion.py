"""Motion that blocks take from their surroundings, and the predictions that it gives."""

from itertools import product

import numpy as np
import pytest
from blocks import rms, scratch_block, shifted_texture, texture
from filter_frames import plane_of
from numpy.testing import assert_allclose

from segcodec.codec.encoder.search import wedges as wedge_search
from segcodec.codec.format.modes import MERGE_CANDIDATES, SUBBLOCK_CANDIDATES, WEDGES
from segcodec.codec.format.pictures import new_frame_state
from segcodec.codec.format.profile import Profile
from segcodec.codec.format.state import Block, Cursor, Mode, Motion
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool
from segcodec.codec.recon.block import PLANES_AREA, register_block
from segcodec.codec.recon.inter.bilateral import refine_block, refined_motion
from segcodec.codec.recon.inter.candidates import (
    merge_candidates,
    scale_vector,
    temporal_vector,
    vector_predictors,
)
from segcodec.codec.recon.inter.fits import fit_vectors
from segcodec.codec.recon.inter.motion import cell_motion
from segcodec.codec.recon.inter.prediction import predict_inter
from segcodec.codec.recon.inter.warps import Candidate, subblock_candidates
from segcodec.codec.recon.inter.wedges import blend_wedge
from segcodec.codec.video import VideoFormat
from segcodec.kernels.native.memory import columns
from segcodec.kernels.plane import STRIDE

SIDE = 128
ORDER = 4  # of the frame under test, which lies midway between frames 0 and 8
WARPS = [(160, 0, 0, 160), (0, -200, 200, 0), (-90, 150, 60, 30)]


def middle_frame(tools=0, velocity=(0, 0)):
    """Its references show the texture moving by `velocity` samples a frame. Its own is unmoved."""
    video = VideoFormat(SIDE, SIDE, "400")
    frame = new_frame_state(video, Profile(Tool(tools), Tables()), False)
    frame.picture.order, frame.reference_count, frame.picture.distances = ORDER, 1, [[ORDER], [-ORDER]]
    frame.collocated = new_frame_state(video, Profile(Tool(tools), Tables()), False).picture
    for side, distance in enumerate((ORDER, -ORDER)):
        samples = shifted_texture(SIDE, SIDE, *np.multiply(velocity, distance))
        frame.references[side][0].planes[0] = plane_of(samples.round())
    return frame


def past(vector):
    return Motion(vector=[np.round(vector), (0, 0)], reference=(0, -1))


def block_of(x, y, width, height, mode=Mode.VECTOR, **fields):
    return Block(x=x, y=y, width=width, height=height, mode=mode, **fields)


def with_blocks(frame, blocks):
    cursor = Cursor(frame=frame, next_block=1)
    for block in blocks:
        frame.blocks[cursor.next_block] = block
        register_block(cursor)
    return cursor


def prediction_error(frame, block, wanted):
    out = np.zeros(PLANES_AREA, np.int16)
    predict_inter(out, frame, block, 1)
    return rms(out.reshape(-1, STRIDE)[: block.height, : block.width] - wanted)


@pytest.mark.parametrize(("wanted", "given"), list(product((1, 3, -2, -16), (1, 3, -4, 32))))
def test_vectors_scale_with_distance(wanted, given):
    vector, out = np.array([100, -37], np.int16), np.zeros(2, np.int16)
    scale_vector(out, vector, wanted, given)
    assert_allclose(out, vector * wanted / given, 0, 0.75)


@pytest.mark.parametrize(("order", "side", "distance"), [(8, 0, 8), (8, 1, -8), (0, 0, 16), (0, 1, -8)])
def test_temporal_vectors_continue_steady_motion(order, side, distance):
    frame, velocity, out = middle_frame(), np.array([6, -10]), np.zeros(2, np.int16)
    assert not temporal_vector(out, frame, 40, 40, 0, 0)
    frame.collocated.order, frame.collocated.distances[side, 0] = order, distance
    cells = columns(frame.collocated.motion)
    cells["reference"][:, side], cells["vector"][:, side] = 0, -velocity * distance
    for own_side, own_distance in enumerate((ORDER, -ORDER)):
        assert temporal_vector(out, frame, 40, 40, own_side, 0)
        assert out.tolist() == (-velocity * own_distance).tolist()


def test_predictors_mirror_a_neighbour_that_uses_the_other_list():
    cursor, predictors = (
        with_blocks(middle_frame(), [block_of(0, 0, 16, 16, motion=past((20, -8)))]),
        np.zeros(4, np.int16),
    )
    for side, expected in enumerate(([20, -8], [-20, 8])):
        vector_predictors(predictors, cursor, block_of(16, 0, 16, 16), side, 0)
        assert predictors[:2].tolist() == expected


def test_the_template_puts_the_true_motion_first():
    frame, candidates = middle_frame(Tool.REORDER, (0.5, -0.25)), Motion(MERGE_CANDIDATES)
    frame.picture.planes[0] = plane_of(shifted_texture(SIDE, SIDE).round())
    wrong, right = (
        block_of(16, 32, 16, 16, motion=past((32, 0))),
        block_of(32, 16, 16, 16, motion=past((-32, 16))),
    )
    count = merge_candidates(candidates, with_blocks(frame, [wrong, right]), block_of(32, 32, 16, 16), 1)
    assert len({each.tobytes() for each in columns(candidates)[:count]}) == count > 2
    assert candidates.vector[0].tolist() == [-32, 16]


def model_vector(warp, x, y):
    """In 1/16 sample, of an affine model that is centred on the frame."""
    return np.tensordot(np.reshape(warp, (2, 2)) / 256, [x - SIDE / 2, y - SIDE / 2], 1).T + np.array(
        [21, -13]
    )


def warped_block(warp, x, y, width, height):
    motion = past(model_vector(warp, x + width / 2, y + height / 2))
    return block_of(x, y, width, height, Mode.AFFINE, motion=motion, warped=True, warp=[warp, [0] * 4])


@pytest.mark.parametrize("inherited", [False, True])
@pytest.mark.parametrize("size", [(16, 16), (32, 16), (16, 64)], ids=str)
@pytest.mark.parametrize("warp", WARPS, ids=str)
def test_affine_candidates_recover_the_model_around_them(warp, size, inherited):
    frame, candidates = middle_frame(Tool.AFFINE), Candidate(SUBBLOCK_CANDIDATES)
    corners = [(x, y) for x, y in product(range(16, SIDE, 8), repeat=2) if x < 32 or y < 32]
    cells = [block_of(x, y, 8, 8, motion=past(model_vector(warp, x + 4, y + 4))) for x, y in corners]
    with_blocks(frame, [warped_block(warp, 0, 32, 32, 64)] if inherited else cells)
    assert subblock_candidates(candidates, frame, block_of(32, 32, *size)) and candidates.warped
    assert_allclose(candidates.warp[0], warp, 0, 20)
    assert_allclose(
        candidates.motion.vector[0], model_vector(warp, 32 + size[0] / 2, 32 + size[1] / 2), 0, 1.5
    )


@pytest.mark.parametrize("warp", WARPS, ids=str)
def test_a_warped_block_follows_its_model_at_each_sample(warp):
    y, x = np.mgrid[48:80, 32:96]
    right, down = model_vector(warp, x + 0.5, y + 0.5).T / 16
    frame, block, wanted = middle_frame(), warped_block(warp, 32, 48, 64, 32), texture(x + right, y + down)
    warped, block.warped = prediction_error(frame, block, wanted), False
    assert warped < prediction_error(frame, block, wanted) / 10


def test_optical_flow_corrects_a_vector_that_is_a_little_off():
    tool, velocity = Tool.BDOF, (0.15, -0.1)
    block, wanted = block_of(32, 32, 32, 32, Mode.MERGE), shifted_texture(32, 32, 32, 32)
    refined, plain = (prediction_error(middle_frame(tools, velocity), block, wanted) for tools in (tool, 0))
    assert refined < plain / 2


@pytest.mark.parametrize("size", [(8, 8), (32, 16), (64, 64)], ids=str)
@pytest.mark.parametrize("velocity", [(0.3, 0), (-0.2, 0.25)], ids=str)
def test_bilateral_refinement_finds_motion_that_a_merged_pair_lacks(velocity, size):
    frame, block, motion = (
        middle_frame(Tool.BILATERAL, velocity),
        block_of(32, 32, *size, Mode.MERGE),
        Motion(),
    )
    wanted = shifted_texture(*size, 32, 32)
    plain = prediction_error(frame, block, wanted)
    refine_block(frame, block)
    assert block.refined and prediction_error(frame, block, wanted) < plain / 2
    refined_motion(motion, frame, block, 0, 0)
    assert_allclose(motion.vector, np.outer((-16 * ORDER, 16 * ORDER), velocity), 0, 6)


def test_it_leaves_alone_a_pair_that_agrees_and_vectors_that_were_coded():
    for velocity, mode in [((0, 0), Mode.MERGE), ((0.3, 0), Mode.VECTOR)]:
        block = block_of(32, 32, 32, 32, mode)
        refine_block(middle_frame(Tool.BILATERAL, velocity), block)
        assert not block.refined


@pytest.mark.parametrize("flow", [0, Tool.BDOF])
@pytest.mark.parametrize(
    ("x", "y", "velocity"), [(0, 32, (2, 0)), (96, 96, (0, -1.5)), (96, 0, (1, 1))], ids=str
)
def test_a_prediction_from_beyond_a_references_border_is_left_out(x, y, velocity, flow):
    motion = Motion(vector=np.outer((-16 * ORDER, 16 * ORDER), velocity))
    block, wanted = block_of(x, y, 32, 32, motion=motion), shifted_texture(32, 32, x, y)
    mended, plain = (
        prediction_error(middle_frame(tool | flow, velocity), block, wanted) for tool in (Tool.BORDERS, 0)
    )
    assert mended < plain / (2 if all(velocity) else 20)  # in a corner, some samples are in neither


def test_vectors_fit_best_with_their_true_signs():
    frame = middle_frame(Tool.REORDER, (0.25, -0.125))
    frame.picture.planes[0] = plane_of(shifted_texture(SIDE, SIDE).round())
    block = block_of(32, 32, 16, 16, motion=past((0, 0)), difference=[[4, 2, 0, 0, 0, 0], [0] * 6])
    fit_vectors(with_blocks(frame, []), block)
    fits = block.fits.vectors
    assert np.argmin(fits[0, 0]) == 2 and fits[0].all() and not fits[1].any()  # x is negated, and y is not


def wedge_shares(block, shift=0):
    shares = scratch_block(np.zeros((64, 64)))
    blend_wedge(shares, scratch_block(np.full((64, 64), 1024)), block, shift, shift)
    return shares[: block.height >> shift, : block.width >> shift] / 1024


def pooled(values, rows, across):
    return values.reshape(rows, len(values) // rows, across, -1).mean(axis=(1, 3))


@pytest.mark.parametrize("size", [(8, 8), (16, 16), (32, 8), (16, 64), (64, 64)], ids=str)
def test_the_search_the_blend_and_the_stored_motion_agree_on_each_wedge(size):
    motion, (width, height) = Motion(), size
    searched = wedge_search._SHARES.reshape(32, WEDGES, 2).swapaxes(0, 1).reshape(WEDGES, 8, 8) / 4
    for variant in range(WEDGES):
        block = block_of(0, 0, *size, Mode.WEDGE, variant=variant, motion=past((0, 0)), second=past((1, 1)))
        shares = wedge_shares(block)
        assert 0.05 < shares.mean() < 0.95
        assert abs(pooled(shares, 8, 8) - searched[variant]).mean() < 0.15
        assert ((pooled(shares, 8, 8) - 0.5) * (searched[variant] - 0.5)).min() >= 0
        assert_allclose(wedge_shares(block, 1), pooled(shares, height // 2, width // 2), 0, 0.08)
        for (row, column), share in np.ndenumerate(pooled(shares, height // 8, width // 8)):
            cell_motion(motion, block, 8 * column, 8 * row)
            assert abs(share - motion.vector[0, 0]) < 0.55
