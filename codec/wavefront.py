"""Tasks for a frame's units, each of which needs those to its left and above right."""

from collections.abc import Callable, Sequence
from functools import partial

from segcodec.codec.scheduler import Task


class Wavefront:
    """A task takes up to `width` units of a row. Their bounds lean left, so it needs only one above."""

    def __init__(
        self, submit: Callable[..., Task], work: Callable[[int, int, int], None], across: int, width: int
    ) -> None:
        """`submit` is a scheduler's. `work` gets a row, a first column, and one past the last."""
        self._submit, self._work, self._across, self._width = submit, work, across, width
        self._above: dict[int, Task] = {}
        self.ends: list[Task] = []  # the last task of each row so far

    def submit_row(self, after: Sequence[Task]) -> Task:
        row, width, tasks = len(self.ends), self._width, dict[int, Task]()
        for step in range(row // width, (row + self._across - 1) // width + 1):
            left, right = max(step * width - row, 0), min((step + 1) * width - row, self._across)
            above = [self._above.get(step, self.ends[-1])] if row else []
            tasks[step] = self._submit(partial(self._work, row, left, right), [*above, *after])
            after = [tasks[step]]
        self._above = tasks
        self.ends += after
        return self.ends[-1]
