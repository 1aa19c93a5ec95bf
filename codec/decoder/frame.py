"""Decoding one frame as a pipeline down its rows of units: reading, reconstructing, filtering, and SEDA."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from segcodec.codec.chunk import FrameJob
from segcodec.codec.container.checksums import SummedFrame
from segcodec.codec.format.pictures import finish_rows, new_cursors, new_output
from segcodec.codec.format.state import CTU, FrameState
from segcodec.codec.networks.correction import correct_row, unit_strengths
from segcodec.codec.networks.inputs import TILE
from segcodec.codec.recon.block import reconstruct_rows
from segcodec.codec.recon.filters.chain import LAG, Step, advance_chain, new_chain, set_choices
from segcodec.codec.scheduler import Scheduler, Task
from segcodec.codec.syntax.filters import code_filters
from segcodec.codec.video.format import Frame
from segcodec.codec.walk import code_units
from segcodec.codec.wavefront import Wavefront

Watcher = Callable[[FrameState, slice], None]  # is shown these luma rows as they enter SEDA
_TILE_ROWS = TILE // CTU
_BAND_UNITS = 120  # for one thread at a time: enough to hide Python's cost, and few enough for the cache


class FrameDecoder:
    def __init__(self, job: FrameJob, scheduler: Scheduler, watcher: Watcher | None) -> None:
        self.job, self.scheduler, self.watcher = job, scheduler, watcher
        self.profile, (self.rows, self.across) = job.chunk.profile, job.chunk.grid
        self.reads_samples = self.profile.reads_samples(job.coded.slot.is_key)
        # Longer bands take fewer tasks, and shorter ones let more threads share a frame.
        shared = self.rows // (2 * scheduler.threads) if scheduler.threads > 1 else 0
        self.band = max(shared, -(-_BAND_UNITS // self.across) // (1 + scheduler.threads // 4), 1)

    def submit(self, after: list[Task], deliver: Callable[[Frame], None]) -> Task:
        """Gives the frame its `task` and its `rows`, and returns its last task."""
        job, submit = self.job, self._submit
        started = submit(self._start, [*after, *(each.task for each in job.references)])
        built = filtered = started
        for top, bottom, read in self._submit_reading(started):
            if bottom == self.rows:
                job.coded.task = submit(self._end_reading, [read])
            if self.reads_samples:
                built = read
            else:
                needed = [read, built, *self._needed(top, bottom)]
                built = submit(partial(self._reconstruct, top, bottom), needed)
            if self.profile.row_pipeline:
                filtered = self._submit_filters(bottom, [built, filtered])
        if not self.profile.row_pipeline:
            self._submit_filters(self.rows, [built, job.coded.task])
        return submit(lambda: deliver(SummedFrame(self.shown)), {job.coded.task, *job.coded.rows})

    def _submit(self, work: Callable[[], None], after: Iterable[Task]) -> Task:
        return self.scheduler.submit(work, after, family=self)

    def _submit_reading(self, started: Task) -> Iterator[tuple[int, int, Task]]:
        """Each band's rows, and the task after which they are read. Lanes are read as a wavefront."""
        lanes, read = len(self.job.lanes), started
        at_once = min(lanes, self.scheduler.threads)
        front = Wavefront(self._submit, self._read_run, self.across, -(-self.across // (at_once + 1)))
        for top in range(0, self.rows, self.band):
            bottom = min(top + self.band, self.rows)
            if at_once == 1:
                needed = [read, *self._needed_to_read(top, bottom)]
                read = self._submit(partial(self._read, top, bottom), needed)
            else:
                for row in range(top, bottom):
                    own_lane = front.ends[row - lanes] if row >= lanes else started
                    read = front.submit_row([own_lane, *self._needed_to_read(row, row + 1)])
            yield top, bottom, read

    def _needed(self, top: int, bottom: int) -> set[Task]:
        """The rows of the references that these need, beyond what those above them did."""
        if self.scheduler.threads == 1:
            return set()
        reaches = ((each.rows, self.job.reach(each.slot.order)) for each in self.job.references)
        return {task for rows, reach in reaches for task in rows[top and top + reach : bottom + reach]}

    def _needed_to_read(self, top: int, bottom: int) -> set[Task]:
        return self._needed(top, bottom) if self.reads_samples else set()

    def _submit_filters(self, reconstructed: int, after: list[Task]) -> Task:
        final, submit = self.job.coded.rows, self._submit
        ready = self.rows if reconstructed == self.rows else max(reconstructed - LAG, 0)
        if not self.job.network:
            task = submit(partial(self._filter, reconstructed, len(final), ready), after)
            final += [task] * (ready - len(final))
            return task
        task = submit(partial(self._filter, reconstructed, 0, 0), after)
        while len(final) < (end := min(len(final) + _TILE_ROWS, self.rows)) <= ready:
            final += [submit(partial(self._finish, len(final), end), [task])] * (end - len(final))
        return task

    def _start(self) -> None:
        self.frame = self.job.start()
        self.cursors, self.chain = new_cursors(self.frame), new_chain(self.frame, self.profile.tables)
        self.output, self.shown = new_output(self.job.chunk.stream.format)
        if self.profile.row_pipeline:
            self._read_filters()

    def _read_filters(self) -> None:
        job = self.job
        filters = code_filters(job.lanes[0], self.frame, self.profile.tables, None, job.inherited_filters)
        job.coded.legacy.filters = filters
        set_choices(self.chain, filters)
        self.strengths = unit_strengths(self.frame, filters.seda) if job.network else None

    def _read(self, top: int, bottom: int) -> None:
        if len(self.job.lanes) == 1:
            code_units(self.job.lanes[0], self.cursors, top, bottom, 0, self.across)
        else:
            for row in range(top, bottom):
                self._read_run(row, 0, self.across)

    def _read_run(self, row: int, left: int, right: int) -> None:
        code_units(self.job.lanes[row % len(self.job.lanes)], self.cursors, row, row + 1, left, right)

    def _end_reading(self) -> None:
        if not self.profile.row_pipeline:
            self._read_filters()
        self.job.hand_on_probabilities()

    def _reconstruct(self, top: int, bottom: int) -> None:
        reconstruct_rows(self.frame, top, bottom)

    def _filter(self, reconstructed: int, top: int, bottom: int) -> None:
        """Also finishes the rows from `top` to `bottom`."""
        advance_chain(self.chain, reconstructed, Step.SEDA)
        if top < bottom:
            self._finish(top, bottom)

    def _finish(self, top: int, bottom: int) -> None:
        if self.watcher:
            self.watcher(self.frame, slice(top * CTU, bottom * CTU))
        network = self.job.network
        if network and self.strengths is not None and self.strengths[:, top:bottom].any():
            correct_row(self.frame, network, self.strengths, top // _TILE_ROWS)
        finish_rows(self.output, self.frame.picture, top * CTU, bottom * CTU, self.job.coded.is_referred_to)
