"""Lets a front end show that kernels are being compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[int, int], None]] = []


@contextmanager
def report_to(callback: Callable[[int, int], None]) -> Iterator[None]:
    """Calls `callback(done, total)` as functions are compiled. Loading cached code reports nothing."""
    _listeners.append(callback)
    try:
        yield
    finally:
        _listeners.remove(callback)


def report(done: int, total: int) -> None:
    for callback in _listeners:
        callback(done, total)
