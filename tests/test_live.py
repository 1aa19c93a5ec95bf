"""Live coding: packets, losses, pipes and the cap on the rate."""

import gc
import io
import os
import pickle
import re
import socket
import threading
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from clips import assert_same_frames, luma_psnr, noise_clip, real_clip
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import PATIENCE

from segcodec.codec import (
    EncoderSettings,
    LiveDecoder,
    LiveEncoder,
    SegcodecError,
    StreamError,
    VideoFormat,
    decode,
    encode,
)
from segcodec.codec.container import Header
from segcodec.codec.container.live import LivePacket, pack_live, unpack_live
from segcodec.codec.format.tools import Tool

FORMAT = VideoFormat(64, 48)


@cache
def footage(count=120):
    return real_clip(120, FORMAT)[1][:count]


def fast(**fields):
    return EncoderSettings(**{"preset": "fast", "threads": 1, "keyint": 0} | fields)


def is_exact(frame, wanted):
    if frame is None or frame.concealed:
        return False
    assert_same_frames([frame], [wanted])
    return True


@pytest.mark.parametrize(
    ("format", "fields"),
    [(FORMAT, {}), (VideoFormat(70, 130, "444", 10), {"preset": "medium", "threads": 3, "bitrate": 200})],
    ids=["fast", "medium"],
)
def test_each_packet_is_its_frame(format, fields):
    frames = real_clip(10, format)[1]
    reused = tuple(map(np.empty_like, frames[0]))
    with (
        LiveEncoder(format, fast(**fields)) as encoder,
        LiveDecoder(threads=fields.get("threads", 1)) as decoder,
    ):
        for number, frame in enumerate(frames):
            for plane, own in zip(reused, frame, strict=True):
                plane[:] = own
            shown = decoder.decode(encoder.encode(reused))
            assert is_exact(shown, encoder.reconstruction) and luma_psnr([shown], [frame], format) > 28
            assert (shown.number, decoder.lost, decoder.format) == (number, None, format)
    assert pickle.loads(pickle.dumps(shown)).number == 9


def test_packets_hold_the_frames_of_a_low_delay_stream():
    stream, encoder, decoder = io.BytesIO(), LiveEncoder(FORMAT, fast()), LiveDecoder(threads=1)
    encode(footage(20), FORMAT, stream, fast(gop="low-delay"))
    with decode(io.BytesIO(stream.getvalue())) as video:
        assert_same_frames([decoder.decode(encoder.encode(frame)) for frame in footage(20)], list(video))


def test_a_receiver_joins_at_a_key_frame_that_is_due_or_asked_for():
    encoder, packets, recon = LiveEncoder(FORMAT, fast(keyint=6)), [], []
    for number, frame in enumerate(footage(12)):
        packets.append(encoder.encode(frame, key=number == 3))
        recon.append(encoder.reconstruction)
    for start, key in ((1, 3), (4, 9), (9, 9)):
        shown = list(map(LiveDecoder(threads=1).decode, packets[start:]))
        assert shown[: key - start] == [None] * (key - start)
        assert all(map(is_exact, shown[key - start :], recon[key:]))


@pytest.mark.parametrize("harm", ["none", "silent", "flipped", "cut", "empty", "zeros"])
def test_a_loss_is_concealed_and_mended_without_a_key_frame(harm):
    encoder, decoder, kinds = LiveEncoder(FORMAT, fast()), LiveDecoder(threads=1), ""
    for number, frame in enumerate(footage(12)):
        if number == 8:
            assert decoder.lost == (5, 7)
            encoder.report_loss(5)
        packet, kinds = encoder.encode(frame), kinds + encoder.stats.kind
        if number == 5 and harm == "silent":
            continue
        if number == 5:
            flipped = packet[:4] + bytes([packet[4] ^ 1]) + packet[5:]
            packet = {"flipped": flipped, "cut": packet[:-1], "empty": b"", "zeros": bytes(20)}.get(harm)
        shown = decoder.decode(packet)
        assert shown.number == number and is_exact(shown, encoder.reconstruction) != (5 <= number < 8)
        if number < 5:
            last = encoder.reconstruction
        elif number < 8:
            assert_same_frames([shown], [last])
        shown[0][:] = 0  # the caller's to change
    assert kinds == "I" + "P" * 11


