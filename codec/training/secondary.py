"""Training the secondary transforms: orthonormal kernels under which real residuals are sparse."""

from dataclasses import replace

import numpy as np

from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.encoder.search.residual import KNEES
from segcodec.codec.format.state import (
    BLOCKS_PER_CTU,
    SECONDARY_KERNELS,
    SECONDARY_SETS,
    SECONDARY_SPAN,
    Block,
    Cursor,
    FrameState,
    Mode,
    Picture,
    Transform,
    Tree,
    first_block,
)
from segcodec.codec.recon.block import mark_cells, register_block
from segcodec.codec.recon.inter.prediction import predict_inter
from segcodec.codec.recon.intra import block_samples, predict_intra_planes
from segcodec.codec.recon.residual import half_step, secondary_set, secondary_span
from segcodec.codec.recon.spectra import gather_secondary_input
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.training.corpus import Corpus
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, Record, columns, embed
from segcodec.kernels.plane import BLOCK_AREA
from segcodec.kernels.transform import COEFFICIENT_AREA, MATRIX_BITS, Basis, forward_transform, subtract
from segcodec.kernels.vector import convert, load, local, scratch, store

EXCERPTS = 3  # of each clip
FRAMES = 9
ROUNDS = 16
MOST_SAMPLES = 40_000  # for one set
BITS_PER_ERROR = 2.0  # about what an error of one half step is worth


class Sample(Record):
    set: int
    span: int
    values: F32 = embed(SECONDARY_SPAN)  # in half steps


@inline
def _take_sample(sample: Sample, frame: FrameState, source: Picture, block: Block) -> None:
    residual, raster = scratch(np.int16, BLOCK_AREA), scratch(np.int16, COEFFICIENT_AREA)
    if block.mode == Mode.INTRA:
        predict_intra_planes(residual, frame, block, False)
    else:
        predict_inter(residual, frame, block, 1)
    wanted, lowest = block_samples(source.planes, frame, block, 0), scratch(np.int16, SECONDARY_SPAN)
    subtract(residual, wanted, source.planes.stride, residual, block.width, block.height)
    forward_transform(raster, residual, block.width, block.height, Basis.DCT2, Basis.DCT2, frame.depth)
    choice, (step, shift) = secondary_set(frame, block, 0), half_step(frame, block, 0)
    gather_secondary_input(lowest, raster, block.width, block.height, choice & 1)
    sample.set, sample.span = choice >> 1, secondary_span(block.width, block.height)
    store(sample.values, convert(load(lowest, SECONDARY_SPAN), np.float32) * ((1 << shift) / step))


@unit
def _sample_frame(samples: Sample, frame: FrameState, source: Picture, units: int) -> int:
    """Replays the frame's blocks, so that each sees only the neighbours that it had. Returns the count."""
    cursor, count = local(Cursor), 0
    cursor.frame = frame
    mark_cells(frame, Tree.LUMA, 0, 0, frame.width, frame.height, 0)
    for index in range(units):
        cursor.next_block = first_block(frame, index)
        for _ in range(frame.block_counts[index]):
            block = frame.blocks[cursor.next_block]
            if block.residual.count and block.residual.transform != Transform.SKIP:
                _take_sample(samples[count], frame, source, block)
                count += 1
            register_block(cursor)
    return count


def _rough_costs(coefficients: np.ndarray) -> np.ndarray:
    knees = KNEES[: coefficients.shape[1]] / BITS_PER_ERROR
    return np.log1p(coefficients**2 / knees) @ knees


def _fit_kernels(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Alternates between giving each sample to its best kernel, or the DCT, and refitting the kernels."""
    size, knees = values.shape[1], KNEES[: values.shape[1]] / BITS_PER_ERROR
    values = np.concatenate(
        [values, np.diag(np.linspace(6, 3, size, dtype=np.float32))]
    )  # for sets with few samples
    shapes = values / np.sqrt((values**2).sum(axis=1, keepdims=True) + 1)
    owners, plain = random.integers(SECONDARY_KERNELS, size=len(values)), _rough_costs(values)
    kernels = [np.eye(size, dtype=np.float32)] * SECONDARY_KERNELS
    for turn in range(ROUNDS):
        for k in range(SECONDARY_KERNELS):
            own = values[owners == k]
            if turn < ROUNDS // 2:  # principal components first, as they need no starting point
                kernels[k] = np.linalg.eigh(shapes[owners == k].T @ shapes[owners == k])[1].T[::-1]
                continue
            for _ in range(3):
                sparse = own @ kernels[k].T
                sparse *= sparse**2 / (sparse**2 + knees)
                left, _, right = np.linalg.svd(sparse.T @ own + 1e-3 * kernels[k])
                kernels[k] = left @ right
        owners = np.argmin([*(_rough_costs(values @ kernel.T) for kernel in kernels), plain], axis=0)
    popular = np.argsort(-np.bincount(owners, minlength=SECONDARY_KERNELS)[:SECONDARY_KERNELS], kind="stable")
    return np.round(np.array(kernels)[popular] * (1 << MATRIX_BITS)).astype(np.int16)


def collect_samples(corpus: Corpus) -> np.ndarray:
    found = []

    def observe(frame: FrameState, guidance: Guidance, _: Coder) -> None:
        units = len(np.asarray(frame.block_counts))
        samples = Sample(units * BLOCKS_PER_CTU)
        found.append(columns(samples)[: _sample_frame(samples, frame, guidance.source, units)].copy())

    observer = Observer(before_writing=observe)
    for number, excerpt in enumerate(corpus.excerpts(FRAMES, EXCERPTS)):
        if number % 8 == 0:
            excerpt.encode(observer=observer)
        replace(excerpt, frames=excerpt.frames[::4], qp=excerpt.qp - 3).encode("intra", observer)
    return np.concatenate(found)


def fit_secondary(samples: np.ndarray) -> dict[str, np.ndarray]:
    """A band of directions also learns from the bands beside it, or it would fit its few samples' noise."""
    tables, random = {}, np.random.default_rng(0)
    directional = (samples["set"] >= 2) & (samples["set"] < SECONDARY_SETS - 1)
    for name, span in (("small", 16), ("large", SECONDARY_SPAN)):
        kernels = []
        for number in range(SECONDARY_SETS):
            gap = np.abs(samples["set"] - number)
            wanted = directional & (gap <= 1) if 2 <= number < SECONDARY_SETS - 1 else gap == 0
            values = samples["values"][wanted & (samples["span"] == span), :span]
            kernels.append(_fit_kernels(random.permutation(values)[:MOST_SAMPLES], random))
        tables[name] = np.array(kernels)
    return tables


def train(corpus: Corpus) -> dict[str, np.ndarray]:
    return fit_secondary(collect_samples(corpus))
