"""Training the partition network, with each error weighted by the rate or the time that it loses.

A split counts as worth trying with the weight of what it gained, and as not worth it with that of its work.
The log-odds that fit both are those of its expected gain over its expected work, so a preset's threshold is
the rate that it will give up for a given time.
"""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv

from segcodec.codec.encoder.advice.readout import FEATURES, HIDDEN, INPUTS, PARENT_FEATURES, describe_progress
from segcodec.codec.encoder.search.findings import SPLITS, Progress
from segcodec.codec.encoder.search.tree import ORDER
from segcodec.codec.errors import SegcodecError
from segcodec.codec.training.corpus import Corpus
from segcodec.codec.training.labels import LabelledFrame, label_frames
from segcodec.codec.training.scenes import split_scenes
from segcodec.codec.training.soap import Soap
from segcodec.kernels.dense import MAX_DEGREE, VALUE_BITS, WEIGHT_BITS, WIDTH
from segcodec.kernels.native.functions import unit
from segcodec.kernels.native.memory import I16, I64, columns

EXCERPTS = 1
FRAMES_PER_STEP = 12
EPOCHS = 12
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.05
MOST_GAIN = 0.05  # of a node's cost. A larger one would be found by some other split
RATE_PER_WORK = 0.1  # at even odds: the share of the rate that the whole search's time is worth
_TURNS = np.argsort(ORDER)  # by split
log = logging.getLogger(__name__)


@dataclass
class Questions:
    """Nodes part of the way through a search, and what each split that is still to come would bring."""

    graph: Batch
    features: Tensor
    ends: Tensor  # [node][end], in the graph
    gains: Tensor  # [node][split]
    efforts: Tensor


@unit
def _describe_all(features: I16, nodes: Progress, tried: I64, count: int) -> None:
    for index in range(count):
        describe_progress(features + index * FEATURES, nodes[index], tried[index])


def as_graph(features: np.ndarray, edges: np.ndarray, degrees: np.ndarray) -> Data:
    """Each node's first edge is to itself, and is left for the convolution to add."""
    targets, slots = np.nonzero((np.arange(MAX_DEGREE) < degrees[:, None])[:, 1:])
    pairs = torch.from_numpy(np.array([edges[targets, slots + 1], targets]))
    return Data(x=torch.from_numpy(features / np.float32(1 << VALUE_BITS)), edge_index=pairs)


def pose_questions(frames: list[LabelledFrame], random: np.random.Generator) -> Questions:
    """Hides some of what the full search knew, as a pruned search would not know it."""
    graph = Batch.from_data_list([as_graph(frame.features, frame.edges, frame.degrees) for frame in frames])
    records = Progress(sum(len(frame.nodes) for frame in frames))
    nodes = np.concatenate([frame.nodes for frame in frames], out=columns(records))
    known, costs = nodes["tried"][:, None] >> np.arange(SPLITS) & 1 > 0, nodes["costs"]
    turn = random.choice(SPLITS, (len(nodes), 1), p=[0.3, 0.3, 0.12, 0.12, 0.1, 0.06])
    chosen = known & (random.random(known.shape) < np.where(_TURNS, 0.55, 0.8))
    tried, asked = chosen & (turn > _TURNS), known & (turn <= _TURNS)
    # Each split competes with those tried, and with some that will be; failing those, with all.
    others = ~np.eye(SPLITS, dtype=bool)
    rivals = (tried | chosen & ((_TURNS == 0) | (random.random(known.shape) < 0.5)))[:, None] & others
    rivals |= ~rivals.any(axis=2, keepdims=True) & known[:, None] & others
    gains = np.where(rivals, costs[:, None], np.inf).min(axis=2) - costs
    gains = np.where(asked & rivals.any(axis=2), np.clip(gains, 0, MOST_GAIN * costs + 4), 0)
    features = np.empty((len(nodes), FEATURES), np.int16)
    _describe_all(features, records, tried @ (1 << np.arange(SPLITS)), len(nodes))
    features[random.random(len(nodes)) < 0.25, PARENT_FEATURES] = 0
    ends = [frame.nodes["nodes"] + start for frame, start in zip(frames, graph.ptr.tolist(), strict=False)]
    return Questions(
        graph,
        torch.from_numpy(features / np.float32(1 << VALUE_BITS)),
        torch.from_numpy(np.concatenate(ends)),
        torch.from_numpy(gains * np.concatenate([frame.stakes for frame in frames])[:, None]).float(),
        torch.from_numpy(RATE_PER_WORK * asked * np.concatenate([frame.efforts for frame in frames])).float(),
    )


