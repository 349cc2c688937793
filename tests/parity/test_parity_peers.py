"""Starting engines, and finding and losing peers."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from parity_check import check_link
from parity_nics import FAR, NEAR
from parity_node import HOST, P2P, PROTOCOL, SIZE, Node

from mooncake.engine import InnerTransferEngine, TransferEngine, Write

REFUSED, NO_SUCH_HOST = -102, -101


def check_started(node, peer, host=HOST):
    """`peer` has just been initialized by hand."""
    assert peer.engine.register_memory(peer.base, SIZE) == 0
    peer.name = f"{host}:{peer.engine.get_rpc_port()}"
    check_link(node, peer)


@pytest.mark.parametrize("protocol", ["rdma", "tcp", "ascend_direct", ""])
def test_protocol_does_not_choose_the_transport(protocol, node, spawn):
    peer = spawn(start=False)
    assert peer.engine.initialize(HOST, P2P, protocol, FAR) == 0
    check_started(node, peer)


def test_xgmi_is_refused():
    assert TransferEngine().initialize(HOST, P2P, "xgmi", "") == -1


def test_initialize_ext_ignores_the_type_without_a_store(node, spawn):
    peer = spawn(start=False)
    assert peer.engine.initialize_ext(HOST, P2P, PROTOCOL, FAR, "etcd") == 0
    check_started(node, peer)


def test_unknown_device_is_passed_over(node, spawn):
    check_link(node, spawn(f"mlx5_99,{FAR}"))


def test_port_in_the_host_name_is_discarded(node, spawn):
    peer = spawn(start=False)
    assert peer.engine.initialize(node.name, P2P, PROTOCOL, FAR) == 0
    check_started(node, peer)


def test_host_may_be_a_name(node, spawn):
    check_link(node, spawn(host="localhost"))


def test_port_is_from_the_default_range(engine):
    assert 15000 <= engine.get_rpc_port() <= 17000


def test_port_range_is_a_setting(node, spawn):
    peer = spawn(environment={"MC_MIN_RPC_PORT": "21000", "MC_MAX_RPC_PORT": "21009"})
    assert 21000 <= peer.engine.get_rpc_port() <= 21009
    check_link(node, peer)


def test_engine_outlives_the_thread_that_made_it_and_ends_when_dropped(target):
    with ThreadPoolExecutor(1) as pool:
        made = pool.submit(Node, NEAR).result()
    check_link(made, target)
    port = made.engine.get_rpc_port()
    del made
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((HOST, port))


def test_probe(engine, node, target, absent):
    assert engine.send_probe(target.name) == 0
    assert engine.send_probe(peer_server_name=node.name) == 0
    assert engine.send_probe(absent) == REFUSED
    assert engine.send_probe("") == NO_SUCH_HOST


def test_absent_peer(engine, node, absent):
    entry = (absent, node.base, node.base, 8)
    batch = (absent, [node.base], [node.base], [8])
    assert engine.transfer_sync_write(*entry) == -1
    assert engine.transfer_sync_read(*entry) == -1
    assert engine.batch_transfer_sync_write(*batch) == -1
    assert engine.batch_transfer_sync_read(*batch) == -1
    assert engine.batch_transfer_sync_write(absent, [], [], []) == -1
    assert engine.transfer_submit_write(*entry) == 0
    assert engine.batch_transfer_async(*batch, Write) == 0
    assert engine.get_first_buffer_address(absent) == 0


@pytest.mark.parametrize("name", ["", HOST])
def test_name_without_a_port_is_nobody(name, engine, node):
    assert engine.transfer_sync_write(name, node.base, node.base, 8) == -1


def test_killed_peer_fails_alone(engine, node, target, spawn):
    peer = spawn()
    check_link(node, peer)
    peer.kill()
    assert engine.transfer_sync_read(peer.name, node.base, peer.base, 8) == -1
    assert engine.batch_transfer_sync_write(peer.name, [node.base], [peer.base], [8]) == -1
    assert engine.send_probe(peer.name) == REFUSED
    check_link(node, target)


def test_warm_up_succeeds_without_efa(engine, target, absent):
    assert engine.warmup_efa_segment(target.name) == 0
    assert engine.warmup_efa_segment(segment_name=absent) == 0


def test_inner_engine_is_one_object(engine):
    inner = engine.get_engine()
    assert isinstance(inner, InnerTransferEngine)
    assert engine.get_engine() is inner
    assert engine.get_engine_ptr() == engine.get_engine_ptr() > 0


def test_topology_needs_no_running_engine(spawn):
    forced = {"MC_FORCE_TCP": None} if "MC_FORCE_TCP" in os.environ else None
    idle = spawn(start=False, environment=forced).engine
    assert "cpu:0" in json.loads(idle.get_local_topology())
    text = idle.get_local_topology(device_name=NEAR or "mlx5_99")
    preferred, usable = json.loads(text)["cpu:0"]
    assert ",".join(sorted(preferred + usable)) == NEAR
