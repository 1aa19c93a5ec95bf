"""Progress on stderr: bars on a terminal, and elsewhere only a line that says when kernels compile."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from segcodec.codec.compiling import announcing_compiles


@contextmanager
def show_progress(action: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call for each frame done."""
    display = _bars(action, total) if sys.stderr.isatty() else _no_bars()
    with display as (advance, show_compiling), announcing_compiles(show_compiling):
        yield advance


_Display = tuple[Callable[[], None], Callable[[int, int], None]]


@contextmanager
def _no_bars() -> Iterator[_Display]:
    yield (lambda: None), (lambda done, steps: None)


@contextmanager
def _bars(action: str, total: int | None) -> Iterator[_Display]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # it may be carrying video
        refresh_per_second=4,
        speed_estimate_period=300,  # frames finish in bursts, a group at a time
    ) as bars:
        kernels = bars.add_task("Compiling", visible=False)
        frames = bars.add_task(action, total=total)

        def compiling(done: int, steps: int) -> None:
            bars.update(kernels, completed=done, total=steps, visible=done < steps)

        yield (lambda: bars.advance(frames)), compiling


def count_frames(count: int) -> str:
    return f"{count:,} frame{'' if count == 1 else 's'}"
