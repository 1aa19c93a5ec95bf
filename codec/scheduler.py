"""Runs tasks on a few threads, each once those that it depends on are done."""

import enum
import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Generic, Self, TypeVar

STACK_BYTES = 8 << 20  # compiled code keeps its scratch blocks on the stack
Result = TypeVar("Result")
Item = TypeVar("Item")
_running = threading.local()  # in a scheduler's thread: the scheduler, and its current task


class Rank(enum.IntEnum):
    URGENT = 0
    EARLY = 1
    USUAL = 2


class Task:
    def __init__(self, number: tuple[int, int], work: Callable[[], None], family: object = None) -> None:
        self.number, self.work, self.family = number, work, family
        self.waits_for = 0
        self.followers: list[Task] = []
        self.done = self.awaited = False
        self.error: BaseException | None = None  # its own, or that of a task that it depends on

    def __lt__(self, other: "Task") -> bool:
        return self.number < other.number


@dataclass
class Batch(Generic[Result]):
    """A result that is complete once these tasks are done."""

    result: Result
    tasks: list[Task]


class Scheduler:
    """Of the ready tasks of the lowest rank, the oldest runs first. With one thread, `submit` runs them."""

    def __init__(self, threads: int) -> None:
        self.threads, self._numbers = threads, itertools.count()
        self._ready: list[Task] = []
        lock = threading.RLock()
        # Waking a thread that has nothing to do costs the others the GIL, so each kind of wait has its own.
        self._changed, self._finished = threading.Condition(lock), threading.Condition(lock)
        self._sharing = 0  # threads that wait for their helpers, and take only some tasks meanwhile
        self._busy: list[object] = []  # the family of each running task that has one
        self._closed = False
        self._threads = [
            threading.Thread(target=self._serve, daemon=True) for _ in range(threads * (threads > 1))
        ]
        usual = threading.stack_size(STACK_BYTES)
        for thread in self._threads:
            thread.start()
        threading.stack_size(usual)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        """Drops the tasks that have not started."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def submit(
        self,
        work: Callable[[], None],
        after: Iterable[Task] = (),
        rank: Rank = Rank.USUAL,
        family: object = None,
    ) -> Task:
        """Tasks of one `family` work on the same data, so threads share one only for want of other work."""
        task = Task((rank, next(self._numbers)), work, family)
        if not self._threads:
            work()
            task.done = True
            del task.work, task.family
            return task
        with self._changed:
            for earlier in after:
                task.error = task.error or earlier.error
                if not earlier.done:
                    earlier.followers.append(task)
                    task.waits_for += 1
            if task.waits_for == 0:
                heapq.heappush(self._ready, task)
                self._wake(1)
        return task

    def wait(self, task: Task) -> None:
        with self._changed:
            task.awaited = True
            self._finished.wait_for(lambda: task.done)
        if task.error:
            raise task.error

    def call(self, work: Callable[[], Result]) -> Result:
        """Waits for `work` as an urgent task, in which it may `spread`."""
        results: list[Result] = []
        self.wait(self.submit(lambda: results.append(work()), rank=Rank.URGENT))
        return results[0]

    def finished(self, batches: Iterator[Batch[Result]]) -> Iterator[Result]:
        """Each batch's result in turn, while enough later ones are submitted to keep the threads busy.

        If `batches` fails, the results before that come out first.
        """
        pending: deque[Batch[Result]] = deque()
        failure = None
        while True:
            try:
                pending.append(next(batches))
            except Exception as error:
                failure = error
            while pending and (
                failure
                or sum(len(each.tasks) for each in pending) - len(pending[0].tasks)
                >= self.threads * (self.threads > 1)
            ):
                for task in pending[0].tasks:
                    self.wait(task)
                yield pending.popleft().result
            if isinstance(failure, StopIteration):
                return
            if failure:
                raise failure

    def share(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Works through the items here, and on other threads that come free before they are done."""
        left, results, number = iter(list(enumerate(items))), {}, _running.task.number

        def drain() -> None:
            for index, item in left:
                results[index] = work(item)

        tasks = [Task(number, drain) for _ in range(min(len(items), self.threads) - 1)]
        with self._changed:
            for task in tasks:
                heapq.heappush(self._ready, task)
            self._wake(len(tasks))
        drain()
        with self._changed:
            self._sharing += 1
            started = [task for task in tasks if task not in self._ready]
            self._ready[:] = sorted(task for task in self._ready if task not in tasks)
        # The helpers may share out their own pieces, which have the same number.
        self._run_tasks(lambda: all(task.done for task in started), lambda task: task.number == number)
        with self._changed:
            self._sharing -= 1
            self._wake(len(self._ready))
        for task in started:
            self.wait(task)
        return [results[index] for index in range(len(items))]

    def _wake(self, threads: int) -> None:
        self._changed.notify(self.threads if self._sharing else threads)

    def _serve(self) -> None:
        _running.scheduler = self
        self._run_tasks(lambda: self._closed, lambda task: True)

    def _run_tasks(self, until: Callable[[], bool], accepts: Callable[[Task], bool]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: until() or (self._ready and accepts(self._ready[0])))
                if until():
                    return
                task = _running.task = self._take()
            try:
                if task.error is None:
                    task.work()
            except BaseException as error:
                task.error = error
            self._finish(task)

    def _take(self) -> Task:
        first = self._ready[0]
        if first.family is None:
            return heapq.heappop(self._ready)
        task = min((each for each in self._ready if each.family not in self._busy), default=first)
        self._ready.remove(task)
        heapq.heapify(self._ready)
        self._busy += [task.family] * (task.family is not None)
        return task

    def _finish(self, task: Task) -> None:
        with self._changed:
            task.done = True
            if task.family is not None:
                self._busy.remove(task.family)
            for follower in task.followers:
                follower.error = follower.error or task.error
                follower.waits_for -= 1
                if follower.waits_for == 0:
                    heapq.heappush(self._ready, follower)
            del task.work, task.followers, task.family
            self._wake(max(len(self._ready) - 1, 0))  # this thread takes one itself
            if task.awaited:
                self._finished.notify_all()


def spread(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `map`, for independent pieces of work. Inside a task, the scheduler's other threads help."""
    if hasattr(_running, "scheduler") and len(items) > 1:
        return _running.scheduler.share(work, items)
    return list(map(work, items))
