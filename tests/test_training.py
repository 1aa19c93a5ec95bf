import numpy as np
import pytest
import torch
from clips import real_clip, write_clip
from safetensors.numpy import load_file
from streams import encoded

from segcodec.codec import VideoFormat
from segcodec.codec.encoder import runs
from segcodec.codec.format.intra import LAYER_NAMES, LAYER_PARTS, SIDES, Role
from segcodec.codec.format.tables import PARTS, Tables
from segcodec.codec.syntax.model import HIDDEN_BITS, HIDDEN_LIMIT, TRACE_COLUMNS, WEIGHT_BITS
from segcodec.codec.training import alf, intra
from segcodec.codec.training.corpus import Corpus
from segcodec.codec.training.intra_samples import Group
from segcodec.codec.training.mixer import fit_mixer
from segcodec.codec.weights import load_weights, weights_path
from segcodec.kernels.learned import GUESSES, ONE, input_count
from segcodec.kernels.transform import MATRIX_BITS


@pytest.mark.parametrize("part", ["entropy", "secondary", "alf", "intra", "partition"])
def test_training_writes_tables_like_the_shipped_ones_and_leaves_those_alone(segcodec, tmp_path, part):
    (tmp_path / "clips").mkdir()
    write_clip(tmp_path / "clips" / "one.y4m", *real_clip(5, VideoFormat(64, 64)))
    shipped = part if part == "partition" else Tables().name_of(part)
    before = weights_path(shipped).read_bytes()
    segcodec("train", part, "clips", "-o", "new.safetensors")
    tables = load_file(tmp_path / "new.safetensors")
    layout = {name: (table.shape, table.dtype) for name, table in load_weights(shipped).items()}
    assert {name: (table.shape, table.dtype) for name, table in tables.items()} == layout
    assert weights_path(shipped).read_bytes() == before
    for kernels in tables.values() if part == "secondary" else ():
        exact = kernels / (1 << MATRIX_BITS)
        assert abs(exact @ exact.swapaxes(-1, -2) - np.eye(exact.shape[-1])).max() < 0.002


def test_trained_wiener_tables_mend_the_picture_that_they_were_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr(alf, "FRAMES", 1)  # or the picture would be animated
    corpus = Corpus([write_clip(tmp_path / "one.y4m", *real_clip(1))])
    trained, (excerpt,) = alf.train(corpus), corpus.excerpts(alf.FRAMES, alf.EXCERPTS)
    shipped = {part: Tables()[part] for part in PARTS}

    def errors(number, tables):
        """By plane, of a key frame coded with these tables. Whatever is made of a set is cached by its id."""
        monkeypatch.setattr(runs, "TABLE_IDS", (number,))
        monkeypatch.setattr(Tables, "__getitem__", lambda _, part: (shipped | {"alf": tables})[part])
        (recon,) = encoded(excerpt.frames, excerpt.video, qp=excerpt.qp, preset=excerpt.preset)[2]
        return np.array(
            [np.square(a - b.astype(int)).mean() for a, b in zip(recon, *excerpt.frames, strict=True)]
        )

    # The first preset leaves the fixed filters as they are.
    plain = {name: table[[0] * len(table)] if "presets" in name else table for name, table in trained.items()}
    with_presets, without = errors(101, trained), errors(102, plain)
    assert (without < 0.85 * errors(103, shipped["alf"])).all()
    assert with_presets.sum() < 0.99 * without.sum()


def test_a_tiny_clip_is_refused_and_nothing_is_written(segcodec, tmp_path):
    write_clip(tmp_path / "tiny.y4m", *real_clip(2, VideoFormat(16, 16)))
    assert "at least 32x32" in segcodec("train", "entropy", "tiny.y4m", "-o", "out", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.y4m"]


def test_the_mixer_learns_what_only_two_hints_together_tell():
    bins = np.zeros((60_000, TRACE_COLUMNS), np.int16)
    first, second = np.random.default_rng(0).integers(2, size=(2, len(bins)))
    bins[:, 1], bins[:, 4], bins[:, 5] = first ^ second, 1 + first, 3 + second
    tables = fit_mixer(bins)
    for a, b in np.ndindex(2, 2):
        hidden = np.clip(tables["embeddings"][[1 + a, 3 + b]].sum(axis=0), 0, HIDDEN_LIMIT)
        logit = (hidden @ tables["weights"][0] + tables["bias"][0]) / 2 ** (HIDDEN_BITS + WEIGHT_BITS)
        assert (logit if a ^ b else -logit) > 2


def test_flat_clips_are_refused(segcodec, tmp_path):
    format = VideoFormat(64, 64)
    write_clip(
        tmp_path / "flat.y4m", format, [tuple(np.zeros(each, np.uint8) for each in format.plane_shapes)] * 2
    )
    assert "no detail" in segcodec("train", "alf", "flat.y4m", "-o", "out", status=1).stderr


def test_an_intra_network_learns_and_its_integers_follow_its_floats():
    random, side = np.random.default_rng(0), SIDES[Role.SMALL]
    inputs = random.normal(0, ONE, (4000, input_count(side))).astype(np.int16)
    inputs[:, 4:] = 0
    cells = random.normal(0, 40, (len(inputs), 1 + GUESSES, side * side)).astype(np.int16)
    own = inputs[:, :1] * random.choice([-0.25, 0.25], side * side)  # a picture that one neighbour scales
    cells[:, 0] = np.round(0.75 * cells[:, 2] + own * 20 / ONE)
    scales = np.tile(np.float32([0.2, 4]), (len(inputs), 1))
    group = Group((side, side), scales, np.zeros((len(inputs), 4, 4), np.float32), inputs, cells)
    torch.manual_seed(0)
    twin = intra.Twin(side, 64)
    intra.fit(twin, [intra.Shape(group, side)], 200, rate=0.02)
    tensors, values = intra.export(twin, Role.SMALL), inputs.astype(int)

    def layer(name):
        weights, bias, shifts = (tensors[f"small/{name}/{part}"].astype(int) for part in LAYER_PARTS)
        return (values @ weights.T + bias) >> shifts

    for name in LAYER_NAMES[:-2]:
        values = layer(name).clip(0)
    assert np.abs(layer("gates")[:, :GUESSES] / ONE - [0, 0.75, 0]).mean() < 0.03
    assert np.abs(layer("cells") - own).mean() < 0.15 * np.abs(own).mean()
    exact = twin.cells(twin(torch.from_numpy(inputs) / ONE)).detach().numpy() * ONE
    assert np.abs(layer("cells") - exact).mean() < 0.03 * np.abs(exact).mean()
