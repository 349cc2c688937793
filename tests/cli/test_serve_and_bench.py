"""`ferry serve` and `ferry bench`, as two real processes."""

import contextlib
import itertools
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

QUICK = ("--time=5ms", "--size=4KiB", "--batch=4")


@contextlib.contextmanager
def stranger(ferry, *names):
    """Run stranger.py on the program's own libferry."""
    listing = subprocess.check_output(["ldd", ferry.path], text=True)
    libraries = dict(re.findall(r"(lib\w+)\.so\S* => (.+) \(0x", listing))
    env = {k: v for k, v in os.environ.items() if not k.startswith("FERRY_")}
    if "libasan" in libraries:
        env |= {"LD_PRELOAD": libraries["libasan"], "ASAN_OPTIONS": "detect_leaks=0"}
    script = Path(__file__).with_name("stranger.py")
    command = [sys.executable, script, libraries["libferry"], *names]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        process.address = process.stdout.readline().strip()
        assert process.address
        yield process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_listens_on_loopback_and_stops_cleanly(ferry, number):
    server = ferry.start("serve", "--size=1MiB")
    port = re.match(r"Listening on 127\.0\.0\.1:(\d+) ", server.stdout.readline())[1]
    assert f"ferry bench 127.0.0.1:{port}" in server.stdout.readline()
    server.send_signal(number)
    assert server.wait(20) == 0
    assert server.stderr.read() == ""


def test_serve_binds_the_address_given_and_names_one_that_is_taken(ferry):
    address = ferry.serve("127.0.0.2").address
    assert address.startswith("127.0.0.2:")
    result = ferry.run("serve", address, "--size=1MiB")
    assert (result.returncode, result.stdout) == (1, "")
    assert address in result.stderr


@pytest.mark.parametrize(
    ("words", "path"),
    [(["--transports=tcp"], "tcp"), ([], "local"), (["--memory=shared"], "local (shared mapping)")],
)
def test_bench_measures_every_combination(ferry, words, path):
    address = ferry.serve(*words).address
    lists = ("--size", "1001, 32 KiB", "--batch=1,7", "--jobs=1,3", "--op=WRITE,read")
    report = ferry.json("bench", address, "--time=5ms", *lists, *words)
    assert report["peer"] == address
    rows = report["results"]
    combinations = itertools.product([1001, 32768], [1, 7], [1, 3], ["write", "read"])
    assert [(r["size"], r["batch"], r["jobs"], r["op"]) for r in rows] == list(combinations)
    for row in rows:
        batch_bytes = row["size"] * row["batch"]
        assert row["bytes"] == row["batches"] * batch_bytes
        assert row["jobs"] * batch_bytes <= row["checked_bytes"] <= row["bytes"]
        assert row["bytes_per_second"] == pytest.approx(row["bytes"] / row["seconds"])
        latency = [row["latency_ns"][name] for name in ("p50", "p90", "p99", "p99.9", "max")]
        assert latency == sorted(latency)
        assert 0 < latency[0] <= latency[-1] <= row["seconds"] * 1e9 + 1
        assert row["path"].split()[0] == path.split()[0]
    assert rows[-1]["path"].startswith(path)  # Small writes may travel inline.


def test_bench_shows_progress_only_on_a_terminal(ferry):
    address = ferry.serve("--transports=tcp").address
    piped = ferry.run("bench", address, *QUICK)
    assert piped.returncode == 0
    assert "\033" not in piped.stdout + piped.stderr
    assert re.findall(r"^(\w+) +4 KiB +4 +1 .*B/s.* tcp$", piped.stdout, re.MULTILINE) == [
        "read",
        "write",
    ]

    screen, terminal = pty.openpty()
    report = ferry.json("bench", address, *QUICK, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # The end of a terminal's output is EIO.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert len(report["results"]) == 2
    assert b"2 of 2: write 4 x 4 KiB" in shown
    assert shown.endswith(b"\r\033[K")


def test_bench_leaves_other_engines_alone(ferry):
    with stranger(ferry, "kv-cache", "weights") as peer:
        result = ferry.run("bench", peer.address, *QUICK, "--op=write")
        assert peer.communicate(timeout=20)[0] == "untouched\n"
    assert (result.returncode, result.stdout) == (1, "")
    assert "not a 'ferry serve'" in result.stderr


@pytest.mark.parametrize("op", ["read", "write"])
def test_bench_gives_no_figure_for_wrong_bytes(ferry, op):
    with stranger(ferry, "ferry-serve.source", "ferry-serve.sink") as peer:
        result = ferry.run("bench", peer.address, *QUICK, "--batch=256", "--op", op, "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(f"wrong bytes at offset .* after a {op}", result.stderr)


def test_bench_refuses_more_than_the_peer_offers(ferry):
    address = ferry.serve().address
    assert ferry.json("bench", address, *QUICK, "--size=1MiB")["results"]
    result = ferry.run("bench", address, *QUICK, "--size=1MiB", "--jobs=2")
    assert (result.returncode, result.stdout) == (1, "")
    assert "offers 4 MiB" in result.stderr


def test_bench_needs_the_same_token(ferry):
    address = ferry.serve("--token", "Open = Sesame").address
    assert ferry.json("bench", address, *QUICK, env={"FERRY_TOKEN": "Open = Sesame"})["results"]
    result = ferry.run("bench", address, *QUICK, "--token", "open = sesame")
    assert (result.returncode, result.stdout) == (1, "")
    assert "[auth]" in result.stderr


def test_bench_names_a_peer_that_is_not_there(ferry):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        result = ferry.run("bench", address, "--timeout=200ms")
    assert (result.returncode, result.stdout) == (1, "")
    assert address in result.stderr


def test_bench_fails_when_the_peer_dies(ferry):
    server = ferry.serve("--transports=tcp")
    rows = ("--size", ",".join(["4KiB"] * 32), "--batch=1", "--jobs=2", "--time=50ms")
    bench = ferry.start("bench", server.address, *rows, "--timeout=1s", "--log=error")
    assert any(line.startswith("read") for line in bench.stdout)
    server.kill()
    assert bench.wait(20) == 1
    assert "checked" not in bench.stdout.read()
    assert bench.stderr.read().count("ferry bench: ") == 1


def test_without_a_peer_bench_runs_named_shapes_against_its_own(ferry):
    words = ("--shape=tokens,ping", "--op=write", "--time=1ms", "--route=tcp")
    rows = ferry.json("bench", *words)["results"]
    shapes = [(row["shape"], row["size"], row["batch"], row["path"]) for row in rows]
    assert shapes == [("tokens", 2048, 16384, "tcp"), ("ping", 4096, 1, "tcp")]
    assert all(row["checked_bytes"] >= row["size"] * row["batch"] for row in rows)


def test_a_list_of_devices_that_are_not_there_is_one_warning(ferry):
    result = ferry.run("bench", "--devices=absent_0", "--size=1KiB", "--batch=1", "--time=1ms")
    assert result.returncode == 0, result.stderr
    warnings = {line.split("warning: ")[1] for line in result.stderr.splitlines()}
    assert warnings == {
        'FERRY_DEVICES ("absent_0") names no NIC that can be used; see ferry doctor'
    }
