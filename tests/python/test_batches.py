"""The forms of a batch, and its results."""

import array
import sys
import tracemalloc

import numpy as np
import pytest
from python_support import PATIENCE, OnlyDLPack, readable

import ferry
from ferry import READ, WRITE, Status

FORMS = {
    "list": list,
    "tuple": tuple,
    "numpy items": lambda values: list(np.array(values)),
    "int64": lambda values: np.array(values, np.int64),
    "uint64": lambda values: np.array(values, np.uint64),
    "int32": lambda values: np.array(values, np.int32),
    "uint16": lambda values: np.array(values, np.uint16),
    "int8": lambda values: np.array(values, np.int8),
    "column of a table": lambda values: np.array([[0, value] for value in values])[:, 1],
    "reversed": lambda values: np.array(values[::-1])[::-1],
    "array": lambda values: array.array("Q", values),
    "dlpack": lambda values: OnlyDLPack(np.repeat(values, 2)[::2]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_of_column(form, peer, store, remote):
    store[100:102] = b"XY"
    local = bytearray(b"abcdefghij")
    ops, here, there, lengths = [WRITE, READ, WRITE], [5, 8, 0], [0, 100, 4], [3, 2, 1]
    peer.transfer(*map(form, (ops, here, there, lengths)), local_base=local, remote_base=remote)
    assert store[:6] == b"fgh\0a\0"
    assert local == b"abcdefghXY"


@pytest.mark.parametrize("form", [list, np.array])
def test_half_a_million_addresses(form, other, peer):
    count = 500_000
    source = np.arange(count, dtype=np.uint32)
    sink = np.zeros_like(source)
    order = np.arange(count).reshape(-1, 100)[::-1].ravel()
    local = form((source.ctypes.data + 4 * order).tolist())
    remote = form(range(other.register(sink).address, sink.ctypes.data + sink.nbytes, 4))
    tracemalloc.start()
    peer.transfer(WRITE, local, remote, 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(sink, order)
    assert peak < count, "a Python object was made for each entry"


def test_objects_and_addresses_mix(peer, store, remote):
    raw = b"raw"
    local = [b"ab", np.frombuffer(b"cde", np.uint8), ferry.address_of(raw)]
    peer.transfer(WRITE, local[:2], [0, 2], remote_base=peer.region("store"))
    assert store[:6] == b"abcde\0"
    peer.transfer(WRITE, local, range(remote + 8, remote + 14, 2), np.int64(2))
    assert store[8:15] == b"abcdra\0"


@pytest.mark.parametrize("empty", [[], np.array([])], ids=type)
def test_empty_batch_succeeds(empty, peer):
    batch = peer.submit(READ, empty, empty, empty)
    assert batch.wait()
    assert list(batch.results) == []


def test_refused_entry_fails_alone(other, peer, store, remote):
    locked = other.register(bytes(8), access=ferry.Access.READ_ONLY).address
    arguments = (WRITE, [b"a", b"bb", b"c", b"dd"], [remote, 16, locked, 2**64 - 1])
    expected = [Status.OK, Status.RANGE, Status.ACCESS, Status.OVERFLOW]
    with pytest.raises(ferry.Error) as caught:
        peer.transfer(*arguments, notify=b"never")
    assert list(caught.value.results) == expected
    assert store[:1] == b"a"
    assert other.receive(0) is None

    batch = peer.submit(*arguments)
    for _ in range(2):
        with pytest.raises(ferry.Error, match=r"\w") as caught:
            batch.wait()
    assert batch.status is caught.value.status
    assert np.asarray(batch.results).tolist() == expected


BAD = [
    ({"remote": [0]}, ValueError, "local has 2 entries but remote has 1"),
    ({"length": [1, 1, 1]}, ValueError, "but length has 3"),
    ({"op": [WRITE]}, ValueError, "but op has 1"),
    ({"op": 3}, ValueError, "op is 3"),
    ({"op": 2**32 + 2}, ValueError, "op is 4294967298"),
    ({"local": [0, 4]}, ValueError, "entry 1 has 1 bytes at offset 4, but local_base has only 4"),
    ({"local": [0, 2**64 - 1]}, ValueError, "entry 1"),
    ({"local": 0}, TypeError, "local must be a list or an array"),
    ({"local": b"ab", "local_base": None}, ValueError, "cannot be addresses"),
    ({"local": [b"a", 1], "local_base": None, "length": None}, ValueError, r"local\[1\] is a raw"),
    ({"length": None}, ValueError, "length is needed"),
    ({"remote": [0, -1]}, ValueError, r"remote\[1\] is -1"),
    ({"remote": [0, 2**64]}, ValueError, r"remote\[1\] is 18446744073709551616"),
    ({"remote": [0, 2**64 - 1]}, OverflowError, r"remote\[1\] wraps"),
    ({"remote": np.array([0, -1], np.int32)}, ValueError, r"remote\[1\] is negative"),
    ({"remote": [0, 1.0]}, TypeError, r"remote\[1\] must be an integer"),
    ({"remote": np.zeros(2)}, TypeError, "remote must hold integers"),
    ({"remote": np.zeros(2, np.dtype("i8").newbyteorder())}, TypeError, "byte order"),
    ({"remote": np.zeros((2, 1), int)}, ValueError, "2 dimensions"),
    ({"timeout": 0}, ValueError, "timeout is 0"),
    ({"timeout": float("nan")}, ValueError, "timeout is nan"),
    ({"timeout": "1"}, TypeError, "timeout must be a number"),
    ({"priority": 2}, ValueError, "priority is 2"),
    ({"notify": "text"}, TypeError, "bytes-like"),
    ({"notify": bytes((1 << 20) + 1)}, ferry.LimitError, "1048577"),
]


@pytest.mark.parametrize(("change", "error", "words"), BAD, ids=[row[2] for row in BAD])
def test_bad_argument_is_named_and_nothing_moves(change, error, words, peer, store, remote):
    good = {"op": WRITE, "local": [0, 1], "remote": [0, 1], "length": 1, "local_base": b"abcd"}
    for call in (peer.transfer, peer.submit):
        with pytest.raises(error, match=words):
            call(**good | change, remote_base=remote)
    assert not any(store)


def test_calls_leak_no_references(peer, remote):
    data, column, note = bytearray(8), np.array([0]), bytes(3)
    watched = (data, column, note, remote)
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(20):
        peer.read(data, remote, notify=note)
        peer.transfer(READ, column, [remote], 8, local_base=data, notify=note)
        peer.submit(WRITE, [data], column, remote_base=remote, notify=note).wait()
    assert [sys.getrefcount(item) for item in watched] == before


def test_pending_batch_can_be_cancelled(frozen):
    peer, remote = frozen
    batch = peer.submit(READ, [bytearray(8)], [remote])
    assert (batch.wait(0), batch.done, batch.results) == (False, False, None)
    batch.cancel()
    assert list(batch.results) == [Status.CANCELLED]
    with pytest.raises(ferry.CancelledError):
        batch.wait()


def test_block_waits_for_its_batch(peer, store, remote):
    with peer.submit(WRITE, [b"x"], [remote]) as batch:
        pass
    assert batch.status is Status.OK
    with pytest.raises(ferry.RangeError), peer.submit(WRITE, [b"x"], [16]):
        pass


def test_block_that_raises_cancels_its_batch(frozen):
    peer, remote = frozen
    with pytest.raises(KeyError), peer.submit(READ, [bytearray(8)], [remote]) as batch:
        raise KeyError
    assert batch.status is Status.CANCELLED


def test_queue_collects_ends(target, frozen):
    peer, remote = frozen
    with ferry.Queue() as queue:
        batch = peer.submit(READ, [bytearray(8)], [remote])
        queue.watch(batch, 2**64 - 1)
        assert not readable(queue)
        target.thaw()
        assert readable(queue, PATIENCE)
        assert queue.take() == [2**64 - 1]
        for tag in range(600):
            queue.watch(batch, tag)
        assert queue.take() == list(range(600))
    with pytest.raises(ferry.ClosedError):
        queue.take()
