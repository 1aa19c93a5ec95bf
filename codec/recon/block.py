"""Putting a finished block into the frame."""

import numpy as np

from segcodec.codec.format.state import (
    Block,
    Cursor,
    FrameState,
    Mode,
    Motion,
    Tree,
    first_block,
    motion_cell,
    plane_range,
    plane_size,
    shape_of,
    units_across,
)
from segcodec.codec.recon.inter.bilateral import refine_block, refined_motion
from segcodec.codec.recon.inter.candidates import remember_motion
from segcodec.codec.recon.inter.correction import apply_correction
from segcodec.codec.recon.inter.motion import cell_motion, derive_motion, varies_by_cell
from segcodec.codec.recon.inter.overlap import Overlap, apply_overlap
from segcodec.codec.recon.inter.prediction import predict_inter
from segcodec.codec.recon.intra import block_samples, predict_intra_planes, survey_edges
from segcodec.codec.recon.residual import add_residual
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block
from segcodec.kernels.vector import scratch, splat, store

PLANES_AREA = 3 * BLOCK_AREA


@unit
def mark_cells(frame: FrameState, tree: int, x: int, y: int, width: int, height: int, index: int) -> None:
    """Points an area's cells, as far as they lie in the frame, to a block."""
    stride, count = frame.width >> 2, (min(x + width, frame.width) - x) >> 2
    cells = (frame.chroma_cells if tree == Tree.CHROMA else frame.luma_cells) + (x >> 2)
    for row in range(y >> 2, min(y + height, frame.height) >> 2):
        for column in range(0, count - 1, 2):
            store(cells + row * stride + column, splat(np.int32, 2, index))
        cells[row * stride + count - 1] = index


@unit
def register_block(cursor: Cursor) -> None:
    """Makes the cursor's next block visible to those that follow, and moves on."""
    frame = cursor.frame
    block = frame.blocks[cursor.next_block]
    mark_cells(frame, block.tree, block.x, block.y, block.width, block.height, cursor.next_block)
    cursor.next_block += 1
    for y in range(block.y >> 3, block.y + block.height + 7 >> 3 if block.tree != Tree.CHROMA else 0):
        for x in range(block.x >> 3, block.x + block.width + 7 >> 3):
            frame.picture.shapes[y * (frame.width >> 3) + x] = shape_of(block)
    if frame.is_key:
        return
    varying = varies_by_cell(block)
    for y in range(0, block.height, 8):
        cells = motion_cell(frame, frame.picture, block.x, block.y + y)
        for column in range(block.width >> 3):
            if varying:
                cell_motion(cells[column], block, 8 * column, y)
            elif block.refined and frame.reads_samples:
                refined_motion(cells[column], frame, block, 8 * column, y)
            else:
                cells[column] = block.motion
    if block.mode != Mode.INTRA and not varying:
        remember_motion(cursor, block.motion)


@inline
def place_plane(frame: FrameState, block: Block, plane: int, samples: I16) -> None:
    """Copies a scratch block into the picture."""
    width, height = plane_size(frame, block, plane)
    planes = frame.picture.planes
    copy_block(
        block_samples(planes, frame, block, plane), planes[plane].stride, samples, STRIDE, width, height
    )


@unit
def finish_plane(frame: FrameState, block: Block, plane: int, prediction: I16) -> None:
    """Adds the residual to a plane's prediction, in place, and puts the result in the picture."""
    add_residual(prediction, frame, block, plane)
    place_plane(frame, block, plane, prediction)


@inline
def derive_block(cursor: Cursor, block: Block, merges: Motion) -> None:
    """Completes a block that has just been read. It needs samples only if merge lists are reordered."""
    if block.mode == Mode.INTRA:
        survey_edges(cursor.frame, block)
    else:
        derive_motion(cursor, block, merges)


@unit
def predict_plane(predictions: I16, frame: FrameState, block: Block, plane: int) -> None:
    """Called for each plane in turn, with those before it in the picture. A call may predict the next too."""
    if block.mode == Mode.INTRA and plane < 2:
        predict_intra_planes(predictions, frame, block, plane == 1)
    elif block.mode != Mode.INTRA and plane == 0:
        overlap = scratch(Overlap, 1)
        overlap.ready = 0
        predict_inter(predictions, frame, block, frame.plane_count)
        apply_correction(predictions, frame, block, frame.plane_count)
        apply_overlap(predictions, overlap, frame, block, frame.plane_count)


@unit
def reconstruct_block(frame: FrameState, block: Block) -> None:
    """Decodes a complete block into the picture."""
    predictions, (first, end) = scratch(np.int16, PLANES_AREA), plane_range(frame, block.tree)
    refine_block(frame, block)
    for plane in range(first, end):
        predict_plane(predictions, frame, block, plane)
        finish_plane(frame, block, plane, predictions + plane * BLOCK_AREA)


@unit
def reconstruct_rows(frame: FrameState, first: int, end: int) -> None:
    """Rows of units whose blocks have been read ahead."""
    for index in range(first * units_across(frame), end * units_across(frame)):
        for number in range(frame.block_counts[index]):
            reconstruct_block(frame, frame.blocks[first_block(frame, index) + number])
