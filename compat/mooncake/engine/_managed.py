"""Registered memory for `allocate_managed_buffer`."""

from collections import defaultdict

import ferry
from ferry import _mooncake as native

_SMALLEST = 8 << 10
_ARENA = 32 << 20


class ManagedBuffers:
    """Small buffers are cut from arenas, in powers of two. A large one is an arena to itself.

    Threads share it with no lock, which a forked child could find held: each step is one
    operation on a list or a dict.
    """

    def __init__(self, engine: "native._Engine") -> None:
        self._engine = engine
        self._arenas: dict[int, memoryview] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)
        self._sizes_in_use: dict[int, int] = {}

    def _add_arena(self, size: int) -> int:
        try:
            memory = ferry.alloc(size)
        except ferry.Error as error:
            native.log_error(f"cannot allocate a managed buffer: {error}")
            return 0
        address = ferry.address_of(memory)
        if native.register(self._engine, [address], [size], "*", True) != 0:
            return 0
        self._arenas[address] = memory
        return address

    def _take(self, size: int) -> int:
        try:
            return self._spare[size].pop()
        except IndexError:
            if arena := self._add_arena(_ARENA):
                self._spare[size].extend(range(arena + _ARENA - size, arena, -size))
            return arena

    def allocate(self, length: int) -> int:
        """The address of at least `length` bytes, or 0."""
        size = length if length >= _ARENA else max(_SMALLEST, 1 << (length - 1).bit_length())
        if address := self._add_arena(size) if size >= _ARENA else self._take(size):
            self._sizes_in_use[address] = size
        return address

    def free(self, address: int) -> bool:
        size = self._sizes_in_use.pop(address, None)
        if size is None:
            native.log_error(f"{address:#x} is not a managed buffer in use; nothing was freed")
        elif size < _ARENA:
            self._spare[size].append(address)
        else:
            with self._arenas.pop(address):
                native.unregister(self._engine, [address])
        return size is not None
