import asyncio
import gc
import os

import pytest
from python_support import PATIENCE, PATTERN

import ferry


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def start(awaitable):
    """A task that has had time to block."""
    task = asyncio.ensure_future(awaitable)
    await asyncio.sleep(0.01)
    assert not task.done()
    return task


def test_loop_runs_while_many_batches_wait(target, frozen):
    peer, remote = frozen
    pages = [bytearray(100) for _ in range(300)]

    async def main():
        batches = [peer.submit(ferry.READ, [p], [remote + 100 * i]) for i, p in enumerate(pages)]
        task = await start(asyncio.gather(*batches))
        twice = await start(batches[0])
        target.thaw()
        await task
        await twice

    run(main())
    assert b"".join(pages) == PATTERN[:30_000]


def test_await_raises_the_failure(frozen):
    peer, remote = frozen
    with pytest.raises(ferry.DeadlineError):
        run(peer.submit(ferry.READ, [bytearray(8)], [remote], timeout=0.05))


def test_cancelled_task_ends_its_batch_first(frozen):
    peer, remote = frozen
    batch = peer.submit(ferry.READ, [bytearray(8)], [remote])

    async def status_when_cancelled():
        try:
            await batch
        except asyncio.CancelledError:
            return batch.status

    async def main():
        task = await start(status_when_cancelled())
        while task.cancel():
            await asyncio.sleep(0)
        return task.result()

    assert run(main()) is ferry.Status.CANCELLED


def test_receivers_share_a_channel_and_a_cancelled_one_loses_nothing(other, peer):
    async def main():
        tasks = [await start(other.receive_async()) for _ in range(3)]
        peer.notify(b"1")
        tasks[0].cancel()
        await asyncio.wait(tasks[1:], return_when=asyncio.FIRST_COMPLETED)
        peer.notify(b"2")
        return sorted(note.data for note in await asyncio.gather(*tasks[1:]))

    assert run(main()) == [b"1", b"2"]


def test_closing_wakes_tasks(engine, frozen):
    peer, remote = frozen

    async def main():
        receiver = await start(engine.receive_async())
        reader = await start(peer.submit(ferry.READ, [bytearray(8)], [remote]))
        engine.close()
        return await asyncio.gather(receiver, reader, return_exceptions=True)

    assert [type(error) for error in run(main())] == [ferry.ClosedError] * 2


def test_finished_loops_leave_no_descriptors(other, peer):
    def descriptors_after_loops(count):
        for _ in range(count):
            peer.notify(b"")
            run(peer.submit(ferry.READ, [], []))
            run(other.receive_async())
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    before = descriptors_after_loops(1)
    assert descriptors_after_loops(20) < before + 10
