"""Engines of the drop-in, here and in an interpreter of their own."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ferry
from mooncake.engine import TransferEngine

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(ferry.__file__).parents[2]
HOST = "127.0.0.1"
PAGE = 4096
SIZE = 16 * PAGE
PATIENCE = 60


class Node:
    """An engine with one registered buffer of random bytes."""

    def __init__(self, protocol="tcp", size=SIZE):
        self.memory = ctypes.create_string_buffer(os.urandom(size), size)
        self.base = ctypes.addressof(self.memory)
        self.engine = TransferEngine()
        assert self.engine.initialize(HOST, "P2PHANDSHAKE", protocol, "") == 0
        assert self.engine.register_memory(self.base, size) == 0
        self.name = f"{HOST}:{self.engine.get_rpc_port()}"


def run_script(source, *, before=(), **variables):
    """It can import this module, and the helpers of the native package's tests."""
    path = f"{ROOT}/tests/compat:{ROOT}/tests/python:{os.environ.get('PYTHONPATH', '')}"
    return subprocess.run(
        [*before, sys.executable, "-c", textwrap.dedent(source)],
        env=os.environ | {"PYTHONPATH": path} | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
