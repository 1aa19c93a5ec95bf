"""Training the Wiener loop filter's fixed tables and presets.

Clips are coded with the present filters in the loop, so a second run refines the first.
"""

from collections.abc import Callable

import numpy as np

from segcodec.codec.encoder.filters.alf import coarse_covariances
from segcodec.codec.encoder.filters.options import Goal, weight_at
from segcodec.codec.encoder.filters.wiener import (
    WANTED,
    Stage,
    add_covariances,
    enter_unit,
    load_cell,
    view_features,
)
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.adjustments import (
    COARSE_CLASSES,
    COMPONENTS,
    GAIN,
    GAIN_BITS,
    PRESETS,
    component_of,
)
from segcodec.codec.recon.filters.alf import View, Wiener, mirror_filters, mirrored_slots, summed_filter
from segcodec.codec.recon.filters.classes import CLASSES, MIRRORINGS, TABLES
from segcodec.codec.training.corpus import Corpus, Excerpt
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import F32
from segcodec.kernels.plane import Plane, copy_plane
from segcodec.kernels.vector import lane_numbers, load, scratch, select, splat, store, total
from segcodec.kernels.wiener import SLOTS, TILE_FEATURES, TILE_WIDTH

EXCERPTS = 1  # of each clip
FRAMES = 9
PASSES = 10
# Each class is drawn towards zero as if by this share of all the samples, with no error to correct.
SHRINKAGE = 5e-4
PRESET_SHRINKAGE = 2e-3
_SMALLEST_BITS = 4000  # added to a clip's size, so that a nearly empty one does not outweigh the rest
_PLAIN_GAINS = (16, 8, 22)  # the first presets only scale the fixed filter


def collect_samples(excerpt: Excerpt, random: np.random.Generator, samples: dict[str, list[Stage]]) -> None:
    """Codes an excerpt, and adds its planes to `samples`, with weights that are shares of its size."""
    found, shares = list[Stage](), list[int]()

    def observe(stage: Stage) -> None:
        if stage.wiener.plane == 0:  # after three frames, one stands for three
            shares.append(1 if len(shares) < 3 else 3 * (random.integers(3) == 0))
        if shares[-1]:
            kept = Stage(
                frame=stage.frame, planes=Plane(3), wiener=stage.wiener, goal=Goal(), units=stage.units
            )
            kept.goal[0], kept.goal.weights = (
                stage.goal,
                np.asarray(stage.goal.weights) * np.float32(shares[-1]),
            )
            for plane in range(3 if stage.wiener.plane else 1):
                kept.planes[plane] = copy_plane(stage.planes[plane])
            found.append(kept)

    bits = 8 * excerpt.encode(observer=Observer(before_wiener=observe))
    for stage in found:
        stage.goal.weights = np.asarray(stage.goal.weights) / np.float32(bits + _SMALLEST_BITS)
        samples[component_of(stage.wiener.plane)].append(stage)


@unit
def _add_gradient(gradient: F32, filters: F32, stage: Stage, wanted: float) -> None:
    """Half the error's derivative by each row of `filters`, with the wanted correction scaled."""
    view, features = scratch(View, 1), scratch(np.int16, TILE_FEATURES)
    classes, place = view.classes, view.place
    for index in range(stage.units):
        enter_unit(view, stage, index)
        for y in range(0, place.height, 2):
            for x in range(0, place.width, 2):
                if x % TILE_WIDTH == 0:
                    view_features(features, view, stage, x, y)
                summed = summed_filter(filters, classes, y // 2, x // 2)
                summed = select(lane_numbers(np.int32, SLOTS) == WANTED, -wanted, summed)
                slope = splat(np.float32, SLOTS, 0)
                for sample in range(4):
                    values = load_cell(features, x % TILE_WIDTH, sample)
                    slope += values * total(values * summed)
                slope *= weight_at(stage.goal, place.x + x, place.y + y)
                for table in range(TABLES):
                    row = gradient + classes.rows[table][y // 2][x // 2] * SLOTS
                    store(row, load(row, SLOTS) + slope)


def _gradient(samples: list[Stage], component: str, filters: np.ndarray, wanted: float) -> np.ndarray:
    rows = mirror_filters(np.pad(filters, ((0, 0), (0, SLOTS - GAIN))).astype(np.float32), component)
    mirrored = np.zeros((CLASSES, MIRRORINGS, SLOTS), np.float32)
    for sample in samples:
        _add_gradient(mirrored, rows, sample, wanted)
    orders = np.argsort(mirrored_slots(component))[:, :GAIN]
    return np.sum([mirrored[:, index, order] for index, order in enumerate(orders)], axis=0, dtype=float)


def _class_covariances(samples: list[Stage], component: str) -> np.ndarray:
    mirrored = np.zeros((CLASSES, MIRRORINGS, SLOTS, SLOTS), np.float32)
    for sample in samples:
        for table in range(TABLES):
            add_covariances(mirrored, sample, table, 7, 0, sample.units)
    orders = np.argsort(mirrored_slots(component))[:, :GAIN]
    parts = [mirrored[:, index][:, order][:, :, order] for index, order in enumerate(orders)]
    return np.sum(parts, axis=0, dtype=float)


def _conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray], right: np.ndarray, inverse_blocks: np.ndarray
) -> np.ndarray:
    solution, direction, previous = np.zeros_like(right), np.zeros_like(right), 1.0
    for _ in range(PASSES):
        steepest = np.einsum("cij,cj->ci", inverse_blocks, right)
        size = np.vdot(right, steepest)
        direction, previous = steepest + size / previous * direction, size
        change = product(direction)
        step = size / np.vdot(direction, change)
        solution, right = solution + step * direction, right - step * change
    return solution


