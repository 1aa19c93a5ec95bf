"""segcodec encode DIR -o OUTDIR"""

import os
import re
from pathlib import Path

import pytest
from clips import assert_same_frames, moving_clip, read_clip, write_clip

from segcodec.cli import encode_file, encode_folder
from segcodec.codec import StreamError, VideoFormat

SMALL = VideoFormat(24, 16)


def video(name, seed=0, count=3):
    Path("in", name).parent.mkdir(parents=True, exist_ok=True)
    Path("in", name).unlink(missing_ok=True)
    write_clip(Path("in", name), SMALL, moving_clip(SMALL, count, seed))


def holds(stream, seed, count=3):
    assert_same_frames(read_clip(Path("out", stream))[1], moving_clip(SMALL, count, seed))


def listing(folder="out"):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


@pytest.fixture
def mirror(segcodec):
    video("a.y4m")
    return lambda *options, status=0: (
        segcodec("encode", "in", "-o", "out", "--lossless", *options, status=status).stderr
    )


def test_the_tree_is_mirrored_with_its_other_files_and_dates(mirror):
    video("trip/day 1/b.MKV", 1)
    Path("in/empty").mkdir()
    for name in ("trip/photo.jpg", "._a.y4m", "old.sgc"):
        Path("in", name).write_bytes(b"as it is")
    os.utime("in/a.y4m", (10**9, 10**9))
    text = mirror()
    names = "._a.y4m", "a.sgc", "empty", "old.sgc", "trip", "trip/day 1", "trip/day 1/b.sgc", "trip/photo.jpg"
    assert listing() == list(names)
    holds("trip/day 1/b.sgc", 1)
    assert Path("out/trip/photo.jpg").read_bytes() == b"as it is" and os.stat("out/a.sgc").st_mtime == 10**9
    before, after = (
        sum(map(os.path.getsize, names))
        for names in (["in/a.y4m", "in/trip/day 1/b.MKV"], ["out/a.sgc", "out/trip/day 1/b.sgc"])
    )
    assert f"Encoded 2 videos, from {before:,} to {after:,} bytes" in text and "Copied 3 other files" in text


def test_what_is_finished_is_skipped(mirror):
    mirror()
    first = os.stat("out/a.sgc").st_ino
    video("b.y4m")
    text = mirror("--threads", 1, "--preset", "medium", "-y")
    assert "Already finished: 1 video" in text and "Encoded 1 video" in text
    assert os.stat("out/a.sgc").st_ino == first


def test_a_bad_file_fails_the_run_but_not_the_others(mirror):
    Path("in/0.mp4").write_text("not a video")
    text = mirror(status=1)
    assert re.search(r"Failed:\n  in/0.mp4: it is .*\nError: out lacks 1 file; keep the originals", text)
    assert listing() == ["a.sgc"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda: video("a.y4m", 1), [], "a different file of that name"),
        (lambda: None, ["--no-audio"], "was made with --lossless;"),
        (lambda: Path("out/a.sgc").write_bytes(Path("out/a.sgc").read_bytes()[:-1]), [], "is damaged"),
        (lambda: Path("in/notes.txt").write_text("new"), [], "exists, and differs"),
    ],
    ids=["source", "options", "stream", "copy"],
)
def test_what_is_out_of_date_is_neither_finished_nor_replaced_unasked(mirror, change, options, message):
    Path("in/notes.txt").write_text("old")
    mirror()
    change()
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert message in mirror(*options, status=1)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    mirror(*options, "-y")
    assert "Already finished: 1 video" in mirror(*options)


def test_videos_with_one_stem_get_a_stream_each(mirror):
    video("b.y4m", 1)
    video("B.mkv", 2)
    video("c.y4m", 3)
    Path("in/c.sgc").write_bytes(b"another")
    mirror()
    Path("in/a.y4m").unlink()  # deleted, as it is safe in its stream
    video("a.mkv", 4)
    mirror("-y")
    for seed, name in enumerate(["a.sgc", "b.y4m.sgc", "B.mkv.sgc", "c.y4m.sgc", "a.mkv.sgc"]):
        holds(name, seed)
    assert Path("out/c.sgc").read_bytes() == b"another"


def test_a_clash_that_remains_costs_no_stream(mirror):
    for name in ("a.sgc", "a.y4m.sgc"):
        Path("in", name).write_bytes(b"another")
    assert "taken by another file" in mirror("-y", status=1)
    holds("a.y4m.sgc", 0)


def test_losses_are_repeated_on_every_run_with_their_own_status(mirror):
    Path("in/a.y4m").rename("in/a.yuv")  # which is warned of
    Path("in/link").symlink_to("nowhere")
    for _ in range(2):
        warnings = mirror(status=3).split("Not kept")[1]
        assert "in/link: only files" in warnings and "going by its header" in warnings


def test_the_output_may_lie_inside_but_never_among_the_originals(segcodec, mirror):
    for _ in range(2):
        segcodec("encode", "in", "-o", "in/small", "--lossless")
    assert listing("in") == ["a.y4m", "small", "small/a.sgc"]
    assert "another folder" in segcodec("encode", "in", "-o", "in/.", status=1).stderr
    Path("out").mkdir()
    Path("out/small").symlink_to("../in/small")
    assert "among the originals" in mirror(status=1)


def test_a_source_that_is_still_being_written_is_not_finished(mirror, monkeypatch):
    encode = encode_file.encode
    monkeypatch.setattr(
        encode_file, "encode", lambda *a, **k: os.utime("in/a.y4m", (1, 1)) or encode(*a, **k)
    )
    assert "changed while" in mirror(status=1) and not listing()


@pytest.mark.parametrize("seed", [0, 1])
def test_an_interrupted_video_goes_on_or_if_it_has_changed_starts_again(mirror, monkeypatch, seed):
    def interrupt():
        raise KeyboardInterrupt

    video("a.y4m", count=9)
    encode = encode_file.encode
    with monkeypatch.context() as patch:
        patch.setattr(encode_file, "encode", lambda *a, **k: encode(*a, **k | {"origin": interrupt}))
        mirror("--keyint", 3, status=130)
    video("a.y4m", seed, 9)
    assert "resuming from frame 6" in mirror("--keyint", 3)
    holds("a.sgc", seed, 9)


def test_a_stream_that_does_not_decode_is_never_taken_for_finished(mirror, monkeypatch):
    def fail(*arguments, **options):
        raise StreamError("the pictures differ")

    os.utime("in/a.y4m", (10**9, 10**9))
    monkeypatch.setattr(encode_folder, "decode", fail)
    for _ in range(2):
        assert "the pictures differ" in mirror(status=1)


def test_options_for_one_video_and_folders_with_none_are_refused(segcodec, mirror):
    assert "for one video" in mirror("--frames", 2, status=2)
    Path("in/a.y4m").unlink()
    assert "no videos" in mirror(status=1) and not Path("out").exists()
