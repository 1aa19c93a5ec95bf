"""Version 1 streams with random payloads, which decode to the hashes in conformance/random.txt.

Any bytes decode to some picture, so these reach sizes, group lengths and mixtures of tools and modes that an
encoder seldom writes. NumPy promises that a RandomState's numbers never change.
"""

import hashlib

import numpy as np
from clips import raw_bytes

from segcodec.codec import VideoFormat
from segcodec.codec.container import Group, Header
from segcodec.codec.decoder.sequence import Decoder
from segcodec.codec.format.tools import Tool

LOSSY_TOOLS = 19  # version 1 has these bits, and then LOSSLESS


def random_stream(seed):
    """(header, groups). The key frame's first bits choose low delay, the depths of splits and the QP."""
    random = np.random.RandomState(seed)

    def one_of(*choices):
        return choices[random.randint(len(choices))]

    def side(most):
        return one_of(one_of(1, 8, 64, 65, 128), *random.randint(1, most + 1, 3).tolist())

    if seed % 20 == 0:  # several rows of units, and more than one tile of each filter
        size, counts = (264 + side(200), 264 + side(64)), [one_of(2, 3)]
    elif seed % 20 == 1:
        size, counts = (1024 + side(1200), side(24))[:: one_of(1, -1)], [one_of(2, 3)]
    elif seed % 20 < 5:
        size, counts = (
            (side(72), side(40)),
            [one_of(9, 17, 33, 64, random.randint(1, 65)), *random.randint(1, 9, 2)],
        )
    else:
        size, counts = (side(200), side(140)), random.randint(1, 6, one_of(1, 2, 3))
    format = VideoFormat(*size, one_of("400", "420", "420", "422", "444"), one_of(8, 8, 9, 10, 11, 12))
    share = one_of(1, 1, 0.9, 0.9, 0.5)
    tools = Tool(sum(1 << bit for bit in range(LOSSY_TOOLS) if random.rand() < share))
    tools = Tool.LOSSLESS if seed % 11 == 0 else tools
    networks = one_of((1,), (1,), (2,), (1, 2), (2, 1)) if Tool.SEDA in tools else ()
    groups = [
        Group(
            index == 0 or random.rand() < 0.15,
            [
                one_of(*[b""] * 22, b"\0\0\0", b"\xff" * 9) + random.bytes(one_of(0, *[64] * 15))
                for _ in range(count)
            ],
        )
        for index, count in enumerate(counts)
    ]
    return Header(format, tools, tables=1, networks=networks, version=1), groups


def random_hash(seed, threads=1):
    """The start of the frames' SHA-256. The pictures' checksums are not looked at."""
    header, groups = random_stream(seed)
    frames = [frame for _, shown in Decoder(header, threads).groups(groups) for frame in shown]
    return hashlib.sha256(raw_bytes(frames)).hexdigest()[:16]
