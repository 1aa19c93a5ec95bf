import csv
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from clips import (
    assert_same_frames,
    footage_path,
    moving_clip,
    raw_bytes,
    read_clip,
    with_all_metadata,
    write_clip,
)

from segcodec.cli.progress import show_progress
from segcodec.codec import VideoFormat
from segcodec.codec.container import Group, Header, StreamWriter
from segcodec.codec.format.tools import Tool
from segcodec.kernels.native.progress import report

SMALL = VideoFormat(24, 16)
CLIP = moving_clip(SMALL, 6)
COMMAND = [sys.executable, "-m", "segcodec.cli"]
ENCODE = ["encode", "in.y4m", "-o", "a.sgc", "--preset", "fast"]


@pytest.fixture(autouse=True)
def source(segcodec):
    return write_clip(Path("in.y4m"), SMALL, CLIP)


@pytest.fixture
def described():
    """A stream that can be described, though not decoded."""
    with open("hdr.sgc", "wb") as file:
        writer = StreamWriter(file, Header(with_all_metadata(SMALL), Tool.CDEF, 7))
        writer.write(Group(True, [b"a", b"b"]))
        writer.finish()
    return "hdr.sgc"


@pytest.mark.parametrize("kind", ["y4m", "yuv", "mkv"])
def test_decoding_gives_the_recon_file(segcodec, kind):
    result = segcodec(*ENCODE, "--recon", f"recon.{kind}")
    assert "Encoded 6 frames" in result.stderr and not result.stdout
    segcodec("decode", "a.sgc", "-o", f"out.{kind}", "--threads", 2)
    assert Path(f"out.{kind}").read_bytes() == Path(f"recon.{kind}").read_bytes()
    assert "intact, 6 frames" in segcodec("verify", "a.sgc").stdout


def test_options_reach_the_stream(segcodec):
    Path("in.yuv").write_bytes(raw_bytes(CLIP))
    flags = "--size 24x16 --fps 29.97 --seek 1 --frames 4 --gop intra --disable cdef,deblock --prefilter 3"
    segcodec("encode", "in.yuv", "-o", "a.sgc", "--stats", "a.csv", *flags.split())
    info = json.loads(segcodec("info", "a.sgc", "--json").stdout)
    assert (info["fps"], info["frames"], info["bytes"]) == ("30000/1001", 4, os.path.getsize("a.sgc"))
    assert not {"cdef", "deblock"} & set(info["tools"])
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert sorted(int(row["frame"]) for row in rows) == [0, 1, 2, 3] and {row["kind"] for row in rows} == {
        "I"
    }
    assert 0 < sum(int(row["bytes"]) for row in rows) < info["bytes"]


def test_mp4_to_png(segcodec):
    segcodec("encode", footage_path(), "-o", "a.sgc", "--preset", "fast", "--frames", 2)
    assert "128:117" in segcodec("info", "a.sgc").stdout
    segcodec("decode", "a.sgc", "-o", "second.png", "--seek", 1, "--frames", 1)
    assert read_clip("second.png")[0].width == 176


def test_pipes_on_both_sides(segcodec, source):
    segcodec(*ENCODE, "--recon", "recon.y4m")
    data = source.read_bytes()
    for arguments in (["encode", "--preset", "fast"], ["decode"]):
        data = subprocess.run(
            [*COMMAND, *arguments, "-", "-o", "-"], input=data, capture_output=True, check=True
        ).stdout
    assert data == Path("recon.y4m").read_bytes()


