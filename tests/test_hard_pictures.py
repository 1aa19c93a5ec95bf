"""Pictures unlike any that the partition network has seen must survive it."""

import numpy as np
import pytest
from streams import encoded

from segcodec.codec import EncoderSettings, VideoFormat
from segcodec.codec.encoder import frame as frame_encoder
from segcodec.codec.encoder.advice.readout import new_advisor
from segcodec.codec.encoder.effort import PRESET_EFFORTS
from segcodec.codec.encoder.sequence import encode_groups
from segcodec.codec.settings import MAX_USER_QP, PRESETS

SIDE = 64
FORMAT = VideoFormat(SIDE, SIDE, "400")


def text(random):
    glyphs = np.pad(random.random((12, 6, 4)) < 0.45, ((0, 0), (1, 2), (1, 1)))
    return 20 + 215 * np.block([[glyphs[each] for each in row] for row in random.integers(12, size=(8, 12))])


def dither(random):
    ramp = np.linspace(0.1, 0.9, 72)
    return 255 * (random.random((72, 72)) < ramp)


def lines(random):
    picture = np.full((72, 72), 230)
    picture[random.integers(72, size=5)] = picture[:, random.integers(72, size=5)] = 20
    np.fill_diagonal(picture, 90)
    return picture


def dots(random):
    return 16 + (random.random((72, 72)) < 0.003) * random.integers(180, 240, (72, 72))


def noise(random):
    return random.normal(128, random.choice([8, 25, 80]), (72, 72)).clip(0, 255)


KINDS = text, dither, lines, dots, noise


def hard_clip(kind, seed):
    """A picture, the same moved a little, and then another."""
    random = np.random.default_rng(seed)
    first, second = kind(random).astype(np.uint8), kind(random).astype(np.uint8)
    return [(picture[:SIDE, :SIDE].copy(),) for picture in (first, first[3:, 2:], second)]


def coded(frames, **settings):
    """Each frame's mean squared error and its quantiser's step, and the stream's bytes."""
    stats, settings = [], EncoderSettings(gop="low-delay", threads=1, **settings)
    ((_, recon),) = encode_groups(frames, FORMAT, settings, stats.append)
    errors = np.square(np.array(recon, float) - np.array(frames)).mean(axis=(1, 2, 3))
    return errors, np.exp2([(each.qp - 4) / 6 for each in stats]), sum(each.size for each in stats)


def assert_as_good_as_unpruned(frames, qp, preset):
    (pruned, steps, _), (whole, *_) = (
        coded(frames, qp=qp, preset=preset, disable=off) for off in ((), {"gnn"})
    )
    assert (pruned < 2 * whole + steps * steps / 24).all(), f"QP {qp}"


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("kind", KINDS)
def test_pruning_loses_no_content_at_any_qp(kind, preset):
    for qp in range(KINDS.index(kind), MAX_USER_QP + 1, len(KINDS)):
        assert_as_good_as_unpruned(hard_clip(kind, qp), qp, preset)


@pytest.mark.parametrize("kind", KINDS)
def test_nor_does_a_network_that_never_advises_a_split(kind, monkeypatch):
    def stubborn():
        advisor = new_advisor()
        advisor.odds.bias = np.where(np.arange(len(advisor.odds.bias)), -(1 << 28), 1 << 28).astype(np.int32)
        return advisor

    monkeypatch.setattr(frame_encoder, "new_advisor", stubborn)
    monkeypatch.setitem(PRESET_EFFORTS["fast"], "gate_bits", 1e3)
    for qp in (8, 22, 32):
        assert_as_good_as_unpruned(hard_clip(kind, qp), qp, "fast")


@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_stars_stay_and_text_stays_cheap(preset):
    stars = hard_clip(dots, 1)[:1]
    (shown,) = encoded(stars, FORMAT, preset=preset)[2][0]
    assert (shown[stars[0][0] > 16] > 100).all()
    frames = hard_clip(text, 1)
    assert (
        coded(frames, qp=22, preset=preset)[2] < 1.1 * coded(frames, qp=22, preset=preset, disable={"gnn"})[2]
    )
