"""The table of limits, and strangers and floods on the port of `ferry serve`."""

import contextlib
import random
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from wire_client import hello
from wire_protocol import (
    MIB,
    EndedError,
    Message,
    Status,
    Stream,
    counted,
    frame,
    preamble,
    request,
    u32,
    u64,
)

import ferry

JUNK = [
    b"GET /metrics HTTP/1.1\r\nHost: ferry\r\n\r\n",
    b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
    b"\n",
    random.Random(1).randbytes(100_000),
    preamble() + u32(0xFFFFFFFF),
    preamble() + u32(0),
    preamble() + frame(Message.HELLO, hello()[:40] + u32(0xFFFFFFFF)),
    preamble() + frame(Message.ATTACH, b"short"),
]


def assert_serves(address):
    """Checks a write and a read by a real engine, on a session and rails that are new."""
    with ferry.Engine(settings={"transports": "tcp"}) as engine:
        peer = engine.peer(address)
        sink = next(
            region for region in peer.query().regions if region.access == ferry.Access.READ_WRITE
        )
        sent, back = random.randbytes(1000), bytearray(1000)
        peer.write(sent, sink)
        peer.read(back, sink)
        assert back == sent


def any_region(session):
    return next(iter(session.refresh().values()))


def send_junk(caller):
    for junk in JUNK:
        with contextlib.closing(caller.dial()) as connection:
            connection.send(junk)
            connection.read_preamble()
            assert connection.ending().status == Status.PROTOCOL


def test_junk_is_refused_and_real_peers_are_served(serve):
    served = serve()
    session = served.caller.session()
    send_junk(served.caller)
    assert session.notify(b"still here") == Status.OK
    assert_serves(served.address)


def test_junk_does_not_disturb_regions_that_come_and_go(target):
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            target.engine.register(bytearray(100), access=ferry.Access.READ_ONLY).close()

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        try:
            for _ in range(3):
                send_junk(target.caller)
                assert_serves(target.engine.address)
        finally:
            stop.set()
        churning.result()


def test_past_512_silent_callers_the_oldest_is_dropped(serve, allow_descriptors):
    allow_descriptors(1024)
    served = serve()
    session = served.caller.session()
    started = time.monotonic()
    silent = [served.caller.dial() for _ in range(511)]
    served.caller.greet(hello(2))
    hung_up = select.poll()
    for connection in silent:
        hung_up.register(connection.socket, select.POLLIN)
    session.refresh()
    dropped_at_limit = len(hung_up.poll(0))
    served.caller.greet(hello(3))
    assert silent[0].hangs_up()
    dropped_past_limit = len(hung_up.poll(0))
    if time.monotonic() - started >= 5:
        pytest.skip("too slow to tell the limit on callers from the limit on their time")
    assert (dropped_at_limit, dropped_past_limit) == (0, 1)

    for _ in range(200):
        served.caller.dial()
    assert session.notify(b"still here") == Status.OK
    assert_serves(served.address)


@pytest.mark.slow
def test_a_handshake_gets_five_seconds_however_it_drips(serve):
    caller = serve().caller
    started = time.monotonic()
    silent, dripping = caller.dial(), caller.dial()
    dripping.send(preamble(), u32(1000))
    for _ in range(200):
        if select.select([dripping.socket], [], [], 0.1)[0]:
            break
        dripping.send(b"\1")
    else:
        pytest.fail("the connection was kept")
    assert time.monotonic() - started >= 5
    assert dripping.hangs_up()
    assert silent.hangs_up()


@pytest.mark.slow
def test_past_8192_sessions_only_one_without_a_connection_gives_way(serve, allow_descriptors):
    allow_descriptors(9000)
    caller = serve().caller
    sessions = [caller.session(engine_id=number) for number in range(1, 8193)]
    with pytest.raises(EndedError) as full:
        caller.session(engine_id=9000)
    assert full.value.status == Status.LIMIT

    sessions[5].connection.close()
    sessions[0].refresh()
    caller.session(engine_id=9000).refresh()
    with pytest.raises(EndedError) as gone:
        caller.session(engine_id=6, attempt=2, target_id=sessions[5].target_id)
    assert gone.value.status == Status.REVOKED


