"""Benchmarks that really run encoders."""

import base64
import csv
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from av.video.frame import PictureType
from click.testing import CliRunner
from clips import real_clip

from segcodec.bench import process
from segcodec.bench.clips import Clip, Source, write_video
from segcodec.bench.contestants import own
from segcodec.bench.contestants.base import Contestant, Structure
from segcodec.bench.contestants.learned import Ssf2020
from segcodec.bench.contestants.spec import parse
from segcodec.bench.gate import Case
from segcodec.bench.runner import Runner
from segcodec.cli.bench import bench
from segcodec.codec.encoder.jobs import identity
from segcodec.codec.errors import SegcodecError

AWKWARD = "=1+[red]<img src=x onerror=a>$_{$ 日本"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    case = Case("carphone", "carphone_pristine.mp4", "intra", 0, 9, (48, 32, 64, 64))
    return case.cut(tmp_path_factory.mktemp("clip"))


def run(cache, clip, *contestants, structure=None, metrics=("psnr",)):
    return Runner(cache, structure or Structure(), metrics, 2).run(
        [clip], contestants, lambda *progress: None
    )


def one_rate(spec, structure):
    contestant = parse(spec, structure)
    return replace(contestant, settings=contestant.settings[1:2])


@dataclass(frozen=True)
class Copier(Contestant):
    """A lossless codec made of shell commands, which counts its encodes in a file."""

    log: Path
    encode: str = ""
    decode: str = 'cp "$1" "$2"'

    def version(self):
        return self.log.with_name("code").read_text()

    def encode_command(self, task):
        script = f'echo "$5" >> "$4"; {self.encode}\ncp "$1" "$2"; cp "$1" "$3"'
        return ["sh", "-c", script, "sh", task.source, task.stream, task.recon, self.log, task.setting]

    def decode_command(self, task):
        return ["sh", "-c", self.decode, "sh", task.stream, task.decoded]

    def encodes(self):
        settings = sorted(self.log.read_text().split())
        self.log.write_text("")
        return settings


@pytest.fixture
def copier(tmp_path):
    (tmp_path / "code").write_text("1")
    return Copier("copier", ("1", "2"), tmp_path / "log")


def test_results_are_reused_only_for_the_same_code_flags_and_input(tmp_path, clip, copier):
    cache = tmp_path / "cache"
    first = run(cache, clip, copier)
    assert [point.bytes for point in first.points] == [9 * clip.format.frame_bytes] * 2
    assert copier.encodes() == ["1", "2"]
    assert run(cache, clip, copier).points == first.points
    assert run(cache, replace(clip, name="moved"), replace(copier, label="renamed")).reused == 2
    assert "ssim" in run(cache, clip, copier, metrics=["psnr", "ssim"]).points[0].values
    assert copier.encodes() == []

    run(cache, clip, replace(copier, encode=": flag"))
    assert copier.encodes() == ["1", "2"]
    edited = tmp_path / clip.source.path.name
    content = clip.source.path.read_bytes()
    edited.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    run(cache, Clip.read(Source(edited), clip.name), copier)
    assert copier.encodes() == ["1", "2"]
    (tmp_path / "code").write_text("2")
    run(cache, clip, copier)
    assert copier.encodes() == ["1", "2"]


def test_a_run_resumes_after_a_killed_encode(tmp_path, clip, copier):
    copier = replace(
        copier, encode='if [ "$5" = 2 ] && mkdir "$4.once"; then echo half > "$2"; kill -9 $$; fi'
    )
    first = run(tmp_path / "cache", clip, copier)
    assert first.failures == ["copier at 2 on carphone: sh was killed by signal 9"]
    assert copier.encodes() == ["1", "2"]
    second = run(tmp_path / "cache", clip, copier)
    assert copier.encodes() == ["2"]
    assert [point.values["psnr_y"] for point in second.points] == [100, 100]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decode": 'tr a b < "$1" > "$2"'}, "differs from the encoder's reconstruction"),
        ({"encode": 'echo 2 > "$(dirname "$4")/code"'}, "changed during the benchmark"),
    ],
)
def test_untrustworthy_results_fail_and_are_not_kept(tmp_path, clip, copier, change, message):
    outcome = run(tmp_path / "cache", clip, replace(copier, **change))
    assert not outcome.points
    assert len(outcome.failures) == 2
    assert all(message in failure for failure in outcome.failures)


