"""Work that was wrongly estimated to be quick does not block other work."""

import asyncio
import threading

import pytest

from service.errors import BusyError
from service.execution.memory_limiter import MemorySemaphore
from service.execution.quick_lane import QuickLane
from solver import CORE_COUNT


async def wait_until(predicate):
    async with asyncio.timeout(60):
        while not predicate():
            await asyncio.sleep(0.005)


def test_small_task_runs_beside_slow_ones_which_reserve_memory_and_are_preempted():
    memory, may_report = MemorySemaphore("work", 10**6), threading.Event()
    slow_count = CORE_COUNT + 4

    def run_slowly(token):
        may_report.wait(60)
        while True:
            token.raise_if_canceled()
            threading.Event().wait(0.01)

    async def run_tasks():
        lane = QuickLane(memory, max_waiting=1000)
        slow = [asyncio.create_task(lane.run(run_slowly, 100)) for _ in range(slow_count)]
        await wait_until(lambda: memory.used == 100 * slow_count)
        assert await lane.run(lambda _: "result", 1) == "result"
        may_report.set()
        assert await asyncio.gather(*slow) == [None] * slow_count

    asyncio.run(run_tasks())
    assert memory.used == 0


def test_smallest_waiting_task_starts_first_and_canceled_ones_release_memory():
    memory, may_end, order = MemorySemaphore("work", 100), threading.Event(), []

    async def run_tasks():
        lane = QuickLane(memory, max_waiting=4)
        running = asyncio.create_task(lane.run(lambda _: may_end.wait(60), 100))
        waiting = [
            asyncio.create_task(lane.run(lambda _, size=size: order.append(size), size))
            for size in (90, 70, 60, 80)
        ]
        await asyncio.sleep(0)
        with pytest.raises(BusyError):
            await lane.run(print, 1)
        running.cancel()
        waiting[1].cancel()
        await asyncio.wait([running, waiting[1]])
        assert memory.used == 100
        may_end.set()
        await asyncio.wait(waiting)

    asyncio.run(run_tasks())
    assert (order, memory.used) == ([60, 80, 90], 0)


def test_long_work_leaves_headroom_for_small_tasks_only():
    memory = MemorySemaphore("work", 100, headroom=10)
    assert not memory.try_acquire(91)
    assert memory.try_acquire(89)
    lane = QuickLane(memory, max_waiting=1)
    assert [asyncio.run(lane.run(lambda _: "ran", size)) for size in (10, 11)] == ["ran", None]
