"""HEIF and AVIF images that are grids of tiles (ISO/IEC 23008-12), as phones make them.

FFmpeg gives each tile as a stream, and PyAV does not tell how they fit, so the file's own boxes are read.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from av.stream import Disposition

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.describe import Shot, filtered
from segcodec.codec.video.format import VideoFormat
from segcodec.codec.video.libav import failing_as, fraction

_HEAD = 1 << 20  # bytes at the file's start in which to look for the description


@dataclass
class _Grid:
    tiles: tuple[int, ...]  # item numbers, row by row
    size: tuple[int, int] = (0, 0)
    crop: str | None = None  # for FFmpeg's filter
    rotation: int = 0
    mirrored: bool = False


def read_tiled(container: Any, file: BinaryIO) -> Shot | None:
    """The main image, if it is made of tiles."""
    streams = {each.id: each for each in container.streams.video if each.disposition & Disposition.dependent}
    if not streams or "mp4" not in container.format.name:
        return None
    if not file.seekable():
        raise SegcodecError("a tiled image needs a path, not a pipe")
    here = file.tell()
    file.seek(0)
    head = file.read(_HEAD)
    file.seek(here)
    try:
        grid = _main_grid(head)
        if grid is None:
            return None
        wanted = [streams[item] for item in grid.tiles]
    except (struct.error, LookupError):
        raise SegcodecError("the description of its tiles is damaged") from None
    VideoFormat(*grid.size)  # refuses a size past the limits
    with failing_as("cannot decode its tiles"):
        for stream in filter(lambda each: each.cctx, wanted):
            stream.cctx.thread_count = 1  # there may be hundreds
        pictures = {packet.stream.id: tile for packet in container.demux(wanted) for tile in packet.decode()}
        tiles = [pictures[item] for item in grid.tiles if item in pictures]
        sizes = {(tile.width, tile.height, tile.format.name) for tile in tiles}
        columns, rows = (-(-whole // part) for whole, part in zip(grid.size, min(sizes), strict=False))
        if len(sizes) > 1 or columns * rows != len(tiles):
            raise ValueError("they do not form a grid")
        crops = ["{}:{}:0:0".format(*grid.size), *filter(None, [grid.crop])]
        picture = filtered(
            tiles, ("tile", f"{columns}x{rows}"), *(("crop", f"{each}:exact=1") for each in crops)
        )
    return Shot(picture, fraction(wanted[0].sample_aspect_ratio), orientation=(grid.rotation, grid.mirrored))


def _main_grid(head: bytes) -> _Grid | None:
    meta = dict(_boxes(dict(_boxes(head))[b"meta"][4:]))
    main = int.from_bytes(meta[b"pitm"][4:])
    item = "I" if meta[b"iref"][0] else "H"  # by the box's version
    for kind, body in _boxes(meta[b"iref"][4:]):
        source, count = struct.unpack_from(f">{item}H", body)
        if (kind, source) == (b"dimg", main):
            grid = _Grid(struct.unpack_from(f">{item}H{count}{item}", body)[2:])
            for name, value in _properties(meta[b"iprp"], main):
                _apply(grid, name, value)
            return grid
    return None


def _apply(grid: _Grid, name: bytes, value: bytes) -> None:
    """Properties come in the order crop, rotate, mirror."""
    if name == b"ispe":
        grid.size = struct.unpack_from(">4xII", value)
    elif name == b"clap":
        terms = struct.unpack_from(">4IiIiI", value)
        width, height, x, y = (
            f"({top}/{bottom})" for top, bottom in zip(terms[::2], terms[1::2], strict=True)
        )
        grid.crop = f"{width}:{height}:(iw-ow)/2+{x}:(ih-oh)/2+{y}"
    elif name == b"irot":
        grid.rotation = 90 * (value[0] & 3)
    elif name == b"imir":
        grid.mirrored = True
        if not value[0] & 1:  # top to bottom, which is a half turn and then left to right
            grid.rotation = (grid.rotation + 180) % 360


def _properties(box: bytes, wanted: int) -> list[tuple[bytes, bytes]]:
    parts = dict(_boxes(box))
    properties, table = list(_boxes(parts[b"ipco"])), io.BytesIO(parts[b"ipma"])

    def read(layout: str) -> tuple[int, ...]:
        return struct.unpack(f">{layout}", table.read(struct.calcsize(f">{layout}")))

    version, flags, items = read("B2xBI")
    for _ in range(items):
        item, count = read("IB" if version else "HB")
        indices = read(f"{count}{'H' if flags & 1 else 'B'}")
        if item == wanted:
            mask = 0x7FFF if flags & 1 else 0x7F  # the top bit marks it essential; they count from 1
            return [properties[(index & mask) - 1] for index in indices if index & mask]
    return []


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        if size < 8:  # to the end of the file, or huge: only the pictures' data is either
            return
        yield kind, data[position + 8 : position + size]
        position += size
