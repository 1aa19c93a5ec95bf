import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from clips import assert_same_frames, moving_clip, raw_bytes, real_clip, write_clip
from distributed import Client, LocalCluster
from streams import PATIENCE
from tracks import EXTRAS, interleaved, some_packets

from segcodec.codec import (
    EncoderSettings,
    SegcodecError,
    StreamError,
    VideoFormat,
    encode,
    first_pass,
    read_info,
)
from segcodec.codec.encoder.jobs import workers as dask_workers
from segcodec.codec.encoder.rate.aim import Aim
from segcodec.codec.weights import weights_path

FORMAT = VideoFormat(64, 48)
FRAMES = real_clip(14, FORMAT)[1] + moving_clip(FORMAT, 16)  # with a cut


def settings_with(**fields):
    return EncoderSettings(**{"preset": "fast", "keyint": 5, "threads": 1} | fields)


def unbroken(settings, frames=FRAMES, **options):
    stream = io.BytesIO()
    encode(frames, FORMAT, stream, settings, **options)
    return stream.getvalue()


def break_off(path, settings, count, **options):
    def frames():
        yield from FRAMES[:count]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encode(frames(), FORMAT, path, settings, **options)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"gop": "low-delay"},
        {"gop": "intra"},
        {"bitrate": 40},
        {"bitrate": 40, "gop": "low-delay", "keyint": 11},
        {"qp": 20, "max_rate": 40, "buffer": 12},
        {"bitrate": 30, "max_rate": 40, "buffer": 12, "gop": "low-delay"},
        {"lossless": True},
        {"threads": 3},
        {"disable": {"opengop"}},
    ],
    ids=str,
)
def test_resuming_gives_the_bytes_of_an_unbroken_run(tmp_path, fields):
    settings, path, coded = settings_with(**fields), tmp_path / "out [1].sgc", []
    path.write_text("an older file")
    break_off(path, settings, 22, overwrite=True)
    break_off(path, settings, 3, overwrite=True, resume=True)
    break_off(path, settings, 29, overwrite=True, resume=True)
    assert path.read_text() == "an older file"
    (partial,) = tmp_path.glob("*.part")
    with pytest.raises(StreamError, match="cut short"):
        read_info(partial)
    encode(FRAMES, FORMAT, path, settings, overwrite=True, resume=True, on_frame=coded.append)
    assert path.read_bytes() == unbroken(settings) and list(tmp_path.iterdir()) == [path]
    assert 0 < len(coded) <= 20


def test_rate_control_resumes_after_chunks_of_several_groups(tmp_path):
    frames, settings = real_clip(120, FORMAT)[1], settings_with(keyint=50, bitrate=12)
    with pytest.raises(ZeroDivisionError):
        encode(frames, FORMAT, tmp_path / "out.sgc", settings, on_finish=lambda: 1 / 0)
    encode(frames, FORMAT, tmp_path / "out.sgc", settings, resume=True)
    assert (tmp_path / "out.sgc").read_bytes() == unbroken(settings, frames)


def test_a_key_frame_that_took_several_attempts_is_resumed_at_its_last_qp(tmp_path, monkeypatch):
    settings, repeats, try_again = settings_with(keyint=12, bitrate=12), [], Aim.try_again
    monkeypatch.setattr(Aim, "try_again", lambda *given: (repeats.append(try_again(*given)), repeats[-1])[1])
    with pytest.raises(ZeroDivisionError):
        encode(FRAMES[:14], FORMAT, tmp_path / "out.sgc", settings, on_finish=lambda: 1 / 0)
    assert repeats[0]
    encode(FRAMES[:14], FORMAT, tmp_path / "out.sgc", settings, resume=True)
    assert (tmp_path / "out.sgc").read_bytes() == unbroken(settings, FRAMES[:14])


