"""segcodec encode DIR -o OUTDIR"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from segcodec.cli.decode import length_for_bar
from segcodec.cli.encode_file import Job
from segcodec.cli.progress import show_progress
from segcodec.cli.terminal import printable
from segcodec.codec import EncoderSettings, SegcodecError, StreamError, decode
from segcodec.codec.api.folders import Mirror, Origin, digest_of, is_video
from segcodec.codec.encoder.jobs.resuming import OtherJobError, has_unfinished
from segcodec.codec.video.files import reporting

NOT_ALL_KEPT = 3  # the exit status when nothing failed, but an original holds more than its mirror
_MOST_WARNINGS = 10  # of one video


@dataclass
class _Sizes:
    count: int = 0
    before: int = 0
    after: int = 0

    def add(self, before: int, after: int) -> None:
        self.count, self.before, self.after = self.count + 1, self.before + before, self.after + after

    def __str__(self) -> str:
        return f"{self.before:,} to {self.after:,} bytes ({self.after / max(self.before, 1):.1%})"


@dataclass
class _Summary:
    encoded: _Sizes = field(default_factory=_Sizes)
    finished: _Sizes = field(default_factory=_Sizes)  # by an earlier run
    copied: _Sizes = field(default_factory=_Sizes)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        for label, sizes in (("Encoded", self.encoded), ("Already finished:", self.finished)):
            if sizes.count:
                yield f"{label} {_counted(sizes.count, 'video')}, from {sizes}"
        if self.copied.count:
            yield f"Copied {_counted(self.copied.count, 'other file')} unchanged: {self.copied.after:,} bytes"
        for heading, lines in (("Not kept, or worth a look:", self.warnings), ("Failed:", self.failures)):
            yield from [heading, *(f"  {line}" for line in lines)] if lines else ()


def encode_folder(source: Path, target: Path, job: Job, options: str) -> None:
    """`options` are those that shape a stream, as a command line."""
    mirror, summary = Mirror(source, target, job.overwrite), _Summary()
    videos = list(filter(is_video, mirror.files))
    if not videos:
        cause = (
            mirror.unreadable[0] if mirror.unreadable else "numbered images need a name such as frame%04d.png"
        )
        raise SegcodecError(f"there are no videos in {source}; {cause}")
    with reporting("write", target):
        target.mkdir(parents=True, exist_ok=True)
    summary.failures += [f"cannot read {each.filename}: {each.strerror}" for each in mirror.unreadable]
    summary.warnings += [f"{path}: only files and folders are mirrored" for path in mirror.unusual]
    for folder in mirror.folders:
        with _going_on(folder, summary), reporting("write", mirror.mirrored(folder)):
            mirror.mirrored(folder).mkdir(exist_ok=True)
    for number, video in enumerate(videos, 1):
        _say(f"[{number}/{len(videos)}] {video}")
        with _going_on(video, summary):
            _mirror_video(video, mirror, job, options, summary)
    for path in (path for path in mirror.files if not is_video(path)):
        with _going_on(path, summary):
            mirror.keep(path, copy := mirror.copy(path))
            summary.copied.add(path.stat().st_size, copy.stat().st_size)
    for line in summary.lines():
        _say(line)
    if summary.failures:
        raise SegcodecError(f"{target} lacks {_counted(len(summary.failures), 'file')}; keep the originals")
    if summary.warnings:
        raise click.exceptions.Exit(NOT_ALL_KEPT)
    _say(f"Everything in {source} is in {target}, and every stream has been checked.")


def _mirror_video(video: Path, mirror: Mirror, job: Job, options: str, summary: _Summary) -> None:
    version = _version(video)
    origin = Origin(video.suffix, digest_of(video), options)
    stream, finished = mirror.stream_for(video, origin)
    warnings = finished.warnings if finished else _encode(video, stream, job, origin, version)
    # A stream takes its original's date only once it has been verified. FAT keeps dates to 2 seconds.
    if not finished or abs(_version(stream)[1] - version[1]) > 2 * 10**9:
        _verify(stream, job.settings)
    mirror.keep(video, stream)
    sizes = _Sizes(1, version[0], stream.stat().st_size)
    (summary.finished if finished else summary.encoded).add(sizes.before, sizes.after)
    summary.warnings += [f"{video}: {warning}" for warning in warnings]
    _say(f"  {stream}{', already finished' * bool(finished)}: from {sizes}")


def _encode(video: Path, stream: Path, job: Job, origin: Origin, version: tuple[int, int]) -> tuple[str, ...]:
    """Gives the warnings about the video."""
    with _warnings_of_inputs() as heard:

        def record() -> bytes:
            if _version(video) != version:
                raise SegcodecError("it changed while it was being read")
            return replace(origin, warnings=tuple(heard)).packed()

        try:
            replace(job, resume=has_unfinished(stream)).run(str(video), str(stream), record)
        except OtherJobError:
            replace(job, resume=False).run(str(video), str(stream), record)
    return tuple(heard)


def _verify(stream: Path, settings: EncoderSettings) -> None:
    try:
        with (
            show_progress("Verifying", length_for_bar(str(stream))) as advance,
            decode(stream, threads=settings.threads, model=settings.model, device=settings.device) as frames,
        ):
            for _ in frames:
                advance()
    except StreamError as error:
        raise SegcodecError(f"{error}; delete that stream, and run this again") from None


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _going_on(path: Path, summary: _Summary) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever one file brings about must not cost the others a night's work
        text = str(error) if isinstance(error, SegcodecError | OSError) else repr(error)
        summary.failures.append(text if text.startswith(f"{path}: ") else f"{path}: {text}")
        _say(f"  Failed: {text}")


@contextmanager
def _warnings_of_inputs() -> Iterator[dict[str, None]]:
    heard: dict[str, None] = {}

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            heard[record.getMessage() if len(heard) < _MOST_WARNINGS else "and more"] = None

    logger, listener = logging.getLogger("segcodec.codec.video"), Listener(logging.WARNING)
    logger.addHandler(listener)
    try:
        yield heard
    finally:
        logger.removeHandler(listener)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _say(line: str) -> None:
    click.echo(printable(line), err=True)
