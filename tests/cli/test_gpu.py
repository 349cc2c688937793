"""GPU memory in the program, on the double of NVIDIA's driver."""

import ctypes

import pytest
from test_doctor import doctor
from test_self_test import FENCES, cases, self_test

QUICK = ("--time=20ms", "--size=64KiB", "--batch=8")


@pytest.fixture
def gpus(ferry, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(ferry.built("fake-cuda")))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@pytest.mark.skipif(has_driver(), reason="this host has the driver")
def test_a_missing_driver_is_named(ferry):
    assert "libcuda.so.1" in doctor(ferry)["gpu"]["detail"]
    result = ferry.run("bench", "--gpu")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("libcuda.so.1") == 1


def test_a_driver_with_no_gpu_is_a_note(ferry, gpus):
    report = doctor(ferry, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (report["gpu"]["level"], report["faults"]) == ("note", 0)
    assert "shows this process no GPU" in report["gpu"]["detail"]


@pytest.mark.parametrize(
    ("transports", "same_host"), [("cuda,tcp", "CUDA IPC"), ("tcp", "tcp, through pinned")]
)
def test_topo_and_doctor_give_each_gpu_its_paths(ferry, gpus, transports, same_host):
    found = ferry.json("topo", "--transports", transports)["gpus"]
    checks = doctor(ferry, "--transports", transports)
    assert list(found) == ["cuda:0", "cuda:1"]
    for name, gpu in found.items():
        assert gpu["same_host"].startswith(same_host)
        assert gpu["network"] == "tcp, through pinned host memory"
        assert f"this host: {gpu['same_host']}; to others: tcp" in checks[name]["detail"]
    assert "NICs in use: 0" in checks["topology"]["detail"]


@pytest.mark.parametrize(
    ("route", "ours", "theirs"),
    [
        ("cuda", "gpu", "gpu"),
        ("cuda", "pinned", "gpu"),
        ("tcp", "gpu", "ordinary"),
        ("tcp", "pinned", "gpu"),
    ],
)
def test_bench_checks_bytes_with_either_end_on_a_gpu(ferry, gpus, route, ours, theirs):
    server = ferry.serve("--memory", theirs, "--gpu-index=1")
    report = ferry.json("bench", server.address, "--memory", ours, "--route", route, *QUICK)
    assert report["peer_location"] == ("gpu" if theirs == "gpu" else "host")
    assert [row["op"] for row in report["results"]] == ["read", "write"]
    for row in report["results"]:
        assert row["path"].startswith(route)
        assert row["checked_bytes"] >= 8 * 65536
        assert row["cumemcpy_bytes_per_second"] > 0


@pytest.mark.slow
def test_bench_starts_its_own_peer(ferry, gpus):
    result = ferry.run("bench", "--gpu", "--shape=ping", "--op=write", "--time=20ms")
    assert (result.returncode, result.stderr) == (0, "")
    heading, row = result.stdout.splitlines()[2:4]
    assert "cuMemcpy" in heading
    assert row.split()[:4] == ["write", "4", "KiB", "1"]
    assert row.count("B/s") == 2


def test_a_gpu_that_the_host_lacks_is_refused(ferry, gpus):
    result = ferry.run("serve", "--gpu", "--gpu-index=2")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no cuda:2; the last GPU is cuda:1" in result.stderr


@pytest.mark.slow
def test_the_self_test_covers_gpu_memory(ferry, gpus):
    report = self_test(ferry, "--transports=cuda")
    assert [cases(run, "failed") for run in report["runs"] if cases(run, "failed")] == []
    ends = {(run["local"], run["remote"]) for run in report["runs"]}
    assert ends == {("cuda:0", far) for far in ("cuda:0", "cuda:1", "host")} | {("host", "cuda:0")}
    assert any(set(cases(run, "passed")) >= FENCES for run in report["runs"])