def test_a_session_has_128_rails_at_a_time(target):
    session = target.caller.session()
    assert [session.ask_for_rail()[0] for _ in range(129)] == [Status.OK] * 128 + [Status.LIMIT]
    session.send(Message.FENCE, u64(1, 1))
    session.expect(Message.FENCED)
    assert session.ask_for_rail()[0] == Status.OK


def test_a_notification_has_a_mebibyte(target):
    session = target.caller.session()
    assert session.notify(bytes(MIB)) == Status.OK
    session.send(Message.NOTIFY, u64(1), counted(bytes(MIB + 1)))
    assert session.connection.ending().status == Status.PROTOCOL
    assert len(target.engine.receive(0).data) == MIB
    assert target.engine.receive(0) is None


@pytest.mark.parametrize(("count", "size"), [(64, MIB), (65536, 1)])
def test_a_full_queue_of_notifications_is_busy_until_one_is_taken(target, count, size):
    session = target.caller.session()
    message = frame(Message.NOTIFY, u64(1) + counted(bytes(size)))
    for _ in range(64):
        session.connection.send(message * (count // 64))
        assert {session.answer(1) for _ in range(count // 64)} == {Status.OK}
    assert session.notify(b"1") == Status.BUSY
    assert len(target.engine.receive(0).data) == size
    assert session.notify(b"1") == Status.OK


def test_a_stream_frame_has_512_slices_and_16_mebibytes(serve):
    session = serve().caller.session()
    base = any_region(session).base
    most_slices, most_bytes = [(base, 1)] * 512, [(base, MIB)] * 16
    assert len(session.rail().read(*most_slices)) == 512
    assert len(session.rail().read(*most_bytes)) == 16 * MIB
    for head in (
        request(Stream.READ),
        request(Stream.READ, *most_slices, (base, 1)),
        request(Stream.READ, *most_bytes, (base, 1)),
        request(Stream.READ, (base, 1 << 31), (base, 1 << 31)),
        u32(Stream.WRITE, 0xFFFFFFFF),
    ):
        assert session.rail().refusal(head) == Status.LIMIT


@pytest.mark.slow
def test_unacknowledged_answers_end_the_session_past_4_mebibytes(target):
    session = target.caller.session()
    session.refresh()
    answer_size = len(frame(Message.ANSWER, u64(1) + bytes(5)))
    step = 4 * MIB // answer_size // 64
    requests = frame(Message.REFRESH, u64(1)) * step
    for _ in range(64):
        session.connection.send(requests)
        for _ in range(step):
            session.expect(Message.ANSWER)
    session.refresh()
    session.connection.send(requests)
    assert session.connection.ending().status == Status.LIMIT


def flood(connection, unit):
    """Sends 128 MiB of it and reads nothing, unless the other end stops taking it."""
    connection.socket.settimeout(0.3)
    block = unit * (MIB // len(unit) + 1)
    with contextlib.suppress(ConnectionError, TimeoutError):
        for _ in range(128):
            connection.socket.sendall(block)


def ask_without_reading(caller):
    flood(caller.session().connection, frame(Message.REFRESH, u64(1)))


def open_rails(caller):
    flood(caller.session().connection, frame(Message.OPEN_RAIL, u64(1) + u32(0) + counted(b"")))


def read_without_reading(caller):
    session = caller.session()
    flood(session.rail().connection, request(Stream.READ, (any_region(session).base, MIB)))


def promise_large_frames(caller):
    for number in range(1, 200):
        caller.session(engine_id=number).connection.send(u32(MIB), bytes([Message.NOTIFY]))


def replace_sessions(caller):
    for serial in range(1, 100):
        session = caller.session(serial=serial)
        session.ask_for_rail()
        session.connection.send(u32(MIB), bytes(MIB - 1))


@pytest.mark.parametrize(
    "abuse",
    [ask_without_reading, open_rails, read_without_reading, promise_large_frames, replace_sessions],
)
def test_a_peer_cannot_make_memory_grow_without_bound(serve, abuse):
    served = serve()
    assert_serves(served.address)
    before = served.peak_resident_bytes()
    abuse(served.caller)
    assert_serves(served.address)
    assert served.peak_resident_bytes() - before < 64 * MIB