def test_an_open_chunk_is_not_resumed_with_another_key_frame(tmp_path):
    with pytest.raises(ZeroDivisionError):
        encode(FRAMES[:9], FORMAT, tmp_path / "out.sgc", settings_with(), on_finish=lambda: 1 / 0)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(SegcodecError, match="input differs"):
        encode([*FRAMES[:5], *FRAMES[6:10]], FORMAT, tmp_path / "out.sgc", settings_with(), resume=True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_resuming_survives_a_torn_end(tmp_path):
    settings, path = settings_with(), tmp_path / "out.sgc"
    break_off(path, settings, 29)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 4 // 5])
    encode(FRAMES, FORMAT, path, settings, resume=True)
    assert path.read_bytes() == unbroken(settings)


@pytest.mark.parametrize(
    ("frames", "fields", "message"),
    [
        (FRAMES, {"qp": 20}, "other settings"),
        (FRAMES[1:], {}, "input differs"),
        (FRAMES[:7], {}, "input differs"),
        ([*FRAMES[:8], FRAMES[7], *FRAMES[9:]], {}, "input differs"),
    ],
    ids=["settings", "shifted", "shorter", "one frame"],
)
def test_another_job_is_not_resumed_and_nothing_is_lost(tmp_path, frames, fields, message):
    break_off(tmp_path / "out.sgc", settings_with(), 29)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(SegcodecError, match=message):
        encode(frames, FORMAT, tmp_path / "out.sgc", settings_with(**fields), resume=True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_killed_command_resumes(segcodec, tmp_path):
    arguments = ["encode", "-", "--size", "64x48", "-o", "out.sgc", "--preset", "fast", "--keyint", "5"]
    with subprocess.Popen(
        [sys.executable, "-m", "segcodec.cli", *arguments], stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(raw_bytes(FRAMES))
        process.stdin.flush()
        deadline = time.monotonic() + PATIENCE
        while not any(file.stat().st_size for file in tmp_path.glob("*.journal")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        process.kill()
    assert not (tmp_path / "out.sgc").exists()
    assert "resuming from frame" in segcodec(*arguments, "--resume", stdin=raw_bytes(FRAMES)).stderr
    assert (tmp_path / "out.sgc").read_bytes() == unbroken(settings_with())


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local, Client(local) as client:
        yield client


@pytest.mark.parametrize(
    "fields",
    [
        {"keyint": None},
        {"keyint": 2},
        {"keyint": 13, "tune": "ssim"},
        {"keyint": 3, "preset": "medium"},
        {"disable": {"opengop"}},
        {"model": weights_path("seda-light")},
        {"model": "light"},
        {"gop": "low-delay"},
        {"lossless": True},
    ],
    ids=list,
)
def test_a_cluster_gives_the_bytes_of_a_local_run(workers, fields):
    settings, local, remote, coded = settings_with(**fields), [], [], []
    stream = unbroken(
        settings, scheduler=workers.scheduler.address, on_recon=remote.append, on_frame=coded.append
    )
    assert stream == unbroken(settings, on_recon=local.append)
    assert_same_frames(remote, local)
    assert sorted(stats.index for stats in coded) == list(range(len(FRAMES)))


@pytest.mark.parametrize("keyint", [33, 50])
def test_a_cluster_shares_out_chunks_of_several_groups(workers, keyint):
    frames, settings = real_clip(101, FORMAT)[1], settings_with(keyint=keyint, disable={"scenecut"})
    assert unbroken(settings, frames, scheduler=workers.scheduler.address) == unbroken(settings, frames)


@pytest.mark.parametrize("fields", [{}, {"gop": "low-delay"}, {"gop": "intra"}, {"keyint": 13}], ids=str)
def test_a_cluster_makes_the_second_pass_of_a_local_run(workers, fields):
    settings = settings_with(**{"bitrate": 60, "keyint": 4} | fields)
    costs = first_pass(FRAMES, FORMAT, settings)
    stream = unbroken(settings, first_pass=costs, scheduler=workers.scheduler.address)
    assert stream == unbroken(settings, first_pass=costs)
    assert read_info(io.BytesIO(stream)).kbps == pytest.approx(60, rel=0.06)


@pytest.mark.parametrize("count", [13, 22, 29])
def test_a_cluster_resumes_a_second_pass(workers, tmp_path, count):
    settings, path = settings_with(bitrate=60, keyint=4), tmp_path / "out.sgc"
    costs = first_pass(FRAMES, FORMAT, settings)
    break_off(path, settings, count, first_pass=costs)
    assert list(tmp_path.glob("*.journal"))
    encode(FRAMES, FORMAT, path, settings, first_pass=costs, resume=True, scheduler=workers.scheduler.address)
    assert path.read_bytes() == unbroken(settings, first_pass=costs)


def test_workers_that_disagree_on_a_key_frame_make_no_stream(workers, monkeypatch):
    def result(*given):
        groups, *rest = fetch(*given)
        groups[-1][0].payloads[0] += b"\0"
        return groups, *rest

    fetch = dask_workers.Workers.result
    monkeypatch.setattr(dask_workers.Workers, "result", result)
    with pytest.raises(SegcodecError, match="coded a key frame differently"):
        unbroken(settings_with(), scheduler=workers.scheduler.address)


def test_a_cluster_keeps_the_other_tracks(workers):
    items = interleaved(FRAMES, FORMAT, some_packets(1.2))
    stream = unbroken(settings_with(), items, extras=EXTRAS, scheduler=workers.scheduler.address)
    assert stream == unbroken(settings_with(), items, extras=EXTRAS)


def test_a_cluster_resumes_a_local_run(workers, segcodec, tmp_path):
    break_off(tmp_path / "out.sgc", settings_with(), 22)
    write_clip(tmp_path / "in.y4m", FORMAT, FRAMES)
    options = "--preset", "fast", "--keyint", 5, "--resume", "--scheduler", workers.scheduler.address
    assert "resuming from" in segcodec("encode", "in.y4m", "-o", "out.sgc", *options).stderr
    assert (tmp_path / "out.sgc").read_bytes() == unbroken(settings_with())


def test_a_cluster_reads_little_ahead_and_survives_a_lost_worker(workers):
    coded, victim = [], next(iter(workers.run(os.getpid).values()))

    def frames():
        for index, frame in enumerate(FRAMES * 4):
            assert index - len(coded) <= 5 * 5
            if index == 18:
                os.kill(victim, signal.SIGKILL)
            yield frame

    stream = unbroken(settings_with(), frames(), scheduler=workers.scheduler.address, on_frame=coded.append)
    assert stream == unbroken(settings_with(), FRAMES * 4)


def test_a_cluster_that_cannot_help_is_named(monkeypatch):
    monkeypatch.setattr(dask_workers, "PATIENCE", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        address = empty.scheduler_address
        for fields, message in (
            ({}, "no workers"),
            ({"keyint": 0}, "one chunk"),
            ({"bitrate": 9}, "needs --qp or --passes 2"),
            ({"max_rate": 9}, "cannot help"),
        ):
            with pytest.raises(SegcodecError, match=message):
                unbroken(settings_with(**fields), scheduler=address)
    with pytest.raises(SegcodecError, match="no Dask scheduler"):
        unbroken(settings_with(), scheduler=address)


@contextmanager
def dask_without_segcodec(role, *arguments):
    script = f"import sys; sys.modules['segcodec'] = None; import distributed.cli.dask_{role} as d; d.main()"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    command = [sys.executable, "-c", script, *local, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def bare_scheduler(tmp_path):
    """Its process and its address."""
    file = tmp_path / "scheduler.json"
    with dask_without_segcodec("scheduler", "--port", 0, "--scheduler-file", file) as process:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert process.poll() is None
            time.sleep(0.05)
        yield process, json.loads(file.read_text())["address"]


def test_a_worker_without_segcodec_is_named_and_so_is_the_loss_of_all(bare_scheduler, monkeypatch, caplog):
    monkeypatch.setattr(dask_workers, "GRACE", 0.2)
    _, address = bare_scheduler
    with dask_without_segcodec("worker", address, "--no-nanny") as worker:
        with pytest.raises(SegcodecError, match=r"worker at tcp://127.0.0.1:\d+ cannot import segcodec"):
            unbroken(settings_with(), scheduler=address)

        def frames():
            yield FRAMES[0]
            worker.kill()
            yield from FRAMES[1:]

        with pytest.raises(SegcodecError, match="has no workers"):
            unbroken(settings_with(), frames(), scheduler=address)
    assert "lost all its workers" in caplog.text


def test_a_scheduler_needs_no_segcodec_and_its_loss_is_named(bare_scheduler):
    scheduler, address = bare_scheduler
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1", *local]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
        try:
            assert unbroken(settings_with(), scheduler=address) == unbroken(settings_with())
            with pytest.raises(SegcodecError, match="is gone"):
                unbroken(settings_with(), scheduler=address, on_frame=lambda stats: scheduler.kill())
        finally:
            worker.kill()
