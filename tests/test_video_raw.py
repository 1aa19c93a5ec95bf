"""Raw video and Y4M, which have parsers of our own."""

import logging
import os
import threading
from fractions import Fraction

import numpy as np
import pytest
from clips import assert_same_frames, footage_path, noise_clip, raw_bytes, read_clip, write_clip
from hypothesis import given
from hypothesis import strategies as st

from segcodec.codec import SegcodecError, VideoFormat, open_video
from segcodec.codec.video.clip import Span
from segcodec.codec.video.demux import read_container
from segcodec.codec.video.rawname import parse_name

SMALL = VideoFormat(6, 4)
CLIP = noise_clip(SMALL, 3)
FORMATS = st.builds(
    VideoFormat,
    st.integers(1, 37),
    st.integers(1, 19),
    st.sampled_from(["400", "420", "422", "444"]),
    st.integers(8, 12),
)


def y4m(tags="W6 H4 F30:1", marker=b"FRAME\n"):
    return f"YUV4MPEG2 {tags}\n".encode() + b"".join(marker + raw_bytes([frame]) for frame in CLIP)


@pytest.fixture
def read(tmp_path):
    def read(name, data, **options):
        (tmp_path / name).write_bytes(data)
        return read_clip(tmp_path / name, **options)

    return read


@pytest.fixture
def read_piped(tmp_path):
    def read(data, **options):
        os.mkfifo(path := tmp_path / "fifo")
        threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
        return read_clip(path, **options)

    return read


@given(FORMATS, st.sampled_from(["y4m", "yuv"]))
def test_any_format_round_trips(tmp_path_factory, format, kind):
    frames = noise_clip(format, 2)
    path = write_clip(tmp_path_factory.mktemp("clip") / f"clip.{kind}", format, frames)
    got, decoded = read_clip(path, size=(format.width, format.height), pix_fmt=format.pix_fmt)
    assert got == format
    assert_same_frames(decoded, frames)


@pytest.mark.parametrize(("chroma", "depth"), [("420", 8), ("400", 8), ("400", 10), ("422", 10), ("444", 12)])
def test_ffmpeg_reads_our_y4m(tmp_path, chroma, depth):
    format = VideoFormat(
        18, 6, chroma, depth, Fraction(30000, 1001), Fraction(4, 3), "full", None, "top-first"
    )
    frames = noise_clip(format, 2)
    with (
        write_clip(tmp_path / "a.y4m", format, frames).open("rb") as file,
        read_container(file, None, None, Span()) as video,
    ):
        assert_same_frames(list(video), frames)
    assert video.format.fps == format.fps and format.metadata.items() <= video.format.metadata.items()


