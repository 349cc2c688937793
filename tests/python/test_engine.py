"""Engines, channels, regions, notifications and errors."""

import pickle
import re
import subprocess
import sys

import pytest
from python_support import PATIENCE, PATTERN, ROOT, readable

import ferry


def test_quickstart_runs():
    command = [sys.executable, ROOT / "examples/quickstart.py"]
    output = subprocess.check_output(command, text=True, timeout=PATIENCE)
    assert "request 1" in output
    assert "keys and values" in output


def test_bytes_cross_to_another_process_and_back(target, transport):
    with ferry.Engine(settings={"transports": transport}) as engine:
        peer = engine.peer(target.address)
        pattern = bytearray(len(PATTERN))
        peer.read(pattern, peer.region("pattern"))
        assert pattern == PATTERN

        sent, back = transport.encode() * 50_000, bytearray(len(transport) * 50_000)
        peer.write(sent, peer.region("scratch"), notify=b"echo 1")
        assert engine.receive(PATIENCE).data == b"echo 1"
        batch = peer.submit(ferry.READ, [back], [peer.region("scratch")])
        assert batch.wait()
        assert back == sent
        assert batch.path.startswith(transport)
        assert batch.progress == len(sent)
        written = [c for c in engine.counters() if c.name == "bytes_written" and c.value]
        assert {(c.transport, c.value) for c in written if c.transport} == {(transport, len(sent))}


def test_query_lists_what_peers_may_see(other, peer):
    public = other.register(bytearray(100), name="public", access=ferry.Access.READ_ONLY)
    other.register(bytearray(100), name="private", access=ferry.Access.LOCAL_ONLY)
    expected = ferry.RemoteRegion(public.address, 100, "public", ferry.Access.READ_ONLY)
    assert peer.query() == ferry.PeerInfo(other.id, (expected,))
    with pytest.raises(ferry.NotFoundError, match=r"no region 'private'.*'public'"):
        peer.region("private")


def test_region_ends_with_its_block(other, peer):
    with other.register(bytearray(8)) as region:
        peer.write(b"12345678", region.address)
    with pytest.raises(ferry.RangeError):
        peer.write(b"12345678", region.address)
    region.close()
    with pytest.raises(ferry.NotFoundError):
        other.unregister(region)


@pytest.mark.parametrize("data", [b"", b"a\0b", bytearray(b"x" * 100_000)], ids=len)
def test_notification_names_its_sender(engine, other, peer, data):
    assert other.receive(0) is None
    assert not readable(other)
    peer.notify(data)
    assert readable(other)
    assert other.receive() == ferry.Notification(bytes(data), engine.address, engine.id)
    assert other.receive(0.01) is None


def test_channels_are_separate(engine, other, store, remote):
    with engine.open_channel("side") as near, other.open_channel("side") as far:
        peer = near.peer(other.address)
        with pytest.raises(ferry.RangeError):
            peer.write(b"x", remote)
        peer.notify(b"aside")
        assert other.receive(0) is None
        assert far.receive(0).data == b"aside"
        with pytest.raises(ferry.ExistsError):
            engine.open_channel("side")
    with engine.open_channel("side") as reopened:
        near.close()
        assert reopened.receive(0) is None
        with pytest.raises(ferry.ClosedError):
            near.receive(0)


@pytest.mark.parametrize(
    "name_of",
    [lambda e: e.id, lambda e: e.address, lambda e: e.address.replace("127.0.0.1", "localhost")],
    ids=["id", "address", "host name"],
)
def test_revoke_ends_only_that_peers_session(engine, other, peer, name_of):
    with ferry.Engine() as bystander, bystander.peer(other.address) as spared:
        peer.query()
        spared.query()
        assert ferry.Session(engine.id, engine.address) in other.sessions()
        assert other.revoke(name_of(engine)) == 1
        assert other.sessions() == [ferry.Session(bystander.id, bystander.address)]
        assert other.revoke(name_of(engine)) == 0
        other.revoke_all()
        assert other.sessions() == []


@pytest.mark.parametrize(
    ("name", "error"),
    [
        (0, ferry.InvalidArgumentError),
        ("127.0.0.1", ferry.AddressError),
        ("0.0.0.0:1", ferry.AddressError),
        (None, TypeError),
    ],
)
def test_revoke_refuses_what_names_no_peer(engine, name, error):
    with pytest.raises(error):
        engine.revoke(name)


def test_settings_are_listed_and_checked():
    assert {s.option: s.variable for s in ferry.settings()}["transports"] == "FERRY_TRANSPORTS"
    with pytest.raises(ferry.SettingError, match="colour"):
        ferry.Engine(settings={"colour": "red"})
    with pytest.raises(TypeError, match="token"):
        ferry.Engine(settings={"token": None})


def test_wrong_token_is_a_permission_error(engine):
    with (
        ferry.Engine(settings={"token": "secret"}) as guarded,
        pytest.raises(PermissionError, match="FERRY_TOKEN") as caught,
    ):
        engine.peer(guarded.address).query()
    assert caught.value.status is ferry.Status.AUTH
    assert not caught.value.retryable


def test_peer_id_guards_against_a_restart(other, peer, store, remote):
    with pytest.raises(ferry.StaleError):
        peer.write(b"x", remote, peer_id=other.id ^ 1)
    assert store[0] == 0
    peer.write(b"x", remote, peer_id=other.id, priority=ferry.Priority.HIGH)
    assert store[:1] == b"x"


def test_deadline_is_a_retryable_timeout_that_pickles(target, frozen):
    peer, remote = frozen
    with pytest.raises(TimeoutError) as caught:
        peer.read(bytearray(8), remote, timeout=0.05)
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is ferry.DeadlineError
    assert error.retryable
    assert target.address in error.message
    assert list(error.results) == [ferry.Status.TIMEOUT]


def test_every_status_of_the_header_has_its_exception():
    header = (ROOT / "include/ferry/engine.h").read_text()
    statuses = {name: int(code) for name, code in re.findall(r"FERRY_E_(\w+) = (-\d+)", header)}
    kinds = [k for k in ferry.Error.__subclasses__() if k.__name__ in ferry.__all__]
    assert {kind.status.name: kind.status.value for kind in kinds} == statuses


def test_devices_lists_the_transports_in_use():
    with ferry.Engine(settings={"transports": "tcp"}) as engine:
        assert [(d.transport, d.name, d.in_use) for d in engine.devices()] == [("tcp", "", True)]
