"""A frame's graph, and the convolutions over it.

The nodes are the squares of 16, 32 and 64 samples, and in an inter frame two more for each square of 16: the
places that its motion points to. Edges join neighbours, parents and children, and a square and those places.
"""

import enum
from functools import cache

import numpy as np

from segcodec.codec.encoder.advice.texture import BAND_ITEMS, Measure, as_features, band_mean, measure_bands
from segcodec.codec.encoder.search.guidance import LEVELS, Graph, Guidance, cell_weights
from segcodec.codec.format.state import FrameState, Mode, Tree, block_covering, has_residual
from segcodec.codec.recon.inter.compensate import Area, set_area
from segcodec.codec.weights import load_weights
from segcodec.kernels.dense import MAX_DEGREE, WIDTH, Dense, convolve_graph, new_dense
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, I8, I16, table
from segcodec.kernels.vector import clip, load, local, scratch, splat, store

# By CDEF direction: how it leans to the axes, and to the diagonals.
_LEANINGS = table(
    np.round(4 * np.array([np.sin(np.arange(8) * np.pi / 4), np.cos(np.arange(8) * np.pi / 4)])).T
)


class Feature(enum.IntEnum):
    """Of a node. A square has those up to WORST_RESIDUAL, and a place in another frame has the rest."""

    MEASURES = 0  # one for each `Measure`
    DIRECTEDNESS = 4
    AXIAL_LEANING = 5
    DIAGONAL_LEANING = 6
    MOTION = 7
    MOTION_CHANGE = 8
    SIDE = 9
    WEIGHT = 10
    LAYER = 11
    WORST_RESIDUAL = 12  # of the four outer bands
    BLOCKS_ACROSS = 13
    BLOCKS_DOWN = 14
    BUSYNESS = 15


@inline
def squares_across(length: int, level: int) -> int:
    return length + (16 << level) - 1 >> 4 + level


@inline
def node_at(graph: Graph, frame: FrameState, level: int, x: int, y: int) -> int:
    return graph.starts[level] + (y >> 4 + level) * squares_across(frame.width, level) + (x >> 4 + level)


@inline
def _join(graph: Graph, a: int, b: int) -> None:
    graph.edges[a * MAX_DEGREE + graph.degrees[a]], graph.edges[b * MAX_DEGREE + graph.degrees[b]] = b, a
    graph.degrees[a] += 1
    graph.degrees[b] += a != b


@inline
def _describe_directions(out: F32, guidance: Guidance, frame: FrameState, area: Area, weight: float) -> None:
    strength = axial = diagonal = 0
    for y in range(area.y >> 3, area.y + area.height >> 3):
        for cell in range(
            y * (frame.width >> 3) + (area.x >> 3), y * (frame.width >> 3) + (area.x + area.width >> 3)
        ):
            variance, leanings = guidance.variances[cell], _LEANINGS[guidance.angles[cell]]
            strength, axial, diagonal = (
                strength + variance,
                axial + variance * leanings[0],
                diagonal + variance * leanings[1],
            )
    out[Feature.DIRECTEDNESS] = weight * strength * 64 / (area.width * area.height)
    out[Feature.AXIAL_LEANING] = 1.25 + axial / (4 * strength + 1)
    out[Feature.DIAGONAL_LEANING] = 0.25 + abs(diagonal) / (4 * strength + 1)


@inline
def _describe_motion(out: F32, guidance: Guidance, frame: FrameState, area: Area) -> None:
    """Its size, and how much it differs from cell to cell."""
    across, size, change, count = squares_across(frame.width, 0), 0, 0, 0
    for y in range(area.y >> 4, squares_across(area.y + area.height, 0)):
        for x in range(area.x >> 4, squares_across(area.x + area.width, 0)):
            own = guidance.vectors + 2 * (y * across + x)
            left, above = own - 2 * (x > 0), own - 2 * across * (y > 0)
            for axis in range(2):
                size += abs(own[axis])
                change += abs(own[axis] - left[axis]) + abs(own[axis] - above[axis])
            count += 1
    out[Feature.MOTION], out[Feature.MOTION_CHANGE] = 1 + size / count / 16, 1 + change / count / 4


