"""What the live encoder and decoder share."""

import threading
import weakref
from typing import Self

from segcodec.codec.errors import SegcodecError
from segcodec.codec.scheduler import Scheduler


def _stop_soon(scheduler: Scheduler) -> None:
    """Garbage may be collected on any thread, even one of those to be stopped."""
    if scheduler.threads > 1:
        threading.Thread(target=scheduler.__exit__, args=(None, None, None), daemon=True).start()


class Threaded:
    """Has threads until it is closed or forgotten."""

    def __init__(self, threads: int) -> None:
        self._scheduler = Scheduler(threads)
        self._finalizer = weakref.finalize(self, _stop_soon, self._scheduler)
        self._finalizer.atexit = False

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise SegcodecError(f"this {type(self).__name__} is closed")

    def close(self) -> None:
        if self._finalizer.detach():
            self._scheduler.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