@pytest.mark.parametrize(
    ("tags", "fields"),
    [
        ("W6 H4 F30000:1001", {"fps": Fraction(30000, 1001)}),
        ("H4  W6 F0:0 A0:0 I?", {}),
        ("W6 H4 F30:1 C420jpeg XYSCSS=420JPEG X" + "long" * 5000, {"chroma_siting": "center"}),
        (
            "W6 H4 F30:1 It A128:117 C420mpeg2",
            {"field_order": "top-first", "aspect": Fraction(128, 117), "chroma_siting": "left"},
        ),
        (
            "W6 H4 F30:1 Ib C420paldv XCOLORRANGE=FULL",
            {"field_order": "bottom-first", "chroma_siting": "topleft", "color_range": "full"},
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_y4m_tags_are_read_and_written(read, tmp_path, tags, fields):
    format, frames = read("a.y4m", y4m(tags, b"FRAME Ip Xnote=1\n"))
    assert format == VideoFormat(6, 4, **fields)
    assert_same_frames(frames, CLIP)
    assert read_clip(write_clip(tmp_path / "b.y4m", format, frames))[0] == format


def test_y4m_from_a_pipe_needs_no_flags(read_piped):
    assert_same_frames(read_piped(y4m(), seek=1)[1], CLIP[1:])


def test_raw_from_a_pipe(read_piped):
    assert_same_frames(read_piped(raw_bytes(CLIP), size=(6, 4), seek=1, frames=1)[1], CLIP[1:2])


def test_raw_from_a_pipe_that_is_cut_short(read_piped):
    with pytest.raises(SegcodecError, match=r"2 of 36 bytes .* 35 bytes over"):
        read_piped(raw_bytes(CLIP)[:-1], size=(6, 4))


@pytest.mark.parametrize(
    ("name", "data"), [("a.y4m", y4m()), ("a_6x4.yuv", raw_bytes(CLIP))], ids=["y4m", "raw"]
)
def test_seek_and_frames(read, tmp_path, name, data):
    assert_same_frames(read(name, data, seek=1, frames=1)[1], CLIP[1:2])
    with open_video(tmp_path / name, seek=1, frames=9, fps=Fraction(5)) as video:
        assert (video.frame_count, len(list(video)), video.format.fps) == (2, 2, 5)
    with pytest.raises(SegcodecError, match="no frames from 3 on"):
        read(name, data, seek=3)


@pytest.mark.parametrize(
    ("name", "hints"),
    [
        ("BasketballPass_416x240_50.yuv", ((416, 240), None, 50)),
        ("Beauty_1920x1080_120fps_420_8bit_YUV.yuv", ((1920, 1080), "yuv420p", 120)),
        ("Tango2_3840x2160_60fps_10bit_420.yuv", ((3840, 2160), "yuv420p10le", 60)),
        ("Traffic_2560x1600_30_10bit_444_crop.yuv", ((2560, 1600), "yuv444p10le", 30)),
        ("kodim15_192x128_01p_yuv420_10b.yuv", ((192, 128), "yuv420p10le", 1)),
        ("take_422_720x480_29.97.yuv", ((720, 480), None, Fraction(30000, 1001))),
        ("a 1920x1080p24 yuv422p12le.yuv", ((1920, 1080), "yuv422p12le", 24)),
        ("cam.1920x1080.1080p.nv12", ((1920, 1080), "nv12", None)),
        ("deep_32x32.yuv420p16le.yuv", ((32, 32), "yuv420p16le", None)),
        ("deep_32x32_gray16.raw", ((32, 32), "gray16le", None)),
        ("deep_32x32_16bit_400.yuv", ((32, 32), "gray16le", None)),
        ("a_32x32_yuv422p10be.yuv", ((32, 32), "yuv422p10be", None)),
        ("a_32x32_yuv411p.yuv", ((32, 32), "yuv411p", None)),
        ("a_32x32_gbrp12.raw", ((32, 32), "gbrp12le", None)),
        ("a_32x32_p016.yuv", ((32, 32), "p016le", None)),
        ("a_32x32_rgb48.raw", ((32, 32), "rgb48le", None)),
        ("foreman_cif.yuv", ((352, 288), None, None)),
        ("scene_12.yuv", (None, None, None)),
    ],
)
def test_names(name, hints):
    assert parse_name(name) == hints


def test_flags_win_over_the_name_and_assumptions_are_told(read, caplog):
    caplog.set_level(logging.INFO)
    assert read("a_12x2_50.yuv", raw_bytes(CLIP), size=(6, 4))[0] == VideoFormat(6, 4, fps=50)
    assert "as 6x4, yuv420p (assumed), 50 fps (from the name)" in caplog.text


@pytest.mark.parametrize(("width", "height"), [(6, 4), (7, 5), (50, 34)])
@pytest.mark.parametrize("pix_fmt", ["nv12", "nv21", "p010le", "yuyv422", "uyvy422", "yuv420p10be"])
def test_packed_formats_keep_every_sample(read, pix_fmt, width, height):
    format = VideoFormat(width, height, "422" if "422" in pix_fmt else "420", 10 if "10" in pix_fmt else 8)
    frames = noise_clip(format, 2)
    data = b""
    for y, u, v in frames:
        chroma = np.stack([v, u] if pix_fmt == "nv21" else [u, v], -1).reshape(len(u), -1)
        if "422" in pix_fmt:
            y = np.pad(y, ((0, 0), (0, width % 2)))
            data += np.stack([y, chroma] if pix_fmt == "yuyv422" else [chroma, y], -1).tobytes()
        elif pix_fmt == "yuv420p10be":
            data += raw_bytes([[plane.byteswap() for plane in (y, u, v)]])
        else:
            data += raw_bytes([[plane << (6 if format.depth == 10 else 0) for plane in (y, chroma)]])
    got, decoded = read("a.yuv", data, size=(width, height), pix_fmt=pix_fmt)
    assert got == format
    assert_same_frames(decoded, frames)


@pytest.mark.parametrize("name", ["a_6x4.yuv420p16le.yuv", "a.y4m"])
def test_16_bits_become_12_with_a_warning(read, caplog, name):
    [frame] = noise_clip(VideoFormat(6, 4, depth=12), 1)
    head = b"YUV4MPEG2 W6 H4 F30:1 C420p16\nFRAME\n" if name.endswith("y4m") else b""
    format, frames = read(name, head + raw_bytes([[plane << 4 for plane in frame]]))
    assert format.pix_fmt == "yuv420p12le" and "at most 12 bits" in caplog.text
    assert_same_frames(frames, [frame])


def test_411_y4m_is_converted(read):
    luma = np.arange(32, dtype=np.uint8).reshape(2, 16)
    header = b"YUV4MPEG2 W16 H2 F25:1 C411 XCOLORRANGE=FULL\nFRAME\n"
    format, frames = read("a.y4m", header + luma.tobytes() + bytes([90] * 8 + [200] * 8))
    assert (format.pix_fmt, format.color_range) == ("yuv422p", "full")
    assert_same_frames(frames, [(luma, *(np.full((2, 8), value, np.uint8) for value in (90, 200)))])


@pytest.mark.parametrize(
    ("fps", "rate"),
    [
        (25.0, 25),
        (12.5, Fraction(25, 2)),
        (29.97, Fraction(30000, 1001)),
        (30000 / 1001, Fraction(30000, 1001)),
    ],
)
def test_numpy_sizes_and_float_rates(read, fps, rate):
    options = {"size": (np.uint8(6), np.int64(4)), "fps": fps, "seek": np.uint8(1), "frames": np.uint8(255)}
    format, frames = read("a.yuv", raw_bytes(CLIP), **options)
    assert format == VideoFormat(6, 4, fps=rate) and type(format.width) is int
    assert_same_frames(frames, CLIP[1:])
    assert VideoFormat(np.uint8(200), np.uint8(200), fps=fps).frame_bytes == 60000


def test_whole_frames_of_a_cut_file_can_be_asked_for(read):
    assert_same_frames(read("a_6x4.yuv", raw_bytes(CLIP)[:-1], frames=2)[1], CLIP[:2])


def test_10_bit_samples_read_as_8_get_a_warning(read, caplog):
    read("a_16x16.yuv", raw_bytes(noise_clip(VideoFormat(16, 16, depth=10), 1)))
    assert "looks like 10-bit" in caplog.text


def test_y4m_named_yuv_is_read_by_its_header(read, caplog):
    assert_same_frames(read("a_8x8.yuv", y4m())[1], CLIP)
    assert "is Y4M" in caplog.text


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.y4m", b"", {}, "empty"),
        ("a.y4m", y4m()[:-1], {}, "cut short: frame 2 has 35 of 36"),
        ("a.y4m", y4m() + b"FRA", {}, "cut short: frame 3"),
        ("a.y4m", y4m("W4 H4"), {}, "frame 1 does not start with FRAME"),
        ("a.y4m", y4m("W6"), {}, "no valid H tag"),
        ("a.y4m", y4m("W6 H4 Fx"), {}, "bad F tag"),
        ("a.y4m", y4m("W6 H4 C420p32"), {}, "'420p32' is not supported"),
        ("a.y4m", y4m("W99999 H4"), {}, "16384"),
        ("a.y4m", b"YUV4MPEG2 W6 H4", {}, "no end"),
        ("a.y4m", b"YUV4MPEG2 W6 H4\n", {}, "no frames"),
        ("a.y4m", y4m(), {"size": (8, 8)}, "it is 6x4"),
        ("a.y4m", y4m(), {"pix_fmt": "yuv444p"}, "header says yuv420p"),
        ("a.y4m", raw_bytes(CLIP), {}, "does not start with YUV4MPEG2"),
        ("a.yuv", raw_bytes(CLIP), {}, "needs --size"),
        ("a_8x4.yuv", raw_bytes(CLIP), {}, "not a whole number of frames: 2 of 48 bytes"),
        ("a_6x4_10bit.yuv", raw_bytes(CLIP[:2]), {}, "above the 10-bit maximum"),
        ("a_6x4.yuv", raw_bytes(CLIP), {"pix_fmt": "yuv42"}, "unknown pixel format"),
        ("a_6x4.yuv", footage_path("carphone_distorted").read_bytes(), {}, "an MP4 or MOV file, not raw"),
        ("a.txt", b"no video here", {}, "not a kind of video"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_file_and_the_cause(read, name, data, options, message):
    with pytest.raises(SegcodecError, match=f"{name}: .*{message}"):
        read(name, data, **options)
