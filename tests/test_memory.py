import io
from pathlib import Path

import pytest
from streams import run_python

from segcodec.codec import EncoderSettings, FrameReader, SegcodecError, VideoFormat, decode
from segcodec.codec.container import Group, StreamWriter
from segcodec.codec.decoder import memory
from segcodec.codec.encoder.sequence import stream_header

HUGE = stream_header(VideoFormat(8192, 8192, "444"), EncoderSettings())


def empty_stream(header, frames):
    file = io.BytesIO()
    writer = StreamWriter(file, header)
    writer.write(Group(True, [b""] * frames))
    writer.finish()
    return file.getvalue()


@pytest.mark.parametrize(
    "command", ["decode -o a.y4m", "decode -o a.y4m --salvage", "verify", "inspect -o a.png"]
)
def test_a_few_bytes_that_ask_for_gigabytes_are_refused(segcodec, command):
    Path("a.sgc").write_bytes(empty_stream(HUGE, 33))
    (line,) = segcodec(*command.split(), "a.sgc", "--max-memory", 1000, status=1).stderr.splitlines()
    assert "a.sgc: decoding 8192x8192" in line and "--max-memory allows 1,000 MB" in line
    assert list(Path().iterdir()) == [Path("a.sgc")]


def test_the_machine_is_the_limit_by_default(monkeypatch):
    monkeypatch.setattr(memory, "machine_limits", lambda: [(8e9, "this machine has")])
    data = empty_stream(HUGE, 33)
    with pytest.raises(SegcodecError, match="this machine has 8,000 MB"):
        FrameReader(data)[0]
    for stream in (data, data[:-1] + b"\1"):  # an end marker that understates the frames is no way round
        with pytest.raises(SegcodecError, match="this machine has"), decode(io.BytesIO(stream)) as video:
            list(video)


def test_by_default_there_are_only_as_many_threads_as_fit():
    header = stream_header(VideoFormat(1920, 1080), EncoderSettings())
    budget = memory.MemoryBudget(header, memory.memory_need(header, 3, 33) / memory.MEGABYTE + 1)
    assert budget.threads(64) == 3
    with pytest.raises(SegcodecError, match="fewer --threads"):
        budget.check(64, 0, 33)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/a/b\n",
            "sys/fs/cgroup/a/b/memory.max": "max\n",
            "sys/fs/cgroup/a/memory.max": "2048\n",
        },
        {
            "proc/self/cgroup": "4:memory:/hidden\n1:cpu:/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "2048\n",
        },
        {"proc/meminfo": "MemTotal:  9 kB\nMemAvailable:   1 kB\nSwapFree:  1 kB\n"},
    ],
    ids=["cgroup 2", "cgroup 1", "free"],
)
def test_the_machines_limits_are_found(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(memory.machine_limits(tmp_path))[0] == 2048


MEASURE = """
import sys
from random import Random
from segcodec.codec import EncoderSettings, VideoFormat
from segcodec.codec.container import Group
from segcodec.codec.decoder.memory import memory_need
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder.sequence import stream_header

threads, lossless = map(int, sys.argv[1:])
count = 6 if lossless else 16
header = stream_header(VideoFormat(1280, 720, "444", 10), EncoderSettings(preset="fast", lossless=lossless))
for _ in Decoder(header, threads).groups([Group(not index, [b""] * count) for index in range(3)]):
    pass
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], memory_need(header, threads, count))
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="measures memory as Linux shows it")
@pytest.mark.parametrize(("threads", "lossless"), [(1, 0), (3, 0), (3, 1)])
def test_the_estimate_is_a_bound_and_not_far_above(threads, lossless):
    peak, need = map(int, run_python("-c", MEASURE, threads, lossless).split())
    assert need / 2 < 1024 * peak < need
