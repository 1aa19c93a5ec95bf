"""What the intra networks learn from: scenes at the corners of real blocks, and the source there."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.guidance import Guidance, cell_weights
from segcodec.codec.encoder.writing import counted_bits
from segcodec.codec.format.intra import SIDES, IntraKind, Role
from segcodec.codec.format.state import CTU, Block, FrameState, Tree, first_block
from segcodec.codec.recon.intra.guesses import NETWORK_SIDES, luma_role, show_chroma, show_luma
from segcodec.codec.recon.intra.neighbours import block_samples, gather_edges, prepare_guide
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.training.corpus import Corpus, Excerpt
from segcodec.codec.video import VideoFormat
from segcodec.kernels.chroma_model import Guide
from segcodec.kernels.intra import Edges
from segcodec.kernels.learned import GUESSES, MAX_INPUTS, Scene, cell_means, cell_shift, input_count
from segcodec.kernels.native.functions import inline, unit
from segcodec.kernels.native.memory import F32, I16, U8, Record, columns, embed
from segcodec.kernels.plane import BLOCK_AREA, STRIDE
from segcodec.kernels.vector import clip, copy_items, scratch, sqrt, store

CROP = (448, 448)
FINER = 2  # QPs, as key frames are coded below the user's
VARIANTS = 3  # of each block: itself, and then other shapes at its corner
CHEAP = 0.3  # bits a sample. A dearer picture gives fewer of its variants, as BD-rate is relative
LOST_SHARE = 0.35  # of those, for a block that the installed networks did not win
_SHAPES = 9
_PICTURES = GUESSES + 1  # the source, and each guess
_CELLS = 16 * 16


class Sample(Record):
    role: int
    rows: int
    columns: int
    scales: F32 = embed(2)  # to errors whose squares are bits: from `cells`, and from a network's
    details: F32 = embed(_PICTURES, _PICTURES)  # sums of products, in bits, of what the cells miss
    inputs: I16 = embed(MAX_INPUTS)
    cells: I16 = embed(_PICTURES, _CELLS)  # less the scene's mean


@dataclass
class Group:
    """Samples of one role whose blocks fill the same cells."""

    shape: tuple[int, int]
    scales: np.ndarray
    details: np.ndarray
    inputs: np.ndarray
    cells: np.ndarray


@inline
def _picture(scene: Scene, source: I16, stride: int, number: int) -> tuple[I16, int]:
    return (scene.guesses + (number - 1) * BLOCK_AREA, STRIDE) if number else (source, stride)


@unit
def _take_sample(
    sample: Sample, scene: Scene, frame: FrameState, guidance: Guidance, block: Block, plane: int
) -> None:
    sample.role = Role.CHROMA if plane else luma_role(block)
    side, planes = NETWORK_SIDES[sample.role], guidance.source.planes
    shift_x, shift_y = cell_shift(scene.width, side), cell_shift(scene.height, side)
    sample.rows, sample.columns = scene.height >> shift_y, scene.width >> shift_x
    weight = cell_weights(guidance, frame, plane, block.x, block.y)[0]
    sample.scales[0] = sqrt(weight * (1 << shift_x + shift_y))
    sample.scales[1] = sample.scales[0] * scene.spread
    copy_items(sample.inputs, scene.inputs, MAX_INPUTS)
    source, missed = block_samples(planes, frame, block, plane), scratch(np.int64, _PICTURES)
    for number in range(_PICTURES):
        samples, stride = _picture(scene, source, planes[plane].stride, number)
        for y in range(sample.rows):
            for x in range(0, sample.columns, 8):
                cells = cell_means(
                    samples + (y << shift_y) * stride + (x << shift_x), stride, shift_x, shift_y
                )
                store(sample.cells[number] + y * 16 + x, cells - scene.mean)
    for y in range(scene.height if shift_x or shift_y else 0):
        for x in range(scene.width):
            for number in range(_PICTURES):
                samples, stride = _picture(scene, source, planes[plane].stride, number)
                cell = sample.cells[number][(y >> shift_y) * 16 + (x >> shift_x)]
                missed[number] = samples[y * stride + x] - scene.mean - cell
                for other in range(number + 1):
                    sample.details[number][other] += weight * missed[number] * missed[other]
                    sample.details[other][number] = sample.details[number][other]


@inline
def _reshape(block: Block, frame: FrameState, luck: int) -> bool:
    """Halves or doubles either side or both. Returns whether it still lies in its unit and in the frame."""
    smallest = 4 if block.tree == Tree.LUMA else 8
    width = clip(block.width << luck % 3 >> 1, smallest, CTU)
    height = clip(block.height << luck // 3 % 3 >> 1, smallest, CTU)
    block.above_run = clip(block.width + block.above_run - width, 0, width)
    block.left_run = clip(block.height + block.left_run - height, 0, height)
    is_new, block.width, block.height = width != block.width or height != block.height, width, height
    fits = block.x + width <= frame.width and block.y + height <= frame.height
    return is_new and fits and max(block.x % CTU + width, block.y % CTU + height) <= CTU


@unit
def _sample_unit(samples: Sample, frame: FrameState, guidance: Guidance, index: int, luck: U8) -> int:
    """`luck` has a shape for each variant, or _SHAPES to leave it out. Returns the count."""
    block, scenes, edges, guide, count = (
        scratch(Block, 1),
        scratch(Scene, 2),
        scratch(Edges, 2),
        scratch(Guide, 1),
        0,
    )
    for number in range(VARIANTS * frame.block_counts[index]):
        block[0] = frame.blocks[first_block(frame, index) + number // VARIANTS]
        if luck[number] == _SHAPES or (number % VARIANTS and not _reshape(block, frame, luck[number])):
            continue
        if block.tree == Tree.LUMA:
            gather_edges(edges, frame, block, 0)
            show_luma(scenes, frame, block, edges)
            _take_sample(samples[count], scenes, frame, guidance, block, 0)
            count += 1
        elif block.x or block.y:
            gather_edges(edges[0], frame, block, 1)
            gather_edges(edges[1], frame, block, 2)
            prepare_guide(guide, frame, block)
            show_chroma(scenes, frame, block, edges, guide)
            for plane in range(1, 3):
                _take_sample(samples[count], scenes[plane - 1], frame, guidance, block, plane)
                count += 1
    return count


def _turned(excerpt: Excerpt, random: np.random.Generator) -> Excerpt:
    """Sometimes upside down or transposed."""
    (planes,), down = excerpt.frames, random.choice([1, 1, -1])
    turned = random.random() < 0.4
    frame = tuple(np.ascontiguousarray(plane[::down].T if turned else plane[::down]) for plane in planes)
    return replace(excerpt, frames=[frame], video=VideoFormat(*frame[0].shape[::-1]), qp=excerpt.qp - FINER)


def collect_samples(corpus: Corpus, rounds: int) -> dict[Role, list[Group]]:
    random = np.random.default_rng(0)
    found: dict[tuple[int, int, int], list[tuple[np.ndarray, ...]]] = defaultdict(list)

    def observe(frame: FrameState, guidance: Guidance, _: Coder) -> None:
        counts, taken = np.asarray(frame.block_counts), 0
        samples = Sample(2 * VARIANTS * int(counts.sum()))
        share = (CHEAP * frame.width * frame.height / max(counted_bits(frame), 1)) ** 0.6
        for index, count in enumerate(counts):
            luck = random.integers(_SHAPES, size=(count, VARIANTS), dtype=np.uint8)
            blocks = columns(frame.blocks)[1 + index * frame.unit_blocks :][:count]
            choices = blocks["intra"][:, None]
            won = (choices["kind"] == IntraKind.LEARNED) | choices["learned_chroma"]
            wanted = VARIANTS * share * np.where(won, 1, LOST_SHARE)
            luck[np.arange(VARIANTS) + random.random((count, 1)) > wanted] = _SHAPES
            taken += _sample_unit(samples[taken], frame, guidance, index, luck)
        table = columns(samples)[:taken]
        keys = np.stack([table["role"], table["rows"], table["columns"]], axis=1)
        for role, rows, across in np.unique(keys, axis=0).tolist():
            own = (keys == (role, rows, across)).all(axis=1)
            cells = table["cells"].reshape(-1, _PICTURES, 16, 16)[own, :, :rows, :across]
            inputs = table["inputs"][own, : input_count(SIDES[role])]
            parts = (
                table["scales"][own],
                table["details"][own],
                inputs,
                cells.reshape(len(cells), _PICTURES, -1),
            )
            found[role, rows, across].append(parts)

    for excerpt in corpus.excerpts(1, rounds, shares=(0.0, 1.0), crop=CROP):
        _turned(excerpt, random).encode("intra", Observer(before_writing=observe))
    groups: dict[Role, list[Group]] = {role: [] for role in Role}
    for role, rows, across in sorted(found):
        arrays = map(np.concatenate, zip(*found.pop((role, rows, across)), strict=True))
        groups[Role(role)].append(Group((rows, across), *arrays))
    return groups
