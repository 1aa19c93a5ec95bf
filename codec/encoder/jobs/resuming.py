"""Unfinished streams that a later run can go on from.

Beside a stream's partial file lies a journal: a line that names the job, and a line for each finished chunk
with the number and the checksum of the input's frames so far. If the chunk ends open, the checksum also
covers the next key frame as it was coded, and the line has the QP that rate control gave that, in sixteenths.
A run that resumes copies those chunks into a file of its own, so the earlier files stay whole until they are
no longer needed.
"""

import glob
import hashlib
import logging
import os
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from segcodec.codec.container import Group, StreamReader
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.video.files import check_free, open_input, partial_name, publish, reporting, write_partial
from segcodec.codec.video.paths import StrPath

log = logging.getLogger(__name__)


class OtherJobError(SegcodecError):
    """What was left unfinished is not the start of this job."""


def _journal_of(partial: Path) -> Path:
    return partial.with_name(f"{partial.name}.journal")


def _remove(partial: Path) -> None:
    for path in (partial, _journal_of(partial)):
        with suppress(OSError):
            path.unlink()


@dataclass
class Unfinished:
    """What an earlier run left."""

    partial: Path | None = None
    checksums: dict[int, int] = field(default_factory=dict)  # by the number of frames up to a chunk's end
    key_qps: dict[int, float] = field(default_factory=dict)  # likewise

    @property
    def frames(self) -> int:
        return max(self.checksums, default=0)

    def groups(self) -> Generator[Group, None, None]:
        if self.partial and self.frames:
            with open_input(self.partial) as file:
                for group in StreamReader(file):
                    yield group
                    if group.first_frame + len(group.payloads) == self.frames:
                        return


def _intact(partial: Path, lines: list[bytes]) -> Unfinished:
    """As far as both the journal and the partial file are."""
    frames = 0
    with suppress(StreamError), open_input(partial) as file:
        for group in StreamReader(file):
            frames = group.first_frame + len(group.payloads)
    found, entries = Unfinished(partial), (re.fullmatch(rb"(\d+) (\d+) (\d+)\n", line) for line in lines)
    for end, checksum, qp in (map(int, each.groups()) for each in entries if each):
        if end <= frames:
            found.checksums[end], found.key_qps[end] = checksum, qp / 16
    return found


def _partials(path: StrPath) -> list[Path]:
    """Those that have a journal."""
    like = partial_name(path)
    pattern = glob.escape(like.name.rsplit(".", 2)[0]) + ".????????.part"
    return [partial for partial in like.parent.glob(pattern) if _journal_of(partial).exists()]


def has_unfinished(path: StrPath) -> bool:
    return bool(_partials(path))


def _find(path: StrPath, name: bytes) -> Unfinished:
    """The furthest that this job got."""
    with reporting("read the unfinished", path):
        journals = {
            partial: _journal_of(partial).read_bytes().splitlines(keepends=True)
            for partial in _partials(path)
        }
    found = [_intact(partial, lines[1:]) for partial, lines in journals.items() if lines[:1] == [name]]
    if journals and not found:
        raise OtherJobError(
            f"the unfinished {path} had other settings, another video format or another release of segcodec; "
            "repeat its command, or leave out --resume"
        )
    return max(found, key=lambda each: each.frames, default=Unfinished())


class Journal:
    def __init__(self, file: BinaryIO, partial: Path | None = None, name: bytes = b"") -> None:
        """Without `partial` nothing is kept."""
        self.file, self.earlier, self.frames = file, Unfinished(), 0
        self._partial, self._name = partial, name

    def start_chunk(self, frames: int, checksum: int, key_qps: Mapping[int, float]) -> None:
        """All that came of the first so many frames has been written."""
        if frames <= self.earlier.frames and self.earlier.checksums.get(frames, 0) != checksum:
            raise self.mismatch()
        if not self._partial or not frames or frames < self.earlier.frames:
            return
        entries = self.earlier.checksums | {frames: checksum} if not self.frames else {frames: checksum}
        lines = (b"%d %d %d\n" % (end, crc, 16 * key_qps.get(end, 0)) for end, crc in entries.items())
        with reporting("write", self._partial), open(_journal_of(self._partial), "ab") as journal:
            journal.write(self._name * (not self.frames) + b"".join(lines))
        if not self.frames and self.earlier.partial:
            with reporting("write", self._partial):
                os.fsync(self.file.fileno())
            _remove(self.earlier.partial)
        self.frames = frames

    def mismatch(self) -> SegcodecError:
        return OtherJobError(
            "the input differs from that of the unfinished encode; leave out --resume to start again"
        )


@contextmanager
def open_resumable(path: StrPath, job: object, overwrite: bool, resume: bool) -> Iterator[Journal]:
    """Like `open_output`, but a failure leaves any finished chunks. The repr of `job` must identify it."""
    check_free(path, overwrite)
    name = (
        hashlib.sha256(repr((Path(os.path.realpath(path)).name, job)).encode()).hexdigest().encode() + b"\n"
    )
    earlier, partial, journal = _find(path, name) if resume else Unfinished(), partial_name(path), None
    if resume:
        log.info(
            f"resuming from frame {earlier.frames}"
            if earlier.frames
            else "no chunk was finished; starting from frame 0"
        )
    try:
        with write_partial(partial, path) as file:
            journal = Journal(file, partial, name)
            journal.earlier = earlier
            yield journal
        publish(partial, path, overwrite)
    finally:
        if journal and journal.frames and partial.exists():
            log.info(f"{journal.frames} frames are kept in {partial.name}; add --resume to go on from there")
        else:
            _remove(partial)
