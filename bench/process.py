"""Running an encoder or a decoder as a process of its own, on one thread."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from segcodec.bench import stopwatch
from segcodec.bench.clips import printable
from segcodec.codec.errors import SegcodecError

Command = Sequence[object]
COSTS = ("cpu_seconds", "wall_seconds", "peak_mib")
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "SVT_LOG": "1"}


def python_module(name: str) -> list[object]:
    return [sys.executable, "-P", "-m", name]


def run(command: Command, stop: threading.Event | None = None) -> dict[str, float]:
    """The command's COSTS. If it fails, the error is the last line that it printed."""
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            [
                sys.executable,
                "-I",
                "-S",
                stopwatch.__file__,
                report := Path(folder, "cost"),
                *map(str, command),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=os.environ | _ENVIRONMENT,
        ) as child,
    ):
        try:
            output, errors = _finish(child, stop)
        finally:
            child.terminate()
        if child.returncode:
            lines = (errors.strip() or output.strip() or f"exit status {child.returncode}").splitlines()
            raise SegcodecError(printable(lines[-1].strip().removeprefix("Error: ")))
        return json.loads(report.read_bytes())


def _finish(child: subprocess.Popen[str], stop: threading.Event | None) -> tuple[str, str]:
    while not (stop and stop.is_set()):
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=0.2)
    raise SegcodecError("interrupted")


@contextmanager
def charged() -> Iterator[None]:
    """In a process that `run` started: charge this block's time only.

    An anchor that is a library should not pay for the start of the Python that we wrap it in.
    """
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    times = {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}
    Path(os.environ[stopwatch.CLOCK_VARIABLE]).write_text(json.dumps(times))
