"""Waits for asyncio, on descriptors that the event loop polls. No threads are involved."""

from __future__ import annotations

import asyncio
import itertools
from contextlib import suppress
from weakref import WeakKeyDictionary

from . import _native
from ._errors import Status


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class _Watcher:
    """One for each loop. It refers to the loop only through futures that are being awaited."""

    def __init__(self) -> None:
        self._queue = _native.queue_open()
        self._tags = itertools.count()
        self._batches: dict[int, asyncio.Future[None]] = {}
        self._readers: dict[int, list[asyncio.Future[None]]] = {}
        asyncio.get_running_loop().add_reader(_native.queue_fd(self._queue), self._wake_batches)

    def _wake_batches(self) -> None:
        for tag in _native.queue_take(self._queue):
            if tag in self._batches:
                _wake(self._batches[tag])

    def _wake_readers(self, fd: int) -> None:
        for future in self._readers[fd]:
            _wake(future)

    async def ended(self, batch: _native._Batch) -> None:
        if _native.batch_status(batch) != Status.PENDING:
            return
        tag = next(self._tags)
        _native.queue_watch(self._queue, batch, tag)
        self._batches[tag] = asyncio.get_running_loop().create_future()
        try:
            await self._batches[tag]
        finally:
            del self._batches[tag]

    async def readable(self, fd: int) -> None:
        # A loop has one reader for each descriptor, so tasks must share it.
        loop = asyncio.get_running_loop()
        if fd not in self._readers:
            loop.add_reader(fd, self._wake_readers, fd)
        future = loop.create_future()
        futures = self._readers.setdefault(fd, [])
        futures.append(future)
        try:
            await future
        finally:
            futures.remove(future)
            if not futures:
                del self._readers[fd]
                loop.remove_reader(fd)


_watchers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Watcher] = WeakKeyDictionary()


def watcher() -> _Watcher:
    loop = asyncio.get_running_loop()
    if loop not in _watchers:
        _watchers[loop] = _Watcher()
    return _watchers[loop]


async def finish(batch: _native._Batch) -> None:
    try:
        await watcher().ended(batch)
    except asyncio.CancelledError:
        # The task may reuse the memory as soon as it sees the cancellation.
        _native.batch_cancel(batch, False)
        while _native.batch_status(batch) == Status.PENDING:
            with suppress(asyncio.CancelledError):
                await watcher().ended(batch)
        raise
    _native.batch_wait(batch, 0)
