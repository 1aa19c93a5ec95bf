"""What the mixer is shown of a block's prediction, and what it makes of that."""

import numpy as np
import pytest
from blocks import SIZES, assert_block, each_depth, each_kind, random_samples, scratch_block
from clips import assert_same_frames, real_clip
from streams import decoded, encoded, size_of

from segcodec.codec import VideoFormat
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint
from segcodec.codec.syntax.model import TRACE_COLUMNS
from segcodec.kernels.likeness import add_magnitudes, remove_mean, shrink, take_gradients


@each_depth
@each_kind
def test_the_pictures(kind, depth):
    for width, height in SIZES:
        samples = random_samples(kind, (height, width), depth)
        block, first, second, sums = (
            scratch_block(samples),
            scratch_block(),
            scratch_block(),
            np.ones(3, np.int64),
        )
        remove_mean(first, block, width, height)
        centred = samples - samples.sum() // samples.size
        assert_block(first, centred)
        add_magnitudes(sums, first, width, height)
        parts = centred, centred[:, : width // 2], centred[: height // 2]
        assert sums.tolist() == [1 + abs(part).sum() for part in parts]
        take_gradients(first, second, block, width, height)
        padded = np.pad(samples, 1, "edge")
        assert_block(first, padded[1:-1, 2:] - padded[1:-1, :-2])
        assert_block(second, padded[2:, 1:-1] - padded[:-2, 1:-1])
        for x, y in ((0, 0), (1, 0), (1, 1)):
            shrink(first, block, block.shape[1], width >> x, height >> y, x, y)
            assert_block(first, samples.reshape(-1, 1 << y, width >> x, 1 << x).sum(axis=(1, 3)) >> x + y)


@pytest.mark.parametrize("gop", ["random-access", "low-delay", "intra"])
def test_sight_saves_bits_on_footage(gop):
    format, frames = real_clip(3 if gop == "intra" else 9)
    options = {"preset": "slow", "qp": 24, "gop": gop}
    header, groups, recon = encoded(frames, format, disable={"seda"}, **options)
    assert_same_frames(decoded(header, groups, 2), recon)
    _, blind, blind_recon = encoded(frames, format, disable={"seda", "sight"}, **options)
    errors = [
        np.square(np.array([each[0] for each in shown], float) - [each[0] for each in frames]).mean()
        for shown in (recon, blind_recon)
    ]
    # At these rates, 1% more error is worth about 0.7% of the bits.
    assert size_of(groups) / size_of(blind) * (errors[0] / errors[1]) ** 0.7 < 1


def test_the_signs_so_far_foretell_the_next_when_a_picture_sharpens():
    """Each residual is then a multiple of its prediction."""
    format, coders = VideoFormat(128, 128, "400"), []
    detail = np.random.default_rng(0).normal(0, 20, (128, 128))
    frames = [((128 + gain * detail).clip(0, 255).astype(np.uint8),) for gain in (1, 1.5)]

    def trace(frame, _, coder):
        coder.model.trace, coder.model.trace_room = np.zeros((100_000, TRACE_COLUMNS), np.int16), 100_000
        coders.append(coder)

    encoded(
        frames,
        format,
        Observer(before_writing=trace),
        preset="slow",
        qp=22,
        gop="low-delay",
        disable={"lic"},
    )
    bins = np.asarray(coders[1].model.trace)
    signs = bins[bins[:, 0] == Context.SEEN_SIGN]
    evidence = (signs[:, 4:] - Hint.SEEN_SIGN)[
        (signs[:, 4:] >= Hint.SEEN_SIGN) & (signs[:, 4:] < Hint.SEEN_SIGN + 15)
    ]
    sure = abs(evidence - 7) >= 3
    assert sure.sum() > 1000 and np.mean((evidence < 7)[sure] == signs[sure, 1]) > 0.9
