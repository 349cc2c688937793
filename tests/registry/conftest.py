"""Registries that last for the whole run, and engines in this process and in others."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from registry_doubles import Listener
from registry_servers import KINDS, free_port

import ferry

OTHER_PROCESS = """
import ferry, json, sys
engine = ferry.Engine(name=sys.argv[1], settings=json.loads(sys.argv[2]))
print(engine.address, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("FERRY_")]:
        monkeypatch.delenv(name)
    # Every test shows that these are ignored.
    for name in "http_proxy", "https_proxy", "all_proxy":
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")


@pytest.fixture(scope="session")
def registry_of(tmp_path_factory):
    started = {}

    def get(kind):
        if kind not in started:
            started[kind] = KINDS[kind](tmp_path_factory.mktemp(kind))
            started[kind].start()
        return started[kind]

    yield get
    for registry in started.values():
        registry.stop()


@pytest.fixture(
    params=[pytest.param(k, marks=() if k == "http" else pytest.mark.slow) for k in KINDS]
)
def registry(request, registry_of):
    return registry_of(request.param)


@pytest.fixture
def http(registry_of):
    return registry_of("http")


@pytest.fixture
def closing(registry_of):
    with contextlib.ExitStack() as later:
        yield later


@pytest.fixture
def engine(closing):
    def opened(registry, /, name=None, address=None, advertise=None, **settings):
        settings = registry.settings(threads=1, **settings)
        made = ferry.Engine(address, name=name, advertise=advertise, settings=settings)
        return closing.enter_context(made)

    return opened


@pytest.fixture
def engine_process(closing):
    def started(registry, name, **settings):
        words = [name, json.dumps(registry.settings(**settings))]
        process = subprocess.Popen(
            [sys.executable, "-c", OTHER_PROCESS, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        closing.callback(registry.delete, f"ferry/rpc_meta/{name}")
        closing.enter_context(process)
        closing.callback(process.kill)
        process.address = process.stdout.readline().strip()
        assert process.address
        return process

    return started


@pytest.fixture
def listen(closing):
    def started(serve):
        listener = Listener(serve)
        listener.start()
        closing.callback(listener.stop)
        return listener.port

    return started
