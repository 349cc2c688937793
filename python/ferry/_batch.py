"""Batches in flight, and queues that collect their ends."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, Self

from . import _native
from ._errors import CancelledError, Status, results_view
from ._types import Closeable


class Batch:
    """Copies in flight, from `Peer.submit`. Wait for it, await it, or use it in a `with` block.

    The objects that it uses stay alive until it ends. It runs on if it is dropped.
    """

    def __init__(self, handle: _native._Batch) -> None:
        self._handle = handle

    def wait(self, timeout: float | None = None) -> bool:
        """Return True once the batch has succeeded, or raise its first failure.

        Returns False if it is still running after `timeout` seconds. That, like Ctrl-C, leaves
        it running.
        """
        return _native.batch_wait(self._handle, timeout)

    def cancel(self) -> None:
        """End the batch, whatever the peer does. On return it touches local memory no more."""
        _native.batch_cancel(self._handle, True)

    @property
    def status(self) -> Status:
        """PENDING while the batch runs, then OK or its first failure."""
        return Status(_native.batch_status(self._handle))

    @property
    def done(self) -> bool:
        """Whether the batch has ended, well or badly."""
        return self.status is not Status.PENDING

    @property
    def results(self) -> memoryview | None:
        """A `Status` value for each entry, as signed bytes; None while the batch runs."""
        if not self.done:
            return None
        return results_view(_native.batch_results(self._handle) or b"")

    @property
    def progress(self) -> int:
        """Bytes that are known to have arrived."""
        return _native.batch_progress(self._handle)

    @property
    def path(self) -> str:
        """How the latest bytes went, such as "tcp" or "local (shared mapping)"."""
        return _native.batch_path(self._handle)

    def __await__(self) -> Generator[Any, None, None]:
        """Wait in asyncio. Cancelling the task cancels the batch and waits for it to end."""
        from ._asyncio import finish  # Importing asyncio is slow, and most callers never need it.

        return finish(self._handle).__await__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        """Wait for the batch, or cancel it if the block raised."""
        try:
            if kind is None:
                self.wait()
        except CancelledError:
            pass  # The caller asked for it.
        finally:
            self.cancel()

    def __repr__(self) -> str:
        return f"<ferry.Batch {self.status.name}, {self.progress} bytes moved>"


class Queue(Closeable):
    """Collects the ends of batches, for event loops other than asyncio."""

    def __init__(self) -> None:
        self._handle: _native._Queue | None = _native.queue_open()

    def watch(self, batch: Batch, tag: int) -> None:
        """Put `tag` on the queue when the batch ends, or now if it has."""
        _native.queue_watch(self._handle, batch._handle, tag)

    def take(self) -> list[int]:
        """Remove and return the tags, oldest first. Never blocks."""
        return _native.queue_take(self._handle)

    def fileno(self) -> int:
        """A descriptor that is readable while the queue has tags. Only poll it."""
        return _native.queue_fd(self._handle)

    def close(self) -> None:
        """Release the descriptor. Watched batches carry on."""
        self._handle = None
