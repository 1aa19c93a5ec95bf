"""The one walk over a frame's units and their trees, which passes each block through the syntax."""

import numpy as np

from segcodec.codec.format.modes import MERGE_CANDIDATES
from segcodec.codec.format.sight import Sight
from segcodec.codec.format.state import (
    CTU,
    Block,
    Cursor,
    Motion,
    is_skipped,
    plane_range,
    plane_size,
    unit_index,
)
from segcodec.codec.recon.block import (
    PLANES_AREA,
    derive_block,
    finish_plane,
    predict_plane,
    register_block,
)
from segcodec.codec.recon.inter.bilateral import refine_block
from segcodec.codec.recon.inter.fits import fit_vectors, list_merges
from segcodec.codec.recon.sight import look_at_plane, look_at_spectra
from segcodec.codec.syntax.block import code_coded_planes, code_prediction, code_qp, hint_qp
from segcodec.codec.syntax.coder import Coder, Role, bits_read
from segcodec.codec.syntax.hints import hint_frame, is_seeing
from segcodec.codec.syntax.inter import code_vector_signs, defers_signs
from segcodec.codec.syntax.partition import (
    PART_COUNTS,
    Node,
    Split,
    code_split,
    set_part,
    set_root,
    split_on_path,
    start_block,
    start_unit,
    tree_range,
)
from segcodec.codec.syntax.residual import finish_residual, start_residual
from segcodec.codec.syntax.sight import hint_pictures, hint_spectra
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.plane import BLOCK_AREA, STRIDE, copy_block
from segcodec.kernels.vector import local, scratch


@inline
def _code_mode(coder: Coder, cursor: Cursor, block: Block) -> bool:
    """All that predicting a block takes. Says whether it is skipped."""
    frame, reading, merges = cursor.frame, coder.role == Role.READ, scratch(Motion, MERGE_CANDIDATES)
    if reading and frame.sees and not frame.is_key:
        list_merges(merges, cursor, block)
    skipped = code_prediction(coder, frame, block, is_skipped(block))
    if defers_signs(frame, block):
        if reading:
            fit_vectors(cursor, block)
        code_vector_signs(coder, block)
    if reading:
        derive_block(cursor, block, merges)
    return skipped


@inline
def _code_plane(coder: Coder, cursor: Cursor, block: Block, plane: int, sight: Sight) -> None:
    """Reading puts the levels at `cursor.next_levels`."""
    frame, residual, reading = cursor.frame, block.residual[plane], coder.role == Role.READ
    if reading:
        residual.levels = cursor.next_levels
    start_residual(coder, frame, block, plane)
    if is_seeing(coder, frame):
        look_at_spectra(sight, frame, block, plane)
        hint_spectra(coder, sight)
    finish_residual(coder, frame, block, plane, sight)
    if reading:
        cursor.next_levels += residual.count


@unit
def _code_block(coder: Coder, cursor: Cursor, block: Block) -> None:
    """Follows the `code_split` that made it a leaf. If the syntax needs samples, reading also decodes it."""
    frame, skipped = cursor.frame, _code_mode(coder, cursor, block)
    sight, predictions, decoded = (
        scratch(Sight, 1),
        scratch(np.int16, PLANES_AREA),
        scratch(np.int16, BLOCK_AREA),
    )
    seeing, decoding = (
        is_seeing(coder, frame) and not skipped,
        coder.role == Role.READ and frame.reads_samples,
    )
    (first, end), hints = plane_range(frame, block.tree), coder.model.hint_count
    if decoding:
        refine_block(frame, block)
    for plane in range(first, end):
        prediction = predictions + plane * BLOCK_AREA
        if decoding or seeing:
            predict_plane(predictions, frame, block, plane)
        if seeing and (plane == first or block.residual[plane].count):
            look_at_plane(sight, frame, block, plane, predictions)
            hint_pictures(coder, frame, sight)
        if plane == first:
            if not skipped:
                code_coded_planes(coder, frame, block)
            code_qp(coder, cursor, block)
        if block.residual[plane].count:
            hint_qp(coder, block)
            _code_plane(coder, cursor, block, plane, sight)
        if decoding and seeing and block.residual[plane].count:  # later planes look at this one's prediction
            width, height = plane_size(frame, block, plane)
            copy_block(decoded, STRIDE, prediction, STRIDE, width, height)
            prediction = decoded
        if decoding:
            finish_plane(frame, block, plane, prediction)
        coder.model.hint_count = hints


@unit
def _code_node(coder: Coder, cursor: Cursor, node: Node) -> None:
    frame, part, reading = cursor.frame, local(Node), coder.role == Role.READ
    block = frame.blocks[cursor.next_block]
    split = code_split(coder, frame, node, Split.NONE if reading else split_on_path(block.path, node.level))
    for number in range(PART_COUNTS[split]):
        if set_part(part, frame, node, split, number):
            _code_node(coder, cursor, part)
    if split != Split.NONE:
        return
    if reading:
        start_block(block, node)
    _code_block(coder, cursor, block)
    if reading:
        block.bits, coder.bits = bits_read(coder) - int(coder.bits), bits_read(coder)
        register_block(cursor)
    else:
        cursor.next_block += 1


@unit
def code_unit(coder: Coder, cursor: Cursor, x: int, y: int) -> None:
    """Reads the blocks of a unit that has been started, or writes those that the search chose."""
    frame, root, first_block = cursor.frame, local(Node), cursor.next_block
    first_tree, end_tree = tree_range(frame)
    for tree in range(first_tree, end_tree):
        set_root(root, tree, x, y)
        _code_node(coder, cursor, root)
    frame.block_counts[unit_index(frame, x, y)] = cursor.next_block - first_block


@unit
def code_units(coder: Coder, cursors: Cursor, top: int, bottom: int, left: int, right: int) -> None:
    """A rectangle of units, all of one codeword. It leaves the frame's hints."""
    coder.bits = bits_read(coder)
    hint_frame(coder, cursors.frame)
    for row in range(top, bottom):
        for column in range(left, right):
            start_unit(cursors[row], column * CTU, row * CTU)
            code_unit(coder, cursors[row], column * CTU, row * CTU)
    hint_frame(coder, cursors.frame)