def _regularised(covariance: np.ndarray) -> np.ndarray:
    return covariance + np.diag(0.05 * np.diag(covariance) + 1e-6 * np.trace(covariance))


def fit_filters(samples: list[Stage], component: str) -> np.ndarray:
    """The least-squares rows of all three tables together: int16 [CLASSES][SLOTS]."""
    covariances = _class_covariances(samples, component)
    if not covariances.any():
        raise SegcodecError(f"the clips' {component} has no detail to train a filter on")
    ridge = SHRINKAGE * _regularised(covariances.sum(axis=0) / TABLES)
    filters = _conjugate_gradients(
        lambda direction: _gradient(samples, component, direction, 0) + direction @ ridge,
        -_gradient(samples, component, np.zeros((CLASSES, GAIN)), 1),
        np.linalg.inv(covariances + ridge),
    )
    return np.pad(filters.round(), ((0, 0), (0, SLOTS - GAIN))).astype(np.int16)


def _plain_rows(gain: int) -> np.ndarray:
    rows = np.zeros((COARSE_CLASSES, SLOTS))
    rows[:, GAIN], rows[:, WANTED] = gain, -1
    return rows


def _fit_preset(covariances: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """What suits all coarse classes, and then, more cautiously, each one."""
    rows, matrices = _plain_rows(1 << GAIN_BITS), covariances[:, :WANTED, :WANTED]
    pull = -np.einsum("cij,cj->ci", covariances, rows)[:, :WANTED]
    rows[:, :WANTED] += np.linalg.solve(matrices.sum(axis=0) + ridge, pull.sum(axis=0))
    pull = -np.einsum("cij,cj->ci", covariances, rows)[:, :WANTED, None]
    rows[:, :WANTED] += np.linalg.solve(matrices + 2 * ridge, pull)[..., 0]
    return rows


def fit_presets(samples: list[Stage], random: np.random.Generator) -> np.ndarray:
    """Clusters the frames by the adjustment that suits them: int16 [PRESETS][COARSE_CLASSES][SLOTS]."""
    frames = np.array([coarse_covariances(each, 1) for each in samples])
    ridge = PRESET_SHRINKAGE * _regularised(frames.sum(axis=(0, 1), dtype=float)[:WANTED, :WANTED])

    def errors(presets: list[np.ndarray]) -> np.ndarray:
        products = np.einsum("pci,pcj->pcij", presets, presets).reshape(len(presets), -1)
        return frames.reshape(len(frames), -1) @ products.T.astype(np.float32)

    presets = [_plain_rows(gain) for gain in _PLAIN_GAINS]
    while len(presets) < PRESETS:
        seeds = [_fit_preset(frames[index], ridge) for index in random.integers(len(frames), size=48)]
        with_seed = np.minimum(errors(seeds), errors(presets).min(axis=1, keepdims=True))
        presets.append(seeds[with_seed.sum(axis=0).argmin()])
        for _ in range(3):
            nearest = errors(presets).argmin(axis=1)
            for index in range(len(_PLAIN_GAINS), len(presets)):
                presets[index] = _fit_preset(frames[nearest == index].sum(axis=0), ridge)
    rounded = np.round(presets).astype(np.int16)
    rounded[..., WANTED] = 0
    return rounded


def train(corpus: Corpus) -> dict[str, np.ndarray]:
    random, tables = np.random.default_rng(0), {}
    samples: dict[str, list[Stage]] = {component: [] for component in COMPONENTS}
    for excerpt in corpus.excerpts(FRAMES, EXCERPTS):
        collect_samples(excerpt, random, samples)
    for component in COMPONENTS:
        tables[f"{component}.filters"] = fit_filters(samples[component], component)
        fixed = mirror_filters(tables[f"{component}.filters"], component)
        for sample in samples[component]:
            sample.wiener = Wiener(plane=sample.wiener.plane, taps=sample.wiener.taps, fixed=fixed)
        tables[f"{component}.presets"] = fit_presets(samples[component], random)
    return tables