def test_the_first_frame_after_every_report_is_exact():
    lost = {7, 20, 22, 24, 40, 41, 42, 43, 44, 45, 61, 65, 69, 100}
    encoder, decoder = LiveEncoder(FORMAT, fast(bitrate=40, max_rate=60, buffer=30)), LiveDecoder(threads=1)
    for number, frame in enumerate(footage()):
        if is_reported := number - 4 in lost:
            encoder.report_loss(number - 4)
        packet = encoder.encode(frame)
        assert encoder.stats.kind == "IP"[number > 0]
        if number not in lost:
            assert is_exact(decoder.decode(packet), encoder.reconstruction) or not is_reported


@pytest.mark.parametrize(("lost", "delay", "keys"), [(0, 3, [0, 4]), (6, 25, [0]), (6, 40, [0, 47])])
def test_repeated_reports_cost_one_recovery_and_a_key_frame_only_if_they_must(lost, delay, keys):
    encoder, decoder, reports, starts = LiveEncoder(FORMAT, fast()), LiveDecoder(threads=1), [], []
    for number, frame in enumerate(footage(lost + 2 * delay + 4)):
        if number > delay and (report := reports[number - delay - 1]):
            encoder.report_loss(*report)
        packet = encoder.encode(frame)
        shown = decoder.decode(None if number == lost else packet)
        assert is_exact(shown, encoder.reconstruction) != (lost <= number <= lost + delay)
        reports.append(decoder.lost)
        starts.append(unpack_live(packet).start)
    assert [number for number, start in enumerate(starts) if isinstance(start, Header)] == keys
    assert sum(start != number - 1 for number, start in enumerate(starts)) == 2


@settings(max_examples=12)
@given(st.lists(st.sampled_from(["sent", "sent", "lost", "late", "twice", "mute", "key"]), max_size=14))
def test_whatever_the_network_does_no_wrong_frame_passes_and_the_picture_returns(fates):
    encoder, decoder, recon, late = LiveEncoder(FORMAT, fast()), LiveDecoder(threads=1), [], []
    for frame, fate in zip(footage(), [*fates, *["sent"] * 4], strict=False):
        packet = encoder.encode(frame, key=fate == "key")
        recon.append(encoder.reconstruction)
        arrivals = [packet] * {"lost": 0, "late": 0, "twice": 2}.get(fate, 1) + late
        late = [packet] * (fate == "late")
        for shown in filter(None, map(decoder.decode, arrivals)):
            is_whole = is_exact(shown, recon[shown.number])
        if decoder.lost and fate != "mute":
            encoder.report_loss(*decoder.lost)
    assert is_whole and shown.number == len(recon) - 1


def test_a_sender_that_starts_again_is_noticed_though_its_key_frame_is_lost():
    decoder = LiveDecoder(threads=1)
    for packet in map(LiveEncoder(FORMAT, fast()).encode, footage(3)):
        decoder.decode(packet)
    other = LiveEncoder(FORMAT, fast(qp=20))
    packets = list(map(other.encode, footage()[50:54]))
    assert decoder.decode(packets[3]).concealed
    other.report_loss(*decoder.lost)
    assert is_exact(decoder.decode(other.encode(footage()[54])), other.reconstruction)


def test_the_rate_follows_a_change_at_any_frame():
    encoder, sizes = LiveEncoder(FORMAT, fast(bitrate=80)), []
    for number, frame in enumerate(footage() + footage()[::-1]):
        if number in (100, 171):
            encoder.change(bitrate=25 if number == 100 else 60)
        sizes.append(len(encoder.encode(frame)))
    kbps = [np.mean(sizes[part]) * 30 / 125 for part in (slice(100), slice(100, 171), slice(171, None))]
    assert kbps == pytest.approx([80, 25, 60], rel=0.1)
    encoder.change(qp=45)
    assert len(encoder.encode(footage()[0])) < 30 and encoder.settings.bitrate is None


def test_bad_use_is_refused_and_harms_nothing():
    encoder, decoder = LiveEncoder(FORMAT, fast(max_rate=100)), LiveDecoder(threads=1)
    for call, message in (
        (lambda: LiveEncoder(FORMAT, EncoderSettings(lossless=True)), "lossless"),
        (lambda: encoder.encode(footage()[0][:1]), "planes"),
        (lambda: encoder.change(bitrate=200), "above the maximum"),
        (lambda: encoder.change(bitrate=20, qp=30), "not both"),
        (lambda: encoder.report_loss(-1), "lost frame"),
    ):
        with pytest.raises(SegcodecError, match=message):
            call()
    encoder.report_loss(1000)
    packet = encoder.encode(footage()[0])
    for header, message in (
        (Header(FORMAT, Tool.LOSSLESS, 1), "lossless"),
        (Header(FORMAT, Tool.MTT, 99), "upgrade"),
    ):
        with pytest.raises(StreamError, match=message):
            decoder.decode(pack_live(LivePacket(0, header, b"", b"ab")))
    with pytest.raises(SegcodecError, match="memory"):
        LiveDecoder(max_memory=1).decode(packet)
    assert decoder.decode(packet).number == 0
    decoder.close()
    with pytest.raises(SegcodecError, match="closed"):
        decoder.decode(packet)


