"""Mooncake's ways to name a registry."""

import pytest
from registry_servers import PASSWORD

from mooncake.engine import TransferEngine


@pytest.mark.slow
def test_redis_login_and_database_come_from_variables(registry_of, monkeypatch, capfd):
    redis = registry_of("redis")
    arguments = ("rack 1/é", f"redis://127.0.0.1:{redis.port}", "tcp", "")
    monkeypatch.setenv("MC_TCP_BIND_ADDRESS", "127.0.0.1")
    engine = TransferEngine()
    assert engine.initialize(*arguments) == -1

    monkeypatch.setenv("MC_REDIS_USERNAME", "ferry")
    monkeypatch.setenv("MC_REDIS_PASSWORD", PASSWORD)
    monkeypatch.setenv("MC_REDIS_DB_INDEX", "3")
    assert engine.initialize(*arguments) == 0
    assert str(engine.get_rpc_port()).encode() in redis.get("ferry/rpc_meta/rack 1/é")
    assert "s3cret" not in capfd.readouterr().err


def test_ranks_that_ask_for_no_registry_keep_their_addresses_beside_one(http, monkeypatch):
    monkeypatch.setenv("FERRY_REGISTRY", http.settings()["registry"])
    monkeypatch.setenv("MC_TCP_BIND_ADDRESS", "127.0.0.2")
    ranks = TransferEngine(), TransferEngine()
    for rank in ranks:
        assert rank.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "") == 0
    assert ranks[0].send_probe(f"127.0.0.1:{ranks[1].get_rpc_port()}") == 0
