"""Real torch tensors, through DLPack."""

import gc

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import ferry


@pytest.fixture
def engine():
    with ferry.Engine() as opened:
        yield opened


@pytest.fixture
def peer(engine):
    return engine.peer(engine.address)


@pytest.mark.parametrize(
    "dtype",
    [torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn, torch.bool],
    ids=str,
)
def test_slice_of_a_tensor_round_trips(dtype, engine, peer):
    source = torch.randn(4, 3, 64).to(dtype)[2]
    pool, back = torch.zeros(3, 64, dtype=dtype), torch.zeros(3, 64, dtype=dtype)
    region = engine.register(pool)
    assert (region.address, region.length) == (pool.data_ptr(), pool.nbytes)
    peer.write(source, region.address)
    peer.read(back, region.address)
    for copy in (pool, back):
        assert torch.equal(copy.view(torch.uint8), source.view(torch.uint8))


def test_block_tables_can_be_tensors(engine, peer):
    source = torch.randn(8, 32).bfloat16()
    pool = torch.zeros_like(source)
    table = torch.tensor([[5, 0], [1, 7], [2, 3]], dtype=torch.int32)
    offsets = table * source[0].nbytes
    peer.transfer(
        ferry.WRITE,
        offsets[:, 0],
        offsets[:, 1],
        torch.tensor(source[0].nbytes),
        local_base=source,
        remote_base=engine.register(pool).address,
    )
    expected = torch.zeros_like(source)
    expected[table[:, 1]] = source[table[:, 0]]
    assert torch.equal(pool, expected)


def test_storage_lives_until_it_is_unregistered(engine):
    tensor = torch.ones(1 << 20)
    storage = StorageWeakRef(tensor.untyped_storage())
    region = engine.register(tensor)
    del tensor
    gc.collect()
    assert not storage.expired()
    region.close()
    assert storage.expired()


def test_tensor_on_ferry_memory_keeps_it(engine, peer):
    pool = torch.frombuffer(ferry.alloc(4096), dtype=torch.bfloat16)
    gc.collect()
    peer.write(torch.ones_like(pool), engine.register(pool).address)
    assert pool.eq(1).all()


def test_unusable_tensors_are_refused(engine):
    with pytest.raises(ferry.InvalidArgumentError, match="not contiguous"):
        engine.register(torch.zeros(4, 4).T)
    with pytest.raises(BufferError, match="detach"):
        engine.register(torch.zeros(4, requires_grad=True))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_gpu_tensor_is_refused(engine):
    with pytest.raises(ferry.InvalidArgumentError, match="GPU"):
        engine.register(torch.zeros(4, device="cuda"))
