"""The wheel and the drop-in meet by mistake. Ferry's side must say so, and promptly."""

import ast
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from parity_node import HOST, P2P
from parity_remote import PATIENCE
from parity_servers import serving_http

# Well inside the deadline of a transfer, which is 30 s.
PROMPT = 10
DROP_IN = """
import sys
from parity_node import Node
node = Node(server=sys.argv[1])
print((node.name, node.base), flush=True)
for line in sys.stdin:
    print(node.engine.transfer_sync_write(line.strip(), node.base, node.base, 8), flush=True)
"""


@contextlib.contextmanager
def running(python, server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*python, "-c", DROP_IN, server], text=True, **pipes) as process:
        try:
            process.name, process.base = ast.literal_eval(process.stdout.readline())
            yield process
        finally:
            process.kill()


@pytest.fixture
def ferry_side(drop_in_python):
    with running(drop_in_python, P2P) as process:
        yield process


@pytest.mark.difference("Mixed peers")
def test_ferry_dials_mooncake(ferry_side, target):
    code, log = ferry_side.communicate(f"{target.name}\n", timeout=PROMPT)
    assert code == "-1\n"
    assert f"{target.name}: it is Mooncake" in log
    assert "run Ferry on both ends" in log


@pytest.mark.difference("Mixed peers")
def test_mooncake_dials_ferry(ferry_side, node):
    start = time.monotonic()
    assert node.engine.transfer_sync_write(ferry_side.name, node.base, ferry_side.base, 8) == -1
    assert time.monotonic() - start < PROMPT
    (line, *_) = [line for line in ferry_side.communicate()[1].splitlines() if "warn" in line]
    assert HOST in line
    assert "it is Mooncake" in line


@pytest.mark.difference("Mixed peers")
@pytest.mark.parametrize("name", ["decode", f"{HOST}:9"])
def test_ferry_looks_up_mooncake(name, drop_in_python, spawn):
    with serving_http() as store, running(drop_in_python, store) as ferry_side:
        spawn(host=name, server=store)
        code, log = ferry_side.communicate(f"{name}\n", timeout=PROMPT)
    assert code == "-1\n"
    assert "only from Mooncake" in log


def test_drop_in_refuses_to_share_an_environment_with_the_wheel():
    compat = Path(__file__).parents[2] / "compat"
    result = subprocess.run(
        [sys.executable, "-c", "import mooncake.engine"],
        env=os.environ | {"PYTHONPATH": str(compat)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 1
    assert "-m pip uninstall --yes mooncake-transfer-engine-non-cuda " in result.stderr
