"""The types that arguments may have."""

import array
import ctypes

import numpy as np
import pytest
from parity_check import SINGLE, moving, single
from parity_node import HOST, P2P

from mooncake.engine import InnerTransferEngine, TransferEngine, TransferNotify, Write


class Index:
    """Not an int, but usable as one, as a torch scalar is."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


COLUMNS = {
    "tuple": tuple,
    "range": lambda values: range(values[0], values[0] + 1),
    "array": lambda values: array.array("Q", values),
    "uint64 array": lambda values: np.array(values, np.uint64),
    "int64 array": lambda values: np.array(values, np.int64),
    "strided array": lambda values: np.array([values[0], -1])[::2],
    "list of numpy integers": lambda values: [np.int64(value) for value in values],
    "list of indices": lambda values: [Index(value) for value in values],
}
NOT_INTEGERS = [8.0, "8", None, -1, 1 << 64, bytearray(8), ctypes.c_void_p(8)]
NOT_COLUMNS = [8, None, b"\x08", "8", {8}, iter([8]), np.array([8.0]), np.array([-8]), [[8]]]


def refuses(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except TypeError:
        return True
    return False


@pytest.mark.parametrize("kind", [np.uint64, np.int64, Index])
def test_integers(kind, engine, node, target):
    with moving("write", node, target, SINGLE) as batch:
        name, *numbers = single(batch)
        assert engine.transfer_sync_write(name, *map(kind, numbers)) == 0


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns(kind, engine, node, target):
    with moving("write", node, target, SINGLE) as (name, *lists):
        assert engine.batch_transfer_sync_write(name, *map(COLUMNS[kind], lists)) == 0


def test_name_may_be_bytes(engine, node, target):
    with moving("read", node, target, SINGLE) as (name, *lists):
        assert engine.batch_transfer_sync_read(name.encode(), *lists) == 0


def test_what_is_not_an_integer(engine, node, target, spare):
    name, here, there = target.name, node.base, target.base
    for bad in NOT_INTEGERS:
        assert refuses(engine.transfer_sync_write, name, bad, there, 8), bad
        assert refuses(engine.transfer_sync_read, name, here, bad, 8), bad
        assert refuses(engine.transfer_submit_write, name, here, there, bad), bad
        assert refuses(engine.batch_transfer_sync_write, name, [bad], [there], [8]), bad
        assert refuses(engine.batch_transfer_async_read, name, [here], [there], [bad]), bad
        assert refuses(engine.register_memory, bad, 8), bad
        assert refuses(engine.register_memory, spare, bad), bad
        assert refuses(engine.batch_register_memory, [spare], [bad]), bad
        assert refuses(engine.unregister_memory, bad), bad
        assert refuses(engine.allocate_managed_buffer, bad), bad
        assert refuses(engine.read_bytes_from_buffer, here, bad), bad
        assert refuses(engine.transfer_check_status, bad), bad


def test_what_is_not_a_column(engine, node, target, spare):
    name, here, there = target.name, [node.base], [target.base]
    for bad in NOT_COLUMNS:
        assert refuses(engine.batch_transfer_sync_write, name, here, there, bad), bad
        assert refuses(engine.batch_transfer_async_read, name, here, bad, [8]), bad
        assert refuses(engine.batch_register_memory, [spare], bad), bad
        assert refuses(engine.batch_unregister_memory, bad), bad


def test_other_wrong_types(engine, node, target, spare):
    entry = (node.base, target.base, 8)
    assert refuses(engine.transfer_sync_write, 5, *entry)
    assert refuses(engine.transfer_sync, target.name, *entry, 1)
    assert refuses(engine.transfer_sync, target.name, *entry, Write, "text")
    assert refuses(engine.register_memory, spare, 8, None)
    assert refuses(engine.send_probe, 5)
    assert refuses(TransferEngine().initialize, 5, P2P, "tcp", "")
    assert refuses(TransferNotify, 1, 2)
    assert refuses(setattr, TransferNotify(), "name", 1)


def test_wrong_numbers_of_arguments(engine, node, target):
    assert refuses(TransferEngine, 1)
    assert refuses(InnerTransferEngine)
    assert refuses(TransferNotify, "name")
    assert refuses(TransferEngine().initialize, HOST, P2P, "tcp")
    assert refuses(engine.transfer_sync, target.name, node.base, target.base, 8)


def test_unknown_keyword_is_named(engine, spare):
    # Clients look for features this way.
    with pytest.raises(TypeError, match="colour"):
        engine.register_memory(spare, 8, colour="red")
