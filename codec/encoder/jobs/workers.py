"""Running work on a Dask cluster, and naming the cause when the cluster cannot do it."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from segcodec.codec.encoder.jobs.identity import release
from segcodec.codec.errors import SegcodecError
from segcodec.codec.extras import require

log = logging.getLogger(__name__)

PATIENCE = 15  # seconds to wait for the scheduler, and for its first worker
GRACE = 60  # seconds for which a job outlives its last worker, as one may be restarting
RETRIES = 2
_POLL = 1  # second


def _runner() -> Callable[[bytes, str], Any]:
    """A nested function travels by value, and the work as plain bytes.

    So the scheduler needs no segcodec, and a worker that lacks it can still answer to say so.
    """

    def run(work: bytes, expected: str) -> Any:
        from distributed import get_worker

        worker = f"the worker at {get_worker().address}"
        try:
            from segcodec.codec.encoder.jobs import identity

            if identity.release() == expected:
                return pickle.loads(work)()
        except ImportError as error:
            raise ImportError(f"{worker} cannot import segcodec ({error}); install it there") from None
        raise ImportError(f"{worker} has segcodec {identity.release()}, not {expected}")

    return run


class Workers:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._name = client, f"the Dask scheduler at {address}"

    def threads(self) -> int:
        with self._connected():
            return sum(self._client.nthreads().values())

    def submit(self, work: Callable[[], Any], priority: int) -> Any:
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(
                _runner(), pickle.dumps(work), release(), pure=False, retries=RETRIES, priority=priority
            )

    def result(self, future: Any) -> Any:
        from distributed import KilledWorker

        while not future.done():
            with self._connected():
                try:
                    future.exception(timeout=_POLL)
                except TimeoutError:
                    if not self.threads():
                        log.warning(f"{self._name} has lost all its workers; waiting {GRACE} s for one")
                        self.await_one(GRACE)
        try:
            with self._connected():
                return future.result()
        except (KilledWorker, ImportError) as error:
            raise SegcodecError(f"the cluster could not encode a chunk: {error}") from None

    def await_one(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.threads():
            if time.monotonic() > deadline:
                raise SegcodecError(f"{self._name} has no workers")
            time.sleep(_POLL / 10)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except SegcodecError:
            raise
        except Exception as error:
            # What a client raises once it has lost its scheduler depends on how far it has got in closing.
            if self._client.status != "running" or isinstance(error, CancelledError | OSError):
                raise SegcodecError(f"{self._name} is gone, or has dropped the job") from None
            raise


@contextmanager
def connect(address: str) -> Iterator[Workers]:
    require("--scheduler", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError):
        raise SegcodecError(f"no Dask scheduler answers at {address}") from None
    with client:
        workers = Workers(client, address)
        workers.await_one(PATIENCE)
        yield workers