def test_threads_end_with_an_encoder_that_is_forgotten():
    before = set(threading.enumerate())
    encoder = LiveEncoder(FORMAT, fast(threads=2, bitrate=50))
    encoder.encode(footage()[0])
    own = set(threading.enumerate()) - before
    del encoder
    gc.collect()
    for thread in own:
        thread.join(60)
    assert len(own) == 2 and not any(thread.is_alive() for thread in own)


@pytest.mark.parametrize("fields", [{}, {"bitrate": 50, "max_rate": 80}], ids=str)
def test_low_delay_through_pipes_holds_no_frame(fields):
    """The next frame is given only when the last has come out of the decoder."""
    (reading, writing), turn, recon, shown = os.pipe(), threading.Semaphore(0), [], []

    def camera():
        for frame in footage(12):
            yield frame
            assert turn.acquire(timeout=PATIENCE)

    def send():
        with open(writing, "wb") as pipe:
            chosen = fast(gop="low-delay", keyint=10, threads=2, **fields)
            encode(camera(), FORMAT, pipe, chosen, on_recon=recon.append)

    sender = threading.Thread(target=send)
    sender.start()
    with open(reading, "rb") as pipe, decode(pipe, threads=2) as video:
        for frame in video:
            shown.append(frame)
            turn.release()
    sender.join()
    assert len(shown) == 12
    assert_same_frames(shown, recon)


class Lossy:
    """A socket that drops some of what it is given to send."""

    def __init__(self, sock, drops):
        self.sock, self.drops, self.sizes = sock, drops, []
        self.fileno, self.recv = sock.fileno, sock.recv

    def send(self, datagram):
        self.sizes.append(len(datagram))
        if len(self.sizes) not in self.drops:
            self.sock.send(datagram)


def test_the_sender_and_receiver_in_the_docs_survive_dropped_datagrams(monkeypatch):
    page, code = (Path(__file__).parents[1] / "docs/live.md").read_text(), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.S)[-1], code)
    format, frames = real_clip(30, VideoFormat(128, 96))
    frames[10:12], recon, keys, shown, encode = noise_clip(format, 2), [], [], [], LiveEncoder.encode

    def noting(encoder, frame):
        packet = encode(encoder, frame)
        recon.append(encoder.reconstruction)
        keys.append(encoder.stats.kind == "I")
        return packet

    monkeypatch.setattr(LiveEncoder, "encode", noting)
    with socket.socket(type=socket.SOCK_DGRAM) as near, socket.socket(type=socket.SOCK_DGRAM) as far:
        for own in (near, far):
            own.bind(("127.0.0.1", 0))
        near.connect(far.getsockname())
        far.connect(near.getsockname())
        far.settimeout(PATIENCE)
        out, back = Lossy(near, {7, 16, 35, 36}), Lossy(far, {1})

        def receive():
            with closing(code["receive"](back)) as received:
                for frame in received:
                    shown.append(frame)
                    arrived.release()
                    if frame.number == len(frames) - 1:
                        return

        def camera():
            for frame in frames:
                before, count = len(out.sizes), len(shown)
                yield frame
                if not out.drops & {*range(before + 1, len(out.sizes) + 1)}:
                    assert arrived.acquire(timeout=PATIENCE) and len(shown) == count + 1

        arrived, receiver = threading.Semaphore(0), threading.Thread(target=receive, daemon=True)
        receiver.start()
        code["send"](out, camera(), format, fast(qp=27))
        receiver.join()
    exact = [frame.number for frame in shown if is_exact(frame, recon[frame.number])]
    assert max(out.sizes) == 1208 and len(out.sizes) > 36 and len(back.sizes) >= 4
    assert sum(keys) == 1 and 20 <= len(exact) < len(shown) < 30 and exact[-1] == 29
