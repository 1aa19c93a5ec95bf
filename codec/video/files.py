"""Opens inputs, and outputs that appear whole or not at all."""

import io
import os
import select
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from segcodec.codec.errors import SegcodecError
from segcodec.codec.video.paths import StrPath, is_pipe, is_special


@contextmanager
def reporting(action: str, path: StrPath) -> Iterator[None]:
    """Turn the system's refusal into a message that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, which commands take quietly
    except OSError as error:
        raise SegcodecError(f"cannot {action} {path}: {error.strerror or error}") from None


@contextmanager
def naming(source: StrPath | BinaryIO) -> Iterator[None]:
    """Start the message of any fault in an input with its name."""
    if not isinstance(source, str | os.PathLike):
        yield
        return
    name = "standard input" if is_pipe(source) else source
    with reporting("read", name):
        try:
            yield
        except SegcodecError as error:
            raise type(error)(f"{name}: {error}") from None


@contextmanager
def open_input(source: StrPath | BinaryIO) -> Iterator[BinaryIO]:
    """A path, `-` for standard input, or a binary file, which is left open."""
    if not isinstance(source, str | os.PathLike):
        yield source
    elif is_pipe(source):
        if sys.stdin is None:
            raise SegcodecError("standard input is closed")
        if sys.stdin.isatty():
            raise SegcodecError("standard input is a terminal; pipe a file into it, or give a path")
        yield sys.stdin.buffer
    else:
        with reporting("read", source):
            file = open(source, "rb")
        with file:
            yield file


def sniff(file: BinaryIO, count: int) -> tuple[bytes, BinaryIO]:
    """A file's first bytes, and a file that still starts with them, even if it is a pipe."""
    head = file.read(count)
    if not file.seekable():
        return head, io.BufferedReader(_Replay(head, file))
    file.seek(-len(head), os.SEEK_CUR)
    return head, file


def bytes_left(file: BinaryIO) -> int | None:
    """None for a pipe."""
    if not file.seekable():
        return None
    here = file.tell()
    end = file.seek(0, os.SEEK_END)
    file.seek(here)
    return end - here


@contextmanager
def open_output(target: StrPath | BinaryIO, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A file that takes its name only when the block ends without an exception.

    `-`, FIFOs, devices and files that are already open are written in place.
    """
    if not isinstance(target, str | os.PathLike):
        yield cast(BinaryIO, _Patient(target))
    elif is_pipe(target):
        if sys.stdout is None:
            raise SegcodecError("standard output is closed")
        if sys.stdout.isatty():
            raise SegcodecError("standard output is a terminal; pipe it somewhere, or give a path")
        yield cast(BinaryIO, _Patient(sys.stdout.buffer))  # which is raw under python -u
        sys.stdout.buffer.flush()
    elif is_special(target):
        with _writing(target, "w", target) as file:
            yield file
    else:
        check_free(target, overwrite)
        partial = partial_name(target)
        try:
            with write_partial(partial, target) as file:
                yield file
            publish(partial, target, overwrite)
        finally:
            with suppress(OSError):
                partial.unlink()


def check_free(path: StrPath, overwrite: bool) -> None:
    if os.path.isdir(path) or not os.path.basename(path):
        raise SegcodecError(f"cannot write {path}: it is a folder")
    if os.path.exists(path) and not overwrite:
        raise SegcodecError(f"{path} exists; use -y to replace it")


def check_writable(path: StrPath, overwrite: bool) -> None:
    """Fails now as `open_output` would fail later."""
    if not is_pipe(path) and not is_special(path):
        check_free(path, overwrite)
        partial = partial_name(path)
        with reporting("write", path):
            try:
                partial.touch()
            finally:
                with suppress(OSError):
                    partial.unlink()


def partial_name(path: StrPath) -> Path:
    """A name beside the real file, so that renaming is atomic, and short enough for any file system."""
    real = Path(os.path.realpath(path))
    return real.with_name(f"{real.name[:48]}.{os.urandom(4).hex()}.part")


@contextmanager
def write_partial(partial: Path, path: StrPath) -> Iterator[BinaryIO]:
    """Write the future contents of `path`, through to the disk."""
    with _writing(partial, "x", path) as file:
        yield file
        file.flush()
        with reporting("write", path):
            os.fsync(file.fileno())


def publish(partial: Path, path: StrPath, overwrite: bool) -> None:
    check_free(path, overwrite)  # again, as it may have appeared during a long job
    with reporting("write", path):
        if os.path.exists(path):
            shutil.copymode(path, partial)
        os.replace(partial, os.path.realpath(path))


@contextmanager
def _writing(path: StrPath, mode: str, shown: StrPath) -> Iterator[BinaryIO]:
    with reporting("write", shown):
        raw = _Output(path, mode)
    raw.shown = shown
    # Closing the raw file drops what is buffered, so that a failure is not reported twice.
    with raw:
        file = io.BufferedWriter(raw)
        yield file
        file.flush()


class _Output(io.FileIO):
    """Names itself when a write fails, as several outputs may be open at once."""

    shown: StrPath

    def write(self, data: Any) -> int:
        with reporting("write", self.shown):
            return super().write(data)


class _Patient:
    """Writes all that it is given to a file that may take only a part, as sockets and raw pipes do."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def write(self, data: Any) -> int:
        left: bytes | memoryview = bytes(data)
        size = len(left)
        while left:
            taken = self._file.write(left)
            if taken is None and not isinstance(self._file, io.RawIOBase):
                break  # a plain object that takes everything, and counts nothing
            if taken is None:  # it would block
                select.select([], [self._file], [])
            elif taken:
                left = memoryview(left)[taken:]
            else:
                raise SegcodecError("the output takes no more bytes")
        return size


class _Replay(io.RawIOBase):
    def __init__(self, head: bytes, rest: Any) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Not readinto1, which can wait on the pipe while it already holds data.
        data = self._head.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)
