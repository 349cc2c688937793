"""What a target does with the requests of a peer that has a session and may be lying."""

import contextlib
import ctypes
import fcntl
import os
import threading
from mmap import PAGESIZE as PAGE

import pytest
from wire_protocol import Message, Status, Stream, counted, frame, request, u32, u64

import ferry

on_each_transport = pytest.mark.parametrize("transport", ["tcp", "local"])

# The address, given the target; the length; the refusal.
BAD_RANGES = {
    "before": (lambda target: target.writable - 1, 2, Status.RANGE),
    "past the end": (lambda target: target.read_only + 2 * PAGE - 1, 2, Status.RANGE),
    "across two regions": (lambda target: target.read_only - 1, 2, Status.RANGE),
    "unregistered": (lambda target: target.base, 1, Status.RANGE),
    "local-only": (lambda target: target.local_only, 1, Status.RANGE),
    "null": (lambda target: 0, 1, Status.RANGE),
    "4 GiB further": (lambda target: target.writable + (1 << 32), 1, Status.RANGE),
    "empty": (lambda target: target.writable, 0, Status.RANGE),
    "wrapping": (lambda target: (1 << 64) - 1, 2, Status.OVERFLOW),
}

BAD_MESSAGES = {
    "unknown": frame(99),
    "a target's": frame(Message.FENCED, u64(1)),
    "empty": u32(0),
    "huge": u32(0xFFFFFFFF),
    "short": frame(Message.REFRESH, b"1234"),
    "notification cut short": frame(Message.NOTIFY, u64(1) + u32(5) + b"1234"),
    "rail 0": frame(Message.OPEN_RAIL, u64(0) + u32(0) + counted(b"")),
    "no such device": frame(Message.OPEN_RAIL, u64(1) + u32(64) + counted(b"")),
    "acknowledges too much": frame(Message.ACK, u64(100)),
    "never dropped": frame(Message.DROPPED, u64(1)),
}


def test_regions_are_announced_as_they_come_except_the_local_ones(open_target):
    target = open_target(max_registration=str(PAGE))
    session = target.caller.session()
    regions = session.refresh()
    assert {name: region[:3] for name, region in regions.items()} == {
        "writable": (target.writable, 2 * PAGE, ferry.Access.READ_WRITE),
        "read-only": (target.read_only, 2 * PAGE, ferry.Access.READ_ONLY),
    }
    target.engine.register(target.base + 6 * PAGE + 10, PAGE + 1, name="late")
    for layout in session.refresh()["late"].layouts:
        assert (layout.anchor, layout.chunk_size, len(layout.keys)) == (
            target.base + 6 * PAGE,
            PAGE,
            2,
        )


@on_each_transport
def test_the_first_and_last_bytes_of_a_region_are_served(target, transport):
    rail = target.caller.session().rail(transport)
    rail.write(target.writable, b"<")
    rail.write(target.read_only - 1, b">")
    assert rail.read((target.read_only - 1, 1), (target.writable, 1)) == b"><"
    assert rail.read((target.read_only, 2 * PAGE)) == target.original[3 * PAGE : 5 * PAGE]
    expected = bytearray(target.original)
    expected[PAGE], expected[3 * PAGE - 1] = b"<>"
    assert target.memory[:] == expected


@on_each_transport
@pytest.mark.parametrize(("locate", "size", "status"), BAD_RANGES.values(), ids=BAD_RANGES)
def test_one_bad_range_refuses_its_whole_frame_and_the_next(
    target, transport, locate, size, status
):
    session = target.caller.session()
    ranges = (target.writable, 4), (locate(target), size)
    good_write = request(Stream.WRITE, (target.writable, 4)) + b"next"
    for bad in request(Stream.READ, *ranges), request(Stream.WRITE, *ranges) + bytes(4 + size):
        assert session.rail(transport).refusal(bad, good_write) == status
    assert target.is_untouched()


@on_each_transport
def test_a_read_only_region_takes_no_write(target, transport):
    rail = target.caller.session().rail(transport)
    assert rail.refusal(request(Stream.WRITE, (target.read_only, 4)), b"data") == Status.ACCESS
    assert target.is_untouched()


def test_a_slice_keeps_to_one_chunk_and_the_largest_operation(open_target):
    target = open_target(max_registration=str(PAGE), max_operation="100")
    session = target.caller.session()
    assert {device.largest_operation for device in session.devices} == {100}
    seam = target.writable + PAGE
    assert session.rail().read((seam - 100, 100), (seam, 100)) == target.bytes_at(seam - 100, 200)
    for bad in (seam - 1, 2), (seam, 101):
        assert session.rail().refusal(request(Stream.READ, bad)) == Status.RANGE


@pytest.mark.parametrize("kind", [0, Stream.PULL, Stream.DATA, 0xFFFFFFFF])
def test_tcp_takes_only_reads_and_writes(target, kind):
    rail = target.caller.session().rail()
    assert rail.refusal(request(kind, (target.writable, 4)), bytes(28)) == Status.PROTOCOL
    assert target.is_untouched()


