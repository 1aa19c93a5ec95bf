"""Containers whose pictures change, are oddly timed, cropped, tiled or cut short."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import assert_same_frames, moving_clip, read_clip, write_clip
from PIL import Image

from segcodec.codec import SegcodecError, VideoFormat
from segcodec.codec.video.ebml import elements
from segcodec.codec.video.pixels import to_picture
from segcodec.codec.video.rgb import to_rgb

SMALL = VideoFormat(64, 32, fps=25)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode(name, format=SMALL, count=4, codec="libx264", params="qp=0", stamp=None, muxer=None, **fields):
    """`stamp` gives the nth packet's time in frames."""
    with av.open(name, "w", container_options=muxer) as container:
        options = {"x264-params": params} if codec == "libx264" else {}
        size = {"width": format.width, "height": format.height, "pix_fmt": format.pix_fmt}
        stream = container.add_stream(codec, 25, options, **size, **fields)
        pictures = [to_picture(frame, format) for frame in moving_clip(format, count)]
        for index, picture in enumerate(pictures):
            picture.pts = index
        for index, packet in enumerate(
            [each for picture in [*pictures, None] for each in stream.encode(picture)]
        ):
            if stamp:
                packet.pts = packet.dts = stamp(index)
            container.mux(packet)
    return name


def joined(*parts):
    with open("all.h264", "wb") as file:
        for part in parts:
            with open(encode("part.h264", **part), "rb") as each:
                file.write(each.read())
    return "all.h264"


def times(name, **options):
    """In frames of 25 fps, with the end last."""
    format, frames = read_clip(name, **options)
    starts = [format.time_of(frame, index) for index, frame in enumerate(frames)]
    return [25 * time for time in (*starts, starts[-1] + format.duration_of(frames[-1]))]


def test_colour_after_grey_is_not_lost():
    Image.new("L", (4, 4), 90).save("0.png")
    Image.new("RGB", (4, 4), "red").save("1.png")
    Image.new("L", (4, 4), 30).save("2.png")
    with pytest.raises(SegcodecError, match="gray to rgb24 at frame 1; --pix-fmt yuv444p "):
        read_clip("%d.png")
    for options, colours in ({"pix_fmt": "yuv444p"}, [90]), ({"seek": 1}, []):
        format, frames = read_clip("%d.png", **options)
        expected = [*([level] * 3 for level in colours), [255, 0, 0], [30] * 3]
        assert np.abs([to_rgb(frame, format)[0, 0] for frame in frames] - np.array(expected)).max() <= 1


def test_a_richer_format_later_is_not_lost():
    deep = VideoFormat(64, 32, "444", 10)
    name = joined({}, {"format": deep})
    with pytest.raises(SegcodecError, match="yuv420p to yuv444p10le at frame 4; --pix-fmt yuv444p10le"):
        read_clip(name)
    assert_same_frames(read_clip(name, pix_fmt="yuv444p10le")[1][4:], moving_clip(deep, 4))


def test_a_change_of_range_is_not_ignored():
    name = joined({"color_range": 1, "colorspace": 1}, {"color_range": 2, "colorspace": 1})
    with pytest.raises(SegcodecError, match="range changes at frame 4; --pix-fmt yuv420p"):
        read_clip(name)
    _, frames = read_clip(name, pix_fmt="yuv420p")
    assert np.abs(frames[4][0] - (16 + frames[0][0] / 255 * 219)).max() <= 1


def test_each_size_can_be_read_by_itself():
    large = VideoFormat(96, 64)
    name = joined({}, {"format": large, "sample_aspect_ratio": Fraction(4, 3)})
    with pytest.raises(SegcodecError, match=r"at frame 4; .* --frames 4 and then --seek 4"):
        read_clip(name)
    assert_same_frames(read_clip(name, frames=4)[1], moving_clip(SMALL, 4))
    format, frames = read_clip(name, seek=4)
    assert format.aspect == Fraction(4, 3)
    assert_same_frames(frames, moving_clip(large, 4))


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_stamps_in_the_order_of_coding(name):
    encode(name, count=25, params="bframes=3:b-adapt=0", stamp=lambda index: index)
    assert times(name) == list(range(26))


