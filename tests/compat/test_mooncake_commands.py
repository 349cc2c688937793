"""Mooncake's commands, with their usual flags."""

import contextlib
import json
import re
import subprocess
import sys

import pytest
from compat_support import HOST, PATIENCE


def command(module, *words):
    return [sys.executable, "-m", f"mooncake.{module}", *words]


def run(*words):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=PATIENCE)


@contextlib.contextmanager
def serving(pattern, *words):
    """Yields what `pattern` matches in the first line that it prints."""
    with subprocess.Popen(command(*words), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(pattern, process.stdout.readline())[0]
        finally:
            process.kill()


def target(*flags):
    words = ("--mode=target", "--protocol=tcp", "--buffer_size=1048576", *flags)
    return serving(rf"{HOST}:\d+", "cli_bench", *words)


def check_bench(*flags):
    shape = ("-block_size", "8192", "--batch-size=4", "--threads", "2", "--duration=0.05")
    others = ("--protocol=tcp", "--operation=write", "--nouse_vram", "--report_unit=GB")
    result = run("cli_bench", "--mode=initiator", *shape, *others, *flags)
    assert result.returncode == 0, result.stderr
    assert re.search(r"write +8 ?KiB +4 +2 .*tcp", result.stdout), result.stdout


@pytest.mark.slow
def test_bench_between_a_target_and_an_initiator():
    with target(f"--local_server_name={HOST}:12345") as address:
        check_bench(f"--segment_id={address}", f"--local_server_name={HOST}")


@pytest.mark.slow
def test_bench_by_name_through_the_metadata_server(monkeypatch):
    monkeypatch.setenv("MC_TCP_BIND_ADDRESS", HOST)
    with (
        serving(r"http://\S+/metadata", "http_metadata_server", "--host", HOST, "--port=0") as url,
        target(f"--metadata_server={url}", "--local_server_name=rack 1/é"),
    ):
        check_bench(f"--metadata_server={url}", "--segment_id=rack 1/é")


def test_an_initiator_needs_a_target():
    result = run("cli_bench")
    assert result.returncode == 2
    assert "needs --segment_id" in result.stderr


def test_topology_dump_shows_this_machine_or_a_matrix(tmp_path):
    result = run("transfer_engine_topology_dump", "--device-name", "mlx5_0", "--json")
    assert "cpu:0" in json.dumps(json.loads(result.stdout))
    (tmp_path / "matrix.json").write_text("{")
    result = run("transfer_engine_topology_dump", "--custom-topo-json", tmp_path / "matrix.json")
    assert result.returncode != 0
    assert "matrix.json" in result.stderr
