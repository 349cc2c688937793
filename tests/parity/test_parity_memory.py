"""Registration, managed buffers and local copies."""

import pytest
from parity_check import check_link
from parity_node import PAGE, SIZE, SPARE

from mooncake.engine import TransferEngine

INVALID, UNKNOWN, OVERLAP = -1, -3, -7


def test_register_codes(engine, node, spare):
    assert engine.register_memory(spare, 0) == INVALID
    assert engine.register_memory(node.base, SIZE) == OVERLAP
    assert engine.register_memory(node.base + 8, 8) == OVERLAP
    assert engine.register_memory(node.base + SIZE - 1, 2) == OVERLAP
    assert engine.register_memory(buffer_addr=spare + PAGE, capacity=PAGE) == 0
    assert engine.register_memory(spare, SPARE) == OVERLAP
    assert engine.register_memory(spare, PAGE) == 0


def test_unregister_wants_the_start_of_a_region(engine, spare):
    assert engine.register_memory(spare, PAGE) == 0
    assert engine.unregister_memory(spare + 8) == UNKNOWN
    assert engine.unregister_memory(0) == UNKNOWN
    assert engine.unregister_memory(spare) == 0
    assert engine.unregister_memory(spare) == UNKNOWN


@pytest.mark.parametrize("location", ["*", "cpu:0", "", "unheard of"])
def test_any_location_is_taken(location, engine, spare):
    assert engine.register_memory(spare, PAGE, location=location) == 0
    assert engine.batch_register_memory([spare + PAGE], [PAGE], location) == 0


def test_batch_registration_is_all_or_nothing(engine, node, spare):
    assert engine.batch_register_memory([spare, node.base], [8, 8]) == OVERLAP
    assert engine.batch_register_memory([spare, spare + 4], [8, 8]) == OVERLAP
    assert engine.batch_register_memory([spare, spare + PAGE], [8, 0]) == INVALID
    batch = {"buffer_addresses": [spare, spare + PAGE], "capacities": [8, 8], "location": "*"}
    assert engine.batch_register_memory(**batch) == 0
    assert engine.batch_register_memory(**batch) == OVERLAP
    assert engine.batch_unregister_memory([spare + PAGE, spare]) == 0
    assert engine.batch_register_memory([], []) == 0
    assert engine.batch_unregister_memory([]) == 0


def test_memory_comes_and_goes_after_first_contact(engine, node, target, far_spare):
    check_link(node, target)
    for _ in range(2):
        assert target.engine.batch_register_memory([far_spare], [SPARE]) == 0
        check_link(node, target, there=far_spare)
        assert target.engine.batch_unregister_memory([far_spare]) == 0
        target.poke(far_spare, b"withheld")
        assert engine.transfer_sync_write(target.name, node.base, far_spare, 8) == -1
        assert engine.transfer_sync_read(target.name, node.base, far_spare, 8) == -1
        assert target.peek(far_spare, 8) == b"withheld"
        assert node.peek(node.base, 8) != b"withheld"


def test_first_buffer_is_the_oldest_and_not_the_lowest(engine, target, spawn):
    assert engine.get_first_buffer_address(target.name) == target.base
    peer = spawn()
    assert peer.engine.register_memory(peer.spare, PAGE) == 0
    assert peer.engine.unregister_memory(peer.base) == 0
    assert peer.engine.register_memory(peer.base, PAGE) == 0
    assert engine.get_first_buffer_address(peer.name) == peer.spare


def test_peer_without_buffers_has_no_first(engine, spawn):
    peer = spawn()
    assert peer.engine.unregister_memory(peer.base) == 0
    assert engine.get_first_buffer_address(peer.name) == 0


def test_managed_buffers_are_registered(engine, node, target):
    here, there = (each.engine.allocate_managed_buffer(SPARE) for each in (node, target))
    assert engine.register_memory(here, 8) == OVERLAP
    check_link(node, target, here=here, there=there)
    assert engine.free_managed_buffer(here, SPARE) == 0
    assert target.engine.free_managed_buffer(there, SPARE) == 0


def test_managed_buffers_are_apart(engine):
    lengths = [0, 1, 100, 8192, 8193, 100, 100_000]
    buffers = sorted((engine.allocate_managed_buffer(length), length) for length in lengths)
    end = 1
    for address, length in buffers:
        assert address >= end
        end = address + max(length, 1)
    assert [engine.free_managed_buffer(*buffer) for buffer in buffers] == [0] * len(lengths)


def test_impossible_managed_buffer_is_null(engine):
    assert engine.allocate_managed_buffer(1 << 60) == 0


@pytest.mark.parametrize(
    ("data", "length", "written"),
    [
        (b"a\0b", 3, b"a\0b-"),
        (b"abc", 1, b"a---"),
        (b"", 0, b"----"),
        (bytearray(b"ab"), 2, b"ab--"),
        ("é", 2, b"\xc3\xa9--"),
    ],
)
def test_local_copies_need_no_running_engine(data, length, written, node):
    idle = TransferEngine()
    node.poke(node.base, b"----")
    assert idle.write_bytes_to_buffer(node.base, data, length) == 0
    assert node.peek(node.base, 4) == written
    copy = idle.read_bytes_from_buffer(node.base, length)
    assert type(copy) is bytes
    assert copy == written[:length]
