"""Recording a job's tasks on one thread, and replaying their times as if there were more cores.

The replay keeps the scheduler's order and the dependencies, and lets one thread at a time run Python.
It knows nothing of memory bandwidth, shared caches or clock rates, so a real machine will do somewhat worse.
"""

import heapq
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from segcodec.codec import scheduler
from segcodec.codec.scheduler import Rank, Scheduler, Task
from segcodec.kernels.native.functions import Unit

HANDOVER = 5e-6  # seconds of Python that a real scheduler adds to each step
_CALLER = (-1, 0)  # the order of the thread that submits, which goes before any task


@dataclass(eq=False)
class Step:
    """A stretch of one thread's work that waits for nothing once it has started."""

    order: tuple[int, int]
    after: list["Step"]
    times: list[float] = field(default_factory=lambda: [HANDOVER])  # in Python and compiled, by turns


class Recorder(Scheduler):
    """Has work divided as for so many threads, but runs it at once, and notes its steps."""

    def __init__(self, threads: int) -> None:
        super().__init__(1)
        self.threads, self.steps = threads, [Step(_CALLER, [])]
        self._step, self._ends, self._clock = self.steps[0], dict[Task, Step](), time.thread_time()

    def _lap(self) -> float:
        before, self._clock = self._clock, time.thread_time()
        return self._clock - before

    def _begin(self, order: tuple[int, int], after: list[Step]) -> Step:
        """Returns the step that this ends."""
        ended, self._step = self._step, Step(order, after)
        ended.times[-1] += self._lap()
        self.steps.append(self._step)
        return ended

    def submit(
        self,
        work: Callable[[], None],
        after: Iterable[Task] = (),
        rank: Rank = Rank.USUAL,
        family: object = None,
    ) -> Task:
        caller = self._begin((rank, len(self.steps)), [self._step, *(self._ends[task] for task in after)])
        task = super().submit(work)
        self._ends[task] = self._begin(caller.order, [caller])
        return task

    def wait(self, task: Task) -> None:
        self._begin(self._step.order, [self._step, self._ends[task]])

    def share(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        fork, results, ends = self._step, [], []
        for item in items:
            self._begin(fork.order, [fork])
            results.append(work(item))
            ends.append(self._step)
        self._begin(fork.order, ends)
        return results

    @contextmanager
    def recording(self, module: str) -> Iterator[None]:
        """Stands in for the scheduler that a module would make."""
        call = Unit.__call__

        def timed(unit: Unit, *args: Any, **named: Any) -> Any:
            self._step.times[-1] += self._lap()
            result = call(unit, *args, **named)
            self._step.times += self._lap(), 0.0
            return result

        with ExitStack() as stack:
            stack.enter_context(patch.object(Unit, "__call__", timed))
            stack.enter_context(patch.object(scheduler._running, "scheduler", self, create=True))
            stack.enter_context(patch(f"{module}.Scheduler", lambda threads: self))
            self._lap()
            yield
        self._step.times[-1] += self._lap()


def replay(steps: Sequence[Step], cores: int) -> float:
    """The seconds from the first step's start to the last one's end."""
    followers: dict[Step, list[Step]] = {step: [] for step in steps}
    for step in steps:
        for earlier in step.after:
            followers[earlier].append(step)
    waits, turn = {step: len(step.after) for step in steps}, itertools.count()
    ready = [(step.order, next(turn), step) for step in steps if not step.after]
    running: list[tuple[float, int, Step, deque[float]]] = []  # by when each next wants the GIL
    now = gil_free = 0.0
    while ready or running:
        while ready and len(running) < cores:
            step = heapq.heappop(ready)[2]
            heapq.heappush(running, (now, next(turn), step, deque(step.times)))
        now, _, step, left = heapq.heappop(running)
        if left:
            gil_free = max(gil_free, now) + left.popleft()
            heapq.heappush(running, (gil_free + (left.popleft() if left else 0), next(turn), step, left))
            continue
        for follower in followers[step]:
            waits[follower] -= 1
            if waits[follower] == 0:
                heapq.heappush(ready, (follower.order, next(turn), follower))
    return now
