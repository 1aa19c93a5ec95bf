"""What a path means: a file, `-` for a pipe, or a pattern such as frame%04d.png for numbered images."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from segcodec.codec.errors import SegcodecError

StrPath = str | os.PathLike[str]


def is_pipe(path: StrPath) -> bool:
    return os.fspath(path) == "-"


def is_special(path: StrPath) -> bool:
    """Whether this is a pipe, a FIFO or a device, which is written in place and has no use for -y."""
    return is_pipe(path) or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


@dataclass(frozen=True)
class Numbered:
    """A pattern for the names of numbered images."""

    folder: Path
    prefix: str
    digits: int
    suffix: str

    @classmethod
    def parse(cls, path: StrPath) -> "Numbered | None":
        match = re.fullmatch(r"(.*)%(0\d{1,2})?d(.*\.\w+)", Path(path).name)
        return cls(Path(path).parent, match[1], int(match[2] or 1), match[3]) if match else None

    def path(self, number: int) -> Path:
        return self.folder / f"{self.prefix}{number:0{self.digits}d}{self.suffix}"

    def existing(self) -> dict[int, Path]:
        """The files that match, in order of their numbers."""
        pattern = re.compile(rf"{re.escape(self.prefix)}([0-9]+){re.escape(self.suffix)}")
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        numbers = sorted({int(match[1]) for name in names if (match := pattern.fullmatch(name))})
        return {number: path for number in numbers if (path := self.path(number)).exists()}


def check_distinct(source: StrPath, outputs: Iterable[StrPath | None]) -> None:
    """Refuse an output that is the input or another output, under any name or link."""
    taken = dict.fromkeys(_identities(source, descriptor=0), "the input")
    for output in filter(None, outputs):
        identities = _identities(output, descriptor=1)
        for identity in identities & taken.keys():
            raise SegcodecError(f"cannot write {output}: it is {taken[identity]}")
        taken |= dict.fromkeys(identities, "another output")


def _identities(path: StrPath, descriptor: int) -> set[object]:
    identities: set[object] = {descriptor} if is_pipe(path) else set()
    numbered = Numbered.parse(path)
    files = numbered.existing().values() if numbered else ()
    for file in (descriptor if is_pipe(path) else path, *files):
        if os.path.exists(file):
            status = os.stat(file)
            if stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode):  # /dev/null may be shared
                identities.add((status.st_dev, status.st_ino))
        elif not isinstance(file, int):
            identities.add(os.path.realpath(file))
    return identities
