"""What a benchmark is given: encoder specs, stored points, clips and data sets."""

import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest

from segcodec.bench import datasets
from segcodec.bench.benchmark import Plan
from segcodec.bench.clips import find_clips, with_distinct_names
from segcodec.bench.contestants.base import Structure, Task
from segcodec.bench.contestants.spec import Stored, parse
from segcodec.bench.points import Point, read_points, write_csv
from segcodec.codec.errors import SegcodecError
from segcodec.codec.video import VideoFormat

HEADER = "clip,frames,encoder,setting,bytes,psnr_y,psnr_u,psnr_v,cpu_seconds\n"
ROW = "news,17,x,22,23212,40.5,44,48.5,1.25\n"


@pytest.mark.parametrize(
    ("spec", "label", "settings", "tail"),
    [
        ("segcodec", "segcodec", "22 27 32 37", "--threads 1"),
        ("segcodec-fast@20,25,30,35,40", "segcodec-fast", "20 25 30 35 40", "--preset fast"),
        ("segcodec --disable=cdef", "segcodec --disable=cdef", "22 27 32 37", "--disable=cdef"),
        ("no CDEF = segcodec --disable 'cdef'", "no CDEF", "22 27 32 37", "--disable cdef"),
    ],
)
def test_specs(spec, label, settings, tail):
    contestant = parse(spec, Structure())
    command = contestant.encode_command(Task(VideoFormat(8, 8), 1, Structure(), "22"))
    assert (contestant.label, contestant.settings) == (label, tuple(settings.split()))
    assert " ".join(map(str, command)).endswith(tail)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("x266", "unknown encoder"),
        ("x265-quick", "preset of libx265"),
        ("svtav1-12", "preset of libsvtav1"),
        ("x265@20,30,40", "4 or more rates"),
        ("x265@20,30,40,40,50", "all different"),
        ("x265@a,b,c,d", "must be numbers"),
        ("x265 --ref 5", "key=value"),
        ("segcodec --qp 3", "sets --qp itself"),
        ("segcodec 'a", "quote"),
        ("hm", "needs its files"),
        ("vvenc ./nowhere", "not an executable"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(SegcodecError, match=message):
        parse(spec, Structure())


def test_stored_encoders_all_take_part_unless_some_are_named():
    stored = [Point("news", 17, name, "22", 1, {}) for name in ("a", "b")]

    def encoders(*specs):
        return Plan.from_specs(specs, Structure(), ["psnr"], stored, 1).encoders

    assert [encoder.label for encoder in encoders("x264")] == ["x264", "stored:a", "stored:b"]
    assert encoders("old=stored:b") == [Stored("old", "b")]
    with pytest.raises(SegcodecError, match="the stored encoders are a, b"):
        encoders("stored:c")
    with pytest.raises(SegcodecError, match="two encoders are called x264"):
        encoders("x264", "x264")


@pytest.mark.parametrize(
    ("structure", "wanted"),
    [
        (Structure(), "--intraperiod 64"),
        (Structure(keyint=32), "--intraperiod 32"),
        (Structure("low-delay"), "PicReordering=0"),
        (Structure("intra"), "--intraperiod 1 "),
    ],
)
def test_vvenc_command(structure, wanted):
    vvenc = parse(f"vvenc-fast '{sys.executable}'", structure)
    task = Task(VideoFormat(64, 48, depth=10, fps=Fraction(30000, 1001)), 33, structure, "27")
    command = " ".join(map(str, vvenc.encode_command(task)))
    assert (
        "--size 64x48 --format yuv420_10 --fps 30000/1001 --preset fast --qp 27 --qpa 0 --threads 0"
        in command
    )
    assert wanted in command


@pytest.mark.parametrize(
    ("gop", "flags", "tail"),
    [
        ("intra", "--additional ALF=0 --tier high", "--tier high --additional GOPSize=1:MCTF=0:ALF=0"),
        ("low-delay", "--additional=MCTF=1 --additional SAO=0", "PicReordering=0:MCTF=0:MCTF=1:SAO=0"),
        ("random-access", "--additional ALF=0", "--intraperiod 32 --additional ALF=0"),
    ],
)
def test_vvencs_additional_settings_are_joined_with_the_users_last(gop, flags, tail):
    vvenc = parse(f"vvenc '{sys.executable}' {flags}", Structure(gop))
    command = " ".join(map(str, vvenc.encode_command(Task(VideoFormat(64, 48), 9, Structure(gop), "27"))))
    assert command.endswith(tail) and command.count("--additional") == 1


def test_a_second_is_the_intra_period_of_the_common_test_conditions():
    second = Structure.parse("random-access", "1s")
    rates = (1, 20, 24, Fraction(30000, 1001), 50, 60, 100, 120)
    assert [second.at(fps).period for fps in rates] == [32, 32, 32, 32, 64, 64, 96, 128]
    assert Structure.parse("low-delay", "48").at(30) == Structure("low-delay", 48)
    for text in ("0s", "-1", "1.5", "s", "1 s"):
        with pytest.raises(SegcodecError, match="takes frames"):
            Structure.parse("random-access", text)


def test_hm_configuration_must_fit_the_benchmarks_structure(tmp_path):
    config = tmp_path / "random access.cfg"
    config.write_text("GOPSize : 2\nFrame1:  B  2  1\nFrame2:  B  1  2\n")
    spec = f"hm '{sys.executable}' '{config}'"
    assert parse(spec, Structure()).label == "hm"
    with pytest.raises(SegcodecError, match="is for random-access, but"):
        parse(spec, Structure("low-delay"))
    assert parse(spec, Structure(keyint=6)) == parse(spec, Structure(seconds=1))
    with pytest.raises(SegcodecError, match="a multiple of 2, the GOP size"):
        parse(spec, Structure(keyint=5))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROW,
        "\ufeff" + (HEADER + ROW).replace("\n", "\r\n"),
        (HEADER + ROW).replace(",", ";").replace(".", ","),
        (HEADER + ROW).replace(",", "\t"),
        HEADER + ROW.replace("23212", "23\u202f212"),
        "Anchors\n\n" + HEADER.upper().replace("_", "-") + ",,,\n" + ROW.replace(",", " , ") + HEADER + ROW,
    ],
)
def test_stored_points_as_people_save_them(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    values = {"psnr_y": 40.5, "psnr_u": 44, "psnr_v": 48.5, "psnr_yuv": 41.9375, "encode_cpu_seconds": 1.25}
    assert read_points([tmp_path / "points.csv"]) == [
        Point("news", 17, "x", "22", 23212, values, stored=True)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROW, "no header"),
        (HEADER.replace("bytes", "size") + ROW, "no header with the columns bytes$"),
        (HEADER, "no points"),
        (HEADER + ROW.replace("23212", "23.000"), "line 2: bytes is '23.000'"),
        (HEADER + ROW.replace("23212", "23,212"), "line 2: more cells"),
        (HEADER + ROW.replace("40.5", "nan"), "line 2: psnr_y is 'nan'"),
        (HEADER + ROW.replace("48.5", ""), "both psnr_u and psnr_v"),
        (HEADER + ROW + ROW.replace("23212", "5"), "line 3: a second, different point"),
    ],
)
def test_bad_stored_points_name_their_line(tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(SegcodecError, match=message):
        read_points([tmp_path / "points.csv"])


@pytest.mark.parametrize("name", ["=1+1", "'=1", "-x", "'plain", 'a,"b"', "日本語"])
def test_names_stay_text_in_csv_and_come_back(tmp_path, name):
    point = Point(name, 1, "x", "22", 5, {"psnr_y": 30, "psnr_yuv": 30})
    write_csv(tmp_path / "points.csv", [point.row()])
    assert (tmp_path / "points.csv").read_bytes().splitlines()[1][:1] not in b"=+-@"
    assert read_points([tmp_path / "points.csv"]) == [replace(point, stored=True)]


def test_folders_are_classes_and_clashing_names_become_paths(tmp_path):
    for name in ("a/x_2x2.yuv", "b/x_2x2.yuv", "b/y\n_2x2.yuv", "b/.hidden_2x2.yuv", "b/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(6))
    clips = with_distinct_names(find_clips([tmp_path]))
    assert [(clip.name, clip.group) for clip in clips] == [
        (str(tmp_path / "a/x_2x2.yuv"), "a"),
        (str(tmp_path / "b/x_2x2.yuv"), "b"),
        ("y\\n_2x2", "b"),
    ]


@pytest.mark.parametrize(
    ("file", "found"),
    [
        ("Kimono1_1920x1080_24.yuv", ["Kimono"]),
        ("RaceHorses_832x480_30.yuv", ["RaceHorsesC"]),
        ("RaceHorses_416x240_30.yuv", ["RaceHorsesD"]),
        ("racehorsesc.y4m", ["RaceHorsesC"]),
        ("RaceHorses.yuv", []),
        ("BasketballDrill_832x480_50.yuv", ["BasketballDrill"]),
        ("BasketballDrillText_832x480_50.yuv", []),
        ("KristenAndSara_1280x720_60.yuv", ["KristenAndSara"]),
        ("ReadySteadyGo_1920x1080_120fps_420_8bit_YUV.yuv", ["ReadySetGo"]),
        ("Beauty_3840x2160_120fps_420_8bit_YUV.yuv", []),
        ("Beauty_1920x1080_120fps_420_10bit_YUV.yuv", []),
    ],
)
def test_sequences_are_known_by_their_usual_names(file, found):
    sequences = [sequence for sequences in datasets.DATASETS.values() for sequence in sequences]
    assert [sequence.name for sequence in sequences if sequence.matches(Path(file))] == found


def stand_in(path, frames):
    with path.open("wb") as file:
        file.truncate(frames * VideoFormat(416, 240).frame_bytes)


def test_an_incomplete_class_says_what_it_lacks(tmp_path):
    with pytest.raises(SegcodecError, match="missing: BasketballPass, BQSquare"):
        datasets.find_dataset("hevc-d", tmp_path)
    stand_in(tmp_path / "BQSquare.yuv", 2)
    stand_in(tmp_path / "RaceHorses_416x240_30.yuv", 301)
    clips, notes = datasets.find_dataset("hevc-d", tmp_path)
    assert [(clip.name, clip.format.fps, clip.frames, clip.group) for clip in clips] == [
        ("BQSquare", 60, 2, "hevc-d (partial)"),
        ("RaceHorsesD", 30, 300, "hevc-d (partial)"),
    ]
    assert notes == [
        "hevc-d: missing BasketballPass, BlowingBubbles",
        "hevc-d: BQSquare has 2 of its 600 frames",
    ]


def test_only_a_whole_class_has_its_plain_name(tmp_path, monkeypatch):
    monkeypatch.setitem(datasets.DATASETS, "short", (datasets.Sequence("Short", (416, 240), 50, 2),))
    stand_in(tmp_path / "Short.yuv", 2)
    assert datasets.find_dataset("short", tmp_path)[0][0].group == "short"
    assert datasets.find_dataset("short", tmp_path, frames=1)[0][0].group == "short (partial)"
