"""The arithmetic and the plumbing of bench/compare.py. No test here judges a speed."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module


@pytest.fixture
def namespaces():
    probe = subprocess.run(
        [BENCH / "isolated", "true"], check=False, capture_output=True, text=True
    )
    if probe.returncode != 0:
        pytest.skip(probe.stderr)


def medians(subject, **times):
    return {
        (subject, op, who.replace("_", "-")): us
        for who, pair in times.items()
        for op, us in zip(("write", "read"), pair, strict=True)
    }


def test_a_target_is_met_only_in_both_directions(load):
    times = medians("blocks", ferry_tcp=(100, 200), bare_tcp=(100, 100), mooncake=(170, 900))
    times |= medians("blocks", mooncake_v1=(300, 400))
    checks = list(load("targets").shape_checks(times, ["blocks"]))
    assert [(check.values, check.verdict) for check in checks[:3]] == [
        ({"write": 1, "read": 0.5}, "missed"),
        ({"write": 1.7, "read": 2}, "met"),
        ({"write": None, "read": None}, "not measured"),
    ]


def test_times_must_be_short(load):
    targets = load("targets")
    times = medians("ping", ferry_tcp=(20, 20), ferry=(20, 20), mooncake=(30, 30))
    assert [check.verdict for check in targets.shape_checks(times, ["ping"])][:2] == [
        "met",
        "missed",
    ]
    times = medians("50000 entries", ferry_tcp=(1, 1), ferry=(1, 1))
    times |= medians("500000 entries", ferry_tcp=(12, 12), ferry=(12, 13))
    assert [check.verdict for check in targets.scaling_checks(times)] == ["met", "missed"]


def test_medians_as_markdown(load):
    tables = load("tables")
    times = medians("1000000x2", ferry=(1000, 4000), bare_tcp=(100, 100))
    assert tables.render(tables.medians_table(times), markdown=True).splitlines() == [
        "| Write / read    | Ferry, same host | bare TCP |",
        "| --------------- | ---------------- | -------- |",
        "| 1000000x2, GB/s | 2.00 / 0.500     | 20.0     |",
    ]


def test_turns_rotate_and_a_failure_gives_no_sample(load):
    compare, order = load("compare"), []

    def turn(name):
        def measure():
            order.append(name)
            if name == "b":
                raise compare.BenchError("it broke")
            return {name: len(order)}

        return name, measure

    samples, failures = compare.play([[turn("a"), turn("b"), turn("c")]], 2)
    assert "".join(order) == "abcbca"
    assert samples == {"a": [1, 6], "c": [3, 5]}
    assert failures == ["b, round 1: it broke", "b, round 2: it broke"]


@pytest.mark.usefixtures("namespaces")
def test_isolated_gives_a_namespace_with_working_loopback():
    script = "readlink /proc/self/ns/net; PATH=$PATH:/usr/sbin:/sbin ip -o link show up"
    lines = subprocess.check_output([BENCH / "isolated", "sh", "-c", script], text=True)
    namespace, *links = lines.splitlines()
    assert namespace != os.readlink("/proc/self/ns/net")
    assert [link.split()[1] for link in links] == ["lo:"]


@pytest.mark.usefixtures("namespaces")
def test_a_short_real_run(ferry):
    if not ferry.path.with_name("bench_native").exists():
        pytest.skip("the benchmark's programs are built only with FERRY_TESTS")
    options = ["--shapes=idle", "--contestants=ferry-tcp", "--rounds=2", "--seconds=0.01", "--json"]
    command = [sys.executable, BENCH / "compare.py", "--build", ferry.path.parents[1], *options]
    report = json.loads(subprocess.check_output(command, timeout=60))
    assert report["failures"] == []
    resident = next(f for f in report["figures"] if f["quantity"] == "resident_bytes")
    assert len(resident["samples"]) == 2
    assert resident["median"] == sum(resident["samples"]) / 2 > 2**20
    assert report["targets"][0]["values"] == {"": resident["median"] / 2**20}
