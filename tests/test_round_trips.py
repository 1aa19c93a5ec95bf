"""Whole clips through the encoder and the decoder."""

import threading
from functools import cache
from random import Random

import numpy as np
import pytest
from blocks import rms
from clips import assert_same_frames, luma_psnr, moving_clip, noise_clip, real_clip
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import decoded, encoded, run_python, size_of

from segcodec.codec import EncoderSettings, StreamError, VideoFormat
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder import frame as frame_encoder
from segcodec.codec.encoder.observer import Observer
from segcodec.codec.encoder.search.workspace import Leaf, Search
from segcodec.codec.encoder.sequence import encode_groups
from segcodec.codec.format.state import Mode
from segcodec.codec.format.tools import TOOL_NAMES, Aid
from segcodec.codec.settings import GOPS, PRESETS
from segcodec.codec.video.format import CHROMA_SHIFTS
from segcodec.kernels.native.memory import columns

SMALL = VideoFormat(24, 16)
SIDES = st.integers(1, 20) | st.integers(56, 80)


def real_frames(format, count):
    return real_clip(count, format)[1]


def extreme_frames(format, count):
    top = (1 << format.depth) - 1
    return [tuple((plane & 1) * top for plane in frame) for frame in noise_clip(format, count)]


def round_trip(frames, format, **options):
    """Checks that decoding is exact, and that every plane is as good as the QP promises."""
    header, groups, recon = encoded(frames, format, **options)
    assert_same_frames(decoded(header, groups), recon)
    assert len(recon) == len(frames)
    for index, frame in enumerate(recon):
        format.check_frame(frame, index)
    # Frames that nothing refers to get a coarser step than the QP's own.
    step = 2 ** ((options.get("qp", EncoderSettings.qp) - 4) / 6 + format.depth - 8)
    for plane in range(len(format.plane_shapes)):
        got, wanted = (np.array([frame[plane] for frame in each], float) for each in (recon, frames))
        # However coarse the step, a coder does about as well as each frame's mean, which is nearly free.
        slack, spread = 4 / got[0].size ** 0.5, rms(wanted - wanted.mean(axis=(1, 2), keepdims=True))
        bound = min(1.5 * step * (1 + slack), 1.1 * spread + step * slack)
        assert rms(got - wanted) < bound, f"plane {plane}"
    return groups, recon


@settings(max_examples=80)
@given(
    format=st.builds(VideoFormat, SIDES, SIDES, st.sampled_from(list(CHROMA_SHIFTS)), st.integers(8, 12)),
    make=st.sampled_from([real_frames, moving_clip, noise_clip, extreme_frames]),
    count=st.integers(1, 5),
    qp=st.integers(0, 51),
    preset=st.sampled_from(PRESETS),
    gop=st.sampled_from(GOPS),
    keyint=st.sampled_from([None, 0, 2, 3]),
    prefilter=st.sampled_from(["auto", "off"]),
    disable=st.frozensets(st.sampled_from(TOOL_NAMES), max_size=4),
)
def test_any_format_with_any_settings(format, make, count, **options):
    round_trip(make(format, count), format, **options)


@pytest.mark.parametrize("depth", [8, 9, 10, 11, 12])
@pytest.mark.parametrize("chroma", CHROMA_SHIFTS)
def test_each_pixel_format_on_footage(chroma, depth):
    format, frames = real_clip(5, VideoFormat(131, 67, chroma, depth))
    groups, recon = round_trip(frames, format, qp=27)
    assert luma_psnr(recon, frames, format) > 31 and size_of(groups) < 131 * 67 * 5 / 10


@pytest.mark.parametrize("size", [(1, 1), (1, 130), (130, 1), (2, 3), (64, 64), (65, 65)], ids=str)
@pytest.mark.parametrize("chroma", CHROMA_SHIFTS)
def test_awkward_sizes(chroma, size):
    format = VideoFormat(*size, chroma)
    round_trip(moving_clip(format, 3), format, qp=22)


@pytest.mark.parametrize("make", [noise_clip, extreme_frames, real_frames])
@pytest.mark.parametrize("qp", [0, 51])
@pytest.mark.parametrize(("chroma", "depth"), [("420", 8), ("422", 10), ("444", 12)])
def test_the_ends_of_the_qp_range(chroma, depth, qp, make):
    format = VideoFormat(72, 64, chroma, depth)
    round_trip(make(format, 3), format, qp=qp)


@pytest.mark.parametrize("level", [0, 255])
def test_a_still_flat_clip_is_exact_and_nearly_free(level):
    format = VideoFormat(130, 70)
    frames = [tuple(np.full(shape, level, np.uint8) for shape in format.plane_shapes)] * 9
    groups, recon = round_trip(frames, format, qp=22)
    assert_same_frames(recon, frames)
    assert size_of(groups) < 200


def key_frames(groups):
    starts = np.cumsum([0] + [len(group.payloads) for group in groups]).tolist()
    return [start for start, group in zip(starts, groups, strict=False) if group.key]


