"""The entry point: finds each command, and turns faults into one line on stderr."""

import importlib
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from segcodec.cli.terminal import guard_standard_streams, printable
from segcodec.codec.errors import SegcodecError

# Each is a function of that name in a module of that name, imported only when it is wanted.
COMMANDS = (
    "encode",
    "decode",
    "play",
    "info",
    "verify",
    "inspect",
    "poses",
    "demo",
    "compare",
    "bench",
    "train",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(importlib.import_module(f"segcodec.cli.{name}"), name) if name in COMMANDS else None

    def main(self, *args: Any, **kwargs: Any) -> Any:
        guard_standard_streams()
        return super().main(*args, **kwargs)

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _one_line_faults():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_faults(), _notices(), _unwinding_on_sigterm():
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="segcodec", prog_name="segcodec")
def main() -> None:
    """A neural video codec that runs on a CPU and decodes to the same bytes everywhere."""


@contextmanager
def _one_line_faults() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
        raise  # click shows the help for one, and leaves quietly on the other
    except click.UsageError as error:
        raise click.UsageError(error.format_message()) from None  # without a context, it prints no usage
    except (SegcodecError, OSError) as error:
        raise click.ClickException(printable(str(error))) from None
    except MemoryError:
        raise click.ClickException("out of memory; try fewer --threads") from None
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(128 + signal.SIGINT)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "Warning" if record.levelno >= logging.WARNING else "Note"
        # Looked up each time, because a progress bar stands in for sys.stderr while it is shown.
        print(f"{kind}: {printable(record.getMessage())}", file=sys.stderr)


@contextmanager
def _notices() -> Iterator[None]:
    logger, handler = logging.getLogger("segcodec"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Makes `kill` remove unfinished outputs, as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
