"""Containers and images, which FFmpeg reads."""

import logging
import os
import threading
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import (
    assert_same_frames,
    footage_path,
    moving_clip,
    noise_clip,
    read_clip,
    with_all_metadata,
    write_clip,
)
from PIL import Image

from segcodec.codec import SegcodecError, TimedFrame, VideoFormat, open_video
from segcodec.codec.video.pixels import to_picture

SMALL = VideoFormat(32, 16)
CLIP = moving_clip(SMALL, 12)
TIMES = [Fraction(milliseconds, 1000) for milliseconds in (0, 40, 80, 200, 210, 250)]


def mux(path, rate=25, times=None, turn=(0, False), count=None):
    """A file from FFmpeg's own encoder and muxer."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"qp": "0"}, width=32, height=16)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(turn[0], hflip=turn[1])
        for index in range(count or len(times or CLIP)):
            picture = to_picture(CLIP[index % len(CLIP)], SMALL)
            picture.pts = int(times[index] * 1000) if times else index
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def times_of(format, frames):
    return [format.time_of(frame, index) for index, frame in enumerate(frames)]


@pytest.mark.parametrize("size", [(1, 1), (2, 7), (35, 19)])
@pytest.mark.parametrize(
    ("chroma", "depth"), [("420", 8), ("400", 8), ("400", 12), ("420", 10), ("422", 9), ("444", 12)]
)
def test_mkv_is_lossless(tmp_path, size, chroma, depth):
    format = VideoFormat(*size, chroma, depth, color_range="full")
    frames = noise_clip(format, 3)
    got, decoded = read_clip(write_clip(tmp_path / "a.mkv", format, frames))
    assert got == format
    assert_same_frames(decoded, frames)


def test_mkv_holds_all_metadata(tmp_path, caplog):
    format = with_all_metadata(replace(SMALL, depth=10))
    with open_video(write_clip(tmp_path / "a.mkv", format, noise_clip(format, 5))) as video:
        assert (video.format, video.frame_count) == (format, 5)
        assert not any(isinstance(frame, TimedFrame) for frame in video)
    assert not caplog.text


def test_mkv_is_seekable(tmp_path):
    with av.open(write_clip(tmp_path / "a.mkv", replace(SMALL, fps=2), CLIP)) as container:
        assert container.duration == 6 * av.time_base
        container.seek(4 * av.time_base)
        assert next(container.decode(video=0)).time == 4


def test_mkv_goes_through_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "fifo.mkv")
    threading.Thread(target=write_clip, args=[path, SMALL, CLIP], daemon=True).start()
    assert_same_frames(read_clip(path)[1], CLIP)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_orientation_passes_from_mp4_to_mkv(tmp_path, rotation, mirrored):
    format, frames = read_clip(mux(tmp_path / "a.mp4", turn=(rotation, mirrored), count=1))
    assert (format.rotation, format.mirrored) == (rotation, mirrored)
    assert read_clip(write_clip(tmp_path / "b.mkv", format, frames))[0] == format


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
@pytest.mark.parametrize("rate", [Fraction(25), Fraction(30000, 1001), Fraction(60000, 1001)])
def test_a_constant_rate_gives_plain_frames(tmp_path, caplog, name, rate):
    format, frames = read_clip(mux(tmp_path / name, rate))
    assert format.fps == rate and {type(frame) for frame in frames} == {tuple}
    assert_same_frames(frames, CLIP)
    assert not caplog.text


def test_variable_timestamps(tmp_path, caplog):
    format, frames = read_clip(path := mux(tmp_path / "a.mp4", times=TIMES))
    assert times_of(format, frames) == TIMES
    assert times_of(*read_clip(path, seek=3)) == [time - TIMES[3] for time in TIMES[3:]]
    assert times_of(*read_clip(path, fps=Fraction(1))) == list(range(6))
    assert times_of(*read_clip(write_clip(tmp_path / "b.mkv", format, frames))) == TIMES
    assert not caplog.text
    write_clip(tmp_path / "b.y4m", format, frames)
    assert caplog.text.count("cannot hold variable timestamps") == 1


def test_real_footage_has_its_metadata():
    with open_video(footage_path()) as video:
        assert video.frame_count == 120 and video.format.fps == Fraction(30000, 1001)
        assert video.format.metadata == {"aspect": Fraction(128, 117), "chroma_siting": "left"}


def test_a_cut_container_is_reported(tmp_path, caplog):
    data = write_clip(tmp_path / "a.mkv", SMALL, CLIP).read_bytes()
    (tmp_path / "cut.mkv").write_bytes(data[: len(data) // 2])
    read_clip(tmp_path / "cut.mkv")
    assert "cut short" in caplog.text
    (tmp_path / "cut.mp4").write_bytes(mux(tmp_path / "a.mp4").read_bytes()[:500])
    with pytest.raises(SegcodecError, match="damaged"):
        read_clip(tmp_path / "cut.mp4")


@pytest.mark.parametrize("name", ["two words.mkv", "take:1.mkv", "видео 映像.mkv", "100%d.mkv", "12:30.y4m"])
def test_paths_are_plain_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert_same_frames(read_clip(write_clip(name, SMALL, CLIP))[1], CLIP)
    assert os.listdir() == [name]


def test_rgb_images_survive_to_within_rounding(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    images = np.random.default_rng(0).integers(0, 256, (3, 9, 11, 3), np.uint8)
    for number, image in enumerate(images, 9):
        Image.fromarray(image).save(tmp_path / f"in{number}.png")
    format, frames = read_clip(tmp_path / "in%d.png")
    assert (format.pix_fmt, format.color_range, format.matrix) == ("yuv444p", "full", 1)
    assert "converting rgb24 to yuv444p" in caplog.text and "30 fps (assumed)" in caplog.text
    luma = images @ [0.2126, 0.7152, 0.0722]
    assert np.abs([frame[0] for frame in frames] - luma).max() < 1
    write_clip(tmp_path / "out%03d.png", format, frames)
    written = np.array([Image.open(tmp_path / f"out{index:03d}.png") for index in range(3)], int)
    assert np.abs(written - images).max() <= 2
    assert read_clip(tmp_path / "in9.png", pix_fmt="yuv420p")[0].pix_fmt == "yuv420p"


@pytest.mark.parametrize(
    ("mode", "pix_fmt"), [("L", "gray"), ("1", "gray"), ("P", "yuv444p"), ("RGBA", "yuv444p"), ("LA", "gray")]
)
def test_kinds_of_image(tmp_path, caplog, mode, pix_fmt):
    Image.new("RGB", (5, 3), "white").convert(mode).save(tmp_path / "a.png")
    format, [frame] = read_clip(tmp_path / "a.png")
    assert format.pix_fmt == pix_fmt and (frame[0] == 255).all()
    assert ("alpha" in caplog.text) == mode.endswith("A")


def test_a_bottom_up_image_is_the_right_way_up(tmp_path):
    image = np.arange(15, dtype=np.uint8).reshape(5, 3) * 17
    Image.fromarray(image).save(tmp_path / "a.tga")
    assert_same_frames(read_clip(tmp_path / "a.tga")[1], [(image,)])


def test_png_expands_limited_range_and_keeps_depth(tmp_path):
    format = VideoFormat(4, 2, depth=10, aspect=Fraction(4, 3), primaries=9, transfer=16)
    frame = (np.uint16([[64] * 4, [940] * 4]), *np.full((2, 1, 2), 512, np.uint16))
    got, [(y, _, _)] = read_clip(write_clip(tmp_path / "a.png", format, [frame]))
    assert (got.depth, got.aspect, got.primaries, got.transfer) == (12, Fraction(4, 3), 9, 16)
    assert y[0].max() < 4 and y[1].min() > 4070


def test_faults_in_numbered_images(tmp_path, caplog):
    with pytest.raises(SegcodecError, match="no file matches"):
        read_clip(tmp_path / "%02d.png")
    Image.new("L", (4, 4)).save(tmp_path / "01.png")
    Image.new("L", (4, 6)).save(tmp_path / "03.png")
    with pytest.raises(SegcodecError, match="size changes from 4x4 to 4x6 at frame 1"):
        read_clip(tmp_path / "%02d.png")
    assert "1 of the images from 1 to 3 are missing" in caplog.text
    (tmp_path / "03.png").write_bytes(b"not an image")
    with pytest.raises(SegcodecError, match=r"03\.png: "):
        read_clip(tmp_path / "%02d.png")
