import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from wherry.clock import RealClock, VirtualClock, checkpoint
from wherry.tasks import Signal, Tasks

START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture
async def tasks():
    tasks = Tasks(VirtualClock(START))
    yield tasks
    await tasks.stop()


async def test_settle_waits_for_a_whole_chain_of_wakings(tasks):
    signals, woken = [Signal(tasks) for _ in range(50)], []

    async def relay(index):
        await signals[index].wait()
        await checkpoint()
        woken.append(index)
        if index + 1 < len(signals):
            signals[index + 1].set()

    for index in range(len(signals)):
        tasks.spawn(relay(index), "relay")
    await tasks.settle()
    assert woken == []

    signals[0].set()
    await tasks.settle()
    assert woken == list(range(50))


async def test_settle_waits_for_work_that_it_cannot_see_into(tasks):
    done = []

    async def work():
        done.append(await asyncio.to_thread(sum, range(10**6)))

    tasks.spawn(work(), "work")
    assert tasks.at_work() == ["work"]
    await tasks.settle()
    assert done


async def test_timers_fire_in_order_each_at_its_own_time(tasks):
    fired = []

    async def sleeper(name, seconds):
        await tasks.sleep(seconds)
        fired.append((name, (tasks.clock.now() - START).seconds))

    for name, seconds in (("late", 90), ("first", 30), ("second", 30), ("never", 200)):
        tasks.spawn(sleeper(name, seconds), name)
    await tasks.settle()
    while tasks.clock.step(START + timedelta(seconds=100)):
        await tasks.settle()

    assert fired == [("first", 30), ("second", 30), ("late", 90)]
    assert tasks.clock.now() == START + timedelta(seconds=100)


async def test_settle_raises_what_a_task_raised(tasks):
    async def broken():
        raise KeyError("lost")

    tasks.scope().spawn(broken(), "broken")
    with pytest.raises(KeyError, match="lost"):
        await tasks.settle()


async def test_gather_lets_all_finish_before_it_raises(tasks):
    finished = []

    async def work(number):
        for _ in range(number):
            await checkpoint()
        finished.append(number)
        return 1 // number

    with pytest.raises(ZeroDivisionError):
        await tasks.gather(map(work, range(4)))
    assert finished == [0, 1, 2, 3]
    assert await tasks.gather(map(work, (2, 1))) == [0, 1]


async def test_a_stopped_scope_stays_stopped_and_spares_its_parent(tasks):
    scope = tasks.scope()
    inner, outer = scope.spawn(scope.sleep(1), "inner"), tasks.spawn(tasks.sleep(1), "outer")
    await scope.stop()
    late = scope.spawn(scope.sleep(1), "late")
    await tasks.settle()

    assert (inner.cancelled(), late.cancelled(), outer.done()) == (True, True, False)


async def test_only_a_task_that_never_waits_is_excused_and_only_until_it_does():
    tasks, may_go_on, steps = Tasks(RealClock()), asyncio.Event(), []
    woken = Signal(tasks)

    async def work():
        await may_go_on.wait()
        await woken.wait()
        await asyncio.sleep(0)
        steps.append(tasks.at_work())

    tasks.excuse_if_stuck(task := tasks.spawn(work(), "work"), 0.01)
    await tasks.settle()
    may_go_on.set()
    await tasks.settle()
    woken.set()
    await task
    assert steps == [["work"]]