class PartitionNetwork(nn.Module):
    """The trainable twin of codec/encoder/advice."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = GCNConv(WIDTH, WIDTH), GCNConv(WIDTH, WIDTH)
        self.lower, self.upper, self.odds = (
            nn.Linear(INPUTS, HIDDEN),
            nn.Linear(HIDDEN, HIDDEN),
            nn.Linear(HIDDEN, WIDTH),
        )

    def embed(self, graph: Data) -> Tensor:
        return self.second(self.first(graph.x, graph.edge_index).relu(), graph.edge_index).relu()

    def forward(self, graph: Data, features: Tensor, ends: Tensor) -> Tensor:
        inputs = torch.cat([features, self.embed(graph)[ends].mean(1)], 1)
        return self.odds(self.upper(self.lower(inputs).relu()).relu())[:, :SPLITS]

    def layers(self) -> dict[str, tuple[Any, Any]]:
        return {
            name: (getattr(layer, "lin", layer).weight, layer.bias) for name, layer in self.named_children()
        }

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        tables = {}
        for name, (weights, bias) in self.layers().items():
            tables[f"{name}.weights"] = (
                (weights * 2**WEIGHT_BITS).round().clamp(-32767, 32767).short().numpy()
            )
            tables[f"{name}.bias"] = (bias * 2 ** (WEIGHT_BITS + VALUE_BITS)).round().int().numpy()
        return tables


def _loss(network: PartitionNetwork, asked: Questions) -> Tensor:
    odds = network(asked.graph, asked.features, asked.ends)
    return (asked.gains * functional.softplus(-odds) + asked.efforts * functional.softplus(odds)).sum()


@torch.no_grad()
def held_out_loss(network: PartitionNetwork, frames: list[LabelledFrame]) -> float:
    """As a share of what even odds would lose."""
    random = np.random.default_rng(0)
    rounds = [pose_questions(frames, random) for _ in range(4)]
    even = sum((asked.gains + asked.efforts).sum() for asked in rounds) * np.log(2)
    return float(sum(_loss(network, asked) for asked in rounds) / even)


def fit(network: PartitionNetwork, frames: list[LabelledFrame], held: list[LabelledFrame]) -> None:
    random, optimiser = np.random.default_rng(0), Soap(network.parameters(), WEIGHT_DECAY)
    steps = EPOCHS * -(-len(frames) // FRAMES_PER_STEP)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 50, 1 - step / steps)
        optimiser.zero_grad()
        picks = random.integers(len(frames), size=FRAMES_PER_STEP)
        (1000 * _loss(network, pose_questions([frames[index] for index in picks], random))).backward()
        optimiser.step()
    if held:
        log.info("held-out loss: %.4f of that at even odds", held_out_loss(network, held))


def train(corpus: Corpus) -> dict[str, np.ndarray]:
    frames, held = (
        [frame for frame in label_frames(Corpus(clips, corpus.on_excerpt), EXCERPTS) if len(frame.nodes)]
        for clips in split_scenes(corpus.clips)
    )
    if not frames:
        raise SegcodecError("these clips gave the search no splits to choose among")
    torch.manual_seed(0)
    network = PartitionNetwork()
    fit(network, frames, held)
    return network.export()
