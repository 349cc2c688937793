"""Batches that are given as offsets into buffers, and the tickets that follow them."""

import enum
import weakref
from collections.abc import Sequence

from ferry import _mooncake as native

from ._inner import DONE, FOREVER, RUNNING, InnerTransferEngine, Integers, size_of


class ScatterTransferCompletionStatus(enum.Enum):
    COMPLETED = 0
    FAILED_DRAINED = -1
    COMPLETION_UNKNOWN = -2

    def __index__(self) -> int:
        return self.value


_Status = ScatterTransferCompletionStatus


def _finish(batch: "native._Batch", _engine: InnerTransferEngine | None) -> None:
    native.outcome(batch, FOREVER)


class ScatterTransferTicket:
    """Keeps its engine running. Dropping it waits for the transfer."""

    def __init__(self, engine: InnerTransferEngine | None, batch: "native._Batch | None") -> None:
        self._batch = batch
        self._status = _Status.FAILED_DRAINED if batch is None else _Status.COMPLETION_UNKNOWN
        if batch is not None:
            self._finalizer = weakref.finalize(self, _finish, batch, engine)
            self._finalizer.atexit = False

    @property
    def status(self) -> ScatterTransferCompletionStatus:
        return self.drain(0)

    @property
    def drained(self) -> bool:
        return self.status is not _Status.COMPLETION_UNKNOWN

    def drain(self, timeout_ms: int, /) -> ScatterTransferCompletionStatus:
        """Wait for the end. COMPLETION_UNKNOWN means that it still runs."""
        timeout_ns = min(size_of(timeout_ms) * 1_000_000, FOREVER)
        batch = self._batch
        if batch is not None and (outcome := native.outcome(batch, timeout_ns)) != RUNNING:
            self._status = _Status.COMPLETED if outcome == DONE else _Status.FAILED_DRAINED
            self._batch = None
            self._finalizer.detach()
        return self._status


def addresses_in(
    side: str,
    bases: Integers,
    capacities: Integers,
    offsets: Sequence[Integers],
    lengths: Sequence[Integers],
) -> list[int] | None:
    """The address of each piece. None, with a line in the log, if one is not inside its buffer."""
    if not len(bases) == len(capacities) == len(offsets) == len(lengths):
        native.log_error(f"the {side} bases, capacities, offsets and lengths differ in number")
        return None
    addresses = []
    for index, base in enumerate(map(size_of, bases)):
        room = min(size_of(capacities[index]), (1 << 64) - 1 - base)
        if len(offsets[index]) != len(lengths[index]):
            native.log_error(f"the offsets and lengths of {side} buffer {index} differ in number")
            return None
        for offset, length in zip(offsets[index], lengths[index], strict=True):
            start = size_of(offset)
            if start + size_of(length) > room:
                native.log_error(
                    f"{length} bytes at offset {start} do not fit {side} buffer {index}, "
                    f"which has {room}"
                )
                return None
            addresses.append(base + start)
    return addresses
