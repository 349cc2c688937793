"""SGLang's engine wrapper and KV manager, between a prefill process and a decode process."""

import numpy as np
import pytest
from clients_support import scattered

# K and V of 32 layers, in pages of one token: one head of 128 in bf16.
BUFFERS, PAGES, PAGE_BYTES = 64, 6144, 256


def start(network, mode):
    return network.start("clients_sglang:Rank", mode, BUFFERS, PAGES, PAGE_BYTES)


@pytest.fixture(scope="module")
def ranks(network):
    with start(network, "prefill") as prefill, start(network, "decode") as decode:
        yield prefill, decode


@pytest.fixture
def prefill(ranks):
    return ranks[0]


@pytest.fixture
def decode(ranks):
    for pool in (ranks[1].kv, ranks[1].aux):
        pool.scramble()
    return ranks[1]


def addresses(rank, pages):
    return np.add.outer(rank.kv.addresses.fetch(), pages * PAGE_BYTES).ravel().tolist()


def batch(prefill, decode, sources, targets, run=1):
    """An entry for each buffer and each run of pages."""
    lengths = [run * PAGE_BYTES] * (BUFFERS * len(sources))
    return addresses(prefill, sources), addresses(decode, targets), lengths


def after_copy(source, target, sources, targets):
    expected = target.contents()
    expected[:, targets] = source.contents()[:, sources]
    return expected


@pytest.mark.parametrize(("run", "threads"), [(1, 1), (1, 8), (64, 4), (4096, 1)])
def test_wrapper_writes_a_prefill(network, prefill, decode, run, threads):
    tokens = 4096
    sources, targets = (
        run * (scattered(tokens // run, PAGES // run + 1, seed) - 1) for seed in (1, 2)
    )
    pages = [np.add.outer(starts, np.arange(run)).ravel() for starts in (sources, targets)]
    expected = after_copy(prefill.kv, decode.kv, *pages)
    batches = [
        batch(prefill, decode, sources[i::threads], targets[i::threads], run)
        for i in range(threads)
    ]
    with network.carrying(BUFFERS * tokens * PAGE_BYTES):
        assert prefill.write(decode.engine.get_session_id(), batches) == [0] * threads
    assert np.array_equal(decode.kv.contents(), expected)


def test_wrapper_writes_only_while_the_memory_is_registered(prefill, decode):
    session = decode.engine.get_session_id()
    source, target = prefill.aux.addresses.fetch()[0], decode.aux.addresses.fetch()[0]
    length = decode.aux.lengths.fetch()[0]
    expected = decode.aux.contents()

    decode.engine.deregister(target)
    assert prefill.engine.transfer_sync(session, source, target, length) < 0
    assert np.array_equal(decode.aux.contents(), expected)

    decode.engine.register(target, length)
    assert prefill.engine.transfer_sync(session, source, target, length) == 0
    expected[0] = prefill.aux.contents()[0]
    assert np.array_equal(decode.aux.contents(), expected)


def test_wrapper_survives_registering_twice(prefill, decode):
    # It raises for every code but Mooncake's for an overlap.
    decode.engine.batch_register(decode.kv.addresses.fetch(), decode.kv.lengths.fetch())
    pages = scattered(8, PAGES, seed=3)
    expected = after_copy(prefill.kv, decode.kv, pages, pages)
    session = decode.engine.get_session_id()
    assert prefill.engine.batch_transfer_sync(session, *batch(prefill, decode, pages, pages)) == 0
    assert np.array_equal(decode.kv.contents(), expected)


def test_manager_sends_chunked_requests_at_once(network, prefill, decode):
    slots = np.arange(8)
    sources, targets = (scattered(4096, PAGES, seed).reshape(len(slots), -1) for seed in (4, 5))
    kv = after_copy(prefill.kv, decode.kv, sources, targets)
    aux = after_copy(prefill.aux, decode.aux, slots, slots + 5)
    rooms = range(100, 100 + len(slots))
    with network.carrying(BUFFERS * sources.size * PAGE_BYTES):
        for slot, room in enumerate(rooms):
            decode.receive(room, prefill.bootstrap_address.fetch(), targets[slot], slot + 5)
            prefill.accept(room)
        for slot, room in enumerate(rooms):
            prefill.send(room, np.array_split(sources[slot], 3), slot)
        assert [decode.succeeds(room) and prefill.succeeds(room) for room in rooms] == [True] * 8
    assert np.array_equal(decode.kv.contents(), kv)
    assert np.array_equal(decode.aux.contents(), aux)


def test_manager_outlives_a_dead_decode_rank(network, prefill, decode):
    pages = scattered(64, PAGES, seed=6)

    def begin(room, target):
        target.receive(room, prefill.bootstrap_address.fetch(), pages, 0)
        prefill.accept(room)

    def finish(room):
        prefill.send(room, [pages], 0)
        return prefill.succeeds(room)

    with start(network, "decode") as doomed:
        session = doomed.engine.get_session_id()
        begin(200, doomed)
        assert finish(200)
        assert prefill.engine.send_probe(session) == 0
        begin(201, doomed)
    assert not finish(201)
    assert prefill.engine.send_probe(session) < 0

    expected = after_copy(prefill.kv, decode.kv, pages, pages)
    begin(202, decode)
    assert finish(202)
    assert decode.succeeds(202)
    assert np.array_equal(decode.kv.contents(), expected)
