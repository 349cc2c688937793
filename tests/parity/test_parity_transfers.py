"""Blocking transfers."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from parity_check import SCATTERED, SINGLE, check_link, moving, single
from parity_nics import NEAR
from parity_node import PAGE, SIZE

from mooncake.engine import TransferOpcode

OPCODES = {"write": TransferOpcode.Write, "read": TransferOpcode.Read}
both_ways = pytest.mark.parametrize("op", OPCODES)


@both_ways
@pytest.mark.parametrize("length", [1, PAGE - 1, 65537, SIZE - 16])
def test_one_entry(op, length, engine, node, target):
    with moving(op, node, target, [(5, 3, length)]) as batch:
        assert getattr(engine, f"transfer_sync_{op}")(*single(batch)) == 0


@both_ways
def test_batch_of_shuffled_pages(op, engine, node, target):
    pages = random.sample(range(250), 200)
    entries = [(near * PAGE, far * PAGE, PAGE) for near, far in enumerate(pages)]
    with moving(op, node, target, entries) as batch:
        assert getattr(engine, f"batch_transfer_sync_{op}")(*batch) == 0


@both_ways
def test_opcode_chooses_the_direction(op, engine, node, target):
    with moving(op, node, target, SINGLE) as batch:
        assert engine.transfer_sync(*single(batch), OPCODES[op]) == 0
    with moving(op, node, target, SCATTERED) as batch:
        assert engine.batch_transfer_sync(*batch, OPCODES[op], None) == 0


@both_ways
def test_keywords(op, engine, node, target):
    one = ("target_hostname", "buffer", "peer_buffer_address", "length")
    many = ("target_hostname", "buffers", "peer_buffer_addresses", "lengths")
    general = {"opcode": OPCODES[op], "notify": None}
    for suffix, extra in ((f"_{op}", {}), ("", general)):
        with moving(op, node, target, SINGLE) as batch:
            keywords = dict(zip(one, single(batch), strict=True), transport_hint="rdma", **extra)
            assert getattr(engine, f"transfer_sync{suffix}")(**keywords) == 0
        with moving(op, node, target, SCATTERED) as batch:
            keywords = dict(zip(many, batch, strict=True), transport_hint="unheard of", **extra)
            assert getattr(engine, f"batch_transfer_sync{suffix}")(**keywords) == 0


def test_last_byte_of_a_region(engine, node, target):
    node.poke(node.base, b"z")
    target.poke(target.base + SIZE - 1, b"a\0")
    assert engine.transfer_sync_write(target.name, node.base, target.base + SIZE - 1, 1) == 0
    assert target.peek(target.base + SIZE - 1, 2) == b"z\0"


def test_nothing_to_move_is_success(engine, node, target):
    assert engine.transfer_sync_write(target.name, node.base, target.base, 0) == 0
    assert engine.transfer_sync_read(target.name, 0, 0, 0) == 0
    assert engine.batch_transfer_sync_write(target.name, [], [], []) == 0
    with moving("write", node, target, [(0, 0, 0), *SCATTERED, (9, 9, 0)]) as batch:
        assert engine.batch_transfer_sync_write(*batch) == 0


def test_local_memory_need_not_be_registered(node, target, spare):
    check_link(node, target, here=spare)


def test_engine_is_its_own_peer(engine, node):
    node.poke(node.base, b"original--------")
    assert engine.transfer_sync_write(node.name, node.base, node.base + 8, 8) == 0
    assert node.peek(node.base, 16) == b"originaloriginal"


def test_target_can_answer_in_kind(node, target):
    check_link(node, target)
    target.poke(target.base, b"the reply")
    assert target.engine.transfer_sync_write(node.name, target.base, node.base, 9) == 0
    assert node.peek(node.base, 9) == b"the reply"


@both_ways
def test_threads_share_an_engine(op, engine, node, target):
    entries = [(page * PAGE, (127 - page) * PAGE, PAGE) for page in range(128)]
    call = getattr(engine, f"batch_transfer_sync_{op}")
    with moving(op, node, target, entries) as (name, *lists), ThreadPoolExecutor(8) as pool:
        codes = pool.map(lambda n: call(name, *(each[n::32] for each in lists)), range(32))
        assert list(codes) == [0] * 32


@both_ways
def test_unequal_lists_move_nothing(op, engine, node, target):
    call = getattr(engine, f"batch_transfer_sync_{op}")
    with moving(op, node, target, [(0, 0, 0)]) as (name, near, far, _):
        assert call(name, near, far * 2, [8]) == -1
        assert call(name, near * 2, far * 2, [8]) == -1
        assert call(name, near, far, []) == -1


@both_ways
@pytest.mark.parametrize("offset", [SIZE - 4, SIZE + PAGE], ids=["across the end", "outside"])
def test_unregistered_remote_range_is_refused(op, offset, engine, node, target):
    here, there = node.base, target.base + offset
    with moving(op, node, target, [(0, 0, 0)], there=there):
        assert getattr(engine, f"transfer_sync_{op}")(target.name, here, there, 8) == -1
    batch = ([here, here + 8], [target.base, there], [8, 8])
    assert getattr(engine, f"batch_transfer_sync_{op}")(target.name, *batch) == -1
    check_link(node, target)


def test_null_local_address_fails(spawn, target):
    writer = spawn(NEAR)
    assert writer.engine.transfer_sync_write(target.name, 0, target.base, 8) == -1
