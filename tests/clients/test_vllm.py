"""vLLM's KV connector, weight mover and encoder-cache transfer, between two workers."""

import numpy as np
import pytest
from clients_support import scattered

LAYERS, BLOCKS = 16, 192


@pytest.fixture(scope="module")
def workers(network):
    with (
        network.start("clients_vllm:Worker", "kv_producer", LAYERS, BLOCKS) as producer,
        network.start("clients_vllm:Worker", "kv_consumer", LAYERS, BLOCKS) as consumer,
    ):
        yield producer, consumer


@pytest.fixture
def producer(workers):
    return workers[0]


@pytest.fixture
def consumer(workers):
    workers[1].scramble()
    return workers[1]


def check_handover(network, producer, consumer, name, sources, targets):
    """Each row of `sources` and `targets` is one request's blocks."""
    names = [f"{name}-{i}" for i in range(len(sources))]
    moved = producer.contents()[:, sources]
    expected = consumer.contents()
    expected[:, targets] = moved
    with network.carrying(moved.nbytes):
        # Separate steps, so that the producer's threads send at the same time.
        for request, blocks in zip(names, targets.tolist(), strict=True):
            consumer.pull({request: blocks})
        producer.offer(dict(zip(names, sources.tolist(), strict=True)))
        assert consumer.finish(names) == set()
        producer.finish(names)
    assert np.array_equal(consumer.contents(), expected)


def test_connector_moves_scattered_blocks(network, producer, consumer):
    sources, targets = (scattered(160, BLOCKS, seed).reshape(10, -1) for seed in (1, 2))
    check_handover(network, producer, consumer, "scattered", sources, targets)


def test_connector_moves_a_run_of_blocks(network, producer, consumer):
    run = np.arange(128).reshape(1, -1)
    check_handover(network, producer, consumer, "run", run + 1, run + 50)


def test_connector_fails_a_load_while_asleep_and_recovers(network, producer, consumer):
    blocks = scattered(32, BLOCKS, seed=3)
    untouched = consumer.contents()
    consumer.connector.unregister_kv_caches()
    producer.offer({"asleep": blocks.tolist()})
    consumer.pull({"asleep": blocks.tolist()})
    assert consumer.finish(["asleep"]) == set(blocks.tolist())
    assert np.array_equal(consumer.contents(), untouched)

    consumer.connector.restore_kv_caches()
    check_handover(network, producer, consumer, "awake", blocks[None], blocks[None])


def test_mover_mirrors_weights_until_they_are_released(network, producer, consumer):
    lengths = [48 << 20, 0, 4099, 2, *[1 << 16] * 200]
    producer.weights.fill(lengths)
    seed = producer.weights.seed()
    # Each copy starts an engine, and drops it.
    for _ in range(2):
        consumer.weights.fill(lengths)
        with network.carrying(sum(lengths)):
            consumer.weights.mirror(seed)
        assert np.array_equal(consumer.weights.contents(), producer.weights.contents())
    producer.weights.mover.release()
    with pytest.raises(RuntimeError, match="read failed"):
        consumer.weights.mirror(seed)


def test_encoder_pushes_adjacent_views_of_one_tensor(network, producer, consumer):
    lengths, offsets = [3 << 20, 1001, 5 << 20], [9 << 20, 7, 1 << 20]
    consumer.encoder.fill([16 << 20])
    session, pool = consumer.encoder.expose()
    for _ in range(2):
        producer.encoder.fill([sum(lengths)])
        expected = consumer.encoder.contents()
        views = np.split(producer.encoder.contents(), np.cumsum(lengths)[:-1])
        for offset, view in zip(offsets, views, strict=True):
            expected[offset : offset + len(view)] = view
        with network.carrying(sum(lengths)):
            assert producer.encoder.push(lengths, session, [pool + each for each in offsets])
        assert np.array_equal(consumer.encoder.contents(), expected)
