import io
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import assert_same_frames, luma_psnr, real_clip, write_clip
from safetensors.numpy import save_file
from streams import decoded, encoded, run_python

from segcodec.codec import EncoderSettings, SegcodecError, VideoFormat, decode, encode, read_info
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder.filters import chain as filters
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.networks.correction import tile_corrections
from segcodec.codec.networks.model import Model, read_model, shipped_model
from segcodec.codec.networks.names import model_name
from segcodec.codec.networks.network import Network
from segcodec.codec.networks.operations import Graph, parse_operations
from segcodec.codec.networks.seda import INPUTS
from segcodec.codec.training import seda as training
from segcodec.codec.training.pairs import tile_pairs
from segcodec.codec.training.twin import Twin, Window
from segcodec.codec.weights import weights_path
from segcodec.kernels.maps import channels_of

LIGHT = weights_path("seda-light")


@pytest.mark.parametrize("number", [1, 2])
def test_the_integer_network_follows_its_twin(number):
    model, outputs = shipped_model(number), []
    twin, network = Twin(model.graph), Network(model)
    room = network.workspace()
    twin.start_from(model)
    twin.set_rounding(True)

    def compare(frame, source):
        tile_corrections(frame, network, 0, 0)
        for pair in tile_pairs(room.tile, frame, source, np.random.default_rng(3)):
            batch = training.Batch(pair[None], "cpu")
            whole = (channels_of(room.program.result)[..., :6].transpose(2, 0, 1) - 128) / 16
            outputs.append((whole, twin(batch.features.float(), batch.luma)[0, :6].detach().numpy()))

    encoded(*real_clip(5, VideoFormat(64, 64))[::-1], Observer(before_seda=compare), qp=30)
    assert len(outputs) == 5
    for whole, real in outputs:
        assert (whole - real).std() < 0.3 * real.std()  # the twin does not round its activations


def test_the_windows_gradient_is_right():
    values, scores = (
        torch.randn(1, 2, 8, 8, requires_grad=True),
        torch.randn(1, 2, 10, 2, 2, requires_grad=True),
    )
    own = torch.randn(1, 1, 2, 2, 4)
    weights = scores.softmax(2).repeat_interleave(2, -1).repeat_interleave(2, -2)
    taps = [values[..., y : y + 4, x : x + 4] for y in (0, 2, 4) for x in (0, 2, 4)]
    plain = (torch.stack([*taps, own.view(1, 1, 4, 4).expand(1, 2, 4, 4)], 2) * weights).sum(2)
    quick = Window.apply(values, own, scores, 2).flatten(2, 3)
    torch.testing.assert_close(
        *([each, *torch.autograd.grad(each.square().sum(), [values, scores])] for each in (quick, plain))
    )


@pytest.mark.parametrize("gop", ["random-access", "low-delay", "intra"])
@pytest.mark.parametrize(("chroma", "depth"), [("400", 8), ("420", 8), ("422", 10), ("444", 12)])
def test_it_improves_every_format_in_every_mode(chroma, depth, gop):
    format, frames = real_clip(3, VideoFormat(168, 136, chroma, depth))
    header, groups, recon = encoded(frames, format, gop=gop, model=LIGHT)
    plain = encoded(frames, format, gop=gop)[2]
    assert luma_psnr(recon, frames, format) > luma_psnr(plain, frames, format) + 0.02
    assert_same_frames(
        [frame for _, shown in Decoder(header, 1, read_model(LIGHT)).groups(groups) for frame in shown], recon
    )


def test_tiles_threads_and_torch_give_the_same_pictures():
    format, frames = real_clip(3, VideoFormat(520, 264), "bikes")
    header, groups, recon = encoded(frames, format, preset="medium", qp=37, threads=2)
    assert_same_frames(decoded(header, groups, threads=3), recon)
    through_torch = Decoder(header, 1, device="cpu:0").groups(groups)
    assert_same_frames([frame for _, shown in through_torch for frame in shown], recon)


def test_only_the_slower_presets_use_it():
    format, frames = real_clip(1, VideoFormat(32, 32))
    networks = [encoded(frames, format, preset=preset)[0].networks for preset in ("fast", "medium", "slow")]
    assert networks == [(), (1, 2), (2,)]
    assert encoded(frames, format, preset="slow", disable={"seda"})[0].networks == ()


@pytest.mark.parametrize(
    ("gop", "strong"), [("random-access", {0, 1, 2}), ("low-delay", {0, 1}), ("intra", set())]
)
def test_medium_keeps_the_strong_network_for_low_layers(monkeypatch, gop, strong):
    (format, frames), layers, choose = (
        real_clip(33, VideoFormat(32, 32)),
        defaultdict(set),
        filters.choose_seda,
    )

    def note(frame, network, *rest):
        layers[network.model.stages].add(frame.layer)
        return choose(frame, network, *rest)

    monkeypatch.setattr(filters, "choose_seda", note)
    encoded(frames, format, preset="medium", gop=gop)
    assert layers[shipped_model(2).stages] == strong
    assert layers[1] and not layers[1] & strong


def test_medium_weighs_a_networks_gain_against_its_work(monkeypatch):
    (format, frames), used, choose = real_clip(3, VideoFormat(64, 64)), [], filters.choose_seda

    def note(frame, *rest):
        choices = choose(frame, *rest)
        used.append(not frame.is_key and any(choice.options for choice in choices))
        return choices

    monkeypatch.setattr(filters, "choose_seda", note)
    encoded(frames, format, preset="medium", qp=27)
    monkeypatch.setattr(Graph, "products", 10**9)
    encoded(frames, format, preset="medium", qp=27)
    assert any(used[:3])
    assert not any(used[3:])


