"""The excerpts that training codes."""

import numpy as np
from clips import real_clip, write_clip
from streams import encoded, size_of

from segcodec.codec.training.animation import animate
from segcodec.codec.training.corpus import Corpus


def test_a_photograph_becomes_video_that_motion_predicts(tmp_path):
    corpus = Corpus([write_clip(tmp_path / "still.y4m", *real_clip(1))])
    for excerpt in corpus.excerpts(5, 3, crop=(96, 128)):
        assert len(excerpt.frames) == 5 and excerpt.frames[0][0].shape == (96, 128)
        moving, apart = (
            size_of(encoded(excerpt.frames, excerpt.video, gop=gop)[1]) for gop in ("low-delay", "intra")
        )
        assert moving < 0.7 * apart
    assert [len(excerpt.frames) for excerpt in corpus.excerpts(1, 1)] == [1]


def test_its_layers_move_and_keep_the_photographs_range():
    (picture,), changes = real_clip(1)[1], []
    for seed in range(6):
        first, *_, last = animate(picture, 9, (64, 96), np.random.default_rng(seed))
        changes.append(abs(first[0] - last[0].astype(int)).mean())
        assert picture[1].min() - 8 <= last[1].min() and last[1].max() <= picture[1].max() + 8
    assert np.median(changes) > 3
