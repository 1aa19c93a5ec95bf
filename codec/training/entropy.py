"""Training the counters' first values and the mixer, on the bins that the encoder really writes."""

from dataclasses import dataclass

import numpy as np

from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.format.state import FrameState
from segcodec.codec.syntax.coder import Coder
from segcodec.codec.syntax.contexts import CONTEXTS
from segcodec.codec.syntax.model import ONE, TRACE_COLUMNS
from segcodec.codec.syntax.trained import COUNTER_SETS, by_name, counter_set
from segcodec.codec.training.corpus import Corpus, Excerpt
from segcodec.codec.training.mixer import fit_mixer

EXCERPTS = 2  # of each clip
FRAMES = 33
BINS_PER_FRAME = 200_000
CROP = (192, 320)
BINS_PER_CLIP = 80_000  # BD-rate is relative, so large streams must not outweigh small ones
PRIOR_BINS = 12  # how strongly a set's counter is drawn towards that of all the sets


@dataclass
class Traces:
    bins: list[np.ndarray]
    tallies: np.ndarray  # [kind][band][context][value]


def _trace(excerpt: Excerpt, gop: str, traces: Traces, random: np.random.Generator) -> None:
    coders: list[tuple[tuple[int, int], Coder]] = []

    def observe(frame: FrameState, _: Guidance, coder: Coder) -> None:
        coder.model.trace = np.zeros((BINS_PER_FRAME, TRACE_COLUMNS), np.int16)
        coder.model.trace_room = BINS_PER_FRAME
        coders.append((counter_set(frame.is_key, frame.layer, frame.qp), coder))

    excerpt.encode(gop, Observer(before_writing=observe))
    frames = [np.asarray(coder.model.trace)[: BINS_PER_FRAME - coder.model.trace_room] for _, coder in coders]
    kept = min(BINS_PER_CLIP / sum(map(len, frames)), 1)
    for (which, _), bins in zip(coders, frames, strict=True):
        bins = bins[random.random(len(bins)) < kept]
        traces.bins.append(bins)
        traces.tallies[which] += np.bincount(2 * bins[:, 0] + bins[:, 1], minlength=2 * CONTEXTS).reshape(
            -1, 2
        )


def collect_traces(corpus: Corpus) -> Traces:
    traces, random = Traces([], np.zeros((*COUNTER_SETS, CONTEXTS, 2))), np.random.default_rng(0)
    for number, excerpt in enumerate(corpus.excerpts(FRAMES, EXCERPTS, crop=CROP)):
        _trace(excerpt, "low-delay" if number % 12 == 11 else "random-access", traces, random)
    return traces


def fit_counters(tallies: np.ndarray) -> np.ndarray:
    chance: np.ndarray | float = 0.5
    for axes, prior in (((0, 1), 2), ((1,), PRIOR_BINS), ((), PRIOR_BINS)):
        pooled = tallies.sum(axis=axes, keepdims=True)
        chance = (pooled[..., 1] + prior * chance) / (pooled.sum(axis=-1) + prior)
    return np.round(ONE * np.clip(chance, 0.01, 0.99)).astype(np.int16)


def train(corpus: Corpus) -> dict[str, np.ndarray]:
    """The mixer reads the present counters, so a second run on these weights refines the first."""
    traces = collect_traces(corpus)
    counters = np.moveaxis(fit_counters(traces.tallies), -1, 0)
    return by_name({"counters": counters, **fit_mixer(np.concatenate(traces.bins))})
