from datetime import UTC, datetime, timedelta

from wherry import ApiError
from wherry.client.queue import Requeue, WorkQueue
from wherry.clock import VirtualClock, checkpoint
from wherry.tasks import Tasks

START = datetime(2025, 1, 1, tzinfo=UTC)


async def run(work, keys, seconds=0):
    tasks = Tasks(VirtualClock(START))
    queue = WorkQueue(tasks, "test", lambda key: work(key, queue, (tasks.clock.now() - START).total_seconds()))
    for key in keys:
        queue.add(key)
    await tasks.settle()
    while tasks.clock.step(START + timedelta(seconds=seconds)):
        await tasks.settle()
    await tasks.stop()


async def test_a_key_is_worked_on_once_at_a_time_and_again_if_added_meanwhile():
    steps = []

    async def work(key, queue, _):
        steps.append("begin")
        if len(steps) == 1:
            queue.add(key)
            queue.add(key)
        await checkpoint()
        steps.append("end")

    await run(work, "aaa")
    assert steps == ["begin", "end", "begin", "end"]


async def test_failing_work_backs_off_and_holds_up_no_other():
    times = {"bad": [], "good": []}

    async def work(key, _, now):
        times[key].append(now)
        if key == "bad":
            raise ApiError(403, "never")

    await run(work, times, seconds=0.1)
    assert times == {"bad": [0, 0, 0.01, 0.03, 0.07], "good": [0]}


async def test_work_can_ask_to_be_called_again():
    times = []

    async def work(_key, _queue, now):
        times.append(now)
        return Requeue(START + timedelta(seconds=now + 60))

    await run(work, "a", seconds=150)
    assert times == [0, 60, 120]
