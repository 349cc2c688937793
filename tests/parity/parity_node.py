"""An engine with memory, here or in another process."""

import ctypes
import mmap
import os
import time

from parity_remote import PATIENCE, Remote

from mooncake.engine import TransferEngine

HOST = "127.0.0.1"
P2P = "P2PHANDSHAKE"
PROTOCOL = os.environ.get("PARITY_PROTOCOL", "tcp")
PAGE = 4096
SIZE = (1 if PROTOCOL == "rdma" else 8) << 20
SPARE = 16 * PAGE


class Node:
    """SIZE registered bytes at `base`, then a gap, then SPARE bytes at `spare` that are not."""

    def __init__(self, devices="", *, host=HOST, server=P2P, start=True):
        self.memory = mmap.mmap(-1, SIZE + PAGE + SPARE, mmap.MAP_PRIVATE)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.spare = self.base + SIZE + PAGE
        self.engine = TransferEngine()
        self.name = None
        if start:
            assert self.engine.initialize(host, server, PROTOCOL, devices) == 0
            assert self.engine.register_memory(self.base, SIZE) == 0
            self.name = f"{host}:{self.engine.get_rpc_port()}" if server == P2P else host

    def peek(self, address, length):
        """Read memory without the engine's help."""
        return ctypes.string_at(address, length)

    def poke(self, address, data):
        ctypes.memmove(address, data, len(data))

    def notifications(self):
        return [(each.name, each.msg) for each in self.engine.get_notifies()]


class RemoteNode(Remote):
    def __init__(self, *arguments, **keywords):
        super().__init__(Node, *arguments, **keywords)
        self.name, self.base, self.spare = self.name.fetch(), self.base.fetch(), self.spare.fetch()


def eventually(attempt):
    """Repeat `attempt` until it gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := attempt()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return result
