"""Telling the user why the first run is slow."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from segcodec.kernels.native.progress import report_to

_NOTICE = "Compiling kernels for this machine. This can take a minute, and happens only once."


def announcing_compiles(
    on_step: Callable[[int, int], None] = lambda done, steps: None,
) -> AbstractContextManager[None]:
    """Prints one line on stderr if any kernel has to be compiled."""
    announced = False

    def compiling(done: int, steps: int) -> None:
        nonlocal announced
        if not announced:
            print(_NOTICE, file=sys.stderr, flush=True)
            announced = True
        on_step(done, steps)

    return report_to(compiling)
