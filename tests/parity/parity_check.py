"""Check what a transfer did to the memory of both ends."""

import contextlib
import random
import time

from parity_nics import FAR, LARGEST_PACKET, NEAR, packets_sent
from parity_node import PAGE

# Offset here, offset there, length: out of order, unaligned, and with two neighbours.
SCATTERED = [(3 * PAGE, PAGE, PAGE), (1, 9 * PAGE + 5, 1), (4 * PAGE, 2 * PAGE, 2 * PAGE + 3)]
SINGLE = [(PAGE + 1, 3, 5 * PAGE + 7)]


def columns(here, there, entries):
    """The three lists of a batch, from two base addresses."""
    return (
        [here + near for near, _, _ in entries],
        [there + far for _, far, _ in entries],
        [length for _, _, length in entries],
    )


@contextlib.contextmanager
def moving(op, node, target, entries, *, here=None, there=None):
    """Yield a batch's first four arguments. Afterwards those bytes, and no others, have moved.

    The offsets count from `here` and `there`, which default to the registered memory.
    """
    here, there = here or node.base, there or target.base
    span = max(max(near, far) + length for near, far, length in entries) + 8
    mine, theirs = bytearray(random.randbytes(span)), bytearray(random.randbytes(span))
    node.poke(here, bytes(mine))
    target.poke(there, bytes(theirs))
    sender = NEAR if op == "write" else FAR
    packets = packets_sent(sender)

    yield target.name, *columns(here, there, entries)

    for near, far, length in entries:
        if op == "write":
            theirs[far : far + length] = mine[near : near + length]
        else:
            mine[near : near + length] = theirs[far : far + length]
    # Booleans, since pytest would take minutes to describe a difference in megabytes.
    right = {"there": target.peek(there, span) == theirs, "here": node.peek(here, span) == mine}
    assert all(right.values()), f"wrong bytes: {right}"
    if sender:
        moved = sum(length for _, _, length in entries)
        # The kernel refreshes its counters only every few milliseconds.
        deadline = time.monotonic() + 1
        while (carried := (packets_sent(sender) - packets) * LARGEST_PACKET) < moved:
            assert time.monotonic() < deadline, f"{sender} sent {carried} of {moved} bytes by RDMA"
            time.sleep(0.01)


def single(batch):
    """The arguments of the call for one entry."""
    name, (near,), (far,), (length,) = batch
    return name, near, far, length


def check_link(node, target, **bases):
    """Write, then read."""
    for op in ("write", "read"):
        with moving(op, node, target, SCATTERED, **bases) as batch:
            assert getattr(node.engine, f"batch_transfer_sync_{op}")(*batch) == 0
