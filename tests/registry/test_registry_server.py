"""`ferry registry`, through its port."""

import json
import subprocess

import pytest
from registry_servers import PATIENCE, PLAIN_ENVIRONMENT, PROGRAM, eventually, request

MIB = 1 << 20


def serve(closing, *words):
    process = subprocess.Popen(
        [PROGRAM, "registry", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=PLAIN_ENVIRONMENT,
        text=True,
    )
    closing.enter_context(process)
    closing.callback(process.kill)
    return process


def test_it_prints_its_url_and_stops_cleanly(closing):
    server = serve(closing, "--json", "127.0.0.1:0")
    url = json.loads(server.stdout.readline())["url"]
    port = int(url.removeprefix("http://127.0.0.1:").removesuffix("/metadata"))
    assert request(port, "GET", "/health") == (200, b"OK")
    assert request(port, "PUT", "/metadata?key=kept", b"{}")[0] == 200

    rival = serve(closing, f"127.0.0.1:{port}")
    assert "choose another port" in rival.communicate(timeout=PATIENCE)[1]
    assert rival.returncode == 1
    server.terminate()
    assert server.communicate(timeout=PATIENCE) == ("", "")
    assert server.returncode == 0


def test_a_missing_module_is_named(closing, tmp_path):
    server = serve(closing, f"--module-path={tmp_path}", "127.0.0.1:0")
    assert "install libmicrohttpd" in server.communicate(timeout=PATIENCE)[1]
    assert server.returncode == 1


def test_only_an_rpc_meta_key_resists_being_overwritten(http):
    for key, second in ("x/ram/a", b"\0two"), ("x/rpc_meta/a", b"one"):
        assert http.call("PUT", key, b"one")[0] == 200
        assert http.call("PUT", key, b"one")[0] == 200
        assert http.call("PUT", key, b"\0two")[0] == (400 if second == b"one" else 200)
        assert http.call("GET", key) == (200, second)
        assert [http.call(m, key)[0] for m in ("DELETE", "DELETE", "GET")] == [200, 404, 404]


def test_a_value_may_expire_or_be_deleted_on_a_condition(http):
    http.put("lasting", b"mine")
    assert http.call("PUT", "brief", b"1", "&ttl_ms=50")[0] == 200
    eventually(lambda: http.get("brief") is None)
    assert http.call("DELETE", "lasting", query="&if=yours")[0] == 404
    assert http.call("DELETE", "lasting", query="&if=mine")[0] == 200


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/metadata", 400),
        ("PUT", "/metadata?key=", 400),
        ("PUT", "/metadata?key", 400),
        ("PUT", "/metadata?key=a%00b", 400),
        ("PUT", "/metadata?key=a&ttl_ms=soon", 400),
        ("PUT", "/metadata?key=a&ttl_ms=18446744073709551615", 400),
        ("POST", "/metadata?key=a", 405),
        ("PUT", "/other?key=a", 404),
    ],
)
def test_a_bad_request_changes_nothing(http, method, path, status):
    assert request(http.port, method, path, b"{}")[0] == status
    assert http.get("a") is None


@pytest.mark.slow
def test_memory_is_bounded_and_comes_back(http):
    value = bytes(4 * MIB)
    assert http.call("PUT", "huge", value + b"!")[0] == 413
    statuses = [http.call("PUT", f"big {i}", value)[0] for i in range(65)]
    assert statuses == [200] * 63 + [507] * 2
    assert http.get("big 0") == value
    http.delete("big 0")
    assert http.call("PUT", "brief", value, "&ttl_ms=1")[0] == 200
    eventually(lambda: http.call("PUT", "big 0", value)[0] == 200)
    for i in range(63):
        http.delete(f"big {i}")
