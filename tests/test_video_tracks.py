"""Sound, subtitles, chapters, attachments and tags, from file to file."""

import io
import logging
import os
import threading
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import footage_path
from movies import CUES, FORMAT, FRAMES, copy_movie, lateness, make_movie, probe, tune
from PIL import Image

from segcodec.codec import SegcodecError, create_video, open_video
from segcodec.codec.video import Attachment, Extras, Packet, Track, demux
from segcodec.codec.video.sound import SoundDecoder

TAGS = {
    "title": "A day out",
    "creation_time": "2020-05-06T07:08:09.000000Z",
    "location": "+10.0000+020.0000/",
}
OUTPUTS = pytest.mark.parametrize("output", ["b.mkv", "b.mp4"])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chapters_and_tags(container):
    container.metadata.update(TAGS)
    container.set_chapters(
        [
            {"id": n, "start": n, "end": n + 1, "time_base": Fraction(1), "metadata": {"title": title}}
            for n, title in enumerate(["One", "Two"])
        ]
    )


def whole_movie(name):
    return make_movie(name, ["aac", "aac"], cues=CUES, extra=chapters_and_tags)


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


def assert_same_sound(got, wanted):
    assert (got.codec, got.language, got.packets) == (wanted.codec, wanted.language, wanted.packets)
    assert np.abs(got.times - wanted.times).max() < 0.001


@OUTPUTS
@pytest.mark.parametrize("source", ["a.mp4", "a.mkv"])
def test_everything_comes_back(caplog, source, output):
    old, new = probe(whole_movie(source)), probe(copy_movie(source, output))
    for got, wanted in zip(new.sound, old.sound, strict=True):
        assert_same_sound(got, wanted)
        np.testing.assert_array_equal(got.samples, wanted.samples)  # so priming and padding are right
    assert (new.pictures, new.cues, new.chapters) == (old.pictures, old.cues, old.chapters)
    assert len(new.cues) == len(new.chapters) == 2 and TAGS.items() <= new.tags.items()
    assert not warnings(caplog)


@OUTPUTS
def test_real_footage_keeps_its_sound(output):
    [new] = probe(copy_movie(footage_path("bigbuckbunny"), output, frames=2)).sound
    with av.open(footage_path("bigbuckbunny")) as container:
        packets = [bytes(packet) for packet in container.demux(audio=0)]
    assert len(new.packets) >= 4 and new.packets == packets[: len(new.packets)]


@OUTPUTS
@pytest.mark.parametrize(
    ("source", "codec", "copied"),
    [
        ("a.mkv", "libopus", ".mkv"),
        ("a.mkv", "flac", ".mkv"),
        ("a.mov", "alac", ".mkv"),
        ("a.mov", "pcm_s16be", ".mkv"),
        ("a.mov", "pcm_s24le", ".mkv"),
        ("a.ts", "ac3", ".mkv"),
        ("a.mp4", "libmp3lame", ".mkv .mp4"),
        ("a.mov", "pcm_mulaw", ""),
        ("a.avi", "adpcm_ima_wav", ""),
    ],
)
def test_kinds_of_sound(caplog, source, codec, copied, output):
    caplog.set_level(logging.INFO)
    [old], [new] = (
        probe(make_movie(source, [codec], seconds=1)).sound,
        probe(copy_movie(source, output)).sound,
    )
    if output[1:] in copied:
        assert_same_sound(new, old)
    else:
        assert new.codec == ("aac" if output == "b.mp4" else "pcm_s16le")
        assert "converting audio track 1" in caplog.text
    if output == "b.mkv":
        np.testing.assert_array_equal(new.samples, old.samples)
    assert abs(lateness(new, 0) - lateness(old, 0)) <= 1 and not warnings(caplog)


@OUTPUTS
def test_broadcast_aac_loses_only_its_framing(output):
    [old], [new] = probe(make_movie("a.ts")).sound, probe(copy_movie("a.ts", output)).sound
    assert new.packets == [data[7:] for data in old.packets] and abs(lateness(new, 0)) <= 1


