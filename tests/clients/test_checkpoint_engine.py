"""checkpoint-engine's P2PStore, reading one rank's checkpoint into another's bucket."""

import numpy as np
import pytest
import torch

CHECKPOINT = {
    "embedding": ((32000, 1024), torch.bfloat16),
    "experts": ((8, 1024, 1408), torch.float8_e4m3fn),
    "scales": ((8, 8, 11), torch.float32),
    "odd": ((4099,), torch.uint8),
}
BUCKET = {"bucket": ((80 << 20,), torch.uint8)}


@pytest.fixture(scope="module")
def ranks(network):
    with (
        network.start("clients_checkpoint_engine:Rank", 0) as owner,
        network.start("clients_checkpoint_engine:Rank", 1) as reader,
    ):
        yield owner, reader


def read(reader, owner, bucket, places):
    """Pack the tensors into the bucket, as the parameter server does."""
    addresses, lengths = (list(column) for column in zip(*places.values(), strict=True))
    starts = (bucket + np.cumsum([0, *lengths[:-1]])).tolist()
    reader.store.batch_transfer_sync_read(owner.store.addr.fetch(), starts, addresses, lengths)


def test_successive_checkpoints_arrive(network, ranks):
    owner, reader = ranks
    # From the second on, both sides register their memory after first contact.
    for _ in range(3):
        places = owner.register(CHECKPOINT)
        bucket, _ = reader.register(BUCKET)["bucket"]
        weights = np.concatenate([owner.contents(name) for name in CHECKPOINT])
        expected = reader.contents("bucket")
        expected[: len(weights)] = weights
        with network.carrying(len(weights)):
            read(reader, owner, bucket, places)
        assert np.array_equal(reader.contents("bucket"), expected)
        assert owner.store.unregister_named_tensors(list(CHECKPOINT)) == len(CHECKPOINT)
        assert reader.store.unregister_named_tensors(["bucket"]) == 1


def test_dropped_tensor_cannot_be_read(ranks):
    owner, reader = ranks
    layout = {"norm": ((4096,), torch.float16)}
    places = owner.register(layout)
    bucket, _ = reader.register(layout)["norm"]
    read(reader, owner, bucket, places)
    assert np.array_equal(reader.contents("norm"), owner.contents("norm"))
    owner.store.unregister_named_tensors(["norm"])
    # P2PStore reports a failed transfer with an assert.
    with pytest.raises(AssertionError):
        read(reader, owner, bucket, places)
