"""How much memory decoding will take, worked out before any is allocated. A few bytes can ask for a lot."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from segcodec.codec.container import Header
from segcodec.codec.errors import SegcodecError
from segcodec.codec.format.tools import Tool

MEGABYTE = 10**6

# Upper bounds, which tests/test_memory.py holds against a running decoder.
_PROGRAM = 150 * MEGABYTE  # Python, its libraries and the kernels
_THREAD = 8 * MEGABYTE  # its stack and its network's maps
_MARGIN = 128  # samples around each plane of a picture, with its alignment
_REFERENCES = 9  # pictures that wait to be referred to
_STATE = 4  # bytes for each luma sample of a frame being decoded: its blocks, motion and cells
_KEY_STATE = 11  # and so many more in a key frame, which may have smaller blocks
_LOSSLESS_REFERENCES = 2
_LOSSLESS_PICTURES = 7  # of a frame being decoded. One more frame than threads may be
_USUAL_GROUP = 33


def frames_in_hand(threads: int) -> int:
    """The most that are being decoded at once."""
    return threads + 3 * (threads > 1)


def memory_need(header: Header, threads: int, group: int, total: int | None = None) -> int:
    """Bytes, for groups of `group` frames, in a stream of `total` frames if that is known."""
    format = header.format
    # One group is with the caller and one is being decoded. Threads start on the next before that is done.
    shown = 2 * group if threads == 1 else 3 * group + threads
    frames = min(shown, total or shown)
    picture = sum(2 * (rows + 2 * _MARGIN) * (across + 2 * _MARGIN) for rows, across in format.plane_shapes)
    if Tool.LOSSLESS in header.tools:
        inside = (_LOSSLESS_REFERENCES + (min(threads, frames) + 1) * _LOSSLESS_PICTURES) * picture
    else:
        working = min(frames_in_hand(threads), frames)
        keys, area = min(working, working // group + 1), (format.width + _MARGIN) * (format.height + _MARGIN)
        references = min(_REFERENCES, total - 1) if total else _REFERENCES
        # A frame's levels take no more than its picture.
        inside = references * picture + working * (2 * picture + _STATE * area) + keys * _KEY_STATE * area
    return _PROGRAM + threads * _THREAD + frames * format.frame_bytes + inside


class MemoryBudget:
    """What this machine can give to decoding a stream, or `max_memory` megabytes if that is less."""

    def __init__(self, header: Header, max_memory: float | None, total: int | None = None) -> None:
        if max_memory is not None and not max_memory > 0:
            raise SegcodecError(f"the memory limit must be a positive number of MB, not {max_memory}")
        self._header, self._total = header, total
        limits = list(machine_limits())
        if max_memory is not None:
            limits.append((max_memory * MEGABYTE, "--max-memory allows"))
        self._limit, self._cause = min(limits)

    def threads(self, most: int) -> int:
        """As many as fit, and at least one."""
        return max((count for count in range(1, most + 1) if self._fits(count, _USUAL_GROUP)), default=1)

    def check(self, threads: int, first_frame: int, group: int) -> None:
        """Refuse a group of so many frames, if it will not fit."""
        if self._total is not None and first_frame + group > self._total:
            self._total = None
        if not self._fits(threads, group):
            format, need = self._header.format, memory_need(self._header, threads, group, self._total)
            advice = "; use fewer --threads" if self._fits(1, group) else ""
            raise SegcodecError(
                f"decoding {format.width}x{format.height} {format.pix_fmt}, with {group} frames in a group, "
                f"takes up to {need // MEGABYTE:,} MB of memory, "
                f"but {self._cause} {self._limit / MEGABYTE:,.0f} MB{advice}"
            )

    def _fits(self, threads: int, group: int) -> bool:
        return memory_need(self._header, threads, group, self._total) <= self._limit


def machine_limits(root: Path = Path("/")) -> Iterator[tuple[float, str]]:
    """Each in bytes, with words for its cause."""
    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine has"
    if free := re.findall(r"^(?:MemAvailable|SwapFree): +(\d+) kB", _text(root / "proc/meminfo"), re.M):
        yield 1024 * sum(map(int, free)), "this machine can spare"
    for controller, path in re.findall(r"^\d+:(|memory):/(.*)", _text(root / "proc/self/cgroup"), re.M):
        name = "memory.limit_in_bytes" if controller else "memory.max"  # in cgroups v1 and v2
        for folder in (Path(path), *Path(path).parents):
            if (limit := _text(root / "sys/fs/cgroup" / controller / folder / name).strip()).isdecimal():
                yield int(limit), "this process's cgroup allows"


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
