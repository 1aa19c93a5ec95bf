"""Labels for the partition network: what each split cost and gained in the encoder's own unpruned search."""

from dataclasses import dataclass

import numpy as np

from segcodec.codec.encoder.effort import Effort
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.findings import SPLITS, Progress
from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.training.corpus import Corpus, Excerpt
from segcodec.kernels.native.memory import columns

CROP = (128, 192)
FRAMES = 17
_PRESET_SHARES = (0.3, 0.65, 0.05)
_ROOM = 60_000  # nodes in a frame
_NODES_PER_EXCERPT = 5000
_SMALL_STREAM = 8000  # bits; added to a clip's, so that nearly empty streams do not rule
_PRUNED_SHARE = 0.65  # of a part's work that is left once the network prunes it too


@dataclass
class LabelledFrame:
    features: np.ndarray  # of the graph's nodes
    edges: np.ndarray
    degrees: np.ndarray
    nodes: np.ndarray  # Progress records
    stakes: np.ndarray  # by node: the share of the clip's rate that a bit there is worth
    efforts: np.ndarray  # by node and split: the share of the clip's search that it takes


def _parents(levels: np.ndarray) -> np.ndarray:
    """A node's search ends before its parent's. Roots get -1."""
    parents = np.full(len(levels), -1)
    for level in range(1, levels.max() + 1):
        above, own = np.flatnonzero(levels == level - 1), np.flatnonzero(levels == level)
        parents[own] = np.append(above, -1)[np.searchsorted(above, own)]
    return parents


def _chances_and_work(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How likely each node is to be in the final tree, were costs a little noisy, and its splits' work."""
    levels, splits, parents = nodes["level"], nodes["parent_split"], _parents(nodes["level"])
    best = nodes["costs"].min(axis=1, keepdims=True)
    wins = np.exp((best - nodes["costs"]) / (0.005 * best + 0.5))
    wins /= wins.sum(axis=1, keepdims=True)
    chances, work = np.ones(len(nodes)), nodes["work"] * (np.arange(SPLITS) == 0)
    by_level = [np.flatnonzero(levels == level) for level in range(1, levels.max() + 1)]
    for own in by_level:
        chances[own] = chances[parents[own]] * wins[parents[own], splits[own]]
    for own in reversed(by_level):
        np.add.at(work, (parents[own], splits[own]), work[own, 0] + _PRUNED_SHARE * work[own, 1:].sum(axis=1))
    return chances, work


def _label(excerpt: Excerpt, gop: str, random: np.random.Generator) -> list[LabelledFrame]:
    searches: list[Guidance] = []

    def trace(guidance: Guidance, effort: Effort) -> None:
        effort.gate_bits, effort.least_odds, effort.least_unsplit_odds = 0, -np.inf, -np.inf
        guidance.trace.nodes, guidance.trace.room = Progress(_ROOM), _ROOM
        searches.append(guidance)

    bits = 8 * excerpt.encode(gop, Observer(before_search=trace), disable={"seda"}) + _SMALL_STREAM
    traces = [columns(each.trace.nodes)[: each.trace.count] for each in searches]
    all_work, frames = sum(nodes["work"][:, 0].sum() for nodes in traces), []
    for guidance, nodes in zip(searches, traces, strict=True):
        chances, work = _chances_and_work(nodes)
        stakes, efforts = chances / bits, work / all_work
        # Nodes with much at stake are kept more often, and weigh less for it.
        interest = efforts.sum(axis=1) / 4 + stakes * np.sqrt(nodes["costs"].min(axis=1))
        odds = np.minimum(interest * _NODES_PER_EXCERPT, 1)
        kept, graph = nodes["described"] & (random.random(len(nodes)) < odds), guidance.graph
        weights = stakes[kept] / odds[kept], efforts[kept] / odds[kept, None]
        frames.append(LabelledFrame(graph.features.copy(), graph.edges, graph.degrees, nodes[kept], *weights))
    return frames


def label_frames(corpus: Corpus, excerpts: int) -> list[LabelledFrame]:
    random, frames = np.random.default_rng(0), []
    for number, excerpt in enumerate(corpus.excerpts(FRAMES, excerpts, _PRESET_SHARES, crop=CROP)):
        frames += _label(excerpt, "low-delay" if number % 12 == 11 else "random-access", random)
    return frames
