"""Batches as arrays, as pages and fields, and as offsets into buffers."""

import numpy as np
import pytest
from parity_check import SCATTERED, moving
from parity_node import PAGE, PROTOCOL

import mooncake.engine

# Only the wheel may lack them: release 0.3.14 has no build without CUDA.
pytestmark = pytest.mark.skipif(
    mooncake.engine.__file__.endswith(".so")
    and not hasattr(mooncake.engine, "ScatterTransferTicket"),
    reason="this wheel is older than 0.3.14",
)
both_ways = pytest.mark.parametrize("op", ["write", "read"])
COMPLETED, FAILED, RUNNING = 0, -1, -2


def numbers(*values):
    return np.array(values, np.int64)


def scatter(node, target, entries, capacity=16 * PAGE):
    """The first entry is in a pair of buffers of its own."""
    offsets = ([list(column[:1]), list(column[1:])] for column in zip(*entries, strict=True))
    buffers = [node.base] * 2, [capacity] * 2, [target.base] * 2, [capacity] * 2
    return target.name, *buffers, *offsets


@both_ways
def test_arrays(op, engine, node, target):
    with moving(op, node, target, SCATTERED) as (name, *lists):
        call = getattr(engine, f"batch_transfer_sync_{op}_arrays")
        assert call(name, *map(np.array, lists), nic_hint="") == 0
    with moving(op, node, target, SCATTERED) as (name, *lists):
        started = getattr(engine, f"batch_transfer_async_{op}_arrays")(name, *map(np.array, lists))
        assert engine.get_batch_transfer_status([started]) == 0


@both_ways
def test_each_field_of_each_page_moves(op, engine, node, target):
    src, dst = [4, 0, 1], [1, 2, 7]
    fields = [(0, 100, 8, 200, 60), (PAGE, 16, 2 * PAGE, 32, 16)]
    entries = [
        (near + here * near_stride, far + there * far_stride, length)
        for near, near_stride, far, far_stride, length in fields
        for here, there in zip(src, dst, strict=True)
    ]
    table = numbers(*fields) + numbers(node.base, 0, target.base, 0, 0)
    with moving(op, node, target, entries):
        call = getattr(engine, f"batch_transfer_sync_{op}_pages")
        assert call(target.name, numbers(*src), numbers(*dst), table, max_batch_size=2) == 0


def test_odd_pages(engine, node, target):
    def write(src, dst, fields):
        return engine.batch_transfer_sync_write_pages(target.name, src, dst, fields)

    one, table = numbers(1), numbers([node.base, 8, target.base, 8, 8])
    assert write(numbers(), numbers(), table) == 0
    assert write(one, one, table[:0]) == 0
    assert write(one, numbers(1 << 40), table) == -1
    for dst in numbers(1, 2), numbers(-1):
        with pytest.raises(ValueError, match="dst_pages"):
            write(one, dst, table)
    for src in [1], one.astype(np.int32), one.astype(float):
        with pytest.raises(TypeError):
            write(src, one, table)
    for fields in table[0], np.zeros((1, 4), np.int64):
        with pytest.raises(TypeError, match="fields"):
            write(one, one, fields)


@both_ways
def test_scatter(op, engine, node, target):
    arguments = scatter(node, target, SCATTERED)
    with moving(op, node, target, SCATTERED):
        ticket = getattr(engine, f"scatter_transfer_sync_{op}_with_ticket")(*arguments)
        assert (ticket.status.name, ticket.drained) == ("COMPLETED", True)
    with moving(op, node, target, SCATTERED):
        ticket = getattr(engine, f"submit_scatter_{op}")(*arguments)
        assert int(ticket.drain(60_000)) == int(ticket.drain(0)) == COMPLETED
    with moving(op, node, target, SCATTERED):
        getattr(engine, f"submit_scatter_{op}")(*arguments)  # Dropping the ticket waits.


def test_scatter_that_fails(engine, node, target, absent):
    name, *buffers, near, far, lengths = scatter(node, target, SCATTERED)
    for arguments in (
        scatter(node, target, [(0, 9, 8)], capacity=16),
        scatter(node, target, [(9, 0, 8)], capacity=16),
        (name, *buffers, near[:1], far, lengths),
        (name, *buffers, near, [[], []], lengths),
        (name, [node.base], [8], [target.spare], [8], [[0]], [[0]], [[8]]),
        (absent, *buffers, near, far, lengths),
    ):
        ticket = engine.submit_scatter_write(*arguments)
        assert (int(ticket.drain(60_000)), ticket.drained) == (FAILED, True)


@pytest.mark.skipif(PROTOCOL == "rdma", reason="RDMA needs no help from the peer's process")
def test_ticket_for_a_frozen_peer_is_not_drained(engine, node, spawn):
    peer = spawn()
    with moving("write", node, peer, SCATTERED) as batch:
        assert engine.batch_transfer_sync_write(*batch) == 0
    with moving("write", node, peer, SCATTERED):
        peer.freeze()
        ticket = engine.submit_scatter_write(*scatter(node, peer, SCATTERED))
        assert (int(ticket.drain(20)), ticket.drained) == (RUNNING, False)
        peer.thaw()
        assert int(ticket.drain(60_000)) == COMPLETED