@pytest.mark.parametrize("message", BAD_MESSAGES.values(), ids=BAD_MESSAGES)
def test_a_bad_message_ends_its_session_and_no_other(target, message):
    bystander = target.caller.session(engine_id=2)
    session = target.caller.session()
    rail = session.rail()
    session.connection.send(message, frame(Message.NOTIFY, u64(1) + counted(b"too late")))
    assert session.connection.ending().status == Status.PROTOCOL
    assert rail.connection.hangs_up()
    assert bystander.notify(b"still here") == Status.OK
    assert target.engine.receive(0).data == b"still here"


def test_fields_of_a_later_release_are_ignored(target):
    session = target.caller.session()
    session.send(Message.NOTIFY, u64(5), counted(b"known"), b"and unknown")
    assert session.answer(5) == Status.OK
    assert target.engine.receive(0).data == b"known"


def fence(target, session):
    session.send(Message.FENCE, u64(1, session.rails_opened))
    assert session.expect(Message.FENCED).u64() == 1


def revoke(target, session):
    target.engine.revoke_all()
    assert session.connection.ending().status == Status.REVOKED


def unregister_unanswered(target, session):
    target.engine.unregister(target.writable)
    assert session.connection.ending().status == Status.REVOKED


def unregister_answered(target, session):
    thread = threading.Thread(target=target.engine.unregister, args=[target.writable])
    thread.start()
    drop = session.expect(Message.DROP)
    session.send(Message.DROPPED, u64(drop.u64()))
    thread.join()
    assert drop.u64() == target.writable


@pytest.mark.parametrize("withdraw", [fence, revoke, unregister_unanswered, unregister_answered])
def test_the_rest_of_a_write_cannot_land_once_it_is_withdrawn(target, withdraw):
    session = target.caller.session()
    rail = session.rail()
    rail.connection.send(request(Stream.WRITE, (target.writable, 8)), b"half")
    assert rail.connection.read(8) == u32(Stream.DONE, 0)
    withdraw(target, session)
    rail.connection.send(b"rest")
    assert rail.connection.hangs_up()
    assert target.bytes_at(target.writable, 8) == b"half" + target.original[PAGE + 4 : PAGE + 8]


def test_a_dropped_region_is_refused_on_a_rail_that_stays(target):
    session = target.caller.session()
    rail = session.rail()
    unregister_answered(target, session)
    assert rail.refusal(request(Stream.WRITE, (target.writable, 4)), b"late") == Status.RANGE
    assert target.is_untouched()


class SharedFile:
    """A page that starts with a cookie, and that a local peer is told is mapped at BASE."""

    BASE = 1 << 40

    def __init__(self, sealed=True):
        self.content = os.urandom(PAGE)
        self.descriptor = os.memfd_create("wire", os.MFD_ALLOW_SEALING)
        os.write(self.descriptor, self.content)
        if sealed:
            fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.key = u32(self.descriptor) + u64(os.fstat(self.descriptor).st_ino, self.BASE)
        self.introduction = self.content[:16] + u64(0) + self.key

    def close(self):
        os.close(self.descriptor)


@pytest.fixture
def shared(stack):
    return stack.enter_context(contextlib.closing(SharedFile()))


def pull(address, size, source, key):
    return request(Stream.PULL, (address, size)) + u64(source) + key


def test_a_pull_copies_from_inside_a_shared_file(target, shared):
    session = target.caller.session()
    last = shared.BASE + PAGE - 8
    for source, address, status in (
        (last + 1, target.writable, Status.FAULT),
        (shared.BASE - 1, target.writable, Status.FAULT),
        (last, target.read_only, Status.ACCESS),
    ):
        rail = session.rail("local", shared.introduction)
        assert rail.refusal(pull(address, 8, source, shared.key)) == status
    assert target.is_untouched()

    rail = session.rail("local", shared.introduction)
    assert rail.flags == 1
    rail.connection.send(pull(target.writable, 8, last, shared.key))
    assert rail.connection.read_header() == (Stream.DONE, 1)
    assert target.bytes_at(target.writable, 8) == shared.content[-8:]


def test_a_file_that_could_shrink_is_never_mapped(target, shared, stack):
    unsealed = stack.enter_context(contextlib.closing(SharedFile(sealed=False)))
    rail = target.caller.session().rail("local", shared.introduction)
    rail.connection.send(pull(target.writable, 8, unsealed.BASE, unsealed.key))
    assert rail.connection.hangs_up()
    assert target.is_untouched()


def test_without_the_cookie_no_way_of_reading_is_used(target, shared):
    session = target.caller.session()
    memory = ctypes.create_string_buffer(b"not the cookie at all")
    address = ctypes.addressof(memory)
    for source, key in (shared.BASE, shared.key), (address, bytes(20)):
        rail = session.rail("local", os.urandom(16) + u64(address) + shared.key)
        assert rail.flags == 0
        assert rail.refusal(pull(target.writable, 8, source, key)) == Status.PROTOCOL
    assert target.is_untouched()
