"""Decodes random and mutated payloads: python tests/fuzz_decoder.py FIRST_SEED COUNT.

Each seed is printed before it runs, so the last one names a crash.
"""

import sys
from dataclasses import replace
from functools import cache
from random import Random

from clips import assert_same_frames, real_clip
from streams import decoded, encoded

from segcodec.codec import StreamError, VideoFormat
from segcodec.codec.container import Group
from segcodec.codec.tools import Tool
from segcodec.codec.video.format import CHROMA_SHIFTS


@cache
def intact(gop):
    format, frames = real_clip(5, VideoFormat(80, 72))
    return encoded(frames, format, qp=27, gop=gop)[:2]


def mutated(payload, random):
    at = random.randrange(len(payload) + 1)
    head, tail = payload[:at], payload[at + 1 :]
    noise = random.randbytes(random.choice([1, 4, 50, 2000]))
    return random.choice([payload, head, head + noise[:1] + tail, head + noise, noise, head + b"\xff" * 300])


def damaged_stream(random):
    header, groups = intact(random.choice(["random-access", "low-delay"]))
    payloads = [payload for group in groups for payload in group.payloads]
    if random.random() < 0.6:
        size = (random.choice([1, 8, 64, 130, random.randint(1, 130)]) for _ in range(2))
        format = VideoFormat(*size, random.choice(list(CHROMA_SHIFTS)), random.randint(8, 12))
        tools = header.tools & ~sum(random.sample(list(Tool), random.choice([0, 1, 8])))
        header = replace(header, format=format, tools=tools)
    groups = [Group(True, payloads[:1]), Group(False, payloads[1:])]
    groups += [Group(random.random() < 0.2, random.choices(payloads, k=random.randint(1, 4)))]
    return header, [
        Group(each.key, [mutated(payload, random) for payload in each.payloads]) for each in groups
    ]


def main(first, count):
    for seed in range(first, first + count):
        print(seed, flush=True)
        header, groups = damaged_stream(Random(seed))
        try:
            frames = decoded(header, groups)
        except StreamError:
            continue
        for index, frame in enumerate(frames):
            header.format.check_frame(frame, index)
        if seed % 4 == 0:  # a difference would show a read of memory that the stream does not define
            assert_same_frames(decoded(header, groups, threads=2), frames)
    print("survived")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