@pytest.mark.parametrize("closed", ["<&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_command_needs_no_standard_streams(segcodec, closed):
    segcodec(*ENCODE)
    for arguments in ("encode in.y4m -o b.sgc --preset fast", "decode b.sgc -o out.y4m"):
        subprocess.run(["sh", "-c", f'"$@" {arguments} {closed}', "sh", *COMMAND], check=True)
    assert Path("b.sgc").read_bytes() == Path("a.sgc").read_bytes() and len(read_clip("out.y4m")[1]) == 6


def test_a_closed_pipe_is_named():
    result = subprocess.run(["sh", "-c", '"$@" info - <&-', "sh", *COMMAND], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "Error: standard input is closed\n")


def test_a_shipped_model_goes_by_its_name(segcodec):
    segcodec(*ENCODE, "--model", "strong")
    assert "SEDA with seda-strong\n" in segcodec("info", "a.sgc").stdout
    segcodec("verify", "a.sgc")


def test_damage_fails_and_salvage_keeps_the_rest(segcodec):
    segcodec(*ENCODE, "--keyint", 2, "--gop", "low-delay", "--recon", "recon.y4m")
    data = Path("a.sgc").read_bytes()[:-5]
    Path("a.sgc").write_bytes(data)
    for command in (["info"], ["verify"], ["decode", "-o", "out.y4m"]):
        assert f"cut short at byte {len(data)}" in segcodec(*command, "a.sgc", status=1).stderr
    assert not Path("out.y4m").exists()
    assert "salvaged" in segcodec("decode", "a.sgc", "-o", "out.y4m", "--salvage", status=1).stderr
    frames = read_clip("out.y4m")[1]
    assert len(frames) >= 4
    assert_same_frames(frames, read_clip("recon.y4m")[1][: len(frames)])


def test_y_replaces_an_output(segcodec):
    Path("a.sgc").write_bytes(b"old")
    assert "use -y" in segcodec(*ENCODE, status=1).stderr
    assert Path("a.sgc").read_bytes() == b"old"
    segcodec(*ENCODE, "-y")
    assert Path("a.sgc").read_bytes().startswith(b"SGC")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("encode missing.y4m -o a.sgc", 1, "cannot read missing.y4m: No such file"),
        ("encode . -o a.sgc", 1, "directory"),
        ("encode in.y4m -o . -y", 1, "it is a folder"),
        ("encode in.y4m -o in.y4m -y", 1, "it is the input"),
        ("encode in.y4m -o a.y4m --recon a.y4m -y", 1, "another output"),
        ("encode in.y4m -o a.sgc --recon a.avi", 1, "extension must be"),
        ("encode in.y4m -o clip.MP4", 1, "name it clip.sgc"),
        ("encode in.y4m -o a.sgc --seek 6", 1, "no frames from 6"),
        ("encode in.y4m -o a.sgc --qp 60", 1, "QP must be from 0 to 51"),
        ("encode in.y4m -o a.sgc --disable magic", 1, "unknown tool 'magic'"),
        ("encode in.y4m -o a.sgc --prefilter lots", 1, "prefilter must be"),
        ("encode in.y4m -o a.sgc --size big", 2, "not a size"),
        ("encode in.y4m -o a.sgc --fps 1/0", 2, "not a rate"),
        ("encode in.y4m", 2, "Missing option"),
        ("decode in.y4m -o a.y4m", 1, "in.y4m: not a segcodec stream"),
        ("info in.y4m", 1, "not a segcodec stream"),
        ("transcode", 2, "No such command"),
        ("--fast", 2, "No such option"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(segcodec, arguments, status, message):
    (line,) = segcodec(*arguments.split(), status=status).stderr.splitlines()
    assert message in line and os.listdir() == ["in.y4m"]


def test_info_shows_all_metadata(segcodec, described):
    text = segcodec("info", described).stdout
    for words in (
        "60000/1001",
        "16:11",
        "limited",
        "topleft",
        "bottom-first",
        "PQ",
        "270",
        "1000 nits",
        "MaxFALL 400",
    ):
        assert words in text
    metadata = json.loads(segcodec("info", described, "--json").stdout)["metadata"]
    assert metadata.keys() == with_all_metadata(SMALL).metadata.keys()
    assert metadata["content_light"] == {"max_cll": 1000, "max_fall": 400}


@pytest.mark.parametrize("arguments", [["--help"], ["info", "hdr.sgc"]])
def test_help_and_info_import_nothing_heavy(described, arguments):
    script = (
        "import sys; from segcodec.cli.main import main; main(standalone_mode=False); print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    modules = set(result.stdout.splitlines()[-1].split())
    assert "click" in modules and not modules & {"numba", "torch", "av", "rich", "skimage", "matplotlib"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing(source, number):
    # The pipe stays open, so the command is still waiting for its first frame.
    with subprocess.Popen(
        [*COMMAND, "encode", "-", "-o", "a.sgc", "--recon", "r.y4m"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as process:
        process.stdin.write(source.read_bytes()[:100])
        process.stdin.flush()
        while not list(Path().glob("r.y4m.*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait(30) == 128 + number and b"Traceback" not in process.stderr.read()
    assert os.listdir() == ["in.y4m"]


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, *ENCODE], stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with open(ours, "rb", 0) as terminal, suppress(OSError):  # how Linux says that the other end closed
            while data := terminal.read(4096):
                shown += data
    assert process.returncode == 0 and b"Encoding" in shown and b"6/6" in shown


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    with show_progress("Encoding", 1) as advance:
        advance()
        assert not capsys.readouterr().err
        report(1, 2)
        report(2, 2)
    assert capsys.readouterr().err.count("Compiling") == 1


def test_an_mp4_with_its_index_at_the_end_needs_a_path():
    data = footage_path().read_bytes()
    result = subprocess.run([*COMMAND, "encode", "-", "-o", "a.sgc"], input=data, capture_output=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and b"a path, not a pipe" in line


def test_demo_prints_size_quality_and_speed(segcodec):
    rows = dict(line.split(maxsplit=1) for line in segcodec("demo").stdout.splitlines())
    assert "times smaller" in rows["size"] and "frames/s" in rows["speed"]
    assert float(rows["quality"].split()[1]) > 30
    assert os.listdir() == ["in.y4m"]