def test_an_interruption_ends_the_encoders_that_are_running(tmp_path, clip, copier):
    pid = tmp_path / "log.pid"
    wait = 'until [ -s "$4.pid" ]; do sleep 0.05; done'
    copier = replace(copier, encode=f'if [ "$5" = 2 ]; then echo $$ > "$4.pid"; exec sleep 600; fi; {wait}')

    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Runner(tmp_path / "cache", Structure(), ["psnr"], 2).run([clip], [copier], interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
    assert run(tmp_path / "cache", clip, replace(copier, settings=("1",))).reused == 1


def test_segcodecs_version_follows_its_code_weights_and_named_files(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "files", lambda package: tmp_path / package.removeprefix("segcodec."))
    contestant = own.Segcodec("ours", ("22",), (f"--weights={tmp_path / 'named'}",))
    versions = {contestant.version()}
    for name in ("kernels/a.py", "codec/weights/a.safetensors", "named", "codec/__pycache__/a.pyc"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        versions.add(contestant.version())
    assert len(versions) == 4


def test_peak_memory_is_the_childs_own():
    ballast = np.ones(200 << 20, np.uint8)
    small, large = (process.run([sys.executable, "-S", "-c", f"b'x' * int('{n << 20}')"]) for n in (0, 100))
    assert small["peak_mib"] < 50 < 100 < large["peak_mib"] < ballast.nbytes >> 20


@pytest.mark.parametrize("spec", ["x264-fast", "x265-fast", "svtav1-8"])
@pytest.mark.parametrize(
    ("structure", "keys"),
    [(Structure(), [0]), (Structure("low-delay", 4), [0, 4, 8]), (Structure("intra"), list(range(9)))],
    ids=str,
)
def test_anchors_match_the_key_frames_and_the_delay(tmp_path, clip, spec, structure, keys):
    contestant = one_rate(spec, structure)
    (point,) = run(tmp_path, clip, contestant, structure=structure).points
    (stream,) = tmp_path.glob("*/stream.*")
    assert point.bytes == stream.stat().st_size
    assert 30 < point.values["psnr_y"] < 50
    assert b"options:" not in stream.read_bytes()
    with av.open(str(stream), format=contestant.demuxer) as container:
        decoder = container.streams.video[0].codec_context
        frames = list(container.decode())
        if contestant.demuxer != "obu":  # AV1 hides its reordering from the decoder's caller
            assert decoder.has_b_frames == (structure.gop == "random-access")
    assert [index for index, frame in enumerate(frames) if frame.pict_type == PictureType.I] == keys


@pytest.mark.parametrize(("chroma", "depth", "skips"), [("400", 8, 1), ("422", 10, 1), ("420", 10, 0)])
def test_anchors_code_other_formats_or_say_why_not(tmp_path, clip, chroma, depth, skips):
    format = replace(clip.format, chroma=chroma, depth=depth)
    write_video(tmp_path / "a.y4m", *real_clip(2, format))
    anchors = [one_rate(spec, Structure()) for spec in ("x264-fast", "x265-fast", "svtav1-8")]
    outcome = run(tmp_path, Clip.read(Source(tmp_path / "a.y4m"), "a"), *anchors)
    assert outcome.skipped == [f"svtav1-8 skips a: it has no {format.pix_fmt}"] * skips
    assert [point.values["psnr_y"] > 30 for point in outcome.points] == [True] * (3 - skips)


HM_STAND_IN = """#!{python}
import sys
import numpy as np
from segcodec.bench.contestants.libav_worker import encode
o = dict(word[2:].split("=", 1) for word in sys.argv[3:])
assert (sys.argv[1], o["IntraPeriod"], o["FramesToBeEncoded"], o["QP"]) == ("-c", "-1", "9", "27")
deep = sys.argv[2] + ".yuv"
(np.fromfile(o["InputFile"], np.uint8).astype("<u2") * 4 - 2).tofile(deep)
size = o["SourceWidth"] + "x" + o["SourceHeight"]
options = '{{"preset": "ultrafast", "x265-params": "lossless=1"}}'
encode("libx265", options, deep, o["BitstreamFile"], size, "yuv420p10le", o["FrameRate"])
"""


def test_hm_stand_in_is_decoded_and_rounded_back_to_8_bits(tmp_path, clip):
    executable, config = tmp_path / "T App", tmp_path / "a.cfg"
    executable.write_text(HM_STAND_IN.format(python=sys.executable))
    executable.chmod(0o755)
    config.write_text("Frame1: B 2\nFrame2: B 1\n")
    outcome = run(tmp_path / "cache", clip, one_rate(f"hm '{executable}' '{config}'", Structure()))
    assert not outcome.failures
    assert outcome.points[0].values["psnr_yuv"] == 100


@pytest.mark.skipif(not find_spec("compressai"), reason="needs the compressai extra")
def test_ssf2020_from_a_checkpoint(tmp_path, clip):
    import torch
    from compressai.models.video import ScaleSpaceFlow

    # Untrained. Every kernel is a view of one pool of numbers, so the file is 5 MB and not 130.
    torch.manual_seed(0)
    state = ScaleSpaceFlow().state_dict()
    pool = 0.045 * torch.randn(max(tensor.numel() for tensor in state.values()))
    state |= {name: pool[: t.numel()].view(t.shape) for name, t in state.items() if t.ndim == 4}
    torch.save({"state_dict": state}, tmp_path / "model.pth")
    (tmp_path / "text.pth").write_text("not a model")

    model = Ssf2020("ssf2020", (str(tmp_path / "model.pth"), str(tmp_path / "text.pth")), checkpoints=True)
    short = Clip.read(replace(clip.source, frames=3), "short")
    outcome = run(tmp_path / "cache", short, model, structure=Structure("low-delay", 2))
    (point,) = outcome.points  # so its decode equalled its reconstruction
    (stream,) = tmp_path.glob("cache/*/stream.bin")
    assert point.bytes == stream.stat().st_size > 1000
    assert 3 < point.values["psnr_y"] < 30
    assert outcome.failures[0].endswith("text.pth is not a checkpoint of ssf2020")


def test_segcodec_and_an_ablation_run_through_its_command(tmp_path, clip):
    contestants = [one_rate(spec, Structure()) for spec in ("segcodec", "segcodec --disable deblock")]
    outcome = run(tmp_path, clip, *contestants)
    assert [point.values["psnr_y"] > 30 for point in outcome.points] == [True, True]
    assert len({stream.read_bytes() for stream in tmp_path.glob("*/stream.sgc")}) == 2
    with pytest.raises(SegcodecError, match="unknown tool 'magic'"):
        run(tmp_path, clip, one_rate("segcodec --disable magic", Structure()))


def test_command_writes_every_report_and_reads_its_own_points(tmp_path, clip):
    folder, output = tmp_path / "clips", tmp_path / "out"
    folder.mkdir()
    shutil.copy(clip.source.path, folder / f"{AWKWARD}.y4m")
    specs = ["-c", "x264-ultrafast", "-c", "_<b>[/]$=x264-medium"]
    result = CliRunner().invoke(bench, [str(folder), "-o", str(output), *specs], catch_exceptions=False)
    assert AWKWARD in result.stdout
    assert "_<b>[/]$" in result.stdout

    report = json.loads((output / "results.json").read_text())
    overall = report["summary"][-1]
    assert [row["scope"] for row in report["summary"][::2]] == [AWKWARD, "clips", "overall"]
    assert all(overall[f"bd_rate_{name}"] < -10 for name in ("psnr_yuv", "ms_ssim", "vmaf", "vmaf_neg"))
    assert overall["bd_psnr"] > 0
    assert overall["encode_peak_mib"] > 0
    with (output / "summary.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["scope"] == "'" + AWKWARD
    theirs = json.loads((output / "compressai" / "1-x264-ultrafast.json").read_text())["results"]
    sizes = sorted(point["bytes"] for point in report["points"][:4])
    assert theirs["bpp"] == pytest.approx([size * 8 / (9 * 64 * 64) for size in sizes])

    html = (output / "report.html").read_text(encoding="utf-8")
    assert "<img src=x" not in html
    assert "&lt;img src=x" in html
    images = re.findall(r'src="data:image/(png|svg\+xml);base64,([^"]+)"', html)
    assert len(images) == html.count('src="') == 3 + 8
    words = set(ElementTree.fromstring(base64.b64decode(images[0][1])).itertext())
    assert {AWKWARD, "_<b>[/]$"} <= words

    assert (output / "rd-psnr_u.pdf").read_bytes().startswith(b"%PDF")

    specs = ["--points", str(output / "points.csv"), "-c", "stored:x264-ultrafast", "-c", "x264-medium"]
    specs += ["--metrics", "psnr"]
    again = CliRunner().invoke(bench, [str(folder), "-o", str(output), *specs], catch_exceptions=False)
    assert "4 from the cache" in again.stderr
    repeated = json.loads((output / "results.json").read_text())["summary"][-1]
    assert repeated["bd_rate_psnr_yuv"] == pytest.approx(overall["bd_rate_psnr_yuv"], abs=1e-3)