@pytest.mark.parametrize(
    ("count", "keyint"), [(1, 0), (2, 0), (33, 0), (34, 0), (40, 33), (70, 0), (40, 7), (3, 1)]
)
@pytest.mark.parametrize("gop", GOPS)
def test_lengths_and_key_frames(gop, count, keyint):
    groups, _ = round_trip(moving_clip(SMALL, count), SMALL, gop=gop, keyint=keyint)
    assert key_frames(groups) == list(range(0, count, 1 if gop == "intra" else keyint or count))


@pytest.mark.parametrize(
    ("options", "keys"), [({}, [0, 6]), ({"keyint": 0}, [0]), ({"disable": {"scenecut"}}, [0])], ids=str
)
def test_a_cut_starts_a_chunk(options, keys):
    format = VideoFormat(96, 64)
    groups, _ = round_trip(real_frames(format, 6) + moving_clip(format, 6), format, **options)
    assert key_frames(groups) == keys


@cache
def coded_footage(**options):
    format, frames = real_clip(9, VideoFormat(96, 80))
    groups, recon = round_trip(frames, format, **{"qp": 24} | options)
    return groups, luma_psnr(recon, frames, format)


@pytest.mark.parametrize("tool", [name for name in TOOL_NAMES if name != Aid.SCENECUT.name.lower()])
def test_each_tool_can_be_switched_off(tool):
    first = dict.fromkeys(["seda", "reorder", "taps", "learned"], "medium") | {
        "sight": "slow",
        "infill": "slow",
    }
    options = {"preset": first.get(tool, "fast")}
    options |= {"keyint": 8} if tool == "opengop" else {}
    assert coded_footage(disable=frozenset([tool]), **options)[0] != coded_footage(**options)[0]


def test_every_tool_can_be_switched_off_at_once():
    assert size_of(coded_footage(disable=frozenset(TOOL_NAMES))[0]) > size_of(coded_footage()[0])


@pytest.mark.parametrize("gop", GOPS)
def test_size_and_quality_fall_as_the_qp_rises(gop):
    results = [coded_footage(qp=qp, gop=gop) for qp in (22, 32, 42)]
    assert (np.diff([(size_of(groups), psnr) for groups, psnr in results], axis=0) < 0).all()


def test_the_slow_preset_uses_every_mode():
    modes, (format, frames) = set(), real_clip(9)

    def note(frame, *_):
        modes.update(columns(frame.blocks)["mode"][frame.luma_cells].flat)

    round_trip(frames, format, qp=24, preset="slow", observer=Observer(before_writing=note))
    assert modes == set(Mode) - {Mode.ABSENT}


def litter_new_memory(monkeypatch, seed):
    """Fills all that the codec takes for uninitialised with noise."""
    random, search = Random(seed), Search()

    def littered(array):
        array.reshape(-1).view(np.uint8)[:] = np.frombuffer(random.randbytes(array.nbytes), np.uint8)
        return array

    for name in ("trials", "halves", "overlap", "snapshots", "seeds", "merges", "warps", "predictors"):
        field = columns(search.leaf if name in Leaf.fields else search.unit)[name]
        field[:] = littered(field.copy())
    monkeypatch.setattr(frame_encoder._workspaces, "search", search, raising=False)
    monkeypatch.setattr(np, "empty", lambda *args, **named: littered(np.zeros(*args, **named)))


@pytest.mark.parametrize(
    ("chroma", "depth", "gop", "preset"),
    [
        ("420", 8, "random-access", "medium"),
        ("422", 12, "low-delay", "fast"),
        ("422", 10, "random-access", "slow"),
        ("444", 10, "random-access", "fast"),
    ],
)
def test_threads_and_stale_memory_never_change_the_result(monkeypatch, chroma, depth, gop, preset):
    format, frames = real_clip(5, VideoFormat(170, 134, chroma, depth))
    options = {"qp": 27, "gop": gop, "preset": preset}
    header, groups, recon = encoded(frames, format, **options)
    for threads in (1, 2, 3):
        litter_new_memory(monkeypatch, threads)
        assert encoded(frames, format, threads=threads, **options)[1] == groups
        assert_same_frames(decoded(header, groups, threads), recon)


def test_stopping_early_ends_the_threads():
    frames, before = moving_clip(SMALL, 12), set(threading.enumerate())
    header, groups, _ = encoded(frames, SMALL, keyint=2)
    for results in (
        encode_groups(frames, SMALL, EncoderSettings(keyint=2, threads=3)),
        Decoder(header, 3).groups(groups),
    ):
        next(results)
        results.close()
        assert set(threading.enumerate()) <= before


def test_a_stream_must_start_with_a_key_frame():
    header, groups, _ = encoded(moving_clip(SMALL, 12), SMALL, gop="low-delay")
    with pytest.raises(StreamError, match="does not start with a key frame"):
        decoded(header, groups[1:])


def test_damaged_payloads_neither_crash_nor_hang_the_decoder():
    assert run_python("-m", "fuzz_decoder", 0, 200).split()[-1] == "survived"
