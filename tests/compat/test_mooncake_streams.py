"""Transfers in the order of a CUDA stream, on the driver's double."""

import textwrap

import pytest
from compat_support import BUILD, run_script

DOUBLE = BUILD / "fake-cuda"
pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the CUDA double is not built")

START = """
import time
from compat_support import PAGE, SIZE, Node
from python_cuda import DeviceMemory, Gpu, Stream
from python_support import eventually

gpu, near, far = Gpu(), Node(), Node()
stream, pool, engine = Stream(gpu), DeviceMemory(gpu, bytes(PAGE)), near.engine
assert engine.register_memory(pool.address, PAGE) == 0
"""


def run(script):
    return run_script(START + textwrap.dedent(script), LD_LIBRARY_PATH=str(DOUBLE))


@pytest.mark.parametrize("forced", [False, True])
def test_transfers_take_their_turn_in_the_stream(forced, monkeypatch):
    if forced:
        monkeypatch.setenv("MC_FORCE_TCP", "1")
    result = run("""
        before = far.memory.raw
        stream.fill_slowly(pool, 7)
        engine.transfer_write_on_cuda(far.name, pool.address, far.base, PAGE, stream.handle)
        engine.batch_transfer_read_on_cuda(
            far.name, [pool.address], [far.base + PAGE], [8], stream_ptr=stream.handle
        )
        time.sleep(0.05)
        assert far.memory.raw == before
        stream.let_run()
        eventually(lambda: not stream.is_busy())
        assert far.memory.raw == bytes([7]) * PAGE + before[PAGE:]
        assert pool.tobytes() == before[PAGE : PAGE + 8] + bytes([7]) * (PAGE - 8)
    """)
    assert result.returncode == 0, result.stderr


def test_a_special_network_keeps_the_gpus_own_path():
    assert "cuda" in run('Node("efa")').stderr.rpartition(", over ")[2]


def test_bad_arguments_raise_and_a_later_failure_ends_the_process():
    result = run("""
        try:
            engine.batch_transfer_write_on_cuda(far.name, [pool.address], [], [8], stream.handle)
        except RuntimeError as error:
            print(error, flush=True)
        engine.transfer_read_on_cuda(far.name, pool.address, far.base + SIZE, 8, stream.handle)
        time.sleep(30)
    """)
    assert (result.returncode, result.stdout) == (1, "the lists differ in size\n")
    assert "ending the process" in result.stderr
