"""Predicting a block's planes in the way that it names."""

import numpy as np

from segcodec.codec.format.intra import IntraKind, Role
from segcodec.codec.format.modes import ChromaMode, is_modelled
from segcodec.codec.format.state import Block, FrameState, plane_size
from segcodec.codec.recon.intra.copies import copy_displaced
from segcodec.codec.recon.intra.guesses import direction_along, luma_role, show_chroma, show_luma
from segcodec.codec.recon.intra.neighbours import (
    block_samples,
    gather_edges,
    luma_of,
    plane_direction,
    prepare_guide,
)
from segcodec.kernels.chroma_model import FEATURES, Guide, predict_from_guide
from segcodec.kernels.intra import PLANAR, Edges, predict_intra
from segcodec.kernels.learned import Scene, predict_scene
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import I16
from segcodec.kernels.orientation import block_orientation
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.vector import scratch

_COHERENT = 64  # from which a learned prediction counts as directional


@inline
def _apparent_direction(samples: I16, width: int, height: int) -> int:
    found = scratch(np.int64, 2)
    block_orientation(found, samples, width, height)
    return direction_along(found[0], width, height) if found[1] >= _COHERENT else PLANAR


@unit
def predict_luma(out: I16, frame: FrameState, block: Block, edges: Edges) -> None:
    """A learned prediction gives the block its apparent direction. A copy from out of bounds is planar."""
    choice = block.intra
    if choice.kind == IntraKind.LEARNED:
        scene = scratch(Scene, 1)
        show_luma(scene, frame, block, edges)
        predict_scene(out, scene, frame.intra_tables.networks[luma_role(block)])
        choice.direction = _apparent_direction(out, block.width, block.height)
    elif choice.kind == IntraKind.DIRECTION or not copy_displaced(out, frame, block, 0, choice.x, choice.y):
        predict_intra(out, edges, block.width, block.height, block.direction, True, frame.depth)


@unit
def predict_chroma(out: I16, frame: FrameState, block: Block, edges: Edges, guide: Guide) -> None:
    """Fills the second and third of three scratch blocks, from the guide or from both planes' edges."""
    mode, planes = block.chroma_mode, frame.picture.planes
    if block.intra.learned_chroma:
        scenes = scratch(Scene, 2)
        show_chroma(scenes, frame, block, edges, guide)
        for plane in range(1, 3):
            predict_scene(
                out + plane * BLOCK_AREA, scenes[plane - 1], frame.intra_tables.networks[Role.CHROMA]
            )
        return
    if is_modelled(mode):
        left = block.x > 0 and (mode != ChromaMode.MODEL_ABOVE or block.y == 0)
        top = block.y > 0 and (mode != ChromaMode.MODEL_LEFT or block.x == 0)
        u, v = block_samples(planes, frame, block, 1), block_samples(planes, frame, block, 2)
        features = 1 if mode == ChromaMode.LINEAR else FEATURES
        predict_from_guide(
            out + BLOCK_AREA, out + 2 * BLOCK_AREA, guide, u, v, planes[1].stride, left, top, features
        )
        return
    width, height = plane_size(frame, block, 1)
    direction, luma = plane_direction(frame, block, 1), luma_of(frame, block).intra
    copied = mode == ChromaMode.AS_LUMA and luma.kind == IntraKind.COPY
    for plane in range(1, 3):
        target = out + plane * BLOCK_AREA
        if not (copied and copy_displaced(target, frame, block, plane, luma.x, luma.y)):
            predict_intra(target, edges[plane - 1], width, height, direction, False, frame.depth)


@unit
def predict_intra_planes(out: I16, frame: FrameState, block: Block, chroma: bool) -> None:
    """Predicts luma, or both chroma planes, into three scratch blocks."""
    edges, guide = scratch(Edges, 2), scratch(Guide, 1)
    if not chroma:
        gather_edges(edges, frame, block, 0)
        predict_luma(out, frame, block, edges)
        return
    if is_modelled(block.chroma_mode):
        prepare_guide(guide, frame, block)
    if block.intra.learned_chroma or not is_modelled(block.chroma_mode):
        gather_edges(edges[0], frame, block, 1)
        gather_edges(edges[1], frame, block, 2)
    predict_chroma(out, frame, block, edges, guide)
