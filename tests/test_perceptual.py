"""LPIPS, FID and KID. The tests that need the perceptual extra also download its two networks."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
from clips import real_clip, write_clip
from scipy.linalg import sqrtm
from scipy.ndimage import gaussian_filter
from skimage import data

from segcodec.bench import distributions, perceptual
from segcodec.bench.deltas import on_scale
from segcodec.codec import VideoFormat

needs_extra = pytest.mark.skipif(not find_spec("lpips"), reason="needs the perceptual extra")


def test_frechet_distance_is_the_published_formula():
    rng = np.random.default_rng(0)
    a, b = (rng.normal(mean, 1, (50, 6)) @ rng.normal(size=(6, 6)) for mean in (0, 1))
    first, second = np.cov(a.T), np.cov(b.T)
    wanted = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(
        first + second - 2 * sqrtm(first @ second).real
    )
    assert distributions.frechet_distance(a, b) == pytest.approx(wanted)
    few = rng.normal(size=(3, 100))
    assert distributions.frechet_distance(few, few + 2) == pytest.approx(400)


def test_kernel_distance_is_unbiased_and_zero_for_a_copy(monkeypatch):
    monkeypatch.setattr(distributions, "KID_BLOCK", 300)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 1))
    # With one feature, the kernel is 1 + 3xy + 3x²y² + x³y³, and only the second moments differ: 1 and 4.
    assert distributions.kernel_distance(signs, 2 * signs) == pytest.approx(3 * (4 - 1) ** 2, rel=0.01)
    assert distributions.kernel_distance(signs, signs) == 0


def test_patches_are_centred_and_counted():
    assert list(perceptual.patches(VideoFormat(540, 300))) == [np.s_[22:278, 14:270], np.s_[22:278, 270:526]]
    assert "rest on 4 patches" in perceptual.treatments(VideoFormat(540, 300), 6, ["fid"])[0]
    assert perceptual.treatments(VideoFormat(1920, 1080), 600, ["fid"]) == []
    assert "two patches" in perceptual.treatments(VideoFormat(64, 64), 5, ["kid"])[0]
    assert on_scale("lpips", 0.01) == pytest.approx(20)


@needs_extra
def test_the_backbones_have_their_trained_weights():
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchvision.models import vgg16

    from segcodec.bench import backbones

    cat = data.chelsea()[:, 60:360]
    classifier = load_file(hf_hub_download(backbones.INCEPTION, "model.safetensors"))["fc.weight"].numpy()
    assert 281 <= (classifier @ backbones.inception_features(cat)).argmax() <= 285  # ImageNet's house cats

    features = vgg16().features
    weights = load_file(hf_hub_download(backbones.VGG, "model.safetensors"))
    features.load_state_dict({name: weights[f"features.{name}"] for name in features.state_dict()})
    picture = backbones._tensor(cat[:64, :64].copy())
    assert torch.equal(backbones._lpips().net(picture)[-1], features[:30](picture))


@needs_extra
def test_distances_grow_with_blur_from_zero(segcodec, tmp_path):
    format, frames = real_clip(6, VideoFormat(192, 96), "bikes")
    reports = []
    for sigma in (0, 0.7, 3):
        blurred = [tuple(gaussian_filter(plane, sigma) for plane in frame) for frame in frames]
        write_clip(tmp_path / f"{sigma}.y4m", format, blurred)
        result = segcodec("compare", "0.y4m", f"{sigma}.y4m", "--metrics", "lpips,fid,kid", "--json")
        reports.append(json.loads(result.stdout))
    for name in perceptual.NAMES:
        same, soft, softer = (report[name] for report in reports)
        assert same == pytest.approx(0, abs=1e-6) and abs(soft) < softer, name
    assert [row["lpips"] is not None for row in reports[0]["per_frame"]] == [True, *[False] * 4, True]
