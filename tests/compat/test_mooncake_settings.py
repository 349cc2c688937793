"""`MC_*` variables and protocol names."""

import re
import subprocess

import pytest
from compat_support import BUILD, HOST, ROOT, Node, run_script

from ferry import _mooncake
from mooncake.engine import TransferEngine

NIC_DOUBLES = BUILD / "tests/nics/doubles"


def settings(devices=""):
    chosen, *_ = _mooncake.plan_engine(HOST, "P2PHANDSHAKE", "tcp", devices)
    return dict(setting.split("=", 1) for setting in chosen)


@pytest.mark.parametrize(
    ("variable", "value", "option", "expected"),
    [
        ("MC_FORCE_TCP", "0", "transports", "tcp"),
        ("MC_FORCE_HCA", "", "transports", "rdma,tcp"),
        ("MC_TE_FILTERS", "mlx5_0,mlx5_1", "devices", "mlx5_0,mlx5_1"),
        ("MC_CUSTOM_TOPO_JSON", __file__, "topology", __file__),
        ("MC_GID_INDEX", " 3\r", "gid_index", "3"),
        ("MC_IB_TC", "106", "traffic_class", "106"),
        ("MC_IB_SL", "5", "service_level", "5"),
        ("MC_MAX_MR_SIZE", "1048576", "max_registration", "1048576"),
        ("MC_TRANSFER_TIMEOUT", "90", "timeout", "90s"),
        ("MC_TRANSFER_TIMEOUT", "1", "timeout", "5s"),
        ("MC_LOG_LEVEL", "WARNING", "log", "warn"),
        ("MC_METADATA_CLUSTER_ID", "blue", "registry_prefix", "ferry/blue/"),
    ],
)
def test_a_variable_becomes_a_setting(variable, value, option, expected, monkeypatch):
    monkeypatch.setenv(variable, value)
    assert settings()[option] == expected


def test_ferrys_own_variable_wins_and_then_the_argument(monkeypatch):
    monkeypatch.setenv("MC_TE_FILTERS", "filtered")
    assert settings("named")["devices"] == "named"
    monkeypatch.setenv("FERRY_DEVICES", "own")
    assert "devices" not in settings("named")


def test_a_bad_value_is_named_and_ignored(monkeypatch, capfd):
    monkeypatch.setenv("MC_IB_SL", "16")
    assert "service_level" not in settings()
    assert 'warning: MC_IB_SL is ignored: "16" is not' in capfd.readouterr().err


def test_an_absent_topology_file_is_named_and_ignored(monkeypatch, capfd, tmp_path):
    monkeypatch.setenv("MC_CUSTOM_TOPO_JSON", str(tmp_path / "a b.json"))
    Node()
    assert re.search("MC_CUSTOM_TOPO_JSON is ignored: .*a b.json.*No such", capfd.readouterr().err)


def test_forcing_tcp_reaches_the_engine(monkeypatch, capfd):
    monkeypatch.setenv("MC_FORCE_TCP", "1")
    Node("rdma")
    (line,) = capfd.readouterr().err.splitlines()
    assert line.endswith("over tcp")


def test_idle_variables_are_mentioned_once_and_without_their_values():
    variables = dict.fromkeys(("MC_SLICE_SIZE", "MC_USE_TENT", "MC_STORE_MEMCPY"), "s3cret")
    log = run_script("from compat_support import Node; Node(); Node()", **variables).stderr
    assert log.count("stands in for Mooncake") == 2
    assert log.count("info: MC_SLICE_SIZE is not needed") == 1
    assert log.count("warning: MC_USE_TENT is set, but Ferry does not support it") == 1
    assert "MC_STORE_MEMCPY" not in log
    assert "s3cret" not in log