def test_a_stream_says_which_model_it_needs(tmp_path):
    other = Model(shipped_model(2).graph, shipped_model(2).layers)
    save_file(other.tensors, tmp_path / "other")
    (format, frames), stream = real_clip(2, VideoFormat(64, 64)), tmp_path / "out.sgc"
    encode(frames, format, stream, EncoderSettings(model=LIGHT))
    needed = model_name(read_info(stream).header.networks[0])
    for model, advice in ((None, "--model"), (tmp_path / "other", model_name(other.id))):
        with (
            pytest.raises(SegcodecError, match=f"needs the SEDA model {needed}.*{advice}"),
            decode(stream, model=model),
        ):
            pass
    with decode(stream, model=LIGHT) as video:
        assert len(list(video)) == 2


@pytest.mark.parametrize(("name", "number"), [("light", 1), ("seda-light", 1), ("strong", 2)])
def test_a_shipped_model_is_named_unless_a_file_has_that_name(tmp_path, monkeypatch, name, number):
    monkeypatch.chdir(tmp_path)
    format, frames = real_clip(2, VideoFormat(32, 32))
    header, groups, recon = encoded(frames, format, model=name)
    assert header.networks == (number,)
    assert_same_frames(decoded(header, groups), recon)
    (tmp_path / name).write_bytes(LIGHT.read_bytes())
    assert read_model(name).id == read_model(LIGHT).id != number


def test_a_device_needs_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SegcodecError, match=r"--device cuda.*\[train\]"):
        Network(shipped_model(1), "cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_a_missing_cuda_device_is_named():
    format, frames = real_clip(1, VideoFormat(16, 16))
    with pytest.raises(SegcodecError, match="no CUDA device"):
        encode(frames, format, io.BytesIO(), EncoderSettings(device="cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_same_stream():
    format, frames = real_clip(3)
    assert (
        encoded(frames, format, preset="medium", device="cuda")[1]
        == encoded(frames, format, preset="medium")[1]
    )


def test_coding_never_imports_torch():
    code = (
        "import sys, clips; from streams import *; format, frames = clips.real_clip(2);"
        "decoded(*encoded(frames, format, preset='medium')[:2]); print('torch' in sys.modules)"
    )
    assert run_python("-c", code).strip() == "False"


@pytest.fixture
def training_clips(tmp_path):
    for number, name in enumerate(("carphone_pristine", "bikes")):
        write_clip(tmp_path / f"{number}.y4m", *real_clip(3, VideoFormat(64, 64), name))
    return "0.y4m", "1.y4m"


def test_training_resumes_to_the_same_model_and_that_model_codes(
    segcodec, tmp_path, training_clips, monkeypatch
):
    command = "train", "seda", *training_clips, "--steps", 6, "--start", "light", "--ms-ssim", 0.5
    assert "held-out gain" in segcodec(*command, "-o", "whole").stderr
    draw = training.Pairs.draw

    def interrupted(pairs, step):
        if step == 4:
            raise KeyboardInterrupt
        return draw(pairs, step)

    with monkeypatch.context() as patch:
        patch.setattr(training.Pairs, "draw", interrupted)
        segcodec(*command, "--work", "work", "-o", "resumed", status=130)
    assert (
        "other options"
        in segcodec(*command, "--steps", 9, "--work", "work", "-o", "resumed", status=1).stderr
    )
    assert "coding" not in segcodec(*command, "--work", "work", "-o", "resumed").stderr
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes() != LIGHT.read_bytes()
    assert read_model(tmp_path / "whole").listing
    segcodec("encode", "0.y4m", "-o", "out.sgc", "--model", "whole")
    assert "needs the SEDA model" in segcodec("verify", "out.sgc", status=1).stderr
    segcodec("verify", "out.sgc", "--model", "whole")


def test_training_from_nothing_fits_its_pairs(tmp_path, training_clips, monkeypatch):
    monkeypatch.setattr(training, "WARM_UP", 5)
    trainer = training.Trainer(training.Recipe(1, 60, 1, attention=False), tmp_path / "work", None, "cpu")
    assert not trainer.train([tmp_path / training_clips[0]], lambda: None).attends
    pairs = training.open_pairs(tmp_path / "work" / "train-0-17.pairs")
    assert training.held_out_gains(trainer.twin, pairs, "cpu")[0] > 0.02


def test_the_manuals_own_network_trains_and_codes(segcodec, tmp_path, training_clips, monkeypatch):
    monkeypatch.setattr(training, "WARM_UP", 1)
    manual = (Path(__file__).parents[1] / "docs" / "seda.md").read_text()
    graph = Graph(INPUTS, parse_operations(manual.split("```json")[1].split("```")[0]))
    save_file(Twin(graph).export().tensors, tmp_path / "first")
    command = "train", "seda", "0.y4m", "--start", "first", "--steps", 2, "--rounds", 1, "-o", "next"
    assert "cannot reshape" in segcodec(*command, "--size", "strong", status=1).stderr
    segcodec(*command)
    first, trained = read_model(tmp_path / "first"), read_model(tmp_path / "next")
    assert trained.graph.operations == graph.operations
    assert trained.id != first.id
    segcodec("encode", "0.y4m", "-o", "out.sgc", "--model", "next")
    segcodec("verify", "out.sgc", "--model", "next")