@OUTPUTS
@pytest.mark.parametrize("source", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("delays", [(1.4, 0), (0, 1.4)])
def test_a_late_start(source, delays, output):
    old, new = probe(make_movie(source, delays=delays)), probe(copy_movie(source, output))
    assert_same_sound(new.sound[0], old.sound[0])
    assert new.start == pytest.approx(delays[0], abs=0.001)
    assert len(new.sound[0].samples) >= 96000 and abs(lateness(new.sound[0], delays[1] - delays[0])) <= 1


@OUTPUTS
@pytest.mark.parametrize("source", ["a.mp4", "a.mkv"])
def test_a_part_is_cut_in_step(source, output):
    old, new = probe(whole_movie(source)), probe(copy_movie(source, output, seek=15, frames=20))
    assert (new.start, len(new.pictures)) == (0, 20)
    assert new.cues == [(0, 0.4, "Grüß dich"), (0.6, 1.3, "Two")]
    assert new.chapters == [(0, 0.4, {"title": "One"}), (0.4, 0.8, {"title": "Two"})]
    sound = new.sound[0]
    assert abs(sound.start) < 0.001 and 0.8 <= len(sound.samples) / 48000 < 0.83
    # The pre-roll makes even the first samples right.
    begin = min(
        range(28750, 28850),
        key=lambda n: np.abs(old.sound[0].samples[n : n + 999] - sound.samples[:999]).max(),
    )
    assert np.abs(old.sound[0].samples[begin : begin + 999] - sound.samples[:999]).max() < 0.002
    assert abs(lateness(sound, -0.6)) <= 1


@OUTPUTS
def test_an_edit_list_is_obeyed(output):
    old = probe(make_movie("a.mp4", delays=(-0.6, -0.6)))
    new = probe(copy_movie("a.mp4", output))
    assert len(new.pictures) == 35 and abs(new.sound[0].start) < 0.001
    np.testing.assert_array_equal(new.sound[0].samples, old.sound[0].samples)


@OUTPUTS
def test_joined_recordings_stay_in_step(tmp_path, output):
    (tmp_path / "both.ts").write_bytes(make_movie(tmp_path / "a.ts", seconds=3).read_bytes() * 2)
    [once], new = probe("a.ts").sound, probe(copy_movie("both.ts", output))
    assert new.pictures == [round(index / 25, 3) for index in range(150)]
    second = new.sound[0].times[len(once.times) :]
    assert len(second) == len(once.times) and np.abs(second - 3 - once.times)[3:].max() < 0.001


def test_packets_come_in_order_of_time():
    with open_video(whole_movie("a.mkv")) as video:
        frames = iter(range(50))
        times = [
            video.extras.time_of(item) if isinstance(item, Packet) else next(frames) / video.format.fps
            for item in video.with_packets()
        ]
    assert len(times) > 200 and times == sorted(times)


def test_what_is_held_back_is_bounded(monkeypatch):
    monkeypatch.setattr(demux, "_MAX_HELD", 3000)
    held, add = [], demux.OtherTracks.add
    monkeypatch.setattr(
        demux.OtherTracks, "add", lambda self, packet: (add(self, packet), held.append(self.held))
    )
    old = probe(make_movie("a.mkv", delays=(0, 1.6)))
    assert_same_sound(probe(copy_movie("a.mkv", "b.mkv")).sound[0], old.sound[0])
    assert 3000 < max(held) < 4000


def test_frames_alone_do_not_read_the_other_tracks(monkeypatch):
    with open_video(make_movie("a.mp4", seconds=6)) as video:
        monkeypatch.setattr("segcodec.codec.video.tracks.plain_packet", None)
        assert len(list(video)) == 150


def test_another_rate_is_warned_of(caplog):
    old, new = probe(make_movie("a.mp4")), probe(copy_movie("a.mp4", "b.mkv", fps=50))
    assert new.sound[0].packets == old.sound[0].packets and "out of step" in caplog.text


def test_a_cut_is_noticed_among_other_tracks(tmp_path, caplog):
    data = make_movie(tmp_path / "a.mp4", delays=(0, 1.4), movflags="faststart").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(data[:-2000])  # only sound
    with pytest.raises(SegcodecError, match="cut short at frame 50"):
        copy_movie("cut.mp4", "b.mkv")
    data = copy_movie("a.mp4", tmp_path / "b.mkv").read_bytes()
    copy_movie("b.mkv", "c.mkv")
    assert not warnings(caplog)
    (tmp_path / "cut.mkv").write_bytes(data[: len(data) // 2])
    copy_movie("cut.mkv", "d.mkv")
    assert "cut short: it declares 3.4" in caplog.text


def test_a_silent_clip_has_no_extras():
    with open_video(make_movie("a.mp4", [])) as video:
        assert not video.extras


def test_sound_and_tags_can_be_left_out():
    with open_video(whole_movie("a.mp4")) as video:
        extras = video.extras.without(audio=True, tags=True)
        with create_video("b.mkv", video.format, extras) as writer:
            for item in video.with_packets():
                writer.write(item)
    new = probe("b.mkv")
    assert (new.sound, len(new.cues), len(new.chapters)) == ([], 2, 2) and not TAGS.keys() & new.tags.keys()


def test_attachments_and_any_tags_come_back(caplog):
    Image.new("RGB", (8, 8), "red").save(cover := io.BytesIO(), "png")
    files = Attachment("a.ttf", "font/ttf", b"glyphs"), Attachment("cover.png", "image/png", cover.getvalue())

    def attach(container):
        container.metadata["title"] = "caf\udce9"  # Latin-1
        for file in files:
            container.add_attachment(file.name, file.media_type, file.data)

    make_movie("a.mkv", extra=attach)
    for output, kept, title in ("b.mkv", files, r"caf\xe9"), ("b.mp4", files[1:], "caf\udce9"):
        with open_video(copy_movie("a.mkv", output)) as video:
            assert (video.extras.attachments, video.extras.tags) == (kept, (("title", title),))
    assert warnings(caplog) == ["b.mp4 cannot hold the attachments 'a.ttf', as .mkv can"]


@OUTPUTS
def test_a_phones_own_tags_come_back(output):
    tags = {"com.apple.quicktime.make": "Apple", "com.android.version": "14"}
    make_movie("a.mov", extra=lambda container: container.metadata.update(tags), movflags="use_metadata_tags")
    assert tags.items() <= probe(copy_movie("a.mov", output)).tags.items()


def test_overlapping_subtitles_become_lines_in_mp4():
    make_movie("a.mkv", cues=[(200, 1000, "One"), (600, 1400, "Two")])
    assert probe(copy_movie("a.mkv", "b.mkv")).cues == [(0.2, 1, "One"), (0.6, 1.4, "Two")]
    assert probe(copy_movie("a.mkv", "b.mp4")).cues == [
        (0.2, 0.6, "One"),
        (0.6, 1, "One\nTwo"),
        (1, 1.4, "Two"),
    ]


def test_telemetry_is_kept_and_what_is_lost_is_named(caplog):
    def add(container):
        data = container.add_data_stream("bin_data")
        data.time_base, data.metadata["handler_name"] = Fraction(1, 1000), "GoPro MET"
        packet = av.Packet(b"DEVC")
        packet.pts, packet.dts, packet.duration, packet.time_base, packet.stream = (
            0,
            0,
            1000,
            data.time_base,
            data,
        )
        second = container.add_stream("mjpeg", 25, width=32, height=16, pix_fmt="yuvj420p")
        return [packet, *second.encode(av.VideoFrame(32, 16, "yuvj420p")), *second.encode()]

    with open_video(copy_movie(make_movie("a.mp4", [], extra=add), "b.mp4")) as video:
        assert [item.data for item in video.with_packets() if isinstance(item, Packet)] == [b"DEVC"]
    copy_movie("b.mp4", "c.mkv")
    copy_movie(whole_movie("d.mp4"), "d.y4m")
    lost = warnings(caplog)
    assert lost[:2] == [
        "video track 2 (mjpeg) cannot be kept",
        "c.mkv cannot hold data track 1 (bin_data): Matroska has no data tracks",
    ]
    assert "audio track 2 (aac, deu), subtitle track 3 (mov_text, fra), chapters, tags" in lost[2]


@OUTPUTS
def test_a_pipe_carries_the_sound(tmp_path, output):
    os.mkfifo(output)
    old = probe(whole_movie("a.mp4"))
    threading.Thread(target=copy_movie, args=["a.mp4", output], daemon=True).start()
    assert_same_sound(probe(copy_movie(output, "c.mkv")).sound[1], old.sound[1])


@OUTPUTS
@pytest.mark.parametrize(
    "change",
    [
        {"codec": "unheard_of"},
        {"codec": "h264"},
        {"layout": "?"},
        {"extradata": b"\xff"},
        {"kind": "subtitle"},
    ],
)
def test_a_wrong_description_does_not_cost_the_picture(change, output):
    track = replace(Track(1, "audio", "aac", Fraction(1, 48000), sample_rate=48000, layout="mono"), **change)
    with create_video(output, FORMAT, Extras((track,))) as writer:
        writer.write(Packet(1, 0, 1024, b"noise"))
        writer.write(FRAMES[0])
    with av.open(output) as container:
        assert len(list(container.decode(video=0))) == 1


@OUTPUTS
@pytest.mark.parametrize("change", [{"pts": 2**64}, {"padding": 2**60}])
def test_impossible_numbers_are_refused(change, output):
    track = Track(1, "audio", "mp3", Fraction(1, 48000), sample_rate=48000, layout="mono")
    with pytest.raises(SegcodecError), create_video(output, FORMAT, Extras((track,))) as writer:
        writer.write(Packet(1, 0, 1152, b"noise")._replace(**change))
    assert not os.listdir()


@pytest.mark.parametrize("codec", ["aac", "libopus", "pcm_s24le"])
def test_sound_is_decoded_on_the_frames_clock(codec):
    with open_video(make_movie("a.mkv", [codec]), seek=10) as video:
        decoder = SoundDecoder(video.extras.tracks[0], 44100, "stereo", "s16", since=Fraction(0))
        packets = [item for item in video.with_packets() if isinstance(item, Packet)]
    runs = [run for packet in [*packets, None] for run in decoder.decode(packet)]
    samples = np.concatenate([samples for _, samples in runs])
    assert abs(runs[0][0]) < 1e-4 and samples.dtype == np.int16 and samples.shape[1] == 2
    assert len(samples) == pytest.approx(1.6 * 44100, abs=45)
    fits = [
        np.corrcoef(samples[:, 0], tune(0.4 + (np.arange(len(samples)) + lag) / 44100))[0, 1]
        for lag in range(-44, 45)
    ]
    assert max(fits) > 0.99
