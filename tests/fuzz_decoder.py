"""Decodes damaged streams of both versions: python tests/fuzz_decoder.py FIRST_SEED COUNT.

Checksums are recomputed, so that the damage reaches the parser and the syntax. Each seed is printed before it
runs, so the last one names a crash or a hang. tests/sanitizer.py runs this with memory accesses checked.
"""

import faulthandler
import io
import sys
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from random import Random

from clips import assert_same_frames
from conformance_streams import FOLDER, MODEL, photographed
from streams import run_python

from segcodec.codec import EncoderSettings, SegcodecError, VideoFormat, encode
from segcodec.codec.container import Group, StreamReader, StreamWriter
from segcodec.codec.container.header import pack_header
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.encoder.tuning import TUNING
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.model import read_model
from segcodec.codec.video.format import CHROMA_SHIFTS

HANG = 120  # seconds
MOST_PIXELS = 400_000  # a damaged header may ask for a valid but huge picture, which only takes time


def write_current_streams(folder):
    """The newest version is not frozen, so its streams are made afresh."""
    recipes = [
        (VideoFormat(136, 72), {"preset": "medium", "qp": 27}),
        (VideoFormat(70, 41, "444", 10), {"preset": "slow", "qp": 22}),
        (VideoFormat(70, 41, "422"), {"preset": "fast", "gop": "low-delay"}),
        (VideoFormat(43, 21), {"lossless": True}),
        (VideoFormat(72, 40), {"preset": "medium", "keyint": 3}),
        (VideoFormat(72, 328), {"preset": "fast", "qp": 22, "keyint": 3}),  # with lanes and a reach
    ]
    TUNING.lane_bytes = 100
    for number, (format, fields) in enumerate(recipes):
        encode(photographed(format, 5), format, Path(folder, f"{number}.sgc"), EncoderSettings(**fields))


def intact_streams(folder):
    readers = [StreamReader(io.BytesIO(path.read_bytes())) for path in sorted(Path(folder).glob("*.sgc"))]
    return [(reader.header, list(reader)) for reader in readers]


def mutated(data, random):
    at = random.randrange(len(data) + 1)
    head, tail = data[:at], data[at + 1 :]
    noise = random.randbytes(random.choice([1, 4, 50, 2000]))
    return random.choice([data, head, head + noise[:1] + tail, head + noise, noise, head + b"\xff" * 300])


def with_a_changed_byte(record, first, random, start=0):
    """A header or a group, with a checksum that matches."""
    data = bytearray(record[:-4])
    data[random.randrange(first, min(len(data), 40))] = random.choice(
        [0, 1, 127, 128, 255, random.randrange(256)]
    )
    return bytes(data) + zlib.crc32(data, start).to_bytes(4, "little")


def regrouped(random, groups):
    """A stream's payloads in other groups. One that starts open often keeps its own."""
    if groups[0].is_open and random.random() < 0.7:
        return groups
    payloads = [payload for group in groups for payload in group.payloads]
    kept = payloads[: random.choices([1, 2, 3, 6], [2, 10, 6, 1])[0]]
    if random.random() < 0.75:
        return [Group(True, kept)]
    is_open = random.random() < 0.3
    return [
        Group(True, kept, is_open=is_open),
        Group(is_open or random.random() < 0.3, [random.choice(payloads)]),
    ]


def damaged_stream(random, header, groups):
    if random.random() < 0.6 or header.format.width > 200:
        width, height = (
            random.choice([1, 8, 64, random.randint(1, 72), random.randint(1, 72)]) for _ in range(2)
        )
        sizes = random.choices([(width, height), (264 + width, 8), (8, 264 + height)], [18, 1, 1])[0]
        format = VideoFormat(*sizes, random.choice(list(CHROMA_SHIFTS)), random.randint(8, 12))
        dropped = random.sample([tool for tool in Tool if tool != Tool.SEDA], random.choice([0, 1, 8]))
        header = replace(header, format=format, tools=header.tools & ~sum(dropped))
    groups, file = regrouped(random, groups), io.BytesIO()
    writer = StreamWriter(file, header)
    for group in groups:
        writer.write(replace(group, payloads=[mutated(payload, random) for payload in group.payloads]))
    data, start = file.getvalue(), len(pack_header(header))
    writer.finish()
    if random.random() < 0.08:
        return with_a_changed_byte(data[:start], 3, random) + file.getvalue()[start:]
    if random.random() < 0.08 and len(groups) == 1:
        return data[:start] + with_a_changed_byte(data[start:], 0, random) + file.getvalue()[len(data) :]
    return file.getvalue()


def decoded(data, model, threads):
    """Whatever the pictures' checksums say."""
    reader = StreamReader(io.BytesIO(data))
    format = reader.header.format
    if format.width * format.height > MOST_PIXELS:
        return []
    frames = [frame for _, shown in Decoder(reader.header, threads, model).groups(reader) for frame in shown]
    for index, frame in enumerate(frames):
        format.check_frame(frame, index)
    return frames


def main(first, count):
    with tempfile.TemporaryDirectory() as folder:
        # In another process, as only the decoder is built under the sanitizer.
        script = "import sys, fuzz_decoder; fuzz_decoder.write_current_streams(sys.argv[1])"
        run_python("-c", script, folder, LD_PRELOAD="")
        versions = intact_streams(FOLDER), intact_streams(folder)
    model, whole = read_model(MODEL), 0
    for seed in range(first, first + count):
        print(seed, flush=True)
        faulthandler.dump_traceback_later(HANG, exit=True)
        random = Random(seed)
        data = damaged_stream(random, *random.choice(versions[seed % 2]))
        try:
            frames = decoded(data, model, 1)
        except SegcodecError:
            continue
        whole += bool(frames)
        if seed % 32 < 2:  # a difference would show a read of memory that the stream does not define
            assert_same_frames(decoded(data, model, 2), frames)
    print(whole, "decoded to the end; survived")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
