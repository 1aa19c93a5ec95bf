import numpy as np
import pytest
from conformance_random import random_hash
from conformance_streams import FOLDER, MODEL, decoded_hash
from conformance_tables import table_hashes
from streams import run_python

from segcodec.codec import read_info
from segcodec.codec.container import StreamReader
from segcodec.codec.decoder import sequence
from segcodec.codec.decoder.frame import FrameDecoder
from segcodec.codec.format.modes import CHROMA_MODES
from segcodec.codec.format.state import Correction, Mode, Transform
from segcodec.codec.format.tools import Tool
from segcodec.codec.networks.model import read_model
from segcodec.codec.networks.names import SHIPPED
from segcodec.codec.syntax.partition import Split
from segcodec.kernels.native.memory import columns

HASHES = {name: digest for digest, name in map(str.split, (FOLDER / "hashes.txt").read_text().splitlines())}
RANDOM_HASHES = (FOLDER / "random.txt").read_text().split()  # by seed


@pytest.mark.parametrize("name", HASHES)
def test_each_stream_decodes_to_its_hash(name):
    assert decoded_hash(FOLDER / f"{name}.sgc") == HASHES[name]


@pytest.mark.parametrize("first", range(0, len(RANDOM_HASHES), 40))
def test_random_payloads_decode_to_their_hashes(first):
    seeds = range(first, first + 40)
    assert [seed for seed in seeds if random_hash(seed, threads=1 + seed % 3) != RANDOM_HASHES[seed]] == []


def test_so_do_they_all_without_vector_extensions():
    code = (
        "from test_conformance import *; print(*(decoded_hash(FOLDER / f'{n}.sgc') for n in HASHES));"
        "print(*map(random_hash, range(40)))"
    )
    assert run_python("-c", code, NUMBA_CPU_NAME="generic").split() == [*HASHES.values(), *RANDOM_HASHES[:40]]


def test_the_tables_are_as_they_were_frozen():
    frozen = (FOLDER / "tables.txt").read_text().split()[::2]
    found = table_hashes()
    assert [name for name, digest in found.items() if digest not in frozen] == []
    assert sorted(found.values()) == sorted(frozen)


def test_they_cover_every_frozen_tool_network_and_pixel_format():
    headers = [read_info(path).header for path in FOLDER.glob("*.sgc")]
    assert len(headers) == len(HASHES)
    frozen = [tool for tool in Tool if tool <= Tool.LOSSLESS]  # the later ones come with version 2
    assert all({tool in header.tools for header in headers} == {True, False} for tool in frozen)
    assert {number for header in headers for number in header.networks} == {*SHIPPED, read_model(MODEL).id}
    assert len({(header.format.chroma, header.format.depth) for header in headers}) == 20


def test_they_use_every_kind_of_block_and_filter(monkeypatch):
    seen, end_reading = set(), FrameDecoder._end_reading

    def note(decoder):
        end_reading(decoder)
        frame, filters = decoder.frame, decoder.job.coded.legacy.filters
        blocks = columns(frame.blocks)[np.union1d(frame.luma_cells, frame.chroma_cells)]
        coded = blocks["residual"][blocks["residual"]["count"] > 0]
        seen.update(
            (name, value)
            for name in ("mode", "correction", "precision", "chroma_mode")
            for value in blocks[name]
        )
        seen.update(("transform", value) for value in coded["transform"])
        seen.update(("split", path >> 3 * level & 7) for path in blocks["path"] for level in range(6))
        for name in ("cdef", "alf", "seda"):
            seen.update(
                (name, plane) for plane, choice in enumerate(getattr(filters, name)) if choice.options
            )
        seen.update(("coded alf", bool(option.levels)) for choice in filters.alf for option in choice.options)

    monkeypatch.setattr(FrameDecoder, "_end_reading", note)
    for path in FOLDER.glob("*.sgc"):
        with open(path, "rb") as file:
            reader = StreamReader(file)
            list(sequence.Decoder(reader.header, 1, read_model(MODEL)).groups(reader))
    wanted = {
        "mode": list(Mode)[1:],
        "correction": Correction,
        "precision": range(4),
        "chroma_mode": range(CHROMA_MODES),
        "transform": range(Transform.SECONDARY + 3),
        "split": Split,
        "cdef": range(2),
        "alf": range(3),
        "seda": range(3),
        "coded alf": (False, True),
    }
    assert {(name, value) for name, values in wanted.items() for value in values} - seen == set()
