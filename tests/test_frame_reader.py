import io
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache
from operator import getitem

import numpy as np
import pytest
from clips import assert_same_frames, moving_clip
from conformance_streams import FOLDER

from segcodec.codec import (
    EncoderSettings,
    FrameReader,
    SegcodecError,
    StreamError,
    TimedFrame,
    VideoFormat,
    decode,
    encode,
    read_info,
    to_rgb,
)
from segcodec.codec.decoder.sequence import Decoder

FORMAT = VideoFormat(24, 16)
COUNT = 90


@cache
def coded(gop="random-access"):
    stream, recon = io.BytesIO(), []
    settings = EncoderSettings(preset="fast", keyint=50, gop=gop)
    encode(moving_clip(FORMAT, COUNT), FORMAT, stream, settings, on_recon=recon.append)
    return stream.getvalue(), recon


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.sgc").write_bytes(coded()[0])
    return tmp_path / "a.sgc"


@pytest.mark.parametrize("gop", ["random-access", "low-delay"])
def test_it_behaves_as_a_list_of_the_frames(gop):
    data, recon = coded(gop)
    reader = FrameReader(data)
    assert len(reader) == COUNT
    assert_same_frames(list(reader), recon)
    order = [89, 0, -1, np.int64(33), *range(40, 60), 70, 71, 3, 3, -COUNT]
    assert_same_frames([reader[index] for index in order], [recon[index] for index in order])
    assert_same_frames(reader[np.array(order)], [recon[index] for index in order])
    for part in (slice(45, 55), slice(None, None, -17), slice(5, 5), slice(85, 999)):
        assert_same_frames(reader[part], recon[part])
    assert_same_frames(list(reader.frames(47)), recon[47:])
    for index in (COUNT, -COUNT - 1):
        with pytest.raises(IndexError):
            reader[index]


@pytest.mark.parametrize("bits", [8, 16])
def test_rgb_frames_are_arrays_and_slices_are_stacks(bits):
    data, recon = coded()
    reader, expected = FrameReader(data, rgb=True, bits=bits), [to_rgb(each, FORMAT, bits) for each in recon]
    np.testing.assert_array_equal(reader[7], expected[7], strict=True)
    np.testing.assert_array_equal(reader[48:52], np.array(expected[48:52]), strict=True)
    assert reader[3:3].shape == (0, 16, 24, 3)


def test_it_decodes_little_more_than_it_is_asked_for(monkeypatch):
    reader, groups, counts = FrameReader(coded()[0], threads=1), Decoder.groups, []

    def counting(*arguments):
        for group, frames in groups(*arguments):
            counts.append(sum(frame is not None for frame in frames))
            yield group, frames

    monkeypatch.setattr(Decoder, "groups", counting)
    reader[87]
    assert sum(counts) <= 9  # of the 38 from its key frame on
    counts.clear()
    for index in range(COUNT):
        reader[index]
    assert sum(counts) < 1.5 * COUNT


def test_a_version_1_stream():
    path = max(FOLDER.glob("*.sgc"), key=lambda path: read_info(path).frames)
    with decode(path) as video:
        assert_same_frames(FrameReader(path)[::-3], list(video)[::-3])


def test_times_need_no_decoding():
    times = [Fraction(index**2 + 1, 100) for index in range(9)]
    stream = io.BytesIO()
    encode(
        map(TimedFrame, moving_clip(FORMAT, 9), times),
        FORMAT,
        stream,
        EncoderSettings(lossless=True, keyint=4),
    )
    reader = FrameReader(stream.getvalue())
    assert list(map(reader.time_of, range(9))) == times == [frame.time for frame in reader]
    assert [reader.index_at(float(time)) for time in times] == list(range(9))
    assert [reader.index_at(time) for time in (-1, 0.169, 99)] == [0, 3, 8]
    steady = FrameReader(coded()[0])
    assert steady.time_of(45) == 1.5 and [steady.index_at(time) for time in (-1, 1.51, 99)] == [0, 45, 89]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_can_use_a_reader_that_is_running(path, method):
    reader, recon = FrameReader(path, threads=2), coded()[1]
    assert_same_frames([reader[index] for index in range(8)], recon[:8])
    assert len(pickle.dumps(reader)) < 2000
    context = multiprocessing.get_context(method)
    results = context.SimpleQueue()
    child = context.Process(target=put_frames, args=(reader, results))
    child.start()
    assert_same_frames(results.get(), recon[8:20])
    child.join()
    assert_same_frames([reader[index] for index in range(8, COUNT)], recon[8:])


def put_frames(reader, results):
    try:
        results.put([reader[index] for index in range(8, 20)])
    except Exception as error:
        results.put(error)


def test_threads_can_share_it_and_it_leaves_none_behind(path):
    before, reader = threading.active_count(), FrameReader(path, threads=2)
    with ThreadPoolExecutor(3) as pool:
        assert_same_frames(list(pool.map(getitem, [reader] * 20, range(20))), coded()[1][:20])
    for index in range(8):
        reader[index]
    assert threading.active_count() > before
    del reader
    assert threading.active_count() == before


def test_what_it_cannot_read_is_named(path):
    reader = FrameReader(path)
    path.write_bytes(coded()[0][:-9])
    with pytest.raises(StreamError, match=r"a\.sgc: it has changed"):
        reader[0]
    with pytest.raises(StreamError, match="cut short"):
        FrameReader(path)
    with pytest.raises(SegcodecError, match="path of a file"):
        FrameReader("-")
