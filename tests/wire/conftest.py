"""Real engines to talk to: one in this process, whose memory a test sees, and `ferry serve`."""

import contextlib
import json
import mmap
import os
import re
import resource
import subprocess
from pathlib import Path

import pytest
from wire_client import Caller
from wire_protocol import PATIENCE
from wire_server import Server

import ferry

PAGE = mmap.PAGESIZE
ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("FERRY_") and name != "FERRY_PROGRAM":
            monkeypatch.delenv(name)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as cleanups:
        yield cleanups


class Target:
    """Eight pages. Page 0 is unregistered, then come two writable ones that touch two read-only
    ones, a local-only one, and two more that are unregistered."""

    def __init__(self, stack, **settings):
        self.memory = stack.enter_context(mmap.mmap(-1, 8 * PAGE))
        self.memory[:] = self.original = os.urandom(8 * PAGE)
        self.engine = stack.enter_context(ferry.Engine(settings={"log": "off"} | settings))
        self.caller = Caller(self.engine.address, settings.get("token", ""))
        stack.callback(self.caller.close)
        self.base = ferry.address_of(self.memory)
        self.writable, self.read_only, self.local_only = (self.base + n * PAGE for n in (1, 3, 5))
        self.engine.register(self.writable, 2 * PAGE, name="writable")
        self.engine.register(
            self.read_only, 2 * PAGE, name="read-only", access=ferry.Access.READ_ONLY
        )
        self.engine.register(
            self.local_only, PAGE, name="local-only", access=ferry.Access.LOCAL_ONLY
        )

    def bytes_at(self, address, size):
        return self.memory[address - self.base :][:size]

    def is_untouched(self):
        return self.memory[:] == self.original


@pytest.fixture
def open_target(stack):
    return lambda **settings: Target(stack, **settings)


@pytest.fixture
def target(open_target):
    return open_target()


@pytest.fixture
def server(stack):
    return stack.enter_context(contextlib.closing(Server()))


@pytest.fixture
def open_peer(stack, server):
    """Gives a real engine's handle for the fake server."""

    def opened(**settings):
        usual = {"log": "off", "streams": "1", "timeout": str(PATIENCE)}
        return stack.enter_context(ferry.Engine(settings=usual | settings)).peer(server.address)

    return opened


@pytest.fixture
def allow_descriptors(stack):
    def allow(count):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard < count:
            pytest.skip(f"needs {count} descriptors, and the hard limit is {hard}")
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))

    return allow


class Served:
    """A `ferry serve` on loopback."""

    def __init__(self, stack):
        program = os.environ.get("FERRY_PROGRAM", ROOT / "build/release/bin/ferry")
        # ASan would otherwise keep what is freed, which looks like growth.
        asan_options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
        self.process = subprocess.Popen(
            [program, "serve", "--json", "--size=1MiB", "127.0.0.1"],
            env=os.environ | {"FERRY_LOG": "error", "ASAN_OPTIONS": asan_options},
            stdout=subprocess.PIPE,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        self.address = json.loads(self.process.stdout.readline())["address"]
        self.caller = Caller(self.address)
        stack.callback(self.caller.close)
        stack.callback(self.stop)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def peak_resident_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


@pytest.fixture
def serve(stack):
    return lambda: Served(stack)
