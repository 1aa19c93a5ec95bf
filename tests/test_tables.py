"""The profile and the tables, through which the format grows."""

import numpy as np
import pytest
from clips import assert_same_frames, real_clip
from streams import decoded, encoded

from segcodec.codec import VideoFormat
from segcodec.codec.container import VERSION
from segcodec.codec.format import profile
from segcodec.codec.format.tables import TABLE_IDS, Tables
from segcodec.codec.syntax.contexts import Context
from segcodec.codec.syntax.hints import Hint
from segcodec.codec.syntax.model import ONE
from segcodec.codec.syntax.trained import by_name, by_position


@pytest.mark.parametrize("number", TABLE_IDS)
def test_every_stored_element_still_has_its_place(number):
    stored = Tables(number)["entropy"]
    placed = by_name(by_position(stored))
    assert all(np.array_equal(placed[name][: len(rows)], rows) for name, rows in stored.items())


def test_elements_that_a_table_lacks_are_neutral_and_move_no_others():
    stored = Tables(1)["entropy"]
    whole = by_position(stored)
    older = by_position(
        {name: rows for name, rows in stored.items() if not name.endswith(("/QUAD", "/LAYER"))}
    )
    quad, layer = slice(Context.QUAD, Context.VERTICAL), slice(Hint.LAYER, Hint.DISTANCE)
    assert (older["counters"][quad] == ONE // 2).all() and not older["weights"][quad].any()
    assert whole["embeddings"][layer].any() and not older["embeddings"][layer].any()
    for part, rows in older.items():
        assert np.array_equal(
            *(np.delete(each, layer if part == "embeddings" else quad, 0) for each in (rows, whole[part]))
        )


@pytest.mark.parametrize("fields", [{"references": 1}, {"references": 4}, {"merge_candidates": 6}], ids=str)
def test_both_sides_follow_the_profile(fields, monkeypatch):
    format, frames = real_clip(9, VideoFormat(96, 64))
    usual = encoded(frames, format, qp=22)[1]
    monkeypatch.setitem(profile._BY_VERSION, VERSION, profile._BY_VERSION[VERSION] | fields)
    header, groups, recon = encoded(frames, format, qp=22)
    assert groups != usual
    assert_same_frames(decoded(header, groups), recon)
