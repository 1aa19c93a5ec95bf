"""Mirroring a folder, with streams in place of its videos, for someone who may then delete the originals.

Each stream records what it was made from and how, so "finished" never rests on a file's name or date.
"""

import filecmp
import hashlib
import os
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from segcodec.codec.api.encoding import VIDEO_SUFFIXES
from segcodec.codec.container import StreamReader
from segcodec.codec.container.values import pack_value, unpack_value
from segcodec.codec.errors import SegcodecError, StreamError
from segcodec.codec.video.files import open_input, open_output, reporting


@dataclass(frozen=True)
class Origin:
    """The body of a stream's record of that name."""

    suffix: str  # of the source's name
    digest: bytes  # SHA-256 of the source
    options: str = ""  # those that shaped the stream, as a command line
    warnings: tuple[str, ...] = ()  # about the source

    def packed(self) -> bytes:
        return pack_value(Origin, self)


def origin_of(stream: Path) -> Origin | None:
    """None unless the file is an intact stream that has one."""
    if stream.is_file():
        with suppress(StreamError), open_input(stream) as file:
            reader = StreamReader(file)
            reader.scan()
            return unpack_value(Origin, reader.origin)
    return None


def digest_of(path: Path) -> bytes:
    with reporting("read", path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def is_video(path: Path) -> bool:
    # macOS keeps a file's attributes beside it, under its name with "._" in front.
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith("._")


class Mirror:
    """Lists `source` at once. `target` may lie inside it."""

    def __init__(self, source: Path, target: Path, overwrite: bool) -> None:
        self.source, self.target, self._overwrite = source, target, overwrite
        if target.exists() and (not target.is_dir() or target.samefile(source)):
            raise SegcodecError(f"cannot write into {target}: it must be another folder than {source}")
        self.folders: list[Path] = []
        self.files: list[Path] = []
        self.unreadable: list[OSError] = []
        self.unusual: list[Path] = []  # links to folders or to nothing, pipes and devices
        self._list()
        # Without case, as the target's file system may have none.
        names = [*self.folders, *(name for path in self.files for name in self._names_for(path))]
        self._takers = Counter(str(name).casefold() for name in names)
        self._taken: set[tuple[int, int]] = set()

    def stream_for(self, video: Path, origin: Origin) -> tuple[Path, Origin | None]:
        """Where a video's stream goes, and its origin if it is finished."""
        short, long = self._names_for(video)
        found = {name: origin_of(self.mirrored(name)) for name in (long, short)}
        for name, old in found.items():
            if old and (old.suffix, old.digest) == (origin.suffix, origin.digest):
                if old.options == origin.options:
                    return self._checked(name), old
                return self._free(name, f"was made with {old.options or 'the default options'}"), None
        other = found[short]
        shared = self._takers[str(short).casefold()] > 1 or (other and other.suffix != origin.suffix)
        name = long if shared or found[long] else short
        known = "was made from a different file of that name, which may be gone"
        return self._free(
            name, known if found[name] else "is damaged, or was not made from this folder"
        ), None

    def copy(self, path: Path) -> Path:
        target = self._checked(path)
        with reporting("read", path):
            if not (target.is_file() and filecmp.cmp(path, target, shallow=False)):
                self._free(path, "exists, and differs")
                with open(path, "rb") as file, open_output(target.absolute(), overwrite=True) as copy:
                    shutil.copyfileobj(file, copy)
        return target

    def mirrored(self, path: Path) -> Path:
        return self.target / path.relative_to(self.source)

    def keep(self, original: Path, target: Path) -> None:
        """Gives a finished file its original's date, and keeps the rest of this run from replacing it."""
        with suppress(OSError):  # not every file system can
            shutil.copystat(original, target)
        self._taken.add(_identity(target))

    def _list(self) -> None:
        for folder, folders, files in os.walk(self.source, onerror=self.unreadable.append):
            self.folders.append(Path(folder))
            paths = [Path(folder, name) for name in sorted(folders + files)]
            folders[:] = [path.name for path in paths if path.name in folders and not self._is_target(path)]
            for path in paths:
                if os.path.isfile(path):
                    self.files.append(path)
                elif os.path.islink(path) or not os.path.isdir(path):
                    self.unusual += [path] * (not self._is_target(path))

    def _is_target(self, path: Path) -> bool:
        return os.path.realpath(path) == os.path.realpath(self.target)

    def _names_for(self, path: Path) -> tuple[Path, ...]:
        return (path.with_suffix(".sgc"), path.with_name(f"{path.name}.sgc")) if is_video(path) else (path,)

    def _checked(self, name: Path) -> Path:
        target, source, top = self.mirrored(name), self.source.resolve(), self.target.resolve()
        real = target.resolve()
        if real.is_relative_to(source) and not (top.is_relative_to(source) and real.is_relative_to(top)):
            raise SegcodecError(f"cannot write {target}: it is among the originals")
        return target

    def _free(self, name: Path, why: str) -> Path:
        target = self._checked(name)
        if target.exists() and _identity(target) in self._taken:
            raise SegcodecError(f"{target} is taken by another file of this folder; rename one of them")
        if target.exists() and not self._overwrite:
            raise SegcodecError(f"{target} {why}; use -y to replace it")
        return target


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