def test_the_docs_have_the_same_variables():
    source = (ROOT / "compat/src/variables.c").read_text()
    section = (ROOT / "docs/mooncake.md").read_text().partition("\n## Settings\n")[2]
    first_cells = re.findall(r"^\| (.+?) \|", section.partition("\n## ")[0], re.MULTILINE)
    documented = re.findall(r"`(MC_[^`]+)`", "".join(first_cells))
    assert sorted(documented) == sorted(re.findall(r'\{"(MC_[^"]+)"', source))


def test_rdma_without_a_device_says_what_is_used(monkeypatch, capfd):
    monkeypatch.setenv("FERRY_DEVICES", "absent_0")
    near, far = Node("rdma"), Node("rdma")
    assert near.engine.transfer_sync_write(far.name, near.base, far.base, 99) == 0
    assert far.memory[:99] == near.memory[:99]
    assert re.search(r'"rdma" is unavailable, .* uses local.*tcp instead', capfd.readouterr().err)


def test_rdma_with_a_device_but_no_module_fails(tmp_path):
    device = "mount -t tmpfs none /sys/class && mkdir -p /sys/class/infiniband/mlx5_0"
    host = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{device} && exec "$@"', "sh"]
    if subprocess.call([*host, "true"]) != 0:
        pytest.skip("a device cannot be staged without a mount namespace")
    script = f"""
        from mooncake.engine import TransferEngine
        for protocol in "rdma", "tcp":
            print(TransferEngine().initialize("{HOST}", "P2PHANDSHAKE", protocol, ""))
    """
    result = run_script(script, before=host, FERRY_MODULE_PATH=str(tmp_path))
    assert result.stdout.split() == ["-1", "0"], result.stderr
    assert re.search("mlx5_0.*built without.*Install libibverbs-dev.*pip install", result.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["efa", "cxi", "ub"])
def test_a_protocol_selects_its_transport(protocol):
    if not (NIC_DOUBLES.exists() and _mooncake.is_built(protocol)):
        pytest.skip(f"{protocol} or its double is not built")
    script = f"""
        from compat_support import SIZE, Node
        near, far = Node("{protocol}"), Node("{protocol}")
        assert near.engine.transfer_sync_write(far.name, near.base, far.base, SIZE) == 0
        assert far.memory.raw == near.memory.raw
    """
    result = run_script(script, LD_LIBRARY_PATH=str(NIC_DOUBLES))
    assert result.returncode == 0, result.stderr
    used = re.search(r", over (.*)", result.stderr)[1].split(", ")
    assert {each.partition("/")[0] for each in used} - {"cuda"} == {"local", protocol, "tcp"}


def test_a_failed_start_leaves_no_engine(capfd):
    engine = TransferEngine()
    assert engine.initialize(HOST, "P2PHANDSHAKE", "xgmi", "") == -1
    assert "xgmi" in capfd.readouterr().err
    assert engine.register_memory(8, 8) == -1
    assert "initialize()" in capfd.readouterr().err


def test_control_characters_do_not_reach_the_log(capfd):
    Node("tcp\nferry[1] mooncake error: \x1b[2J")
    assert 'the protocol "tcp?ferry[1] mooncake error: ?[2J"' in capfd.readouterr().err


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("host:1", "host:1/3"),
        ("host:1/", "host:1/3"),
        ("host:1 ", "host:1/3"),
        (":a/b@host:1", ":a/b@host:1/3"),
        (":a/b@host:1/5", ":a/b@host:1/5"),
    ],
)
def test_the_redis_database_is_the_variables_unless_the_url_has_one(server, expected, monkeypatch):
    monkeypatch.setenv("MC_REDIS_DB_INDEX", "3")
    monkeypatch.setenv("MC_TCP_BIND_ADDRESS", HOST)
    chosen, *_ = _mooncake.plan_engine("name", f"redis://{server}", "tcp", "")
    assert f"registry=redis://{expected}" in chosen


@pytest.mark.parametrize("protocol", ["efa", "cxi", "ub"])
def test_a_host_with_no_gpu_is_not_warned_about_cuda(protocol, capfd):
    Node(protocol)
    assert not re.search("warning: .*cuda is unavailable", capfd.readouterr().err)
