"""Transfers that return an id."""

import pytest
from parity_check import SCATTERED, SINGLE, moving, single
from parity_node import PAGE, PROTOCOL, eventually

from mooncake.engine import Read, Write

both_ways = pytest.mark.parametrize("op", ["write", "read"])


@both_ways
def test_one_wait_ends_several_batches(op, engine, node, target):
    entries = [(page * PAGE, (31 - page) * PAGE, PAGE) for page in range(32)]
    submit = getattr(engine, f"batch_transfer_async_{op}")
    with moving(op, node, target, entries) as (name, *lists):
        ids = [submit(name, *(each[n::8] for each in lists)) for n in range(8)]
        assert len(set(ids)) == 8
        assert min(ids) > 0
        assert engine.get_batch_transfer_status(ids) == 0


@both_ways
def test_keywords(op, engine, node, target):
    names = ("target_hostname", "buffers", "peer_buffer_addresses", "lengths")
    opcode = {"opcode": Write if op == "write" else Read}
    for suffix, extra in ((f"_{op}", {}), ("", opcode)):
        with moving(op, node, target, SCATTERED) as batch:
            keywords = dict(zip(names, batch, strict=True), transport_hint="", **extra)
            started = getattr(engine, f"batch_transfer_async{suffix}")(**keywords)
            assert engine.get_batch_transfer_status((started,)) == 0


def test_submitted_write_is_polled_until_done(engine, node, target):
    names = ("target_hostname", "buffer", "peer_buffer_address", "length")
    with moving("write", node, target, SINGLE) as batch:
        keywords = dict(zip(names, single(batch), strict=True), transport_hint="")
        started = engine.transfer_submit_write(**keywords)
        assert started > 0
        assert eventually(lambda: engine.transfer_check_status(started)) == 1


@pytest.mark.skipif(PROTOCOL == "rdma", reason="RDMA needs no help from the peer's process")
def test_write_to_a_frozen_peer_is_running(engine, node, spawn):
    peer = spawn()
    with moving("write", node, peer, SINGLE) as batch:
        assert engine.transfer_sync_write(*single(batch)) == 0
    with moving("write", node, peer, SINGLE) as batch:
        peer.freeze()
        started = engine.transfer_submit_write(*single(batch))
        assert engine.transfer_check_status(started) == 0
        peer.thaw()
        assert eventually(lambda: engine.transfer_check_status(started)) == 1


def test_refused_range_fails_at_the_status(engine, node, target):
    started = engine.transfer_submit_write(target.name, node.base, target.spare, 8)
    assert eventually(lambda: engine.transfer_check_status(started)) == -1
    started = engine.batch_transfer_async_read(target.name, [node.base], [target.spare], [8])
    assert started > 0
    assert engine.get_batch_transfer_status([started]) == -1


def test_unequal_lists_give_no_id(engine, node, target):
    batch = (target.name, [node.base], [target.base] * 2, [8])
    assert engine.batch_transfer_async_write(*batch) == 0
    assert engine.batch_transfer_async_read(*batch) == 0
    assert engine.batch_transfer_async(*batch, Write) == 0


def test_nothing_to_wait_for_is_success(engine, target):
    assert engine.get_batch_transfer_status([]) == 0
    started = engine.batch_transfer_async_write(target.name, [], [], [])
    assert started > 0
    assert engine.get_batch_transfer_status([started]) == 0
