import numpy as np
import pytest
import torch
from clips import luma_psnr, real_clip, write_clip
from streams import encoded, size_of

from segcodec.codec import VideoFormat
from segcodec.codec.encoder.advice.readout import FEATURES, describe_progress, weigh_splits
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.findings import SPLITS, Progress
from segcodec.codec.training import partition
from segcodec.codec.training.corpus import Corpus
from segcodec.codec.training.labels import label_frames
from segcodec.codec.weights import load_weights
from segcodec.kernels.dense import VALUE_BITS, WEIGHT_BITS, WIDTH
from segcodec.kernels.native.memory import columns


def searched(frames, format, pruning=True, **options):
    """The result of `encoded`, and each frame's guidance with a trace of its search."""
    searches = []

    def trace(guidance, effort):
        guidance.trace.nodes, guidance.trace.room = Progress(20_000), 20_000
        if not pruning:
            effort.gate_bits, effort.least_odds, effort.least_unsplit_odds = 0, -99, -99
        searches.append(guidance)

    return encoded(frames, format, Observer(before_search=trace), preset="medium", **options), searches


def test_the_integer_network_follows_torch_geometrics():
    network, tables = partition.PartitionNetwork(), load_weights("partition")
    for name, (weights, bias) in network.layers().items():
        weights.data = torch.tensor(tables[f"{name}.weights"] / 2**WEIGHT_BITS).float()
        bias.data = torch.tensor(tables[f"{name}.bias"] / 2 ** (WEIGHT_BITS + VALUE_BITS)).float()
    assert all(np.array_equal(table, tables[name]) for name, table in network.export().items())
    format, frames = real_clip(3, VideoFormat(152, 88))
    for guidance in searched(frames, format, qp=27)[1]:
        graph, nodes = guidance.graph, guidance.trace.nodes
        numbers = np.flatnonzero(columns(nodes)["described"])[:100].tolist()
        features, odds = (
            np.empty((len(numbers), FEATURES), np.int16),
            np.empty((len(numbers), WIDTH), np.int16),
        )
        for row, number in enumerate(numbers):
            tried = nodes[number].tried * (row % 2)
            describe_progress(features[row], nodes[number], tried)
            weigh_splits(odds[row], guidance.advisor, graph.embeddings, nodes[number], tried)
        expected = network(
            partition.as_graph(graph.features, graph.edges, graph.degrees),
            torch.tensor(features / 2**VALUE_BITS).float(),
            torch.tensor(columns(nodes)["nodes"][numbers]),
        )
        assert len(numbers) > 5 and expected.std() > 0.3
        np.testing.assert_allclose(odds[:, :SPLITS] / 2**VALUE_BITS, expected.detach(), atol=0.15)


def test_the_graph_joins_neighbours_parents_and_places_in_references():
    format, frames = real_clip(2, VideoFormat(40, 24))
    key, inter = (guidance.graph for guidance in searched(frames, format)[1])
    # 3x2 squares of 16, two of 32 and one of 64; then the places of the first six, in each list.
    assert (key.count, inter.count) == (9, 21)
    joined = [set(edges[:degree]) for edges, degree in zip(inter.edges, inter.degrees, strict=True)]
    assert joined[1] == {1, 0, 2, 4, 6, 10, 16} and joined[7] == {7, 6, 2, 5, 8} and joined[16] == {16, 1}
    assert all(node in joined[other] for node, others in enumerate(joined) for other in others)


def test_pruning_saves_most_of_the_search_and_loses_little():
    format, frames = real_clip(9)
    (pruned, few), (whole, many) = (searched(frames, format, pruning, qp=27) for pruning in (True, False))
    assert whole[1] == encoded(frames, format, preset="medium", qp=27, disable={"gnn"})[1]
    assert sum(each.trace.count for each in few) < 0.6 * sum(each.trace.count for each in many)
    assert size_of(pruned[1]) < 1.04 * size_of(whole[1])
    assert luma_psnr(pruned[2], frames, format) > luma_psnr(whole[2], frames, format) - 0.2


def test_the_gates_end_flat_blocks_without_the_network():
    format = VideoFormat(128, 128)
    _, (guidance,) = searched([tuple(np.full(shape, 30, np.uint8) for shape in format.plane_shapes)], format)
    nodes = columns(guidance.trace.nodes)[: guidance.trace.count]
    assert len(nodes) == 8 and not nodes["described"].any()


def test_training_learns_its_labels(tmp_path, monkeypatch):
    write_clip(tmp_path / "clip.y4m", *real_clip(5))
    frames = [frame for frame in label_frames(Corpus([tmp_path / "clip.y4m"]), 1) if len(frame.nodes)]
    network = partition.PartitionNetwork()
    monkeypatch.setattr(partition, "EPOCHS", 200)
    assert partition.held_out_loss(network, frames) == pytest.approx(1, abs=0.1)
    partition.fit(network, frames, [])
    assert partition.held_out_loss(network, frames) < 0.9