@pytest.mark.parametrize("repeats", [2, 3, 6])
def test_repeated_stamps_share_their_time(repeats):
    encode("a.mkv", count=12, codec="ffv1", stamp=lambda index: index - index % repeats)
    assert times("a.mkv") == list(range(13))


def test_a_stamp_too_many_does_not_delay_the_rest():
    encode("a.mkv", count=6, codec="ffv1", stamp=[0, 1, 1, 2, 3, 4].__getitem__)
    assert times("a.mkv") == [0, 1, 1.5, 2, 3, 4, 5]


def test_the_last_frame_keeps_its_duration():
    first, *others = (Image.new("RGB", (8, 8), colour) for colour in ("red", "lime", "blue"))
    first.save("a.gif", save_all=True, append_images=others, duration=[120, 200, 2000])
    assert times("a.gif") == [0, 3, 8, 58]
    assert times("a.gif", seek=1, frames=1) == [0, 5]
    assert times("a.gif", fps=25) == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("order", ["top-first", "bottom-first"])
def test_the_coded_field_order_wins(name, order):
    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg2video", 25, {"flags": "+ildct+ilme"}, width=64, height=32)
        stream.cctx.field_order = 2  # top first
        graph = av.filter.Graph()
        source = graph.add_buffer(width=64, height=32, format="yuv420p", time_base=Fraction(1, 25))
        graph.link_nodes(source, graph.add("setfield", f"{order[0]}ff"), graph.add("buffersink")).configure()
        for frame in moving_clip(SMALL, 4):
            graph.vpush(to_picture(frame, SMALL))
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode())
    assert read_clip(name)[0].field_order == order


def test_the_containers_field_order_stands_otherwise():
    assert read_clip(encode("a.mkv", field_order=3))[0].field_order == "bottom-first"


def assert_cropped(name, left, top, right, bottom):
    expected = [
        tuple(
            plane[top >> half : 32 - bottom >> half, left >> half : 64 - right >> half]
            for plane, half in zip(frame, (0, 1, 1), strict=True)
        )
        for frame in moving_clip(SMALL, 4)
    ]
    assert_same_frames(read_clip(name)[1], expected)


def test_the_coded_crop_is_applied():
    assert_cropped(encode("a.mp4", params="qp=0:crop-rect=6,2,8,4"), 6, 2, 8, 4)


def test_the_containers_crop_is_applied(tmp_path):
    data = write_clip(tmp_path / "a.mkv", SMALL, moving_clip(SMALL, 4)).read_bytes()
    # PixelCropLeft and PixelCropBottom take the place of two elements that say nothing.
    data = data.replace(
        elements(FlagInterlaced=2) + bytes.fromhex("55B0"), b"\x54\xcc\x87" + (6).to_bytes(7) + b"\x55\xb0"
    )
    data = data.replace(elements(DisplayUnit=4), b"\x54\xaa\x88" + (4).to_bytes(8))
    (tmp_path / "a.mkv").write_bytes(data)
    assert_cropped("a.mkv", 6, 0, 0, 4)


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def tiled_heif(tiles, size, changes):
    """Items 1 to 6 are lossless tiles of 64x64, and item 7 is their grid."""
    data = []
    for tile in tiles:
        codec = av.CodecContext.create("libx265", "w")
        codec.width, codec.height, codec.pix_fmt, codec.time_base = 64, 64, "yuv420p", Fraction(1)
        codec.options = {"x265-params": "lossless=1:log-level=none:info=0", "preset": "ultrafast"}
        [packet] = codec.encode(to_picture(tile, VideoFormat(64, 64))) + codec.encode(None)
        units = (unit.rstrip(b"\0") for unit in bytes(packet).split(b"\0\0\1")[1:])
        data.append(b"".join(len(unit).to_bytes(4) + unit for unit in units))
    data.append(struct.pack(">2xBBHH", 1, 2, *size))
    properties = [
        box(b"hvcC", b"\1" + bytes(20) + b"\3\0"),
        *(box(b"ispe", struct.pack(">4xII", *each)) for each in ((64, 64), size)),
        *(box(*change) for change in changes),
    ]
    uses = [b"\1\2"] * 6 + [bytes(range(3, len(properties) + 1))]
    kinds = [b"hvc1"] * 6 + [b"grid"]

    def head(start):
        starts = start + np.cumsum([0, *map(len, data)])
        places = (struct.pack(">HHHII", n + 1, 0, 1, starts[n], len(data[n])) for n in range(7))
        entries = (box(b"infe", struct.pack(">B3xH2x4sx", 2, n, kind)) for n, kind in enumerate(kinds, 1))
        table = (struct.pack(">HB", n, len(used)) + used for n, used in enumerate(uses, 1))
        return box(b"ftyp", b"heic\0\0\0\0mif1heic") + box(
            b"meta",
            bytes(4),
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", struct.pack(">4xH", 7)),
            box(b"iloc", struct.pack(">4xBxH", 0x44, 7), *places),
            box(b"iinf", struct.pack(">4xH", 7), *entries),
            box(b"iref", bytes(4), box(b"dimg", struct.pack(">8H", 7, 6, *range(1, 7)))),
            box(b"iprp", box(b"ipco", *properties), box(b"ipma", struct.pack(">4xI", 7), *table)),
        )

    return head(len(head(0)) + 8) + box(b"mdat", *data)


