import numpy as np
import pytest
from clips import read_clip, real_clip

from segcodec.codec import EncoderSettings, VideoFormat, encode
from segcodec.codec.decoder.inspection import inspect_frame
from segcodec.codec.format.state import Tree


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    (format, frames), recon, stats = real_clip(9, VideoFormat(150, 100)), [], {}
    path, settings = tmp_path_factory.mktemp("inspect") / "in.sgc", EncoderSettings(qp=24, keyint=4)
    encode(
        frames,
        format,
        path,
        settings,
        on_recon=recon.append,
        on_frame=lambda each: stats.update({each.index: each}),
    )
    return path, recon, stats


@pytest.mark.parametrize("index", [0, 3, 4, 6])
def test_what_is_found_matches_what_was_coded(coded, index):
    path, recon, stats = coded
    seen = inspect_frame(path, index, None)
    assert (seen.qp, seen.is_key) == (stats[index].qp, index % 4 == 0)
    assert np.array_equal(np.floor(seen.luma + 0.5), recon[index][0])
    assert seen.seda_change.any() or not seen.is_key  # in other frames it may not be worth its time
    luma = seen.blocks[seen.blocks["tree"] != Tree.CHROMA]
    assert (luma["width"].astype(int) * luma["height"]).sum() == 152 * 104
    assert 0.75 * stats[index].size < seen.blocks["bits"].sum() / 8 <= stats[index].size


@pytest.mark.parametrize("index", [0, 6])
def test_the_command_draws_a_picture(segcodec, tmp_path, coded, index):
    segcodec("inspect", coded[0], "--frame", index, "-o", "out.png")
    format, ((luma, *_),) = read_clip(tmp_path / "out.png")
    assert format.width > 1500 and luma.std() > 30


def test_a_frame_past_the_end_is_refused(segcodec, tmp_path, coded):
    assert "it has 9" in segcodec("inspect", coded[0], "--frame", 9, "-o", "out.png", status=1).stderr
    assert not list(tmp_path.iterdir())
