"""The order of frames, and the threads that code them."""

import threading
from functools import partial
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segcodec.codec.container.groups import MAX_GROUP
from segcodec.codec.format.state import MAX_REFERENCES
from segcodec.codec.format.structure import GROUP_LENGTH, Structure
from segcodec.codec.scheduler import Batch, Scheduler, spread

PATIENCE = 60  # seconds, after which a test that would hang fails
each_thread_count = pytest.mark.parametrize("threads", [1, 2, 3])


@given(
    st.booleans(), st.integers(1, MAX_REFERENCES), st.lists(st.integers(1, MAX_GROUP), min_size=1, max_size=6)
)
def test_frames_refer_only_to_those_coded_and_kept(low_delay, references, counts):
    structure, start = Structure(low_delay, references), 0
    for length in counts:
        known, slots = set(structure.kept), structure.next_group(length)
        assert sorted(slot.order for slot in slots) == list(range(start, start + length))
        for slot in slots:
            assert known.issuperset(slot.references)
            for side in slot.lists:
                assert (not slot.is_key) <= len(set(side)) == len(side) <= MAX_REFERENCES
            if low_delay and not slot.is_key:
                assert slot.references[0] == max(slot.references) == slot.order - 1
            known.add(slot.order)
        start += length
        assert known.issuperset(structure.kept) and structure.kept[-1] == start - 1
        assert len(structure.kept) <= MAX_REFERENCES


def test_a_full_group_is_a_symmetric_hierarchy():
    key, last, *between = Structure(False, 2).next_group(1 + GROUP_LENGTH)
    assert key.is_key and (last.order, last.layer, last.references) == (GROUP_LENGTH, 0, [0])
    for slot in between:
        reach = GROUP_LENGTH >> slot.layer
        assert (slot.lists[0][0], slot.lists[1][0]) == (slot.order - reach, slot.order + reach)


@each_thread_count
@given(st.lists(st.sets(st.integers(0, 99), max_size=3), max_size=25))
def test_each_task_runs_once_and_after_those_it_depends_on(threads, needs):
    needs = [{each % number for each in some} if number else set() for number, some in enumerate(needs)]
    tasks, ran = [], []
    with Scheduler(threads) as scheduler:
        for number, some in enumerate(needs):
            tasks.append(scheduler.submit(partial(ran.append, number), [tasks[each] for each in some]))
        for task in tasks:
            scheduler.wait(task)
    assert sorted(ran) == list(range(len(needs)))
    assert all(ran.index(each) < ran.index(number) for number, some in enumerate(needs) for each in some)


def test_independent_tasks_run_at_once():
    meeting, arrivals = threading.Barrier(3, timeout=PATIENCE), []
    with Scheduler(3) as scheduler:
        for task in [scheduler.submit(lambda: arrivals.append(meeting.wait())) for _ in range(3)]:
            scheduler.wait(task)
    assert sorted(arrivals) == [0, 1, 2]


def test_idle_threads_share_a_tasks_pieces():
    barrier, done = threading.Barrier(3, timeout=60), []
    with Scheduler(3) as scheduler:
        scheduler.wait(
            scheduler.submit(lambda: spread(lambda item: done.append((item, barrier.wait())), range(6)))
        )
    assert sorted(item for item, _ in done) == list(range(6))


def test_a_thread_that_waits_for_its_helper_helps_it_in_turn():
    outer, inner, owner = threading.Barrier(2, timeout=PATIENCE), threading.Barrier(2, timeout=PATIENCE), []

    def piece(item):
        outer.wait()
        return [] if threading.get_ident() in owner else spread(lambda _: inner.wait(), range(2))

    def whole():
        owner.append(threading.get_ident())
        return spread(piece, range(2))

    with Scheduler(2) as scheduler:
        assert sorted(map(sorted, scheduler.call(whole))) == [[], [0, 1]]


@each_thread_count
def test_spread_results_keep_their_order(threads):
    with Scheduler(threads) as scheduler:
        assert scheduler.call(lambda: spread(str, range(50))) == list(map(str, range(50)))


def test_an_error_reaches_all_that_depend_on_it_and_no_others():
    ran, submitted = [], threading.Event()
    with Scheduler(2) as scheduler:
        failing = scheduler.submit(lambda: submitted.wait(PATIENCE) / 0)
        early = scheduler.submit(partial(ran.append, "early"), [failing])
        submitted.set()
        with pytest.raises(ZeroDivisionError):
            scheduler.wait(early)
        with pytest.raises(ZeroDivisionError):
            scheduler.wait(scheduler.submit(partial(ran.append, "late"), [early]))
        scheduler.wait(scheduler.submit(partial(ran.append, "other")))
    assert ran == ["other"]


@each_thread_count
@pytest.mark.parametrize("failing", ["task", "source"])
def test_results_before_a_failure_come_out_first(threads, failing):
    def batches(scheduler):
        for number in range(5):
            yield Batch(number, [scheduler.submit(lambda: None)])
        yield Batch(5, [scheduler.submit(lambda: 1 / 0)]) if failing == "task" else 1 / 0

    results = []
    with pytest.raises(ZeroDivisionError), Scheduler(threads) as scheduler:
        results.extend(scheduler.finished(batches(scheduler)))
    assert results == list(range(5))


@each_thread_count
def test_little_is_read_ahead_and_closing_ends_the_threads(threads):
    before, numbers = set(threading.enumerate()), count()
    with Scheduler(threads) as scheduler:
        assert (
            next(scheduler.finished(Batch(each, [scheduler.submit(lambda: None)]) for each in numbers)) == 0
        )
    assert next(numbers) <= threads + 1 and set(threading.enumerate()) <= before


def test_closing_drops_the_tasks_that_have_not_started():
    ran, scheduler = [], Scheduler(2)

    def until_closed():
        with scheduler._changed:
            scheduler._changed.wait_for(lambda: scheduler._closed, PATIENCE)

    with scheduler:
        scheduler.submit(partial(ran.append, "follower"), [scheduler.submit(until_closed)])
    assert not ran