@pytest.mark.parametrize(
    ("changes", "orientation"),
    [
        ([], (0, False)),
        ([(b"irot", b"\3")], (270, False)),
        ([(b"irot", b"\1"), (b"imir", b"\0")], (270, True)),
    ],
)
def test_a_tiled_image_is_whole(tmp_path, changes, orientation):
    [(y, u, v)] = moving_clip(VideoFormat(192, 128), 1)

    def part(top, left, height, width):
        chroma = np.s_[top // 2 : (top + height + 1) // 2, left // 2 : (left + width + 1) // 2]
        return y[top : top + height, left : left + width], u[chroma], v[chroma]

    tiles = [part(top, left, 64, 64) for top in (0, 64) for left in (0, 64, 128)]
    (tmp_path / "a.heic").write_bytes(tiled_heif(tiles, (151, 100), changes))
    format, frames = read_clip("a.heic")
    assert (format.rotation, format.mirrored) == orientation
    assert_same_frames(frames, [part(0, 0, 100, 151)])


def test_hidden_alpha_is_warned_of(caplog):
    with av.open("a.webm", "w") as container:
        stream = container.add_stream("libvpx-vp9", 25, width=16, height=16, pix_fmt="yuva420p")
        container.mux(stream.encode(av.VideoFrame(16, 16, "yuva420p")) + stream.encode())
    Image.new("P", (4, 4)).save("a.png", transparency=0)
    for name in ("a.webm", "a.png"):
        read_clip(name)
    assert caplog.text.count("alpha channel is not stored") == 2


@pytest.mark.parametrize("past", [0, 10])
def test_a_cut_mp4_says_what_can_be_saved(tmp_path, caplog, past):
    with av.open(encode("a.mp4", count=12, muxer={"movflags": "faststart"})) as container:
        end = container.streams.video[0].index_entries[7].pos + past
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "a.mp4").read_bytes()[:end])
    with pytest.raises(SegcodecError, match="cut short at frame 7; --frames 5 takes"):
        read_clip("cut.mp4", seek=2)
    assert_same_frames(read_clip("cut.mp4", frames=7)[1], moving_clip(SMALL, 7))
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_only_the_file_named_is_read(tmp_path, monkeypatch, name, text):
    encode("other.ts")
    (tmp_path / name).write_text(text)
    with pytest.raises(SegcodecError, match="it is a playlist"):
        read_clip(name)
    monkeypatch.setattr("segcodec.codec.video.reader._PLAYLIST", b"none")  # FFmpeg must refuse it too
    with pytest.raises(SegcodecError, match="not a kind of video"):
        read_clip(name)


def test_a_name_like_a_pattern_is_one_file_and_text_is_not_video(tmp_path):
    for name, level in ("a%d.png", 9), ("a0.png", 1), ("a1.png", 2):
        Image.new("L", (2, 2), level).save(name)
    assert [frame[0][0, 0] for frame in read_clip("a%d.png")[1]] == [9]
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    with pytest.raises(SegcodecError, match="not a kind of video"):
        read_clip("notes.txt")