@unit
def _describe_square(features: I16, guidance: Guidance, frame: FrameState, x: int, y: int, side: int) -> None:
    area = set_area(local(Area), x, y, min(side, frame.width - x), min(side, frame.height - y))
    weight = cell_weights(guidance, frame, 0, x + (area.width >> 1), y + (area.height >> 1))[0]
    bands, out = scratch(np.float32, BAND_ITEMS), scratch(np.float32, WIDTH)
    measure_bands(bands, guidance.cells, frame.width >> 2, area, weight)
    store(out, splat(np.float32, WIDTH, 1))
    for measure in range(4):
        out[Feature.MEASURES + measure] = band_mean(bands, measure)
    _describe_directions(out, guidance, frame, area, weight)
    _describe_motion(out, guidance, frame, area)
    out[Feature.SIDE], out[Feature.WEIGHT] = side / 32, weight * (256 << 2 * frame.depth - 20)
    out[Feature.LAYER] = 0.3 if frame.is_key else 1 + frame.layer
    residuals = bands + Measure.RESIDUAL  # four items apart: four bands one way, and then four the other
    out[Feature.WORST_RESIDUAL] = max(residuals[0], residuals[4 * 3], residuals[4 * 4], residuals[4 * 7])
    store(features, as_features(load(out, WIDTH)))


@inline
def _describe_place(features: I16, guidance: Guidance, frame: FrameState, side: int, square: int) -> None:
    """How the blocks there were coded."""
    across, rows, columns = squares_across(frame.width, 0), frame.height >> 3, frame.width >> 3
    vector, out = (
        guidance.vectors + 2 * (side * guidance.graph.starts[1] + square),
        scratch(np.float32, WIDTH),
    )
    x, y = 2 * (square % across) + (vector[0] + 64 >> 7), 2 * (square // across) + (vector[1] + 64 >> 7)
    store(out, splat(np.float32, WIDTH, 1))
    for corner in range(4):
        cell = (side * rows + clip(y + (corner >> 1), 0, rows - 1)) * columns + clip(
            x + (corner & 1), 0, columns - 1
        )
        shape = guidance.earlier + 4 * cell
        out[Feature.BLOCKS_ACROSS] += 16 / shape[0]
        out[Feature.BLOCKS_DOWN] += 16 / shape[1]
        out[Feature.BUSYNESS] += shape[2]
    store(features, as_features(load(out, WIDTH)))


@unit
def _build(guidance: Guidance, frame: FrameState) -> None:
    graph = guidance.graph
    for node in range(graph.count):
        _join(graph, node, node)
    for level in range(LEVELS):
        side = 16 << level
        for y in range(0, frame.height, side):
            for x in range(0, frame.width, side):
                node = node_at(graph, frame, level, x, y)
                _describe_square(graph.features + node * WIDTH, guidance, frame, x, y, side)
                if x:
                    _join(graph, node, node - 1)
                if y:
                    _join(graph, node, node_at(graph, frame, level, x, y - side))
                if level + 1 < LEVELS:
                    _join(graph, node, node_at(graph, frame, level + 1, x, y))
    for place in range(graph.count - graph.starts[LEVELS]):
        node, square = graph.starts[LEVELS] + place, place % graph.starts[1]
        _describe_place(graph.features + node * WIDTH, guidance, frame, place // graph.starts[1], square)
        _join(graph, node, square)


@unit
def _note_shapes(shapes: I8, frame: FrameState) -> None:
    for y in range(0, frame.height, 8):
        for x in range(0, frame.width, 8):
            block = block_covering(frame, Tree.LUMA, x, y)
            shapes[0], shapes[1] = block.width, block.height
            shapes[2] = int(has_residual(block)) + int(block.mode < Mode.MERGE)
            shapes += 4


def block_shapes(frame: FrameState) -> np.ndarray:
    """For each 8x8 cell of a coded frame: its block's width, its height, and how much was coded for it."""
    shapes = np.zeros((frame.height // 8, frame.width // 8, 4), np.int8)
    _note_shapes(shapes, frame)
    return shapes


@cache
def trained_layer(name: str) -> Dense:
    weights = load_weights("partition")
    return new_dense(weights[f"{name}.weights"], weights[f"{name}.bias"])


def embed_graph(guidance: Guidance, frame: FrameState) -> None:
    """Builds the guidance's graph from its other fields, and runs both convolutions."""
    graph = guidance.graph
    counts = [-(-frame.width // side) * -(-frame.height // side) for side in (16, 32, 64)]
    graph.starts, graph.count = np.cumsum([0, *counts]), sum(counts) + 2 * counts[0] * (not frame.is_key)
    graph.features, hidden, graph.embeddings = np.empty((3, graph.count, WIDTH), np.int16)
    graph.edges, graph.degrees = (
        np.zeros((graph.count, MAX_DEGREE), np.int32),
        np.zeros(graph.count, np.int32),
    )
    _build(guidance, frame)
    convolve_graph(hidden, graph.features, graph.edges, graph.degrees, graph.count, trained_layer("first"))
    convolve_graph(graph.embeddings, hidden, graph.edges, graph.degrees, sum(counts), trained_layer("second"))
