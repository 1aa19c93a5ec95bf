"""Reads streams with damaged records in every way there is: python tests/fuzz_records.py FIRST_SEED COUNT.

Most damage is done before the checksums are worked out, so that it reaches the parsers and what uses their
values. Anything but a SegcodecError is a fault. Each seed is printed before it runs.
"""

import faulthandler
import io
import json
import logging
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from random import Random

from clips import moving_clip
from streams import encoded
from tracks import EXTRAS, some_packets

from segcodec.cli import info
from segcodec.codec import Extras, FrameReader, SegcodecError, VideoFormat, create_video, decode, read_info
from segcodec.codec.api.folders import Origin, origin_of
from segcodec.codec.container import StreamReader, StreamWriter
from segcodec.codec.container.records import Kind, pack_record, read_record
from segcodec.codec.container.wire import Cursor, varints

HANG = 120  # seconds
FORMAT = VideoFormat(16, 16, fps=Fraction(4))


@cache
def intact():
    header, groups, _ = encoded(moving_clip(FORMAT, 12), FORMAT, lossless=True, keyint=3)
    return header, groups, some_packets(3.5)


def mutated(data, random):
    at = random.randrange(min(len(data), random.choice([12, 60, 9999])) + 1)
    number = varints(random.choice([0, 1, 2**31, 2**32, 2**62, 2**64 - 1, 2**69]))
    new = random.choice([b"", number, number, random.randbytes(1), random.randbytes(1), random.randbytes(9)])
    return data[:at] + new + data[at + random.choice([0, 1, 1, 1, 2, 9999]) :]


class Damaging(StreamWriter):
    """Changes some parts of one kind."""

    def __init__(self, random, *arguments):
        self.random, self.target = random, random.choice([*Kind, Kind.EXTRAS, Kind.INDEX, "any", None])
        super().__init__(*arguments)

    def _seal(self, data, records):
        random = self.random
        if data[0] == self.target and (data[0] != Kind.PACKETS or random.random() < 0.5):
            kind, body = read_record(Cursor.over(data))
            body = mutated(body[:-4] if kind == Kind.INDEX else body, random)
            data = pack_record(kind, body + (len(body) + 4).to_bytes(4, "little") * (kind == Kind.INDEX))
        elif self.target == "any" and random.random() < 0.2:
            data = mutated(data, random)
        return super()._seal(data, records)


def damaged_stream(random):
    (header, groups, packets), file = intact(), io.BytesIO()
    version = random.choice([1, 2, 2, 2, 2, 2])
    extras, packets = (EXTRAS, packets) if version > 1 else (Extras(), [])
    writer, timed = Damaging(random, file, replace(header, version=version), extras), random.random() < 0.5
    for number, group in enumerate(groups):
        times = [Fraction(9 * number + 2 * index, 10) for index in range(len(group.payloads))]
        duration = Fraction(1, 3) if timed and version > 1 else None
        writer.write(replace(group, times=times * timed, duration=duration), packets[25 * number :][:25])
    writer.finish(
        packets[25 * len(groups) :], Origin(".mp4", bytes(32), "--qp 1", ("a",)).packed() * (version > 1)
    )
    return file.getvalue() if writer.target else mutated(file.getvalue()[::-1], random)[::-1]


def describe(path, random):
    stream = read_info(path, check=random.random() < 0.5)
    json.dumps([info._record(stream), info._rows(stream), list(info._extra_rows(stream))])
    origin_of(path)


def copy(path, random):
    """What a reader accepts, a writer must either store or refuse."""
    reader, packets = StreamReader(io.BytesIO(path.read_bytes())), []
    writer = StreamWriter(io.BytesIO(), reader.header, reader.extras)
    for part in reader.parts():
        packets = packets + part if isinstance(part, list) else writer.write(part, packets) and []


def convert(path, random):
    options = {"seek": random.choice([0, 0, 4, 11]), "frames": random.choice([None, 3]), "threads": 1}
    output = path.with_suffix(random.choices([".y4m", ".mkv", ".mp4"], [4, 4, 1])[0])
    with (
        decode(path, on_damage=random.choice([None, str]), **options) as video,
        create_video(output, video.format, video.extras, overwrite=True) as writer,
    ):
        for item in video.with_packets():
            writer.write(item)


def read_at_random(path, random):
    reader = FrameReader(path, threads=1)
    list(reader.packets(random.uniform(0, 4)))
    if len(reader):
        index = random.randrange(len(reader))
        reader.time_of(index), reader.index_at(random.uniform(0, 4)), reader[index], reader[index : index + 5]


def main(first, count):
    logging.disable(logging.WARNING)
    accepted = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            print(seed, flush=True)
            faulthandler.dump_traceback_later(HANG, exit=True)
            random, path = Random(seed), Path(folder, "a.sgc")
            path.write_bytes(damaged_stream(random))
            for use in (describe, copy, convert, read_at_random):
                with suppress(SegcodecError):
                    use(path, random)
                    accepted += 1
    print(accepted, "of", 4 * count, "uses ran to the end; survived")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
