"""The kinds of memory that Ferry takes, and how long it holds them."""

import array
import ctypes
import mmap
import weakref

import numpy as np
import pytest
from python_support import OnlyDLPack, Tracked, eventually, is_mapped

import ferry

SIZE = 4096
DATA = bytes(range(256)) * (SIZE // 256)


class UnversionedDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class OnAnotherVendorsGpu:
    def __dlpack_device__(self):
        return (10, 0)

    def __dlpack__(self, **options):
        raise AssertionError("it must not be exported")


def read_only_array():
    return np.frombuffer(DATA, np.uint8)


WRITABLE = {
    "bytearray": lambda: bytearray(SIZE),
    "memoryview slice": lambda: memoryview(bytearray(2 * SIZE))[7 : 7 + SIZE],
    "array": lambda: array.array("f", bytes(SIZE)),
    "mmap": lambda: mmap.mmap(-1, SIZE),
    "ctypes": lambda: (ctypes.c_char * SIZE)(),
    "numpy": lambda: np.zeros((4, 16, 32), np.float16),
    "numpy without a format": lambda: np.zeros(SIZE // 8, "datetime64[s]"),
    "numpy records": lambda: np.zeros(SIZE // 8, [("Offset", np.int64)]),
    "alloc": lambda: ferry.alloc(SIZE),
    "dlpack": lambda: OnlyDLPack(np.zeros((3, 1, 32, 32), np.float32)[1]),
    "dlpack 0.x": lambda: UnversionedDLPack(np.zeros(SIZE // 2, np.int16)),
}


@pytest.mark.parametrize("make", WRITABLE.values(), ids=WRITABLE)
def test_each_kind_is_a_destination_a_source_and_a_region(make, engine, other, peer, store, remote):
    memory = make()
    store[:SIZE] = DATA
    peer.read(memory, remote)
    assert ctypes.string_at(ferry.address_of(memory), SIZE) == DATA
    peer.write(memory, remote + SIZE)
    assert store[SIZE : 2 * SIZE + 1] == DATA + b"\0"

    region = engine.register(memory)
    assert region.length == SIZE
    other.peer(engine.address).write(DATA[::-1], region.address)
    assert ctypes.string_at(region.address, SIZE) == DATA[::-1]


@pytest.mark.parametrize("integer", [int, np.uint64, np.int64])
def test_raw_address_needs_a_length(integer, engine, peer, store, remote):
    address = integer(ferry.address_of(DATA))
    with pytest.raises(ValueError, match="needs a length"):
        peer.write(address, remote)
    with pytest.raises(ValueError, match="needs a length"):
        engine.register(address)
    peer.write(address, integer(remote), integer(8))
    assert store[:9] == DATA[:8] + b"\0"


def test_length_takes_a_prefix_and_never_more(engine, peer, store, remote):
    peer.write(b"abcdef", remote, 3)
    assert store[:4] == b"abc\0"
    with pytest.raises(ValueError, match="length is 7, but local has only 6 bytes"):
        peer.read(bytearray(6), remote, 7)
    with pytest.raises(ValueError, match="only 6 bytes"):
        engine.register(bytearray(6), 7)
    with pytest.raises(ferry.WrapError):
        peer.read(bytearray(6), remote, 2**64 - 1)


@pytest.mark.parametrize(
    "memory", [DATA, read_only_array(), OnlyDLPack(read_only_array())], ids=type
)
def test_read_only_memory_is_never_written(memory, engine, peer, store, remote):
    for attempt in (
        lambda: peer.read(memory, remote),
        lambda: peer.transfer(ferry.READ, [memory], [remote]),
        lambda: peer.transfer(ferry.READ, [0], [remote], 8, local_base=memory),
        lambda: engine.register(memory),
    ):
        with pytest.raises(ferry.InvalidArgumentError, match="read-only"):
            attempt()
    peer.write(memory, remote)
    assert store[:SIZE] == DATA
    assert engine.register(memory, access=ferry.Access.READ_ONLY).length == SIZE


@pytest.mark.parametrize(
    ("memory", "error", "words"),
    [
        (np.zeros(8)[::2], ValueError, "not contiguous"),
        (np.zeros((2, 3)).T, ValueError, "not contiguous"),
        (OnlyDLPack(np.zeros((4, 4))[:, :2]), ValueError, "not contiguous"),
        (np.array([1, "a"], object), ValueError, "Python objects"),
        (OnAnotherVendorsGpu(), ValueError, "device type 10"),
        ("text", TypeError, "buffer, a tensor or an address"),
        (-1, ValueError, "is -1"),
    ],
)
def test_unusable_memory_is_refused(memory, error, words, engine, peer, remote):
    with pytest.raises(error, match=words):
        peer.write(memory, remote)
    with pytest.raises(error, match=words):
        engine.register(memory)


@pytest.mark.parametrize("end", ["region", "address", "channel", "engine", "collected"])
@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack], ids=["buffer", "dlpack"])
def test_registered_object_lives_until_it_is_unregistered(end, wrap):
    engine = ferry.Engine()
    channel = engine.open_channel("side")
    memory = np.zeros(SIZE, np.uint8)
    alive = weakref.ref(memory)
    region = channel.register(wrap(memory))
    del memory
    assert alive() is not None
    if end == "collected":
        del region, channel
        assert alive() is not None
        del engine
    elif end == "address":
        channel.unregister(region.address)
    else:
        {"region": region, "channel": channel, "engine": engine}[end].close()
    assert alive() is None


def test_registered_buffer_cannot_move(engine):
    memory = bytearray(8)
    engine.register(memory)
    with pytest.raises(ferry.ExistsError):
        engine.register(memory)
    with pytest.raises(BufferError):
        memory.extend(bytes(SIZE))
    engine.unregister(memory)
    memory.extend(bytes(SIZE))


def test_refused_batch_holds_nothing(peer, remote):
    memory = Tracked(8)
    alive = weakref.ref(memory)
    with pytest.raises(TypeError):
        peer.submit(ferry.READ, [memory, "text"], [remote, remote])
    with pytest.raises(ValueError, match="timeout"):
        peer.submit(ferry.READ, [memory], [remote], timeout=-1)
    del memory
    assert alive() is None


@pytest.mark.parametrize("as_base", [False, True])
def test_batch_holds_its_objects_until_it_ends(as_base, target, frozen):
    peer, remote = frozen
    memory = Tracked(8)
    alive = weakref.ref(memory)
    if as_base:
        batch = peer.submit(ferry.READ, [0], [remote], 8, local_base=memory)
    else:
        batch = peer.submit(ferry.READ, [memory], [remote])
    del memory
    assert not batch.wait(0.01)
    assert alive() is not None
    target.thaw()
    assert batch.wait()
    assert alive() is None


def test_dropped_batch_runs_on_and_is_released_later(target, frozen):
    peer, remote = frozen
    memory = Tracked(8)
    alive = weakref.ref(memory)
    peer.submit(ferry.READ, [memory], [remote])
    del memory
    target.thaw()
    eventually(lambda: alive() == bytes(range(1, 9)))
    eventually(lambda: peer.submit(ferry.READ, [], []).wait() and alive() is None)


def test_closing_releases_a_dropped_batch(engine, frozen):
    peer, remote = frozen
    memory = Tracked(8)
    alive = weakref.ref(memory)
    peer.submit(ferry.READ, [memory], [remote])
    del memory
    assert alive() is not None
    engine.close()
    assert alive() is None


def test_alloc_is_freed_with_its_last_view():
    memory = ferry.alloc(SIZE)
    address = ferry.address_of(memory)
    assert memory == bytes(SIZE)
    view = np.frombuffer(memory[8:], np.uint8)
    del memory
    assert is_mapped(address)
    del view
    assert not is_mapped(address)


@pytest.mark.parametrize("by_address", [False, True])
@pytest.mark.parametrize("end", ["unregister", "close"])
def test_alloc_outlives_its_object_while_registered(engine, by_address, end):
    memory = ferry.alloc(SIZE)
    address = ferry.address_of(memory)
    engine.register(address if by_address else memory, SIZE)
    del memory
    assert is_mapped(address)
    engine.unregister(address) if end == "unregister" else engine.close()
    assert not is_mapped(address)
