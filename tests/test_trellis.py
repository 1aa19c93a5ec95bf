"""The quantiser's search, judged by the syntax's bits and the decoder's samples."""

from itertools import product

import numpy as np
import pytest
from blocks import scratch_block
from scipy.fft import idctn

from segcodec.codec.encoder.search.guidance import Guidance
from segcodec.codec.encoder.search.rates import refresh_rates
from segcodec.codec.encoder.search.residual import ANY_TRANSFORM, ONLY_DCT, TRANSFORMS, choose_residual
from segcodec.codec.encoder.search.workspace import Search, Trial
from segcodec.codec.encoder.tuning import squared_error_per_bit
from segcodec.codec.format.pictures import new_frame_state, new_picture
from segcodec.codec.format.profile import Profile
from segcodec.codec.format.state import Block, Mode, Transform
from segcodec.codec.format.tables import Tables
from segcodec.codec.format.tools import Tool, enabled
from segcodec.codec.recon.residual import add_residual, trained_transforms
from segcodec.codec.syntax.coder import Coder, Role
from segcodec.codec.syntax.residual import code_residual
from segcodec.codec.syntax.trained import counter_set, trained_model
from segcodec.codec.video import VideoFormat

EVERY_TOOL = enabled([])[0]
PLAIN = EVERY_TOOL & ~Tool.TCQ
SHAPES = [(4, 4), (8, 8), (16, 4), (8, 32), (32, 32), (64, 16)]


class Bench:
    """One block, predicted as mid grey."""

    def __init__(self, width, height, qp, tools=EVERY_TOOL, depth=10, plane=0, mode=Mode.INTRA, direction=0):
        video, self.plane, self.grey = VideoFormat(64, 64, "444", depth), plane, 1 << depth - 1
        self.frame, self.weight = (
            new_frame_state(video, Profile(tools, Tables()), True),
            1 / squared_error_per_bit(qp, depth),
        )
        self.frame.transforms = trained_transforms(Tables())
        self.coder, guidance = Coder(role=Role.COUNT), Guidance(source=new_picture(video))
        self.coder.model.state.counters = trained_model(Tables()).counters[counter_set(True, 0, qp)]
        self.search = Search(frame=self.frame, coder=self.coder, guidance=guidance)
        self.search.leaf.weights = self.weight
        refresh_rates(self.search.unit.rates, self.coder)
        block = Block(width=width, height=height, qp=qp, mode=mode, direction=direction)
        self.trial = Trial(block=block, prediction=self.grey)
        self.source = guidance.source.planes[plane].origin[:height, :width]
        self.residual = self.trial.block.residual[plane]

    def fill(self, seed, steps):
        """With a spectrum that falls from so many quantiser steps."""
        y, x = np.indices(self.source.shape)
        step = 2 ** ((self.trial.block.qp - 4) / 6) * self.grey / 128
        spectrum = np.random.default_rng(seed).laplace(size=x.shape) * steps * step / (1 + x + y)
        self.source[:] = (self.grey + idctn(spectrum, norm="ortho")).round().clip(0, 2 * self.grey - 1)

    def choose(self, transforms=ONLY_DCT):
        return choose_residual(self.search, self.trial, self.plane, transforms, TRANSFORMS)

    @property
    def levels(self):
        return self.trial.levels[self.plane, : self.residual.count]

    def true_cost(self):
        """Of the current levels, over having none."""
        self.coder.bits, samples = 0.0, scratch_block(np.full_like(self.source, self.grey))
        if self.residual.count:
            code_residual(self.coder, self.frame, self.trial.block, self.plane)
        add_residual(samples, self.frame, self.trial.block, self.plane)
        source, (height, width) = self.source.astype(float), self.source.shape
        change = np.square(source - samples[:height, :width]).sum() - np.square(source - self.grey).sum()
        return self.coder.bits + self.weight * change


@pytest.mark.parametrize("tools", [EVERY_TOOL, PLAIN], ids=["tcq", "plain"])
@pytest.mark.parametrize(("qp", "depth", "plane"), [(22, 10, 0), (32, 12, 0), (27, 10, 1)])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_returned_cost_is_bits_plus_distortion(shape, qp, depth, plane, tools):
    bench, errors, bits = Bench(*shape, qp, tools, depth, plane), [], []
    for seed in range(20):
        bench.fill(seed, 4)
        errors.append(bench.choose() - bench.true_cost())
        bits.append(bench.coder.bits)
    assert abs(np.mean(errors)) < 1 + 0.03 * np.mean(bits) and np.mean(bits) > 20


def test_the_decoder_undoes_each_transform():
    seen = set()
    for shape, (mode, direction) in product(
        SHAPES, [(Mode.MERGE, 0), *((Mode.INTRA, d) for d in (0, 10, 60))]
    ):
        if mode != Mode.INTRA and min(shape) < 8:
            continue
        bench = Bench(*shape, 22, mode=mode, direction=direction)
        x, y = shape[0] // 2, shape[1] // 2
        quiet_parts = np.s_[:0], np.s_[:y], np.s_[y:], np.s_[:, :x], np.s_[:, x:]
        for transform, quiet in product(range(TRANSFORMS), quiet_parts):
            bench.fill(0, 12)
            bench.source[quiet] = bench.grey
            cost = bench.choose(1 << transform)
            assert cost == pytest.approx(bench.true_cost(), rel=0.05, abs=2), (shape, direction, transform)
            seen |= {bench.residual.transform} if bench.residual.count else set()
    assert seen == set(range(TRANSFORMS))


def total_cost(bench, steps, haste=1):
    """Over many blocks. With great `haste` the choice ignores bits, so the nearest level wins."""
    bench.search.leaf.weights, total = haste * bench.weight, 0
    for seed in range(30):
        bench.fill(seed, steps)
        bench.choose()
        total += bench.true_cost()
    return total


@pytest.mark.parametrize("tools", [EVERY_TOOL, PLAIN], ids=["tcq", "plain"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_search_beats_rounding(shape, tools):
    assert total_cost(Bench(*shape, 27, tools), 6) < total_cost(Bench(*shape, 27, PLAIN), 6, 1000)


@pytest.mark.parametrize("shape", SHAPES[:5], ids=str)
def test_two_quantisers_beat_one_at_high_rates(shape):
    trellis, plain = (total_cost(Bench(*shape, 27, tools), 2 * max(shape)) for tools in (EVERY_TOOL, PLAIN))
    assert trellis < plain


@pytest.mark.parametrize("shape", SHAPES[:3], ids=str)
def test_changing_one_level_rarely_helps(shape):
    bench, gains = Bench(*shape, 27, PLAIN), []
    for seed in range(10):
        bench.fill(seed, 6)
        bench.choose()
        found, levels = bench.true_cost(), bench.levels
        for index, level in enumerate(levels[:-1].tolist()):
            for levels[index] in (level - 1, level + 1):
                gains.append(found - bench.true_cost())
            levels[index] = level
    assert np.mean(np.array(gains) > 0.5) < 0.02


def test_nothing_is_coded_for_a_perfect_prediction_and_a_lone_sample_skips_the_transform():
    bench = Bench(8, 8, 27)
    bench.source[:] = bench.grey
    assert bench.choose(ANY_TRANSFORM) == 0 and bench.residual.count == 0
    bench.source[2, 1] -= 500
    assert bench.choose(ANY_TRANSFORM) < 0 and bench.residual.transform == Transform.SKIP
    assert bench.levels[-1] < 0 and np.count_nonzero(bench.levels) == 1
