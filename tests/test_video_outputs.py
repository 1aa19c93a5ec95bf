"""Outputs appear whole or not at all, and say what they cannot hold."""

import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from clips import assert_same_frames, noise_clip, raw_bytes, read_clip, with_all_metadata, write_clip

from segcodec.codec import SegcodecError, VideoFormat, create_video
from segcodec.codec.video.files import open_output
from segcodec.codec.video.paths import check_distinct

SMALL = VideoFormat(16, 8)
CLIP = noise_clip(SMALL, 3)
KINDS = [
    ("a.y4m", "a.y4m"),
    ("a.yuv", "a.yuv"),
    ("a.mkv", "a.mkv"),
    ("a.mp4", "a.mp4"),
    ("a%d.png", "a0.png"),
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_in_child(name, before="", during=""):
    script = f"""
import os, resource, signal, numpy as np
from segcodec.codec import VideoFormat, create_video
{before}
with create_video({name!r}, VideoFormat(256, 256, "400"), overwrite=True) as writer:
    writer.write((np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8),))
    {during}
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize(("name", "file"), KINDS)
def test_an_existing_file_is_replaced_only_on_request_and_on_success(tmp_path, name, file):
    (old := tmp_path / file).write_bytes(b"old")
    old.chmod(0o640)
    with pytest.raises(SegcodecError, match="exists; use -y"):
        write_clip(name, SMALL, CLIP)
    with pytest.raises(KeyboardInterrupt), create_video(name, SMALL, overwrite=True) as writer:
        writer.write(CLIP[0])
        raise KeyboardInterrupt
    assert os.listdir() == [file] and old.read_bytes() == b"old"
    with create_video(name, SMALL, overwrite=True) as writer:
        writer.write(CLIP[0])
    assert os.listdir() == [file] and old.stat().st_size > 100 and old.stat().st_mode & 0o777 == 0o640


def test_kill_leaves_only_a_part_file(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"old")
    assert write_in_child("a.y4m", during="os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert (tmp_path / "a.y4m").read_bytes() == b"old"
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".part", ".y4m"]


@pytest.mark.parametrize(("name", "file"), [KINDS[0], *KINDS[3:]])
def test_running_out_of_room_harms_nothing(tmp_path, name, file):
    (tmp_path / file).write_bytes(b"old")
    result = write_in_child(name, before="resource.setrlimit(resource.RLIMIT_FSIZE, (30000, 30000))")
    assert f"SegcodecError: cannot write {file}: File too large" in result.stderr
    assert os.listdir() == [file] and (tmp_path / file).read_bytes() == b"old"


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(SegcodecError, match="exists"), create_video("a.y4m", SMALL):
        (tmp_path / "a.y4m").write_bytes(b"other")
    assert (tmp_path / "a.y4m").read_bytes() == b"other"


def test_a_link_is_written_through():
    os.symlink("real.y4m", "link.y4m")
    write_clip("link.y4m", SMALL, CLIP)
    assert os.path.islink("link.y4m")
    assert_same_frames(read_clip("real.y4m")[1], CLIP)


def test_a_fifo_is_written_in_place(tmp_path):
    os.mkfifo(path := tmp_path / "fifo.yuv")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(path.read_bytes)
        write_clip(path, SMALL, CLIP)
    assert received.result() == raw_bytes(CLIP) and path.is_fifo()


def test_short_writes_are_finished():
    class Sink(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += bytes(data[:7])
            return min(len(data), 7)

    with open_output(sink := Sink()) as file:
        assert file.write(CLIP[0][0].data) == 128
    assert sink.taken == CLIP[0][0].tobytes()


def test_a_sink_that_would_block_is_waited_for():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    data = bytes(range(256)) * 4096
    with ThreadPoolExecutor() as pool, open(reading, "rb") as source:
        received = pool.submit(source.read)
        with open(writing, "wb", buffering=0) as sink, open_output(sink) as file:
            file.write(data)
        assert received.result() == data


def test_the_null_device_stays_a_device():
    write_clip(os.devnull, SMALL, CLIP)
    assert not os.path.isfile(os.devnull)


@pytest.mark.parametrize(
    ("name", "depth", "message"),
    [
        ("a.avi", 8, "extension must be"),
        ("missing/a.y4m", 8, "cannot write missing/a.y4m: No such file"),
        ("missing/a%d.png", 8, "No such file"),
        ("a.png", 8, "can hold one frame"),
        ("a.mkv", 11, "11-bit"),
        ("a.y4m", 10, "is uint8"),
    ],
)
def test_refusals_leave_nothing(name, depth, message):
    with pytest.raises(SegcodecError, match=message):
        write_clip(name, replace(SMALL, depth=depth), CLIP)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("name", "lost", "held"),
    [
        ("a.y4m", "rotation", "aspect"),
        ("a.yuv", "aspect", "nothing"),
        ("a%d.png", "mastering display", "matrix"),
    ],
)
def test_lost_metadata_is_named(caplog, name, lost, held):
    write_clip(name, with_all_metadata(SMALL), CLIP)
    assert lost in caplog.text and held not in caplog.text


def test_outputs_must_differ_from_the_input_and_each_other():
    write_clip("in.y4m", SMALL, CLIP)
    write_clip("in%d.png", SMALL, CLIP)
    os.link("in.y4m", "hard.y4m")
    os.symlink("in.y4m", "soft.y4m")
    for source, output in [
        ("in.y4m", "./in.y4m"),
        ("in.y4m", "hard.y4m"),
        ("in.y4m", "soft.y4m"),
        ("in%d.png", "in1.png"),
        ("in2.png", "in%d.png"),
    ]:
        with pytest.raises(SegcodecError, match="it is the input"):
            check_distinct(source, [output])
    for outputs in (["new", None, "./new"], ["-", "-"]):
        with pytest.raises(SegcodecError, match="it is another output"):
            check_distinct("in.y4m", outputs)
    check_distinct("-", ["-", os.devnull, os.devnull])
